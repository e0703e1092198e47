"""An engine: requests from any mix of streams in, each one's detections out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.records import Actors, Detections, EncodedQueries, Kept, Request
from stream_hoi.engine.runtime import Runtime
from stream_hoi.grid import CANVAS, NO_PATCH
from stream_hoi.queries import Query, parse_queries

_DETECTIONS = 6
REGION_FIELDS = (
    "scene",
    "person_mask",
    "bodies",
    "features",
    "boxes",
    "embeddings",
    "offsets",
    "salience",
)


@dataclass(frozen=True, eq=False)
class Engine:
    description: str
    manifest: Manifest
    encoder: QueryEncoder
    runtime: Runtime
    action_runtime: Callable[[], Runtime]
    """Starts the action graph at the first call, so that nobody pays for it who does not ask."""
    lanes: int = 1
    """How many batches it can usefully be given at once."""

    @property
    def concurrency(self) -> int:
        """How many streams it takes to keep it busy."""
        return self.lanes * self.manifest.profile.max_batch

    def encode(self, queries: tuple[Query, ...]) -> EncodedQueries:
        """No queries means the model's own vocabulary."""
        return self.encoder.encode(queries or parse_queries(self.manifest.card.vocabulary))

    def run(self, requests: Sequence[Request]) -> list[Detections]:
        """Boxes come back as fractions of each frame's long side.

        Queries do not affect each other's scores. So the batch is scored against all the queries
        of its streams, and each stream is given its own columns.
        """
        asked = list(dict.fromkeys(request.queries for request in requests))
        ends = dict(zip(asked, np.cumsum([len(some.queries) for some in asked]), strict=True))
        vectors = [some.vectors for some in asked]
        inputs = {
            "patches": _stack([request.patches.pixels for request in requests]),
            "positions": _stack([request.patches.positions for request in requests], NO_PATCH),
            "window": _stack([request.window for request in requests]),
            "visible": _stack([request.visible for request in requests]),
            "queries": vectors[0] if len(asked) == 1 else np.concatenate(vectors),
        }
        inputs |= self._kept_inputs(requests)
        own_outputs = _DETECTIONS + 2 * bool(self.manifest.kept_shape)
        acting = any(request.flow is not None for request in requests)
        outputs = self.runtime(inputs, None if acting else own_outputs)
        actors = self._actors(requests, outputs[own_outputs:]) if acting else {}

        results = []
        for row, request in enumerate(requests):
            end, positions = ends[request.queries], request.patches.positions
            own, new = slice(end - len(request.queries.queries), end), slice(len(positions))
            scores, objects, people, person_boxes, object_boxes, entry, *kept = (
                o[row] for o in outputs
            )
            boxes = person_boxes * self._zoom, object_boxes * self._zoom
            fresh = Kept(kept[0][:, :, new], kept[1][new], positions) if request.keeps else None
            results.append(
                Detections(
                    scores[:, own], objects[:, own], people, *boxes, entry, fresh, actors.get(row)
                )
            )
        return results

    @property
    def _zoom(self) -> float:
        return CANVAS / self.manifest.profile.size

    def _actors(self, requests: Sequence[Request], regions: Sequence[NDArray]) -> dict[int, Actors]:
        """Run the action graph on the regions of the requests that brought a flow."""
        flows = {row: r.flow for row, r in enumerate(requests) if r.flow is not None}
        inputs = {
            name: part[list(flows)] for name, part in zip(REGION_FIELDS, regions, strict=True)
        }
        inputs["boxes"] *= self._zoom
        outputs = self.action_runtime()(inputs | {"flow": _stack(list(flows.values()))})
        side = round(outputs[-1].shape[1] / self._zoom)
        outputs[-1] = outputs[-1][:, :side, :side]
        return dict(zip(flows, starmap(Actors, zip(*outputs, strict=True)), strict=True))

    def _kept_inputs(self, requests: Sequence[Request]) -> dict[str, NDArray]:
        """Each plane is an input of its own, which spares the graph two copies of them all."""
        if (shape := self.manifest.kept_shape) is None:
            return {}
        planes, heads, width, token = shape
        nothing = Kept(
            np.empty((planes, heads, 0, width), np.float16),
            np.empty((0, token), np.float32),
            np.empty(0, np.int32),
        )
        attention, tokens, positions = zip(*(r.kept or nothing for r in requests), strict=True)
        wanted = max(len(request.patches.positions) * request.keeps for request in requests)
        return {
            **{f"kept_attention.{n}": _stack([a[n] for a in attention]) for n in range(planes)},
            "kept_tokens": _stack(tokens),
            "kept_positions": _stack(positions, NO_PATCH),
            "wanted": np.arange(wanted, dtype=np.int32),
        }


def _stack(arrays: Sequence[NDArray], padding: int = 0) -> NDArray:
    """Stack arrays, padding them to the largest."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]
    batch = np.full((len(arrays), *np.max(list(shapes), axis=0)), padding, arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch
