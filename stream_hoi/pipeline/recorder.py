"""What is kept of each event so that a person can judge it: its best frame and a clip."""

import logging
import math
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from stream_hoi.pipeline.events import Key, RunState
from stream_hoi.pipeline.snapshots import BestFrames
from stream_hoi.results import Box, Clip, ClipBoxes, FrameResult, Interaction, Sighting
from stream_hoi.video.buffer import Footage, PacketBuffer
from stream_hoi.video.clips import cut
from stream_hoi.video.frame import Frame

log = logging.getLogger(__name__)

_LONGEST_WAIT = 120.0  # Seconds of footage kept for what may yet become an event.
_BOX_STEP = 0.09  # Seconds. Boxes that come sooner after the last are left out.
_MOST_CUTS = 4  # Waiting or under way, for one stream.


@dataclass(frozen=True)
class Recording:
    """What a stream keeps of its events. Snapshots are always among it."""

    clips: bool = True
    before: float = 3.0
    """Seconds of a clip before its event starts."""
    after: float = 3.0
    longest: float = 30.0
    """Seconds. A longer event's clip shows how it began."""
    buffer_bytes: int = 64 << 20
    """The most compressed video that is held. A clip ends early at three quarters of it."""


@dataclass
class _Take:
    """The span and the boxes of a clip that has not been cut yet."""

    boxes: deque[ClipBoxes] = field(default_factory=deque)
    """On the stream's clock."""
    start: float = 0.0
    end: float = math.inf


class Recorder:
    """Makes one stream's snapshots and clips, each under the id of its event.

    The decoding thread adds frames to `buffer`, and whoever reads the results calls the methods.
    Clips are cut on a thread of their own. One that fails is logged and left out.
    """

    def __init__(self, name: str, recording: Recording, live: bool) -> None:
        self.buffer = PacketBuffer(recording.buffer_bytes)
        self._name, self._recording, self._live = name, recording, live
        self._has_failed = False
        self._best = BestFrames()
        self._candidates: dict[Key, _Take] = {}
        self._takes: dict[int, _Take] = {}
        self._cuts: deque[Future[dict[int, Clip]]] = deque()
        self._cutter = ThreadPoolExecutor(1, "clips")

    def add(self, frame: Frame) -> None:
        """Take each decoded frame, analysed or not."""
        if not self._recording.clips or self._has_failed:
            return
        try:
            self.buffer.add(frame)
        except Exception:
            log.exception("%s: its events will have no clips.", self._name)
            self._has_failed = True

    def record(
        self,
        frame: Frame,
        result: FrameResult,
        runs: Mapping[Key, RunState],
        sightings: Mapping[Key, Sighting],
    ) -> tuple[dict[int, bytes], dict[int, Clip]]:
        """Take the next result. Returns the snapshots that are new, and the clips that are done."""
        snapshots = self._best.update(frame, result, runs, sightings)
        if self._recording.clips:
            self._follow(result, runs, sightings)
            self._cut([id for id, take in self._takes.items() if self._is_due(take, result.time)])
            self._release(result.time, runs)
        return snapshots, self._collect()

    def finish(self) -> dict[int, Clip]:
        """Cut every clip as far as there is footage, and wait for them: the picture has ended."""
        self._cut(list(self._takes), patient=True)
        wait(self._cuts)
        return self._collect()

    def close(self) -> None:
        self._cutter.shutdown(wait=False, cancel_futures=True)

    def _follow(
        self, result: FrameResult, runs: Mapping[Key, RunState], sightings: Mapping[Key, Sighting]
    ) -> None:
        starts = {event.id: event.time for event in result.events if event.type == "start"}
        candidates = {}
        for key, run in runs.items():
            if run.id is None:
                take = candidates[key] = self._candidates.get(key) or _Take()
            elif run.id in starts:
                take = self._takes[run.id] = self._candidates.get(key) or _Take()
                take.start = starts[run.id] - self._recording.before
                if (earliest := self.buffer.earliest()) <= result.time:
                    take.start = max(take.start, earliest)
                take.end = take.start + self._recording.longest
            elif run.id in self._takes:
                take = self._takes[run.id]
            else:
                continue
            if key in sightings:
                _add_boxes(take.boxes, sightings[key], result)
        self._candidates = candidates
        for event in result.events:
            if event.type == "end" and (ended := self._takes.get(event.id)):
                ended.end = min(ended.end, event.time + self._recording.after)

    def _is_due(self, take: _Take, now: float) -> bool:
        most = 0.75 * self.buffer.capacity
        if self.buffer.size > most and self.buffer.size_between(take.start, now) > most:
            take.end = min(take.end, now)
        return take.end <= now

    def _cut(self, ids: list[int], patient: bool = False) -> None:
        """Events with the same span share one cut. A live stream's wait their turn uncut."""
        spans: dict[tuple[float, float], dict[int, _Take]] = {}
        for id in ids:
            spans.setdefault((self._takes[id].start, self._takes[id].end), {})[id] = self._takes[id]
        for span, takes in spans.items():
            if len(busy := [each for each in self._cuts if not each.done()]) >= _MOST_CUTS:
                if self._live and not patient:
                    if span[1] < self.buffer.earliest():
                        self._forget(takes)
                    continue
                wait(busy[:1])
            if footage := self.buffer.footage(*span):
                self._cuts.append(self._cutter.submit(self._clips, footage, takes))
            self._forget(takes)

    def _forget(self, takes: Mapping[int, _Take]) -> None:
        self._takes = {id: take for id, take in self._takes.items() if id not in takes}

    def _release(self, now: float, runs: Mapping[Key, RunState]) -> None:
        """Tell the buffer what no clip can need any more."""
        began = min([now, *(run.since for run in runs.values() if run.id is None)])
        needed = max(began, now - _LONGEST_WAIT) - self._recording.before
        self.buffer.keep_from = min([needed, *(take.start for take in self._takes.values())])

    def _collect(self) -> dict[int, Clip]:
        clips: dict[int, Clip] = {}
        while self._cuts and self._cuts[0].done():
            clips |= self._cuts.popleft().result()
        return clips

    def _clips(self, footage: Footage, takes: Mapping[int, _Take]) -> dict[int, Clip]:
        try:
            video = cut(footage)
        except Exception as error:
            log.warning("%s: an event has no clip. %s", self._name, error)
            return {}
        return {id: _clip(video, footage, take) for id, take in takes.items()}


def _add_boxes(boxes: deque[ClipBoxes], sighting: Sighting, result: FrameResult) -> None:
    def fractions(box: Box) -> Box:
        x1, y1, x2, y2 = box
        width, height = result.width, result.height
        x1, y1, x2, y2 = (round(v, 4) for v in (x1 / width, y1 / height, x2 / width, y2 / height))
        return x1, y1, x2, y2

    if boxes and result.time - boxes[-1].time < _BOX_STEP:
        return
    if isinstance(sighting, Interaction):
        box, object_box = fractions(sighting.person_box), fractions(sighting.object_box)
    else:
        box, object_box = fractions(sighting.box), None
    boxes.append(ClipBoxes(result.time, sighting.score, box, object_box))
    while boxes[0].time < result.time - _LONGEST_WAIT:
        boxes.popleft()


def _clip(video: bytes, footage: Footage, take: _Take) -> Clip:
    start, end = footage.start, footage.end
    boxes = tuple(
        ClipBoxes(round(max(each.time - start, 0), 3), each.score, each.box, each.object_box)
        for each in take.boxes
        if start - 1e-3 <= each.time <= end + 1e-3  # A result's time is rounded.
    )
    return Clip(video, round(start, 4), round(end - start, 4), boxes)
