"""An engine: requests from any mix of streams in, each one's detections out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.records import Detections, EncodedQueries, Request
from stream_hoi.engine.runtime import Runtime
from stream_hoi.grid import CANVAS, NO_PATCH
from stream_hoi.queries import Query, parse_queries


@dataclass(frozen=True)
class Engine:
    description: str
    manifest: Manifest
    encoder: QueryEncoder
    runtime: Runtime
    lanes: int = 1
    """How many batches it can usefully be given at once."""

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
        outputs = self.runtime(
            {
                "patches": _stack([request.patches.pixels for request in requests]),
                "positions": _stack([request.patches.positions for request in requests], NO_PATCH),
                "window": _stack([request.window for request in requests]),
                "visible": _stack([request.visible for request in requests]),
                "queries": vectors[0] if len(asked) == 1 else np.concatenate(vectors),
            }
        )
        zoom = CANVAS / self.manifest.profile.size
        results = []
        for request, *parts in zip(requests, *outputs, strict=True):
            end = ends[request.queries]
            own = slice(end - len(request.queries.queries), end)
            scores, objects, people, person_boxes, object_boxes, entry = parts
            boxes = person_boxes * zoom, object_boxes * zoom
            results.append(Detections(scores[:, own], objects[:, own], people, *boxes, entry))
        return results


def _stack(arrays: Sequence[NDArray], padding: int = 0) -> NDArray:
    """Stack arrays whose first lengths may differ."""
    if len(arrays) == 1:
        return arrays[0][None]
    first, longest = arrays[0], max(map(len, arrays))
    batch = np.empty((len(arrays), longest, *first.shape[1:]), first.dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)], row[len(array) :] = array, padding
    return batch
