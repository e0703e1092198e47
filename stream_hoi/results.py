"""What detection returns."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright source frame."""


@dataclass(frozen=True)
class Interaction:
    """One person doing one thing to one object, in one frame."""

    verb: str
    object: str
    score: float
    person_box: Box
    object_box: Box
    person_track: int
    object_track: int


@dataclass(frozen=True)
class Event:
    """The start or end of an interaction that lasted. The two share an `id`."""

    type: Literal["start", "end"]
    id: int
    verb: str
    object: str
    time: float
    """When the interaction was first or last seen, which is before the event is reported."""
    person_track: int
    score: float
    """The best score so far."""


@dataclass(frozen=True)
class FrameResult:
    source: str
    frame: int
    """Position among the stream's decoded frames, from 0."""
    time: float
    """Seconds since the stream's first frame. Never decreases."""
    width: int
    height: int
    interactions: tuple[Interaction, ...] = ()
    events: tuple[Event, ...] = ()
    dropped: int = 0
    """Frames of a live stream that were too stale to analyse, so far."""
    damaged: int = 0
    """Packets that could not be decoded, so far."""
    closing: bool = False
    """The picture has ended or is lost: this repeats the last frame's number to end open events."""
    missed: int = 0
    """Results that a camera's subscriber was too slow to receive, so far."""
    delay: float = 0.0
    """Seconds from a live frame's arrival to this result. Zero for a file."""

    def to_json(self) -> str:
        return json.dumps({**asdict(self), "actions": []})
