"""A second, closer look at distant people, whose cup or phone is smaller than a patch."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stream_hoi.boxes import Array, inside, pairwise_iou
from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.graphs import DETECTOR, Detections, DetectorAnswer, DetectorRequest
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.patches import Patches
from stream_hoi.pipeline.stages.base import FrameState, Stage
from stream_hoi.video.frame import Frame

SIDE = 384
"""Pixels that the upper body is scaled to. A look costs about as much as 40% of a frame."""

INTERVAL = 0.5
"""Seconds of video from one look to the next. People take turns."""

FRAMES, LONGEST_INTERVAL = 5, 1.5
"""At a low frame rate, looks are this many frames apart, or else this many seconds."""

LASTS = 2.0
"""Seconds for which what a look found is reported, unless another replaces it."""

_UPPER_BODY, _HEADROOM = 0.7, 0.08  # The crop's side and its margin, in heights of the person.
_WORTHWHILE = 1.5  # How many times the detail of the first pass a look must show.
_FEWEST_PIXELS = 96  # Along the crop's side.
_SURE_PERSON = 0.5
_SAME_PERSON = 0.3
_SMALL = 0.5  # Of the crop's side. A larger object is judged better with the whole frame in view.


@dataclass
class _Look:
    time: float
    asked: EncodedQueries
    person: Floats  # [4], where the person was last seen
    seen: Floats  # [Q, K], this look's own scores
    scores: Floats  # [Q, K], as far as the look before bears them out
    objects: np.ndarray  # [Q, K]
    offsets: Array  # [O, 4], the object boxes from the person's top centre


@dataclass(frozen=True)
class Crop:
    person: Floats
    left: int
    top: int
    side: int

    def pixels(self, frame: Frame) -> np.ndarray:
        pixels = frame.pixels[self.top : self.top + self.side, self.left : self.left + self.side]
        how = cv2.INTER_AREA if self.side > SIDE else cv2.INTER_CUBIC
        return cv2.resize(pixels, (SIDE, SIDE), interpolation=how)


class SecondLookStage(Stage[DetectorRequest, DetectorAnswer]):
    """Runs the detector again on one distant person's upper body, a few times a second."""

    graph = DETECTOR

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._looks = SecondLooks(manifest.size)

    def requests(self, state: FrameState) -> Sequence[DetectorRequest]:
        self._crop = self._looks.due(state.frame, state.detections)
        if self._crop is None:
            return self.receive(state, [])
        config = self.manifest.config
        patches = Patches.of(self._crop.pixels(state.frame), config.backbone)
        hidden = np.zeros(config.design.window.entries, np.float32)
        window = np.zeros((len(hidden), self.manifest.entry_width), np.float32)
        return [DetectorRequest(patches, window, hidden, state.setup.queries)]

    def receive(
        self, state: FrameState, answers: Sequence[DetectorAnswer]
    ) -> Sequence[DetectorRequest]:
        queries = state.setup.queries
        if self._crop:
            self._looks.add(state.frame.time, self._crop, answers[0].detections, queries)
        state.detections = self._looks.merge(state.frame, state.detections, queries)
        return []


class SecondLooks:
    """One stream's recent looks, in pixels. What a look found moves along with its person."""

    def __init__(self, canvas: int) -> None:
        self._canvas = canvas
        self._looks: list[_Look] = []
        self._last, self._frames = -np.inf, 0

    def due(self, frame: Frame, found: Detections) -> Crop | None:
        """The upper body that was looked at longest ago, if it is time for a look."""
        self._frames += 1
        interval = INTERVAL if self._frames >= FRAMES else LONGEST_INTERVAL
        if frame.time - self._last < interval - 1e-3:
            return None
        crops = [_crop(box, frame.size) for box in found.person_boxes[found.people >= _SURE_PERSON]]
        shown = self._canvas / max(frame.size)
        crops = [
            crop
            for crop in crops
            if crop.side >= _FEWEST_PIXELS and min(SIDE / crop.side, 1) >= _WORTHWHILE * shown
        ]

        def last_look(crop: Crop) -> float:
            return look.time if (look := self._of(crop.person)) else -np.inf

        return min(crops, key=last_look, default=None)

    def add(self, time: float, crop: Crop, close: Detections, asked: EncodedQueries) -> None:
        """Take the engine's detections on a crop, in fractions of the canvas."""
        corner = np.array(2 * [crop.left, crop.top], np.float32)
        people, things = (
            boxes * self._canvas / SIDE for boxes in (close.person_boxes, close.object_boxes)
        )
        own = ((crop.person - corner) / crop.side).clip(0, 1)
        row = (pairwise_iou(people, own[None])[:, 0] * close.people).argmax()
        small = (things[:, 2:] - things[:, :2]).max(axis=1) < _SMALL
        whole = ((things > 0.01) & (things < 0.99)).all(axis=1)
        seen = close.scores[row] * (small & whole)[close.objects[row]]

        # A look is reported for long enough to start an event, so it takes two that agree.
        if before := self._of(crop.person):
            self._looks.remove(before)
        if before and before.asked is asked:
            scores = np.sqrt(seen * before.seen.max(axis=1, keepdims=True))
        else:
            scores = np.zeros_like(seen)
        offsets = things * crop.side + corner - _anchor(crop.person)
        self._looks.append(
            _Look(time, asked, crop.person, seen, scores, close.objects[row], offsets)
        )
        self._last, self._frames = time, 0

    def merge(self, frame: Frame, found: Detections, asked: EncodedQueries) -> Detections:
        """For each person and query: the frame's candidates or a look's, whichever are surer."""
        self._looks = [look for look in self._looks if frame.time - look.time <= LASTS]
        scores, objects, boxes = found.scores.copy(), found.objects.copy(), found.object_boxes
        for look in self._looks:
            overlaps = pairwise_iou(found.person_boxes, look.person[None])[:, 0]
            row = (overlaps * found.people).argmax()
            if overlaps[row] >= _SAME_PERSON and look.asked is asked:
                # A first frame may be a still image, which gets no other look to agree with.
                believed = look.seen if frame.index == 0 else look.scores
                look.person, closer = found.person_boxes[row], believed * found.people[row]
                surer = closer.max(axis=1) > scores[row].max(axis=1)
                scores[row, surer] = closer[surer]
                objects[row, surer] = look.objects[surer] + len(boxes)
                boxes = np.concatenate([boxes, look.offsets + _anchor(look.person)])
        return found._replace(
            scores=scores, objects=objects, object_boxes=inside(boxes, frame.size)
        )

    def _of(self, person: Floats) -> _Look | None:
        near = (
            look
            for look in self._looks
            if pairwise_iou(look.person[None], person[None]) >= _SAME_PERSON
        )
        return next(near, None)


def _crop(person: Floats, size: tuple[int, int]) -> Crop:
    x1, y1, x2, y2 = person.tolist()
    side = min(round(max(_UPPER_BODY * (y2 - y1), x2 - x1)), *size)
    corner = np.array([(x1 + x2 - side) / 2, y1 - _HEADROOM * (y2 - y1)])
    left, top = corner.clip(0, np.array(size) - side).astype(int).tolist()
    return Crop(person, left, top, side)


def _anchor(person: Floats) -> Floats:
    return np.array(2 * [(person[0] + person[2]) / 2, person[1]], np.float32)
