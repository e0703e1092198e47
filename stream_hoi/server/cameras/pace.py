"""Notices when a camera is analysed too seldom for its silence to be believed."""

from collections import deque

from stream_hoi.results import FrameResult

OVERLOADED = (
    "The server is overloaded: this camera is analysed less than once a second, so falls and other "
    "short acts are missed. Watch fewer cameras, lower their fps, or add cores."
)

_LONGEST_GAP = 1.0  # Seconds. A fall is over in about as long.
_GAPS, _WITHIN = 5, 60.0


class Pace:
    """Counts the long gaps in which frames were dropped. A low `fps` alone drops none."""

    def __init__(self) -> None:
        self.problem = ""
        self._gaps: deque[float] = deque(maxlen=_GAPS)
        self._last: FrameResult | None = None

    def add(self, result: FrameResult) -> None:
        last, self._last = self._last, None if result.closing else result
        if last and result.dropped > last.dropped and result.time - last.time > _LONGEST_GAP:
            self._gaps.append(result.time)
        is_often = len(self._gaps) == _GAPS and result.time - self._gaps[0] < _WITHIN
        self.problem = OVERLOADED if is_often else ""
