"""Each event's snapshot: the frame in which it scored best, with that frame's boxes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stream_hoi.pipeline.events import Key, RunState
from stream_hoi.results import FrameResult, Interaction, Sighting
from stream_hoi.video.drawing import annotate
from stream_hoi.video.frame import Frame
from stream_hoi.video.stills import encode_image, fitted

_SIDE = 960
_REFRESH = 10.0  # Seconds between an open event's snapshots, however often it scores better.
_MOST_FRAMES = 8  # Held as pixels. Beyond that, the oldest are encoded.


@dataclass
class _Peak:
    """A frame that is, or may turn out to be, an event's best."""

    sighting: Sighting
    picture: Frame | bytes

    def encode(self) -> bytes:
        if not isinstance(self.picture, bytes):
            self.picture = snapshot(self.picture, self.sighting)
        return self.picture


@dataclass
class _Peaks:
    """Those of one run that have not been given out, by their times."""

    by_time: dict[float, _Peak] = field(default_factory=dict)
    id: int | None = None
    given_at: float | None = None


class BestFrames:
    """Follows one stream's events, and encodes a frame only when its snapshot is due.

    That is when an event starts and, if it has scored better since, now and then and at its end.
    """

    def __init__(self) -> None:
        self._runs: dict[Key, _Peaks] = {}

    def update(
        self,
        frame: Frame,
        result: FrameResult,
        runs: Mapping[Key, RunState],
        sightings: Mapping[Key, Sighting],
    ) -> dict[int, bytes]:
        """The snapshots that are due, as JPEGs by event id. Each replaces any earlier one."""
        due: dict[int, bytes] = {}
        for key, peaks in list(self._runs.items()):
            if key not in runs or peaks.id not in (None, runs[key].id):
                due |= _give(self._runs.pop(key))
        bare = Frame(frame.index, frame.time, frame.picture)  # Without what `frame` has cached.
        for key, run in runs.items():
            peaks = self._runs.setdefault(key, _Peaks())
            if key in sightings:
                peaks.by_time[result.time] = _Peak(sightings[key], bare)
            peaks.id = run.id
            peaks.by_time = {time: p for time, p in peaks.by_time.items() if time in run.peaks}
            is_due = peaks.given_at is None or result.time - peaks.given_at >= _REFRESH
            if is_due and (given := _give(peaks)):
                peaks.given_at = result.time
                due |= given
        self._limit_pixels()
        return due

    def _limit_pixels(self) -> None:
        held = [
            (time, peak)
            for peaks in self._runs.values()
            for time, peak in peaks.by_time.items()
            if not isinstance(peak.picture, bytes)
        ]
        newest = sorted({time for time, _ in held})[-_MOST_FRAMES:]
        for time, peak in held:
            if time < newest[0]:
                peak.encode()


def _give(peaks: _Peaks) -> dict[int, bytes]:
    """An event has one peak at most. A run that has not started has no snapshot."""
    if peaks.id is None or not peaks.by_time:
        return {}
    return {peaks.id: peaks.by_time.popitem()[1].encode()}


def snapshot(frame: Frame, sighting: Sighting) -> bytes:
    """The frame as a JPEG, with only this sighting's boxes drawn."""
    if isinstance(sighting, Interaction):
        picture = annotate(frame.rgb(), [sighting])
    else:
        picture = annotate(frame.rgb(), [], [sighting])
    return encode_image(fitted(picture, _SIDE))
