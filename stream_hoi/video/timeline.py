"""The times of frames: made steady, taken from arrival, played in real time, and thinned."""

import math
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction

from av import Packet

DEFAULT_STEP = 1 / 25
_MILLISECOND = Fraction(1, 1000)
_HIGHEST_RATE = 1e6  # Times are kept to the microsecond, so this admits every frame.
_LONGEST_PAUSE = 5.0  # Seconds. A longer step between stamps is a discontinuity.
_CATCHING_UP = 1.5  # Times its own pace, at which playback makes up for a wait.


class Timeline:
    """A stream's clock, which turns its stamps into seconds since the first frame.

    A stamp that is missing or goes back (a restart, a wrap) advances time by one frame, and later
    stamps count from there. A jump forward is kept: recorders do leave gaps.
    """

    def __init__(self, step: float = DEFAULT_STEP, origin: float | None = None) -> None:
        """`origin` is the stamp of time zero, if that is not the first one to come."""
        self._step = step
        self._time: float | None = None
        self._origin = origin

    def place(self, stamp: float | None) -> float:
        previous = self._time
        self._time = 0.0 if previous is None else previous + self._step
        if stamp is None or not math.isfinite(stamp):
            return self._time
        if self._origin is None or (previous is not None and stamp - self._origin <= previous):
            self._origin = stamp - self._time
        elif previous is None:
            self._time = stamp - self._origin
        else:
            self._time = stamp - self._origin
            self._step = min(self._time - previous, 1.0)
        return self._time


class RateLimit:
    """A cap on the frame rate, which admits the first frame of each 1/fps seconds of video."""

    def __init__(self, fps: float | None) -> None:
        self.fps = fps
        self._slot = -1.0

    def admits(self, seconds: float) -> bool:
        if self.fps is None:
            return True
        # Containers round stamps, so a frame due on the boundary can come a little before it.
        slot = (seconds + 1e-3) * min(self.fps, _HIGHEST_RATE) // 1
        previous, self._slot = self._slot, slot
        return slot > previous


def stamped_on_arrival(packets: Iterable[Packet]) -> Iterator[Packet]:
    """The packets of a live stream that has no times of its own, stamped with the clock's."""
    began, stamp = time.monotonic(), -1
    for packet in packets:
        stamp = max(stamp + 1, round((time.monotonic() - began) / _MILLISECOND))
        packet.time_base, packet.duration = _MILLISECOND, 0
        packet.pts = packet.dts = stamp
        yield packet


def paced(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Packets that come in bursts, each held back until its stamp is due."""
    due = released = time.monotonic()
    previous = None
    for packet in packets:
        if packet.dts is not None and packet.time_base:
            stamp = float(packet.dts * packet.time_base)
            if previous is not None and 0 < stamp - previous <= _LONGEST_PAUSE:
                due += stamp - previous
                earliest = released + (stamp - previous) / _CATCHING_UP
                time.sleep(max(max(due, earliest) - time.monotonic(), 0))
            previous, released = stamp, time.monotonic()
        yield packet
