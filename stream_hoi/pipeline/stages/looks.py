"""The stage that takes a closer look: SigLIP on the crops of tracked actors, on a ration."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.graphs import CROPS
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.crops import crop, square_around, upper_body
from stream_hoi.pipeline.candidates import LIKELY
from stream_hoi.pipeline.stages.base import Actor, FrameState, Look, Stage

INTERVAL = 0.25
"""Seconds of video between two looks at one track, at least."""

RATE, BURST = 3.0, 4.0
"""The looks that a stream earns each second of video, and the most that it can save up."""

CROWD_RATE = 0.5
"""It earns at least this many for each actor, so that everyone in a crowd is looked at twice."""

KEPT = 2
"""A track's latest looks, which its scores are made from."""

LASTS = 6.0
"""Seconds after which a look says nothing about its track."""

CHANGE, RENEWAL = 16, 3.0
"""A crop in which no cell's brightness has moved by that many levels waits this many seconds."""

_THUMBNAIL = 24  # Cells along a side. Noise averages out over one, and a hand does not.
_RISING = 10.0  # A head that has moved by a tenth of the box doubles its track's urgency.
_WELL_SEEN = 120.0  # Pixels along a box's long side.


@dataclass
class _History:
    """One track's latest looks."""

    looks: deque[Look] = field(default_factory=lambda: deque(maxlen=KEPT))
    square: tuple[int, int, int, int] = (0, 0, 1, 1)
    thumbnail: NDArray = field(default_factory=lambda: np.empty(0))
    """Of that square of the frame, at the last look."""


class LookStage(Stage[NDArray[np.uint8], Floats]):
    """Chooses whom to look at by time, size and change. The queries have no say in that.

    A close-up comes on top of the ration, so asking for one takes no look from another query.
    """

    graph = CROPS

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._histories: dict[int, _History] = {}
        self._chosen: list[Actor] = []
        self._close: dict[Actor, NDArray] = {}
        self._time: float | None = None
        self._saved = BURST

    def requests(self, state: FrameState) -> Sequence[NDArray[np.uint8]]:
        if not (state.setup.scorer and (verifier := self.manifest.config.verifier)):
            return []
        frame = state.frame
        self._forget(frame.time)
        waiting = {actor: self._urgency(actor, state) for actor in _watched(state)}
        due = sorted(filter(waiting.get, waiting), key=waiting.__getitem__, reverse=True)
        if self._time is None:  # It may be a still image.
            self._chosen = due
        else:
            rate = max(RATE, CROWD_RATE * len(waiting))
            self._saved = min(BURST * rate / RATE, self._saved + rate * (frame.time - self._time))
            # A late frame that spent all it had earned by being late would make the next later.
            most = 1 if state.is_behind else len(due)
            self._chosen = due[: min(most, int(self._saved + 1e-6))]
            self._saved -= len(self._chosen)
        self._time = frame.time
        self._publish(state)
        people = (a for a in self._chosen if a.kind is None and state.setup.scorer.wants_close_ups)
        self._close = {a: box for a in people if (box := upper_body(a.box)) is not None}
        boxes = [*(actor.box for actor in self._chosen), *self._close.values()]
        return [crop(frame.pixels, box, verifier.encoder.side) for box in boxes]

    def receive(self, state: FrameState, answers: Sequence[Floats]) -> Sequence[NDArray[np.uint8]]:
        close_ups = dict(zip(self._close, answers[len(self._chosen) :], strict=True))
        for actor, embedding in zip(self._chosen, answers, strict=False):
            history = self._histories.setdefault(actor.track, _History())
            history.looks.append(Look(state.frame.time, embedding, actor.box, close_ups.get(actor)))
            history.square = square_around(actor.box, state.frame.size)
            history.thumbnail = self._thumbnail(state, history.square)
        self._publish(state)
        return []

    def _publish(self, state: FrameState) -> None:
        state.looks = {track: tuple(history.looks) for track, history in self._histories.items()}

    def _forget(self, time: float) -> None:
        for track, history in list(self._histories.items()):
            while history.looks and time - history.looks[0].time > LASTS:
                history.looks.popleft()
            if not history.looks:
                del self._histories[track]

    def _urgency(self, actor: Actor, state: FrameState) -> float:
        """Zero if no look is due. Those who are sure, large, or rising or sinking come first."""
        age = LASTS / 2
        if history := self._histories.get(actor.track):
            age = state.frame.time - history.looks[-1].time
            if age < INTERVAL - 1e-3:
                return 0.0
            if len(history.looks) < KEPT:
                age += LASTS / 2  # It can start no event before its second look.
            elif age < RENEWAL and not state.setup.options.exact:
                change = cv2.absdiff(self._thumbnail(state, history.square), history.thumbnail)
                if change.max() < CHANGE:
                    return 0.0
            age *= 1 + _RISING * abs(actor.box[1] - history.looks[-1].box[1]) / (1 + actor.side)
        return age * actor.probability * min(1.0, (1 + actor.side) / _WELL_SEEN)

    def _thumbnail(self, state: FrameState, square: tuple[int, int, int, int]) -> NDArray:
        picture = state.frame.scaled(self.manifest.size)
        box = np.multiply(square, self.manifest.size / max(state.frame.size))
        return cv2.cvtColor(crop(picture, box, _THUMBNAIL), cv2.COLOR_RGB2GRAY)


def _watched(state: FrameState) -> list[Actor]:
    """The people, and those of the action head's actors that the verifier is asked about."""
    setup = state.setup
    kinds = {kind for query, kind in setup.actions.items() if query not in setup.classes}
    is_joined = any(query in setup.engine.taught for query in setup.classes)
    best = {actor.kind: actor for actor in reversed(state.actors)}
    others = [
        actor
        for actor in state.actors
        if actor.kind in kinds and (actor.probability >= LIKELY or actor is best[actor.kind])
    ]
    return [
        *(state.people if setup.interactions or is_joined or None in kinds else ()),
        *others,
    ]
