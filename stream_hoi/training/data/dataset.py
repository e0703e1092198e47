"""What every reader returns, whatever the format on disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.queries import Query
from stream_hoi.results import Box

_LONG_SIDES = (640, 1024)  # The annotations give no image sizes: these are COCO's and Flickr's.


@dataclass(frozen=True)
class Triplet:
    """An annotated interaction, with both boxes in pixels."""

    query: Query
    person_box: Box
    object_box: Box
    frame: int = 0


@dataclass(frozen=True)
class Thing:
    """An object or person with a box, whether or not it takes part in an interaction."""

    name: str
    box: Box | None
    """None where the label does not say where it is."""
    outline: tuple[tuple[float, ...], ...] = ()
    """Polygons x, y, x, y... of its mask, where the data set has one."""
    action: str | None = None
    frame: int | None = None
    """None for every frame."""

    def mask(self, size: tuple[int, int], scale: float = 1.0) -> NDArray[np.bool_]:
        """Its outline, scaled and filled, in a picture of this width and height."""
        polygons = [(np.reshape(p, (-1, 2)) * scale).round().astype(np.int32) for p in self.outline]
        return cv2.fillPoly(np.zeros(size[::-1], np.uint8), polygons, (1,)) > 0


@dataclass(frozen=True)
class Relation:
    """An annotated relationship between any two things."""

    subject: Thing
    predicate: str
    object: Thing

    @property
    def names(self) -> tuple[str, str, str]:
        return self.subject.name, self.predicate, self.object.name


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
    relations: tuple[Relation, ...] = ()
    frames: tuple[int, ...] = ()
    """The only frames to use, where a few of a video's are annotated."""
    actions: tuple[Query, ...] = ()
    """What is done with no object. To an interaction head, nothing happens."""
    denied: tuple[Query, ...] = ()
    """What is known not to happen, though the labels are not `complete`."""
    person: Box | None = None
    """Whom the labels of an image are about, if not just anyone in it."""

    @classmethod
    def of_relations(cls, path: Path, relations: Sequence[Relation]) -> "Example":
        things = dict.fromkeys(thing for r in relations for thing in (r.subject, r.object))
        return cls(path, (), things=tuple(things), complete=False, relations=tuple(relations))

    def things_in(self, frame: int) -> list[Thing]:
        return [thing for thing in self.things or () if thing.frame in (None, frame)]


@dataclass(frozen=True)
class Dataset:
    """Examples with the classes that they were labelled for."""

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


def long_side(boxes: Iterable[Box]) -> float:
    """The likely size of the image that these boxes are in."""
    extent = max((value for box in boxes for value in box), default=0)
    return next((side for side in _LONG_SIDES if extent <= side + 1), extent)
