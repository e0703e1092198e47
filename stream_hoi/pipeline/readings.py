"""Each query's best score in a frame, however low, for whoever is choosing its threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

from stream_hoi.boxes import as_box
from stream_hoi.pipeline.events import Key
from stream_hoi.pipeline.stages.base import FrameState


@dataclass(frozen=True)
class Reading:
    """The best score of anyone in a query's zone, and the score that starts its events."""

    score: float
    threshold: float


def read_scores(state: FrameState, scores: Mapping[Key, float], floor: float) -> dict[str, Reading]:
    """By each query's text. `scores` are the ranked ones, which leave out those below `floor`."""
    setup, found = state.setup, state.detections
    best = dict.fromkeys([*setup.interactions, *setup.actions], 0.0)
    for person in state.people:
        box, own = as_box(person.box), found.scores[person.row].max(axis=1).tolist()
        for query, score in zip(setup.interactions, own, strict=False):
            if best[query] < score < floor and setup.rule(query).covers(box, state.frame.size):
                best[query] = round(score, 4)
    for (_, query), score in scores.items():
        best[query] = max(best[query], score)
    return {query.text: Reading(score, setup.trigger(query)[0]) for query, score in best.items()}
