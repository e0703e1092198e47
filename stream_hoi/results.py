"""What detection returns."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

MAX_CANDIDATES = 100
"""The most interactions, actions or relationships of one frame."""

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
class Mask:
    """COCO's uncompressed run-length encoding: column by column, a run of background first."""

    size: tuple[int, int]
    """Height and width."""
    counts: tuple[int, ...]

    @classmethod
    def encode(cls, pixels: NDArray[np.bool_]) -> "Mask":
        edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=False))
        height, width = pixels.shape
        return cls((height, width), tuple(np.diff(edges, prepend=0, append=pixels.size).tolist()))

    def decode(self) -> NDArray[np.bool_]:
        runs = np.arange(len(self.counts)) % 2 == 1
        return runs.repeat(self.counts).reshape(self.size, order="F")


@dataclass(frozen=True)
class Action:
    """One actor doing one thing, in one frame."""

    actor: str
    action: str
    score: float
    box: Box
    track: int
    mask: Mask | None = None


@dataclass(frozen=True)
class Relationship:
    """Any two objects, and how the first stands to the second. Scores are only for ranking."""

    subject: str
    predicate: str
    object: str
    score: float
    subject_box: Box
    object_box: Box


@dataclass(frozen=True)
class Event:
    """The start or end of an interaction or action that lasted. The two share an `id`.

    An action is the `verb`, with an empty `object`.
    """

    type: Literal["start", "end"]
    id: int
    verb: str
    object: str
    time: float
    """When the interaction was first or last seen, which is before the event is reported."""
    track: int
    """The person's, or the actor's."""
    score: float
    """The best score so far."""
    actor: str = "person"


@dataclass(frozen=True)
class LoggedEvent:
    """A start or an end, as a server stores and announces it."""

    id: int
    """Rises by each one stored, so a subscriber can resume after it. 0 if it is not stored."""
    type: Literal["start", "end"]
    start_id: int
    """The start's `id`, which also names its snapshot."""
    camera: str
    actor: str
    verb: str
    object: str
    track: int
    score: float
    started: float
    """Seconds since 1970, UTC."""
    ended: float | None = None
    stored: bool = True

    @property
    def phrase(self) -> str:
        """The query that it answers: `verb:object`, or `actor:action`."""
        return f"{self.verb}:{self.object}" if self.object else f"{self.actor}:{self.verb}"

    def to_json(self) -> str:
        return json.dumps(asdict(self))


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
    actions: tuple[Action, ...] = ()
    relationships: tuple[Relationship, ...] = ()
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

    def closed_with(self, ends: tuple[Event, ...]) -> "FrameResult":
        """The result that follows this one when the picture has ended or is lost."""
        nothing = replace(self, interactions=(), actions=(), relationships=())
        return replace(nothing, events=ends, closing=True)

    def to_json(self) -> str:
        return json.dumps(asdict(self))
