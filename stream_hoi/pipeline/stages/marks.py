"""The stage that corrects the scores of marked phrases. It runs no graph."""

from collections.abc import Sequence

import numpy as np

from stream_hoi.boxes import pairwise_iou
from stream_hoi.engine.graphs import Detections
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.paraphrases import meaning
from stream_hoi.pipeline.candidates import Candidates, rank
from stream_hoi.pipeline.marks import Correction, corrected, identity
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import Actor, FrameState, Look, Stage
from stream_hoi.queries import Query
from stream_hoi.results import MAX_CANDIDATES

LATEST = 2
"""How many of a track's looks a correction is the mean over."""

SAME_ACTOR_IOU = 0.4

_SURE = 0.4  # Below this probability of being there, an actor's scores are raised less.


class MarkStage(Stage):
    """Adds each phrase's `Correction` to its scores, and leaves all others' as they are."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._corrections: dict[Query, Correction] = {}
        self._logits: dict[Look, dict[Query, float]] = {}

    def requests(self, state: FrameState) -> Sequence:
        if (corrections := _corrections(state.setup)) != self._corrections:
            self._corrections, self._logits = corrections, {}
        if not self._corrections:
            return []
        self._logits = {
            look: self._logits.get(look) or self._read(look)
            for actor in (*state.people, *state.actors)
            for look in state.looks.get(actor.track, ())[-LATEST:]
        }
        state.unmarked_scores = state.detections.scores
        if state.people:
            state.detections = state.detections._replace(scores=self._interactions(state))
        for (actor, query), score in state.action_scores.items():
            if query in self._corrections:
                state.action_scores[actor, query] = self._corrected(state, actor, query, score)
        return []

    def _interactions(self, state: FrameState) -> Floats:
        """A person's second object, and a second box of them, stay below their best pair."""
        found, scores = state.detections, state.detections.scores.copy()
        overlaps = pairwise_iou(found.person_boxes, np.array([each.box for each in state.people]))
        is_repeat = overlaps.max(axis=1) > SAME_ACTOR_IOU
        is_repeat[[person.row for person in state.people]] = False
        owners = overlaps.argmax(axis=1)[is_repeat]
        for column, query in enumerate(state.setup.interactions):
            if query not in self._corrections:
                continue
            factors = np.ones(len(state.people))
            for number, person in enumerate(state.people):
                pairs = scores[person.row, column]
                best = max(float(pairs[0]), 1e-20)
                score = self._corrected(state, person, query, best)
                factors[number] = score / best
                pairs[0], pairs[1:] = score, pairs[1:] * factors[number]
            scores[is_repeat, column] *= factors[owners, None].clip(max=1)
        return scores

    def _read(self, look: Look) -> dict[Query, float]:
        return {
            query: float(correction.logits(look.embedding[None])[0])
            for query, correction in self._corrections.items()
        }

    def _corrected(self, state: FrameState, actor: Actor, query: Query, score: float) -> float:
        """Marks cannot lift the doubt about an actor, nor let a lone look start an event."""
        state.unmarked[actor.track, query] = score
        if not (looks := state.looks.get(actor.track, ())[-LATEST:]):
            return score
        logits = sum(self._logits[look][query] for look in looks) / len(looks)
        if logits > 0:
            is_confirmed = len(looks) > 1 or looks[0].time == state.frame.time
            logits *= min(1.0, actor.probability / _SURE) if is_confirmed else 0.0
        return corrected(score, logits)


def _corrections(setup: StreamSetup) -> dict[Query, Correction]:
    if not setup.options.marks:
        return {}
    encoder = identity(setup.engine).encoder
    found = {q: setup.options.marks.get(meaning(q)) for q in (*setup.interactions, *setup.actions)}
    return {query: each for query, each in found.items() if each and each.encoder == encoder}


def rank_marked(found: Detections, state: FrameState, floor: float) -> Candidates:
    """`rank`, with each query competing for a box against the others' scores before any marks.

    Or silencing `hold:cup` would bring out the `hold:bottle` that it used to beat.
    """
    asked = state.setup.queries
    if state.unmarked_scores is None:
        return rank(found, asked, floor)
    unmarked = state.unmarked_scores[:, : found.scores.shape[1]]
    is_marked = (unmarked != found.scores).any(axis=(0, 2))
    before = rank(found._replace(scores=unmarked), asked, floor)
    parts = [before.select(~is_marked[before.queries])]
    for column in np.flatnonzero(is_marked & (found.scores >= floor).any(axis=(0, 2))):
        scores = unmarked.copy()
        scores[:, column] = found.scores[:, column]
        ranked = rank(found._replace(scores=scores), asked, floor)
        parts.append(ranked.select(ranked.queries == column))
    merged = Candidates(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
    return merged.select(np.argsort(-merged.scores, kind="stable")[:MAX_CANDIDATES])
