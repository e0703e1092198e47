"""What every reader returns, whatever the format on disk."""

from dataclasses import dataclass
from pathlib import Path

from stream_hoi.queries import Query
from stream_hoi.results import Box


@dataclass(frozen=True)
class Triplet:
    query: Query
    person_box: Box
    object_box: Box
    frame: int = 0


@dataclass(frozen=True)
class Thing:
    """An object or person with a box, whether or not it takes part in an interaction."""

    name: str
    box: Box
    outline: tuple[tuple[float, ...], ...] = ()
    """Polygons x, y, x, y... of its mask, where the data set has one."""


@dataclass(frozen=True)
class Example:
    """An image, or a stretch of a video. Only `path` and `labels` are needed to train."""

    path: Path
    labels: tuple[Query, ...]
    """Empty where nothing happens."""
    start: float = 0.0
    end: float | None = None
    group: str = ""
    """Examples of one group, such as the clips of one video, stay on one side of a split."""
    captions: tuple[str, ...] = ()
    triplets: tuple[Triplet, ...] | None = None
    things: tuple[Thing, ...] | None = None
    complete: bool = True
    """Whether a query of the data set that is not among the labels is known not to happen."""


@dataclass(frozen=True)
class Dataset:
    name: str
    examples: tuple[Example, ...]
    queries: tuple[Query, ...]
    """Everything that the labels could have said."""
    notes: tuple[str, ...] = ()
    """How folder names were read and what was left out, for the user to check."""
    classes_are_verbs: bool = False
    """Whether it is scored by verb whatever the object is called, as V-COCO is."""

    @classmethod
    def of(cls, name: str, examples: list[Example], notes: list[str] | None = None) -> "Dataset":
        """A data set whose queries are the labels that occur in it."""
        queries = sorted({label for example in examples for label in example.labels})
        return cls(name, tuple(examples), tuple(queries), tuple(notes or ()))
