"""Turns whatever timestamps a camera sends into steady times, and thins frames by them."""

import math

DEFAULT_STEP = 1 / 25


class Timeline:
    """Seconds since the first frame, always increasing.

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
    """Admits the first frame of each 1/fps seconds of video."""

    def __init__(self, fps: float | None) -> None:
        self.fps = fps
        self._slot = -1

    def admits(self, time: float) -> bool:
        if self.fps is None:
            return True
        # Containers round stamps, so a frame due on the boundary can come a little before it.
        previous, self._slot = self._slot, math.floor((time + 1e-3) * self.fps)
        return self._slot > previous
