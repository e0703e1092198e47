"""What the served pipeline reports for one file: at its own thresholds, and at every other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from stream_hoi.pipeline.events import HOLD, EventDetector, Key
from stream_hoi.pipeline.postprocessor import PostProcessor
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.queries import Query
from stream_hoi.results import Action, Event, FrameResult, Interaction
from stream_hoi.training.evaluation.truth import Stretch

THRESHOLDS = tuple(step / 50 for step in range(1, 50))
"""Those that are tried beside the model's own."""


@dataclass(frozen=True)
class Sighting:
    """One result for a phrase, with the time of its frame."""

    time: float
    found: Interaction | Action

    @property
    def score(self) -> float:
        return self.found.score

    @property
    def track(self) -> int:
        return self.found.track if isinstance(self.found, Action) else self.found.person_track


@dataclass(frozen=True)
class Alarm:
    """An event from its start to its end or, in a still image, a phrase that is reported."""

    query: Query
    stretch: Stretch
    raised: float
    """The time of the frame that brought the start."""
    score: float
    sighting: Sighting | None
    """What that frame showed."""


@dataclass(frozen=True)
class Recording:
    """One file's outcome. It grows with the events and the labels, and not with the frames."""

    file: Path
    seconds: float
    """Zero for a still image."""
    alarms: Sequence[Alarm]
    """As `detect` gives them."""
    swept: Mapping[float, Sequence[Alarm]]
    """For each of THRESHOLDS."""
    peaks: Mapping[tuple[Query, Stretch], Sighting]
    """Each phrase's best result in each stretch, however low. Stretch() is the whole file."""
    means: Mapping[tuple[Query, Stretch], float]
    """The mean over a stretch's frames of each phrase's best score."""


class _AlarmLog:
    """Pairs the starts and ends of one stream's events."""

    def __init__(self, phrases: Mapping[str, Query]) -> None:
        self.alarms: dict[int, Alarm] = {}
        self._phrases = phrases

    def add(self, events: Iterable[Event], time: float, seen: Mapping[Key, Sighting]) -> None:
        for event in events:
            if (query := self._phrases.get(event.query)) is None:
                continue
            if event.type == "start":
                stretch, sighting = Stretch(event.time), seen.get((event.track, query))
                self.alarms[event.id] = Alarm(query, stretch, time, event.score, sighting)
            else:
                alarm = self.alarms[event.id]
                stretch = Stretch(alarm.stretch.start, event.time)
                self.alarms[event.id] = replace(alarm, stretch=stretch, score=event.score)


class Recorder:
    """Takes one file's analysed frames, in order.

    Each goes through two post-processors. One has the stream's own setup, and so gives just what
    `detect` does. The other has a threshold of 0, and its per-track scores are replayed through
    an event detector for each of THRESHOLDS.
    """

    def __init__(
        self, file: Path, setup: StreamSetup, phrases: Sequence[Query], stretches: Iterable[Stretch]
    ) -> None:
        self._file, self._setup, self._stretches = file, setup, {Stretch(), *stretches}
        self._unfiltered = replace(setup, options=replace(setup.options, threshold=0))
        self._phrases = {query.text: query for query in phrases}
        self._durations = {query: setup.trigger(query)[1] for query in phrases}
        self._served, self._candidates = PostProcessor(str(file)), PostProcessor(str(file))
        self._log = _AlarmLog(self._phrases)
        self._replays = {each: (EventDetector(), _AlarmLog(self._phrases)) for each in THRESHOLDS}
        self._reported: dict[Query, Sighting] = {}
        self._peaks: dict[tuple[Query, Stretch], Sighting] = {}
        self._sums: dict[tuple[Query, Stretch], float] = defaultdict(float)
        self._frames: Counter[Stretch] = Counter()

    def add(self, state: FrameState) -> None:
        served = self._served.process(state)
        reported = self._by_track(served)
        self._log.add(served.events, served.time, reported)
        self._reported = _best(reported)

        state = copy(state)
        state.setup = self._unfiltered
        candidates = self._by_track(self._candidates.process(state))
        self._replay(served.time, candidates)
        for stretch in (each for each in self._stretches if each.holds(served.time)):
            self._frames[stretch] += 1
            for query, sighting in _best(candidates).items():
                self._sums[query, stretch] += sighting.score
                if sighting.score > self._peaks.setdefault((query, stretch), sighting).score:
                    self._peaks[query, stretch] = sighting

    def finish(self, seconds: float) -> Recording:
        """`seconds` is the length of the file, or zero if it is a still image."""
        if seconds:
            self._log.add(self._served.close(), seconds, {})
            for detector, log in self._replays.values():
                log.add(detector.close(), seconds, {})
            alarms = list(self._log.alarms.values())
            swept = {each: list(log.alarms.values()) for each, (_, log) in self._replays.items()}
        else:
            alarms = list(_in_still(self._reported))
            peaks = list(_in_still({query: peak for (query, _), peak in self._peaks.items()}))
            swept = {each: [peak for peak in peaks if peak.score >= each] for each in THRESHOLDS}
        means = {key: total / self._frames[key[1]] for key, total in self._sums.items()}
        return Recording(self._file, seconds, alarms, swept, self._peaks, means)

    def _replay(self, time: float, candidates: Mapping[Key, Sighting]) -> None:
        scores = {key: sighting.score for key, sighting in candidates.items()}
        for threshold, (detector, log) in self._replays.items():

            def trigger(query: Query, threshold: float = threshold) -> tuple[float, float]:
                return threshold, self._durations[query]

            scores = {key: score for key, score in scores.items() if score >= HOLD * threshold}
            log.add(detector.update(time, scores, trigger), time, {})

    def _by_track(self, result: FrameResult) -> dict[Key, Sighting]:
        """Each track's best result for each phrase. A frame's results come best first."""
        seen: dict[Key, Sighting] = {}
        results: tuple[Interaction | Action, ...] = (*result.interactions, *result.actions)
        for found in results:
            if query := self._phrases.get(found.query):
                sighting = Sighting(result.time, found)
                seen.setdefault((sighting.track, query), sighting)
        return seen


def _best(seen: Mapping[Key, Sighting]) -> dict[Query, Sighting]:
    best: dict[Query, Sighting] = {}
    for (_, query), sighting in seen.items():
        best.setdefault(query, sighting)
    return best


def _in_still(seen: Mapping[Query, Sighting]) -> Iterator[Alarm]:
    for query, sighting in seen.items():
        yield Alarm(query, Stretch(0, 0), 0, sighting.score, sighting)
