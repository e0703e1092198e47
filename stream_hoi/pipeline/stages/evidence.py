"""The stage that weighs each track's latest looks for every claim. It runs no graph."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.taught import ENTRIES, Entry, object_cues
from stream_hoi.model.verifier import detector_evidence
from stream_hoi.pipeline.candidates import best_objects
from stream_hoi.pipeline.scoring import CropReading, Evidence, QueryScorer
from stream_hoi.pipeline.stages.base import Actor, FrameState, Look, Stage

_CLEAR_NO = -3.0


@dataclass
class _History:
    """What one track's looks say about one scorer's claims."""

    readings: dict[Look, CropReading] = field(default_factory=dict)
    entries: deque[Entry] = field(default_factory=lambda: deque(maxlen=ENTRIES))


class EvidenceStage(Stage):
    """Reads each look once, and weighs it anew with each frame's first-stage scores."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._scorer: QueryScorer | None = None
        self._histories: dict[int, _History] = {}

    def requests(self, state: FrameState) -> Sequence:
        if (scorer := state.setup.scorer) is None:
            return []
        kept = self._histories if scorer is self._scorer else {}
        self._scorer = scorer
        self._histories = {track: kept.get(track) or _History() for track in state.looks}
        for actor in (*state.people, *state.actors):
            if actor.track in state.looks:
                state.evidence[actor] = self._weigh(state, scorer, actor)
        return []

    def _weigh(self, state: FrameState, scorer: QueryScorer, actor: Actor) -> Evidence:
        found, claimed = state.detections, state.setup.claim_columns
        row = actor.row if actor.kind is None else 0
        scores, areas = (each[:, claimed] for each in best_objects(found, [row], state.frame.size))
        (detector,) = detector_evidence(np.array([actor.side]), scores, areas, scorer.has_object)
        boxes = found.object_boxes[found.objects[row, claimed, 0]]

        history, looks = self._histories[actor.track], state.looks[actor.track]
        readings = {
            look: history.readings.get(look) or scorer.read(look.embedding, look.close_up)
            for look in looks
        }

        def logits(look: Look) -> Floats:
            return scorer.verifier.logits(readings[look].evidence, detector)

        for look in (each for each in looks if each not in history.readings):
            objects = object_cues(actor.box, boxes, scores[0] * scorer.has_object)
            history.entries.append(
                Entry(look.time, look.embedding, look.box, logits(look), objects)
            )
        history.readings = readings
        return Evidence(
            _combine(np.array([logits(look) for look in looks])),
            np.mean([readings[look].margins for look in looks], axis=0),
            actor.side,
            tuple(history.entries),
        )


def _combine(logits: Floats) -> Floats:
    """The mean over looks. Against a yes, a very low one counts only as a clear no, so that a short
    action is not outvoted by the moment before it.
    """
    bounded = logits.clip(min=_CLEAR_NO)
    return (bounded + (logits - bounded) * (logits.max(axis=0) < 0)).mean(axis=0)
