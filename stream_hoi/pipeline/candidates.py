"""From an engine's dense scores to a ranked list of triplets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import inside, pairwise_iou
from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.graphs import Detections
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.results import MAX_CANDIDATES

LIKELY = 0.15
"""The probability from which a person or an actor is tracked and looked at."""

_SAME_PERSON_IOU = 0.7
_NESTED, _NESTED_IOU = 0.9, 0.4  # A box inside one that is not much larger is the same person.
_SAME_OBJECT_IOU = 0.6
_SAME_NAME = 0.85  # `bike` and `bicycle` are at 0.92, `skis` and `snowboard` at 0.84.


@dataclass(frozen=True)
class Candidates:
    """K triplets, best first. `people` and `objects` index the frame's regions."""

    queries: NDArray[np.intp]
    scores: Floats
    people: NDArray[np.intp]
    objects: NDArray[np.intp]
    person_boxes: Floats  # [K, 4], in pixels
    object_boxes: Floats  # [K, 4], in pixels

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, rows: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


def in_pixels(found: Detections, size: tuple[int, int]) -> Detections:
    """The same detections with boxes in pixels of a frame, and inside it."""
    people, things = (inside(b * max(size), size) for b in (found.person_boxes, found.object_boxes))
    return found._replace(person_boxes=people, object_boxes=things)


def likely_people(people: Floats, boxes: Floats) -> NDArray[np.intp]:
    """The rows of the people that are worth following, the surest first, one for each person."""
    order = np.argsort(-people, kind="stable")[: np.count_nonzero(people >= LIKELY)]
    overlaps = pairwise_iou(boxes[order], boxes[order])
    areas = (boxes[order, 2:] - boxes[order, :2]).prod(axis=1)
    nested = overlaps * np.maximum.outer(areas, areas) > _NESTED * np.minimum.outer(areas, areas)
    repeats = (overlaps > _SAME_PERSON_IOU) | (nested & (overlaps > _NESTED_IOU))
    return order[~np.tril(repeats, -1).any(axis=1)]


def best_objects(
    found: Detections, rows: Sequence[int] | NDArray[np.intp], size: tuple[int, int]
) -> tuple[Floats, Floats]:
    """For some people and each query [N, Q]: the best pair's score if they are people, and the
    share of the frame that its object covers.
    """
    scores = found.scores[rows, :, 0] / found.people[rows, None].clip(min=1e-9)
    areas = (found.object_boxes[:, 2:] - found.object_boxes[:, :2]).prod(axis=1) / np.prod(size)
    return scores, areas[found.objects[rows, :, 0]].astype(np.float32)


def rank(
    found: Detections, asked: EncodedQueries, floor: float, limit: int | None = MAX_CANDIDATES
) -> Candidates:
    """The triplets that score `floor` or more, without those that repeat a better one.

    A thing has one name: where `hold:cup` and `hold:bottle` both fit a person and a box, only the
    better is kept. Synonyms do not compete.
    """
    cells = np.flatnonzero(found.scores >= floor)
    cells = cells[np.argsort(-found.scores.flat[cells], kind="stable")]
    people, queries, _ = np.unravel_index(cells, found.scores.shape)
    objects = found.objects.flat[cells].astype(np.intp)
    same = pairwise_iou(found.object_boxes, found.object_boxes) > _SAME_OBJECT_IOU

    kept: list[int] = []
    claims: dict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    for row, (person, query, thing) in enumerate(zip(people, queries, objects, strict=True)):
        if len(kept) == limit:
            break
        earlier = claims[person, asked.queries[query].verb]
        rivals = (other for box, other in earlier if same[box, thing])
        if all(r != query and asked.nouns[r] @ asked.nouns[query] > _SAME_NAME for r in rivals):
            earlier.append((thing, query))
            kept.append(row)
    people, objects = people[kept], objects[kept]
    scores, boxes = found.scores.flat[cells[kept]], found.object_boxes[objects]
    return Candidates(queries[kept], scores, people, objects, found.person_boxes[people], boxes)
