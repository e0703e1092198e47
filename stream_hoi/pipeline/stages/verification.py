"""The stage that turns each actor's evidence into the final scores. It runs no graph."""

import math
from collections.abc import Sequence

import numpy as np

from stream_hoi.boxes import pairwise_iou
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.pipeline.scoring import QueryScorer
from stream_hoi.pipeline.stages.base import Actor, FrameState, Stage
from stream_hoi.queries import Query

UNCONFIRMED = 0.45
"""The share of its score that a lone look keeps after its own frame. So it starts no event."""

UNSEEN = 0.02
"""The share of the first stage's score that is kept for someone who has had no look."""

_SURE = 0.4  # From this probability of being there, an actor's scores are not lowered for doubt.
_SAME_PERSON_IOU = 0.4


class VerificationStage(Stage):
    """Replaces the first stage's scores by the verifier's, and scores the actions."""

    def requests(self, state: FrameState) -> Sequence:
        if (scorer := state.setup.scorer) is None:
            return []
        scores = UNSEEN * state.detections.scores
        if state.evidence:
            self._score(state, scorer, scores)
        state.detections = state.detections._replace(scores=scores)
        return []

    def _score(self, state: FrameState, scorer: QueryScorer, scores: Floats) -> None:
        """Write the interactions' into `scores`, and the actions' into the state."""
        found, setup, count = state.detections, state.setup, len(state.setup.interactions)
        actors = list(state.evidence)
        is_person = np.array([actor.kind is None for actor in actors])
        rows = np.where(is_person, [actor.row for actor in actors], 0)
        pairs = found.scores[rows, :count].clip(min=1e-12)
        verified = scorer.scores(
            list(state.evidence.values()), pairs[..., 0], may_be_still=state.frame.index == 0
        )
        verified *= np.array([[_belief(actor, state)] for actor in actors])

        # A person's second object keeps its standing below the best.
        rescored = pairs * verified[:, :count, None] / pairs[..., :1]
        scores[rows[is_person], :count] = rescored[is_person]
        for query, column in zip(scorer.queries[count:], verified[:, count:].T, strict=True):
            by_actor = dict(zip(actors, column.tolist(), strict=True))
            if query in setup.classes:
                _join_with_action_head(state, query, by_actor)
            else:
                own = {a: score for a, score in by_actor.items() if a.kind == setup.actions[query]}
                state.action_scores |= {(actor, query): score for actor, score in own.items()}


def _join_with_action_head(state: FrameState, query: Query, verified: dict[Actor, float]) -> None:
    """A class's score is the geometric mean of the head's and that of the same person's looks."""
    classes, people = state.setup.classes[query], [each for each in verified if each.kind is None]
    boxes = np.reshape([person.box for person in people], (-1, 4))
    for actor in state.actors:
        if actor.kind == classes.kind and state.actor_detections:
            (overlaps,) = pairwise_iou(actor.box[None], boxes)
            is_seen = overlaps.max(initial=0) > _SAME_PERSON_IOU
            of_looks = verified[people[overlaps.argmax()]] if is_seen else UNSEEN
            of_head = classes.score(state.actor_detections, actor.row)
            state.action_scores[actor, query] = math.sqrt(of_head * of_looks)


def _belief(actor: Actor, state: FrameState) -> float:
    """What an actor's scores are multiplied by, for doubt about the actor or the looks."""
    first, *later = state.looks[actor.track]
    is_confirmed = later or first.time == state.frame.time
    return min(1.0, actor.probability / _SURE) * (1.0 if is_confirmed else UNCONFIRMED)
