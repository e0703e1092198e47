"""What detection returns."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from stream_hoi.queries import Query

MAX_CANDIDATES = 100
"""The most interactions, actions or relationships of one frame."""

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright source frame."""


def short_form(actor: str, verb: str, noun: str) -> str:
    """`verb:object`, or `actor:action` if there is no object. Two queries may share one."""
    return f"{verb}:{noun}" if noun else f"{actor}:{verb}"


def label(query: str) -> str:
    """A query as it is shown to a person: `ride:bike` is `ride bike`."""
    return query.replace(":", " ")


def _default_query(record: "Interaction | Action | Event | LoggedEvent", text: str) -> None:
    if not record.query:
        object.__setattr__(record, "query", text)


@dataclass(frozen=True)
class Explanation:
    """How one query was understood."""

    query: str
    meaning: str

    @classmethod
    def of(cls, query: "Query") -> Self:
        return cls(query.text, query.explain())

    def __str__(self) -> str:
        return f"{self.query!r} means: {self.meaning}"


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
    query: str = ""
    """Exactly as it was asked. By default `verb:object`."""

    def __post_init__(self) -> None:
        _default_query(self, short_form("person", self.verb, self.object))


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
    query: str = ""
    """Exactly as it was asked. By default `actor:action`."""

    def __post_init__(self) -> None:
        _default_query(self, short_form(self.actor, self.action, ""))


Sighting = Interaction | Action
"""What one frame shows of an event."""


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
    query: str = ""
    """Exactly as it was asked. By default its short form."""

    def __post_init__(self) -> None:
        _default_query(self, short_form(self.actor, self.verb, self.object))


@dataclass(frozen=True)
class ClipBoxes:
    """An event's boxes in one analysed frame of its clip, in fractions of the upright picture."""

    time: float
    """Seconds into the clip."""
    score: float
    box: Box
    """The person's, or the actor's."""
    object_box: Box | None = None


@dataclass(frozen=True)
class Clip:
    """The video around one event. Its boxes are not drawn on it."""

    video: bytes = field(repr=False)
    """An MP4 that browsers play."""
    start: float
    """The stream's time at its first picture."""
    duration: float
    """Seconds from its first picture to its last."""
    boxes: tuple[ClipBoxes, ...] = ()

    def overlay_json(self) -> str:
        """All but the video, as it is stored beside it."""
        boxes = [asdict(each) for each in self.boxes]
        return json.dumps(
            {"format": 1, "start": self.start, "duration": self.duration, "boxes": boxes}
        )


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
    query: str = ""
    """Exactly as it was asked. For an event of release 0.1.0, which kept no text, its `phrase`."""

    def __post_init__(self) -> None:
        _default_query(self, self.phrase)

    @property
    def phrase(self) -> str:
        """Its query's short form: `verb:object`, or `actor:action`."""
        return short_form(self.actor, self.verb, self.object)

    @property
    def duration(self) -> float | None:
        """In seconds. None for a start."""
        return None if self.ended is None else round(self.ended - self.started, 3)

    def to_json(self) -> str:
        return json.dumps(vars(self))


Verdict = Literal["right", "wrong", "missed"]


@dataclass(frozen=True)
class Mark:
    """What a user said of a query and one actor: in an event, at a moment or in a picture."""

    id: int
    verdict: Verdict
    query: str
    camera: str
    """Empty for a picture."""
    event: int
    """Its event's `start_id`, or 0. The mark outlasts the event."""
    time: float
    """Of the event or the moment, or when the picture was given. Seconds since 1970, UTC."""
    box: Box
    """The actor's, in fractions of the mark's picture."""
    score: float
    """The model's own."""
    corrected_score: float
    """With all the phrase's marks, this one too. It is what a threshold is held against now."""
    problem: str = ""
    """Why it has no effect on the streams."""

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
        return json.dumps(self, default=vars)
