"""From labelled tracks to bags of windows. A label is true of some window of its bag."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stream_hoi import english
from stream_hoi.model.taught import ENTRIES, Entry, TrackWindow
from stream_hoi.paraphrases import are_opposites, deed
from stream_hoi.queries import Query
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.evaluation.truth import Stretch
from stream_hoi.training.features.tracks import Tracks

TRUE, FALSE, UNKNOWN = 1, 0, -1
Truth = NDArray[np.int8]

_AGREEING, _ENOUGH = 0.8, 6  # Of so many clips, that share must change the same way.


@dataclass(frozen=True)
class Bag:
    """The windows of each track of one example, or of a copy that is reversed or frozen."""

    example: int
    entries: Sequence[Sequence[Sequence[Entry]]]
    """For each track and each of its windows, those that the window is made of."""
    truth: Truth  # [L]
    is_copy: bool = False

    @cached_property
    def tracks(self) -> list[list[TrackWindow]]:
        return [list(map(TrackWindow.of, windows)) for windows in self.entries]

    @property
    def latest(self) -> list[Entry]:
        """Each window's."""
        return [entries[-1] for windows in self.entries for entries in windows]


def truth_of(examples: Sequence[Example], phrases: Sequence[Query]) -> Truth:
    """[examples, L]. Captions are taken to name the verb or the object of all that is done."""
    truth = np.full((len(examples), len(phrases)), FALSE, np.int8)
    names = [{phrase.verb.split()[0], *phrase.object.split()[-1:]} for phrase in phrases]
    by_file = defaultdict(list)
    for number, (row, example) in enumerate(zip(truth, examples, strict=True)):
        by_file[example.path].append(number)
        if not example.complete:
            said = {word for text in example.captions for word in english.words_of(text)}
            said |= {form(word) for word in said for form in (english.singular, english.infinitive)}
            row[[not example.captions or not said.isdisjoint(own) for own in names]] = UNKNOWN
        denied = set(map(deed, example.denied))
        row[[deed(phrase) in denied for phrase in phrases]] = FALSE
        labels = {deed(label) for label in (*example.labels, *example.actions)}
        row[[deed(phrase) in labels for phrase in phrases]] = TRUE
    for rows in by_file.values():
        starts, ends = np.array([Stretch.of(examples[row]) for row in rows]).T
        for number, start, end in zip(rows, starts, ends, strict=True):
            meanwhile = truth[np.compress((starts < end) & (start < ends), rows)]
            truth[number, (truth[number] == FALSE) & (meanwhile == TRUE).any(axis=0)] = UNKNOWN
    return truth


def ordered_phrases(
    tracks: Sequence[Tracks], truth: Truth, phrases: Sequence[Query]
) -> NDArray[np.bool_]:
    """[L]: which phrases are untrue of their clips played backwards.

    Those with an opposite are, and so are those whose clips nearly all change in one direction.
    """
    moving = [n for n, each in enumerate(tracks) if max(map(len, each.people), default=0) > 2]
    trends = np.array([_trend(max(tracks[n].people, key=len)) for n in moving])
    ordered = np.zeros(len(phrases), bool)
    for column, phrase in enumerate(phrases):
        is_own = truth[moving, column] == TRUE
        ordered[column] = bool(phrase.opposite) and is_own.any()
        if is_own.sum() >= _ENOUGH:
            own = trends[is_own]
            others = own.sum(axis=0) - own
            strangers = np.sort(trends[~is_own] @ own.mean(axis=0))
            usual = strangers[int(_AGREEING * len(strangers))] if len(strangers) else 0
            agreement = (own * others).sum(axis=1) / (len(own) - 1)
            ordered[column] |= (agreement > max(usual, 0)).mean() >= _AGREEING
    return ordered


def _trend(entries: Sequence[Entry]) -> NDArray:
    """The direction in which a track's embedding moves."""
    times = np.array([entry.time for entry in entries])
    slope = (times - times.mean()) @ np.array([entry.embedding for entry in entries])
    return slope / max(np.linalg.norm(slope), 1e-6)


def make_bags(
    tracks: Sequence[Tracks],
    truth: Truth,
    phrases: Sequence[Query],
    ordered: NDArray[np.bool_],
    *,
    context: bool,
) -> Iterator[Bag]:
    """A bag for each example with someone in it. Without `context` a window is its latest look."""
    reverses = np.array([[are_opposites(one, other) for other in phrases] for one in phrases])
    for number, (each, labels) in enumerate(zip(tracks, truth, strict=True)):
        start = each.example.start
        if windows := _windows(each.people, start, context):
            yield Bag(number, windows, labels)
        undone = ordered & (labels == TRUE)
        people = [own for p in each.people if len(own := [e for e in p if e.time >= start]) > 1]
        if context and undone.any() and people:
            frozen = np.where(undone, FALSE, UNKNOWN).astype(np.int8)
            backwards = np.where(reverses[undone].any(axis=0) & ~undone, TRUE, frozen)
            yield Bag(number, _windows(map(_reversed, people)), backwards, is_copy=True)
            yield Bag(number, list(map(_frozen, people)), frozen, is_copy=True)


def _windows(
    people: Iterable[Sequence[Entry]],
    start: float = -np.inf,
    context: bool = True,
) -> list[list[Sequence[Entry]]]:
    """A track's first look starts no event, so it has a window only if it is the only one."""
    tracks = (
        [
            entries[max(0, end - (ENTRIES if context else 1)) : end]
            for end in range(min(2, len(entries)), len(entries) + 1)
            if entries[end - 1].time >= start
        ]
        for entries in people
    )
    return [windows for windows in tracks if windows]


def _reversed(entries: Sequence[Entry]) -> list[Entry]:
    return [entry._replace(time=-entry.time) for entry in reversed(entries)]


def _frozen(entries: Sequence[Entry]) -> list[Sequence[Entry]]:
    """The windows of each pose of a track, as if it had been held since the look before."""
    return [[entry._replace(time=before.time), entry] for before, entry in pairwise(entries)]
