"""What is kept of an actor so that they can be marked later: a picture, a box and some looks."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stream_hoi.boxes import as_box, pairwise_iou
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.pipeline.marks import ModelIdentity, identity
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState, Look
from stream_hoi.pipeline.stages.marks import LATEST, SAME_ACTOR_IOU
from stream_hoi.queries import Query
from stream_hoi.results import Action, Box, FrameResult, Interaction
from stream_hoi.video.frame import Frame
from stream_hoi.video.stills import encode_image, fitted_size

MOST_LOOKS = 8

PAST = 120
"""Seconds for which a camera remembers its moments."""

_SIDE = 960
_BETTER = 0.05  # What a score must gain for another picture to be encoded.
_LONGEST_WAIT = 60.0  # Seconds between an open event's samples.
_LONGEST_DELAY = 20.0
_NEAR = 4.0  # Seconds. Someone who keeps still is looked at more often than this.


@dataclass(frozen=True, eq=False)
class Sample:
    """One actor, as one model saw them for one query."""

    picture: bytes = field(repr=False)
    """A JPEG of the whole frame, with nothing drawn on it."""
    box: Box
    """In fractions of the picture."""
    embeddings: tuple[Floats, ...]
    """Each [W]. None at all if the closer look has no say in this query."""
    score: float
    """The model's own best, before any marks."""
    threshold: float
    made_by: ModelIdentity

    def joined(self, embeddings: Sequence[Floats]) -> "Sample":
        """With more looks. Beyond the most, one of the two that are most alike gives way."""
        kept = [*self.embeddings, *embeddings]
        while len(kept) > MOST_LOOKS:
            alike = np.tril(np.einsum("aw,bw->ab", kept, kept) + 1, -1)
            del kept[int(alike.max(axis=1).argmax())]
        return replace(self, embeddings=tuple(kept))


@dataclass(frozen=True, eq=False)
class Observation:
    """What samples need of a frame's state. Its mappings are by track."""

    setup: StreamSetup
    boxes: Mapping[int, Box]
    looks: Mapping[int, Sequence[Look]]
    unmarked: Mapping[tuple[int, Query], float]

    @classmethod
    def of(cls, state: FrameState) -> Self:
        boxes = {actor.track: as_box(actor.box) for actor in (*state.people, *state.actors)}
        looks = {track: state.looks.get(track, ())[-LATEST:] for track in boxes}
        return cls(state.setup, boxes, looks, state.unmarked)

    def sample(self, frame: Frame, query: Query, found: Interaction | Action) -> Sample:
        """Without its looks."""
        _, box = _actor(found)
        return Sample(
            _picture(frame),
            _fractions(box, frame.size),
            (),
            self.own_score(query, found),
            self.setup.trigger(query)[0],
            identity(self.setup.engine),
        )

    def own_score(self, query: Query, found: Interaction | Action) -> float:
        return self.unmarked.get((_actor(found)[0], query), found.score)

    def looks_at(self, found: Interaction | Action, query: Query) -> Sequence[Look]:
        """A second box of someone has a track of its own, and their looks."""
        track, box = _actor(found)
        if query in self.setup.classes or not self.boxes:
            return ()
        if track not in self.boxes:
            track = max(self.boxes, key=lambda other: _iou(box, self.boxes[other]))
        return self.looks[track] if _iou(box, self.boxes[track]) > SAME_ACTOR_IOU else ()


@dataclass
class _Open:
    """An open event's sample so far."""

    track: int
    query: Query
    began: float
    due: float
    sample: Sample | None = None
    pictured: float = 0.0  # The score in the picture.
    last_look: float = -np.inf
    given: Sample | None = None


class Sampler:
    """Makes a sample of each of one stream's events, from the frames in which it was reported."""

    def __init__(self) -> None:
        self._open: dict[int, _Open] = {}

    def update(
        self, frame: Frame, result: FrameResult, seen: Observation | None
    ) -> dict[int, Sample]:
        """Those that are due, by event id: at its start, ever less often, and at its end."""
        if seen and not result.closing:
            for event in result.events:
                if event.type == "start":
                    asked = (*seen.setup.interactions, *seen.setup.actions)
                    query = next(each for each in asked if each.text == event.query)
                    self._open[event.id] = _Open(event.track, query, result.time, result.time)
            best = _best(result) if self._open else {}
            for each in self._open.values():
                found = best.get((each.track, each.query.text))
                if found and found.score >= seen.setup.trigger(each.query)[0]:
                    _add(each, frame, found, seen)
        ended = {event.id for event in result.events if event.type == "end"}
        due = {}
        for number, each in self._open.items():
            is_due = number in ended or each.due <= result.time
            if is_due and each.sample and each.sample is not each.given:
                due[number] = each.given = each.sample
                each.due = result.time + min(1 + result.time - each.began, _LONGEST_WAIT)
        self._open = {number: each for number, each in self._open.items() if number not in ended}
        return due


