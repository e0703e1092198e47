"""The stage that scores each actor from their latest looks. It runs no graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.verifier import detector_evidence
from stream_hoi.pipeline.candidates import best_objects
from stream_hoi.pipeline.scoring import CropReading, QueryScorer
from stream_hoi.pipeline.stages.base import Actor, FrameState, Look, Stage

UNCONFIRMED = 0.45
"""The share of its score that a lone look keeps after its own frame. So it starts no event."""

UNSEEN = 0.02
"""The share of the first stage's score that is kept for someone who has had no look."""

_CLEAR_NO = -3.0
_SURE = 0.4  # From this probability of being there, an actor's scores are not lowered for doubt.


class VerificationStage(Stage):
    """Replaces the first stage's scores by the verifier's, and scores the actions."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._readings: dict[tuple[Look, QueryScorer], CropReading] = {}

    def requests(self, state: FrameState) -> Sequence:
        found, setup = state.detections, state.setup
        if (scorer := setup.scorer) is None:
            return []
        actors = [actor for actor in (*state.people, *state.actors) if actor.track in state.looks]
        self._readings = {
            (look, scorer): self._readings.get((look, scorer)) or scorer.read(look.embedding)
            for actor in actors
            for look in state.looks[actor.track]
        }
        scores, taught = UNSEEN * found.scores, np.flatnonzero(setup.is_taught)
        scores[:, taught] = found.scores[:, taught]
        if actors:
            self._score(state, scorer, actors, scores)
        state.detections = found._replace(scores=scores)
        return []

    def _score(
        self, state: FrameState, scorer: QueryScorer, actors: Sequence[Actor], scores: Floats
    ) -> None:
        """Write the interactions' into `scores`, and the actions' into the state."""
        found, setup, count = state.detections, state.setup, len(state.setup.interactions)
        is_person = np.array([actor.kind is None for actor in actors])
        rows = np.where(is_person, [actor.row for actor in actors], 0)
        sides = np.array([actor.side for actor in actors], np.float32)
        logits, margins = self._mean_of_looks(state, scorer, actors, rows, sides)
        pairs = found.scores[rows, :count].clip(min=1e-12)
        verified = scorer.scores(logits, margins, sides, pairs[..., 0])
        belief = np.array([[_belief(actor, state)] for actor in actors])
        is_taught = setup.is_taught + [False] * (len(scorer.queries) - count)
        verified *= np.where(is_taught, 1, belief)

        # A person's second object keeps its standing below the best.
        rescored = pairs * verified[:, :count, None] / pairs[..., :1]
        scores[rows[is_person], :count] = rescored[is_person]
        for query, column in zip(scorer.queries[count:], verified[:, count:].T, strict=True):
            for actor, score in zip(actors, column.tolist(), strict=True):
                if actor.kind == setup.actions[query]:
                    state.action_scores[actor, query] = score

    def _mean_of_looks(
        self,
        state: FrameState,
        scorer: QueryScorer,
        actors: Sequence[Actor],
        rows: NDArray[np.intp],
        sides: Floats,
    ) -> tuple[Floats, Floats]:
        """Each actor's logits [N, claims] and margins [N, choices]."""
        claimed = state.setup.claim_columns
        scores, areas = best_objects(state.detections, rows, state.frame.size)
        detector = detector_evidence(
            sides, scores[:, claimed], areas[:, claimed], scorer.has_object
        )
        logits, margins = [], []
        for actor, evidence in zip(actors, detector, strict=True):
            readings = [self._readings[look, scorer] for look in state.looks[actor.track]]
            each = [scorer.verifier.logits(reading.evidence, evidence) for reading in readings]
            logits.append(_combine(np.array(each)))
            margins.append(np.mean([reading.margins for reading in readings], axis=0))
        return np.array(logits), np.array(margins)


def _combine(logits: Floats) -> Floats:
    """The mean over looks. Against a yes, a very low one counts only as a clear no, so that a short
    action is not outvoted by the moment before it.
    """
    bounded = logits.clip(min=_CLEAR_NO)
    return (bounded + (logits - bounded) * (logits.max(axis=0) < 0)).mean(axis=0)


def _belief(actor: Actor, state: FrameState) -> float:
    """What an actor's scores are multiplied by, for doubt about the actor or the looks."""
    first, *later = state.looks[actor.track]
    is_confirmed = later or first.time == state.frame.time
    return min(1.0, actor.probability / _SURE) * (1.0 if is_confirmed else UNCONFIRMED)
