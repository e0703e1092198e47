"""What a data set's labels say about each phrase that is asked, file by file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

from stream_hoi import english
from stream_hoi.queries import MAX_QUERIES, Query
from stream_hoi.training.data.dataset import Dataset, Example

LEEWAY = 10.0
"""Seconds by which an event may lie outside its label, since people time only part of a deed."""

_REMEMBERED = 4 * MAX_QUERIES

Meaning = tuple[str, str]
"""Who does what, however it is spelt: ("person", "sit on bed")."""


class Stretch(NamedTuple):
    """Seconds of one file."""

    start: float = 0.0
    end: float = math.inf

    @classmethod
    def of(cls, example: Example) -> Self:
        return cls(example.start, math.inf if example.end is None else example.end)

    def holds(self, time: float) -> bool:
        return self.start <= time <= self.end

    def gap(self, other: "Stretch") -> float:
        """The time between the two. It is negative if they overlap, and zero if they touch."""
        return max(self.start - other.end, other.start - self.end)


@dataclass(frozen=True)
class Labels:
    """What is known of one phrase in one file. Outside these stretches it does not happen."""

    happens: tuple[Stretch, ...] = ()
    unknown: tuple[Stretch, ...] = ()
    ruled_out: tuple[Stretch, ...] = ()
    """Where a row says that it does not happen, so that a label nearby gives no leeway."""

    def found_by(self, event: Stretch) -> list[Stretch]:
        """The labels that an event overlaps, or else the nearest within the leeway."""
        if overlapped := [label for label in self.happens if label.gap(event) <= 0]:
            return overlapped
        if any(stretch.holds(event.start) for stretch in self.ruled_out):
            return []
        near = [label for label in self.happens if label.gap(event) <= LEEWAY]
        return sorted(near, key=event.gap)[:1]

    def is_unknown(self, event: Stretch) -> bool:
        return any(stretch.gap(event) <= 0 for stretch in self.unknown)


@lru_cache(_REMEMBERED)
def meaning(query: Query) -> Meaning:
    """That of its verb and object alone, less what it lacks."""
    usual = query.canonical()
    deed = f"{usual.verb} {usual.object}"
    return usual.actor, (deed.partition("without ")[0] if query.absent else deed).strip()


def is_plain(query: Query) -> bool:
    """Whether it asks for just what a label of its verb and object says."""
    return not query.absent and not _has_details(query)


@lru_cache(_REMEMBERED)
def _has_details(query: Query) -> bool:
    """Whether it says more than its meaning does, such as what the person has on."""
    actor, deed = meaning(query)
    if query.is_class or not deed:
        return bool(query.conditions) and not query.is_class
    if query.is_action:
        short = Query(deed, "", actor, is_action=True, text=f"{actor} {english.gerund(deed)}")
    else:
        short = Query.label(query.verb, query.object)
    return not _words(query) <= _words(short)


def _words(query: Query) -> set[str]:
    texts = query.description, *(condition.text for condition in query.conditions)
    return set(english.words_of(" ".join(texts))) - english.DETERMINERS


def said(example: Example) -> tuple[Query, ...]:
    """An example's labels, with or without an object."""
    if _has_actors(example):
        return example.actions  # Its `labels` only keep classes even in a split.
    return (*example.labels, *example.actions)


def classes(dataset: Dataset) -> tuple[Query, ...]:
    """Everything that a data set's labels could have said, with or without an object."""
    actions = sorted({action for example in dataset.examples for action in example.actions})
    if any(map(_has_actors, dataset.examples)):
        return tuple(actions)
    return (*dataset.queries, *actions)


def is_complete(example: Example) -> bool:
    """Whether what its labels leave out does not happen."""
    return example.complete or _has_actors(example)


def _has_actors(example: Example) -> bool:
    return any(thing.action for thing in example.things or ())


class Truth:
    """Reads labels as answers to phrases, including phrases that say more than any label."""

    def __init__(self, labelled: Iterable[Query]) -> None:
        """`labelled` is everything that the labels could have said."""
        self._labelled = set(map(meaning, labelled))

    def about(self, query: Query, examples: Sequence[Example]) -> Labels:
        """What the examples of one file say about a phrase."""
        rows = [(Stretch.of(each), set(map(meaning, said(each)))) for each in examples]
        lacked = self._labelled & set(map(meaning, query.absent))
        present = [stretch for stretch, labels in rows if labels & lacked]
        only_lacks = bool(lacked) and not query.description
        fitting = [
            stretch
            for stretch, labels in rows
            if (only_lacks or meaning(query) in labels)
            and all(stretch.gap(other) >= 0 for other in present)
        ]
        silent = [stretch for stretch, labels in rows if not labels and stretch not in fitting]
        complete = all(map(is_complete, examples))
        if _has_details(query) or (query.absent and not lacked) or (lacked and not complete):
            happens, unknown = [], fitting  # The labels confirm only a part of the phrase.
        else:
            happens, unknown = fitting, []
        if not complete:
            return Labels(tuple(happens), (Stretch(),))
        return Labels(tuple(happens), tuple(unknown), (*silent, *present))
