"""What a caller can set for one stream."""

import math
from dataclasses import dataclass

from stream_hoi.errors import InputError
from stream_hoi.queries import Query


@dataclass(frozen=True)
class Options:
    queries: tuple[Query, ...] = ()
    """None at all means the model's own vocabulary."""
    fps: float | None = None
    """The most frames analysed for each second of video."""
    threshold: float | None = None
    """Raising it gives fewer and surer results. By default it is the model's calibrated one."""
    exact: bool = False
    """Turns off every shortcut that depends on earlier frames' pixels."""

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"fps must be above 0, not {self.fps:g}.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {self.threshold:g}.")
