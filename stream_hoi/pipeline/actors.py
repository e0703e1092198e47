"""From an action head's dense outputs to actors, their actions and their relationships."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import as_box, inside, pairwise_iou
from stream_hoi.engine.graphs import ActionScores
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.errors import InputError
from stream_hoi.model.config import ActionConfig, ActionLabels, ModelConfig
from stream_hoi.queries import Query
from stream_hoi.results import Relationship

IDLE = "none"
"""The action of an object that is never seen acting."""

FLOOR = 0.01
_SAME_ACTOR_IOU = 0.4
_MOST_RELATED = 20


@dataclass(frozen=True)
class ActorDetections:
    """K objects of one frame, best first."""

    kinds: NDArray[np.intp]
    scores: Floats  # [K], p(o)
    boxes: Floats  # [K, 4], in pixels
    actions: Floats  # [K, A], p(a | o)
    roles: Floats  # [K, 2 * predicates]

    @property
    def pair_scores(self) -> Floats:
        return self.scores[:, None] * self.actions


def select_actors(found: ActionScores, size: tuple[int, int]) -> ActorDetections:
    """Each kind of object's boxes, after non-maximum suppression. Its best box is always kept."""
    regions, kinds = np.nonzero((found.objects >= FLOOR) | (found.objects == found.objects.max(0)))
    scores = found.objects[regions, kinds]
    boxes = inside(found.boxes[regions, kinds] * max(size), size)
    sized = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
    candidates = sized.tolist(), scores.tolist(), kinds.tolist()
    kept = np.array(cv2.dnn.NMSBoxesBatched(*candidates, 0, _SAME_ACTOR_IOU), np.intp)
    regions, kinds = regions[kept], kinds[kept]
    actions = found.actions[regions, kinds.clip(max=found.actions.shape[1] - 1)]
    return ActorDetections(kinds, scores[kept], boxes[kept], actions, found.roles[regions])


def relate(found: ActorDetections, labels: ActionLabels, count: int) -> list[Relationship]:
    """Section 4.4: both objects' scores, times the first's active role and the second's passive.

    The roles do not say who the partner is, so only boxes that touch are paired.
    """
    if not count:
        return []
    scores, boxes = found.scores[:_MOST_RELATED], found.boxes[:_MOST_RELATED]
    active, passive = np.split(scores[:, None] * found.roles[:_MOST_RELATED], 2, axis=1)
    overlaps = pairwise_iou(boxes, boxes)
    table = active[:, None] * passive * ((overlaps > 0) & (overlaps < 0.9))[..., None]
    best = np.argsort(-table, axis=None)[: min(count, np.count_nonzero(table))]
    names = [labels.objects[kind] for kind in found.kinds]
    return [
        Relationship(
            names[a],
            labels.predicates[p],
            names[b],
            round(float(table[a, b, p]), 6),
            as_box(boxes[a]),
            as_box(boxes[b]),
        )
        for a, b, p in zip(*np.unravel_index(best, table.shape), strict=True)
    ]


def require_actions(config: ModelConfig) -> ActionConfig:
    if config.actions is None:
        raise InputError("This model has no action head. Train one with training/actions.toml.")
    return config.actions


@dataclass(frozen=True)
class ActionClasses:
    """The head's classes that an action query stands for."""

    kind: int
    meant: NDArray[np.bool_]  # [A]
    among: NDArray[np.bool_] | None  # [A], the only actions that the actor is taken to choose from

    def score(self, found: ActorDetections, row: int) -> float:
        actions = found.actions[row]
        whole = 1.0 if self.among is None else max(actions[self.among].sum(), 1e-9)
        return round(float(found.scores[row] * actions[self.meant].sum() / whole), 4)


def actor_kind(query: Query, config: ActionConfig) -> int:
    return _index(query.canonical().actor, config.labels.objects, "actor")


def resolve(query: Query, config: ActionConfig) -> ActionClasses:
    """`person:walk` covers `walk dog` too.

    An actor that was never seen acting chooses only among the actions that have no object. Most of
    the others are about what is in the picture, and would leave it no probability.
    """
    usual, labels = query.canonical(), config.labels
    kind, names = actor_kind(query, config), np.array(labels.actions)
    meant = np.char.startswith(np.char.add(names, " "), f"{usual.verb} ")
    if not meant.any():
        _index(usual.verb, [name for name in labels.actions if name != IDLE], "action")
    seen = np.array([(kind, action) in labels.pairs for action in range(len(names))])
    if config.design.objective in ("cartesian", "hierarchical") and not (meant & seen).any():
        raise InputError(f"This {config.design.objective} head was never shown {query}.")
    plain = np.char.find(names, " ") < 0
    if (names[seen] == IDLE).all() and (meant & plain).any():
        return ActionClasses(kind, meant & plain, plain)
    return ActionClasses(kind, meant, None)


def _index(name: str, known: Sequence[str], what: str) -> int:
    if name not in known:
        near = [each for each in known if name in each.split()] or get_close_matches(name, known)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"It knows: {', '.join(known)}."
        raise InputError(f"The model knows no {what} {name!r}. {hint}")
    return known.index(name)