def _add(event: _Open, frame: Frame, found: Interaction | Action, seen: Observation) -> None:
    sample, score = event.sample, seen.own_score(event.query, found)
    if sample is None or sample.made_by != identity(seen.setup.engine):
        sample, event.pictured = seen.sample(frame, event.query, found), score
    elif score > event.pictured + _BETTER:
        better, event.pictured = seen.sample(frame, event.query, found), score
        sample = better.joined(sample.embeddings)
    elif score > sample.score:
        sample = replace(sample, score=score)
    looks = seen.looks_at(found, event.query)
    if new := [look.embedding for look in looks if look.time > event.last_look]:
        sample, event.last_look = sample.joined(new), looks[-1].time
    event.sample = sample


def still_sample(
    frame: Frame, result: FrameResult, seen: Observation, query: Query, box: Box | None
) -> Sample | None:
    """Of whoever fits `box` best, or else scores best, in a still at a threshold of zero."""
    boxes = {track: np.array(_fractions(each, frame.size)) for track, each in seen.boxes.items()}
    best = {track: found for (track, _), found in _best(result).items() if track in boxes}
    fits = {track: found.score for track, found in best.items()}
    if box:
        centre = np.add(box[:2], box[2:]) / 2
        fits = {
            track: _iou(box, boxes[track])
            for track in best
            if (boxes[track][:2] <= centre).all() and (centre <= boxes[track][2:]).all()
        }
    if not fits:
        return None
    track = max(fits, key=fits.__getitem__)
    embeddings = [look.embedding for look in seen.looks_at(best[track], query)]
    return seen.sample(frame, query, best[track]).joined(embeddings)


@dataclass(frozen=True, eq=False)
class Moment:
    """A frame of the recent past in which someone was seen."""

    picture: bytes = field(repr=False)
    actors: tuple[tuple[Box, tuple[Floats, ...]], ...]
    """Each one's box in fractions, and their looks, which were cut from the frame at full size."""
    encoder: str

    def enrich(self, sample: Sample) -> Sample:
        """Add the looks at the same actor to a sample that was made from the picture."""
        if sample.embeddings and sample.made_by.encoder == self.encoder:
            for box, embeddings in self.actors:
                if _iou(box, sample.box) > SAME_ACTOR_IOU:
                    return sample.joined(embeddings)
        return sample


class Moments:
    """One camera's recent moments: one a second at most, and only when a look was taken."""

    def __init__(self) -> None:
        self._kept: deque[tuple[float, Moment]] = deque(maxlen=PAST + 1)
        self._last_look = self._arrived = -np.inf

    def add(self, frame: Frame, seen: Observation) -> None:
        self._arrived = frame.arrived
        if not seen.boxes or (self._kept and frame.arrived - self._kept[-1][0] < 1):
            return
        latest = max((each[-1].time for each in seen.looks.values() if each), default=frame.time)
        if latest > self._last_look:
            self._last_look = latest
            actors = tuple(
                (_fractions(box, frame.size), tuple(look.embedding for look in seen.looks[track]))
                for track, box in seen.boxes.items()
            )
            moment = Moment(_picture(frame), actors, identity(seen.setup.engine).encoder)
            self._kept.append((frame.arrived, moment))

    def nearest(self, time: float) -> Moment | None:
        """`time` is on the monotonic clock. On a busy server, the latest frame stands for now."""
        if time - _LONGEST_DELAY < self._arrived < time:
            time = self._arrived
        near = [each for each in self._kept.copy() if abs(each[0] - time) <= _NEAR]
        return min(near, key=lambda each: abs(each[0] - time))[1] if near else None


def _best(result: FrameResult) -> dict[tuple[int, str], Interaction | Action]:
    """By track and query. A result lists the best first."""
    every: list[Interaction | Action] = [*result.interactions, *result.actions]
    return {(_actor(found)[0], found.query): found for found in reversed(every)}


def _actor(found: Interaction | Action) -> tuple[int, Box]:
    if isinstance(found, Interaction):
        return found.person_track, found.person_box
    return found.track, found.box


def _picture(frame: Frame) -> bytes:
    return encode_image(frame.rgb(fitted_size(frame.size, _SIDE)))


def _fractions(box: Box, size: tuple[int, int]) -> Box:
    x1, y1, x2, y2 = np.divide(box, 2 * size).round(4).tolist()
    return x1, y1, x2, y2


def _iou(box: Box | Floats, other: Box | Floats) -> float:
    return float(pairwise_iou(np.array([box]), np.array([other]))[0, 0])
