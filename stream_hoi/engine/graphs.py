"""The graphs that run on frames: what each takes and gives, and how its requests are batched.

Tensors go by name. `model.networks` defines the graphs in PyTorch, under the same names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats, Runtime, Tensors
from stream_hoi.model.patches import NO_PATCH, Patches
from stream_hoi.model.taught import TrackWindow


@dataclass(frozen=True)
class Graph[Request, Answer]:
    """A graph's name in an engine, and the function that runs a batch of requests through it."""

    name: str
    run: Callable[[Runtime, Manifest, Sequence[Request]], list[Answer]]


class KVCache(NamedTuple):
    """The backbone's keys, values and outputs for M patches: `backbones.base.KVCache` in NumPy."""

    attention: NDArray[np.float16]  # [planes, heads, M, width], or bfloat16 in the same bits
    tokens: Floats  # [M, token]
    positions: NDArray[np.int32]  # [M]


class Detections(NamedTuple):
    """One frame's P people and O objects, scored against Q queries."""

    scores: Floats  # [P, Q, K], of the best K objects for each person and query
    objects: NDArray[np.int32]  # [P, Q, K], which objects those are
    people: Floats  # [P], the probability of being a person
    person_boxes: Floats  # [P, 4]
    object_boxes: Floats  # [O, 4]
    entry: Floats  # for the stream's window


@dataclass(frozen=True)
class DetectorRequest:
    """One frame of one stream. Together, `patches` and `cache` cover the frame."""

    patches: Patches
    window: Floats  # [W, entry]
    visible: Floats  # [W], 1 or 0
    queries: EncodedQueries
    cache: KVCache | None = None
    wants_cache: bool = False
    wants_regions: bool = False


@dataclass(frozen=True)
class DetectorAnswer:
    """The detector's outputs for one frame. Boxes are fractions of the frame's long side."""

    detections: Detections
    fresh: KVCache | None
    """Of the request's patches, if it `wants_cache`."""
    regions: Tensors | None
    """The action graph's inputs, if it `wants_regions`."""


def _detect(
    runtime: Runtime, manifest: Manifest, requests: Sequence[DetectorRequest]
) -> list[DetectorAnswer]:
    """Queries do not affect each other's scores. So the batch is scored against all the queries
    of its streams, and each stream is given its own columns.
    """
    query_sets = list(dict.fromkeys(request.queries for request in requests))
    vectors = [each.vectors for each in query_sets]
    ends = dict(zip(query_sets, np.cumsum(list(map(len, vectors))), strict=True))
    inputs = {
        "patches": stack([request.patches.pixels for request in requests]),
        "positions": stack([request.patches.positions for request in requests], NO_PATCH),
        "window": stack([request.window for request in requests]),
        "visible": stack([request.visible for request in requests]),
        "queries": vectors[0] if len(vectors) == 1 else np.concatenate(vectors),
    }
    names = list(Detections._fields)
    if manifest.kv_cache_shape:
        inputs |= _cache_inputs(manifest.kv_cache_shape, requests)
        names += ["fresh.attention", "fresh.tokens"]
    if any(request.wants_regions for request in requests):
        names += [name for name in runtime.output_names if name.startswith("regions.")]

    answers = []
    for request, outputs in zip(requests, unstack(runtime(inputs, names)), strict=True):
        end = ends[request.queries]
        for name in ("scores", "objects"):
            outputs[name] = outputs[name][:, end - len(request.queries.vectors) : end]
        for name in outputs.keys() & {"person_boxes", "object_boxes", "regions.boxes"}:
            outputs[name] = outputs[name] * manifest.zoom
        fresh = regions = None
        if request.wants_cache:
            positions = request.patches.positions
            attention, tokens = outputs["fresh.attention"], outputs["fresh.tokens"]
            fresh = KVCache(attention[:, :, : len(positions)], tokens[: len(positions)], positions)
        if request.wants_regions:
            regions = {name: outputs[name] for name in names if name.startswith("regions.")}
        detections = Detections(*(outputs[name] for name in Detections._fields))
        answers.append(DetectorAnswer(detections, fresh, regions))
    return answers


def _cache_inputs(shape: tuple[int, int, int, int], requests: Sequence[DetectorRequest]) -> Tensors:
    """Each plane is an input of its own, which spares the graph two copies of them all."""
    planes, heads, width, token = shape
    empty = KVCache(
        np.empty((planes, heads, 0, width), np.float16),
        np.empty((0, token), np.float32),
        np.empty(0, np.int32),
    )
    caches = [request.cache or empty for request in requests]
    wanted = max(len(r.patches.positions) if r.wants_cache else 0 for r in requests)
    return {
        **{f"cache.attention.{n}": stack([c.attention[n] for c in caches]) for n in range(planes)},
        "cache.tokens": stack([cache.tokens for cache in caches]),
        "cache.positions": stack([cache.positions for cache in caches], NO_PATCH),
        "wanted": np.arange(wanted, dtype=np.int32),
    }


class ActionScores(NamedTuple):
    """The action head's outputs for one frame's R regions. Boxes are fractions of its long side."""

    objects: Floats  # [R, O], p(o)
    actions: Floats  # [R, 1 or O, A], p(a | o)
    boxes: Floats  # [R, O, 4]
    roles: Floats  # [R, 2 * predicates]
    person_mask: Floats  # of the canvas, which `segment` starts from


def _recognise_actions(
    runtime: Runtime, manifest: Manifest, requests: Sequence[Tensors]
) -> list[ActionScores]:
    """A request is a `DetectorAnswer`'s regions, and the frame's `flow`."""
    answers = []
    for outputs in run_stacked(runtime, requests, ActionScores._fields):
        scores = ActionScores(**outputs)
        side = round(len(scores.person_mask) / manifest.zoom)
        answers.append(scores._replace(person_mask=scores.person_mask[:side, :side]))
    return answers


def _embed_crops(runtime: Runtime, _: Manifest, crops: Sequence[NDArray[np.uint8]]) -> list[Floats]:
    return list(runtime({"crops": stack(crops)}, ["embeddings"])["embeddings"])


class WindowRequest(NamedTuple):
    """One track's window, and the weights [L, :] of the phrases that its cues are about."""

    window: TrackWindow
    weights: Floats


def _attend(runtime: Runtime, _: Manifest, requests: Sequence[WindowRequest]) -> list[Floats]:
    """Each request's logits [L]."""
    inputs = [
        {**window._asdict(), "visible": np.ones_like(window.ages), "weights": weights}
        for window, weights in requests
    ]
    answers = zip(requests, run_stacked(runtime, inputs, ["logits"]), strict=True)
    return [answer["logits"][: len(request.weights)] for request, answer in answers]


WINDOW = Graph("window", _attend)
CROPS = Graph("crops", _embed_crops)
DETECTOR = Graph("detector", _detect)
ACTIONS = Graph("actions", _recognise_actions)


def run_stacked(
    runtime: Runtime, requests: Sequence[Tensors], outputs: Sequence[str]
) -> list[Tensors]:
    """Run a graph whose inputs and outputs all have the batch as their first axis."""
    inputs = {name: stack([request[name] for request in requests]) for name in requests[0]}
    return unstack(runtime(inputs, outputs))


def stack(arrays: Sequence[NDArray], padding: int = 0) -> NDArray:
    """Stack arrays, padding them to the largest."""
    if len(arrays) == 1:
        return arrays[0][None]
    shape = np.max([array.shape for array in arrays], axis=0)
    batch = np.full((len(arrays), *shape), padding, arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch


def unstack(batch: Tensors) -> list[Tensors]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
