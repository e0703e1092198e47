"""The motion gate: while nobody is in view, the detector runs only when something moves."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.manifest import Manifest
from stream_hoi.pipeline.stages.base import FrameState, Stage
from stream_hoi.video.frame import scaled

LONGEST_WAIT = 0.5
"""Seconds between passes while something keeps moving that is nobody: rain, trees or traffic."""

HEARTBEAT = 10.0
"""Seconds between passes over a picture in which nothing moves."""

_CELL = 4  # Pixels of the detector's canvas. Sensor noise averages out over one.
_CHANGE, _CHANGE_IN_THE_DARK = 8, 3  # Levels of 255, and between them a fifth of the brightness.
_FIGURE, _FIGURE_CELLS = (3, 5), 4  # The smallest person in cells, and how many of them change.
_BACK_OFF = 0.25  # The wait, as a share of the time for which motion has been nobody.
_CALM = 2.0  # Seconds without motion, after which the next is looked into at once.


class GateStage(Stage):
    """Lets a frame pass, or marks it `is_idle`. It runs no graph.

    A frame is compared with the last one that passed, so the slowest approach adds up.
    """

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._reference: NDArray[np.uint8] | None = None
        self._passed = self._moved = self._moving_since = -np.inf

    def requests(self, state: FrameState) -> Sequence:
        frame, options = state.frame, state.setup.options
        if options.exact or options.relationships or state.trackers.is_following:
            self._reference, self._moved = None, -np.inf
            return []
        cells = frame.grey(scaled(frame.size, self.manifest.size // _CELL))
        state.is_idle = frame.time - self._passed < self._wait(cells, frame.time) - 1e-3
        if not state.is_idle:
            self._reference, self._passed = cells, frame.time
        return []

    def _wait(self, cells: NDArray[np.uint8], time: float) -> float:
        """Seconds after the last pass at which the next is due."""
        if self._reference is None or self._reference.shape != cells.shape:
            return 0.0
        if not _has_figure(self._reference, cells):
            return HEARTBEAT
        if time - self._moved > _CALM:
            self._moving_since = time
        self._moved = time
        return min(LONGEST_WAIT, _BACK_OFF * (time - self._moving_since))


def _has_figure(before: NDArray[np.uint8], now: NDArray[np.uint8]) -> bool:
    """Whether as much has changed in one place as the smallest person would change."""
    least = (before // 5).clip(_CHANGE_IN_THE_DARK, _CHANGE)
    changed = (cv2.absdiff(before, now) >= least).astype(np.uint8)
    return bool(cv2.boxFilter(changed, -1, _FIGURE, normalize=False).max() >= _FIGURE_CELLS)
