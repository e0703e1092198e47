"""One stream's memory of its recent frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_hoi.model.config import WindowSpec


class Window:
    """The recent frames' features that a frame attends to, bounded in entries and in seconds.

    Entries are spaced so that a full window spans its seconds. The context is then much the same
    at 4 frames a second as at 30, and when frames are dropped.
    """

    def __init__(self, spec: WindowSpec, width: int) -> None:
        self.entries = np.zeros((spec.entries, width), np.float32)
        self._times = np.full(spec.entries, -np.inf)
        self._seconds = spec.seconds
        self._spacing = 0.8 * spec.seconds / spec.entries  # With room for uneven frame times.

    def visible(self, time: float) -> NDArray[np.float32]:
        """1 for each entry that a frame at this time attends to, else 0."""
        return (time - self._times <= self._seconds).astype(np.float32)

    def add(self, time: float, entry: NDArray[np.floating]) -> None:
        if time - self._times.max() >= self._spacing:
            oldest = self._times.argmin()
            self._times[oldest], self.entries[oldest] = time, entry


def causal_visibility(spec: WindowSpec, times: Sequence[float]) -> NDArray[np.float32]:
    """[T, T]: which earlier frames each frame of a clip would attend to if it were streamed."""
    window, rows = Window(spec, len(times)), []
    for time, marker in zip(times, np.eye(len(times)), strict=True):
        rows.append(window.visible(time) @ window.entries)
        window.add(time, marker)
    return np.stack(rows)
