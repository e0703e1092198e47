"""What a caller can set for one stream."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import cv2
import numpy as np

from stream_hoi.errors import InputError
from stream_hoi.queries import Query
from stream_hoi.results import MAX_CANDIDATES, Box

if TYPE_CHECKING:
    from stream_hoi.pipeline.marks import Correction

MIN_DURATION = 0.3
MAX_FPS = 1_000_000


@dataclass(frozen=True)
class Rule:
    """What can be set for one query."""

    threshold: float | None = None
    min_duration: float = MIN_DURATION
    """Seconds above the threshold, on average, before an event starts."""
    zone: tuple[tuple[float, float], ...] = ()
    """A polygon, in fractions of the frame's width and height. With none, the whole frame."""

    def covers(self, box: Box, size: tuple[int, int]) -> bool:
        """Whether someone stands in the zone: the middle of their box's bottom edge is in it."""
        if not self.zone:
            return True
        feet = (box[0] + box[2]) / 2 / size[0], box[3] / size[1]
        return cv2.pointPolygonTest(np.array(self.zone, np.float32), feet, False) >= 0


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
    actions: tuple[Query, ...] = ()
    masks: bool = False
    """Gives each action a mask."""
    relationships: int = 0
    """How many of each frame's best relationships between any two objects to report."""
    rules: Mapping[Query, Rule] = field(default_factory=dict)
    usual_rule: Rule = field(default_factory=Rule)
    """For the queries that have none of the `rules`."""
    marks: Mapping[str, "Correction"] = field(default_factory=dict)
    """What has been learnt from marks, by each phrase's `meaning`. It is read at every frame."""

    def __post_init__(self) -> None:
        if self.masks and not (self.actions or any(query.is_action for query in self.queries)):
            raise InputError("Masks are made for actions. Ask for one, such as person:walk.")
        if not 0 <= self.relationships <= MAX_CANDIDATES:
            raise InputError(
                f"Ask for up to {MAX_CANDIDATES} relationships, not {self.relationships}."
            )
        if self.fps is not None and not 0 < self.fps <= MAX_FPS:
            raise InputError(
                f"fps must be above 0 and at most {MAX_FPS:,}, not {self.fps:g}. "
                "Leave it out to analyse every frame."
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {self.threshold:g}.")
