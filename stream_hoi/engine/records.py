"""What goes into an engine and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hoi.queries import Query
from stream_hoi.video.frame import Patches

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class EncodedQueries:
    queries: tuple[Query, ...]
    vectors: Floats  # [Q, D], the graph's input
    nouns: Floats  # [Q, E], unit embeddings of the objects' names


class Kept(NamedTuple):
    """What the backbone made of M patches. See `model.backbone.Kept`."""

    attention: NDArray[
        np.float16
    ]  # [planes, heads, M, width], in whichever 16-bit float suits the runtime
    tokens: Floats  # [M, token]
    positions: NDArray[np.int32]  # [M]


@dataclass(frozen=True)
class Request:
    """One frame of one stream. Together, `patches` and `kept` cover the frame."""

    patches: Patches
    window: Floats  # [W, entry]
    visible: Floats  # [W], 1 or 0
    queries: EncodedQueries
    kept: Kept | None = None
    keeps: bool = False
    """Whether the stream wants what the backbone makes of `patches`, to reuse it."""
    flow: Floats | None = None
    """[3, FLOW, FLOW], if the stream wants actors."""


class Actors(NamedTuple):
    """What an action head says of one frame's R regions. Boxes are fractions of its long side."""

    objects: Floats  # [R, O], p(o)
    actions: Floats  # [R, 1 or O, A], p(a | o)
    boxes: Floats  # [R, O, 4]
    roles: Floats  # [R, 2 * predicates]
    person_mask: Floats  # of the canvas, which `segment` starts from


class Detections(NamedTuple):
    """One frame's P people and O objects. Boxes are fractions of its long side."""

    scores: Floats  # [P, Q, K], of the best K objects for each person and query
    objects: NDArray[np.int32]  # [P, Q, K], which objects those are
    people: Floats  # [P], the probability of being a person
    person_boxes: Floats  # [P, 4]
    object_boxes: Floats  # [O, 4]
    entry: Floats  # for the stream's window
    fresh: Kept | None = None  # of the request's patches, if it `keeps`
    actors: Actors | None = None  # if it has a `flow`
