"""Turns scores that flicker from frame to frame into starts and ends."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from stream_hoi.queries import Query
from stream_hoi.results import Event

HOLD = 0.5
"""Once started, an interaction goes on while it scores this share of the threshold."""

GRACE = 1.5
"""Seconds that it may score less than that before it ends."""

Key = tuple[int, Query]
"""A person's or an actor's track, and what they do."""

Trigger = Callable[[Query], tuple[float, float]]
"""The score that starts a query's event, and for how many seconds it must hold."""


@dataclass(frozen=True)
class RunState:
    """An open event, or scores that may yet become one."""

    id: int | None
    """The event's, once it has started."""
    since: float
    """The earliest time at which it can turn out to have begun."""
    peaks: tuple[float, ...]
    """The times of the frames that can turn out to be its best so far. An event has one."""


@dataclass
class _Onset:
    """A frame at which an event may turn out to have begun."""

    time: float
    surplus: float  # The run's, before this frame.
    best: float  # Until the next onset.
    best_at: float


@dataclass
class _Run:
    """One track's scores for one query, since they first reached the threshold."""

    last: float
    surplus: float = 0.0
    """Over the threshold, summed over frames. A cap keeps one spike from paying for many misses."""
    onsets: deque[_Onset] = field(default_factory=deque)
    """Each at a lower surplus than the one before, which would otherwise always do as well."""
    id: int | None = None

    def add(self, time: float, score: float, threshold: float) -> None:
        is_lowest = not self.onsets or self.surplus < self.onsets[-1].surplus
        if self.id is None and score >= threshold and is_lowest:
            self.onsets.append(_Onset(time, self.surplus, score, time))
        if score >= HOLD * threshold:
            self.last, onset = time, self.onsets[-1]
            if score > onset.best:
                onset.best, onset.best_at = score, time
        else:  # It may have been left out, so all such scores count as their midpoint.
            score = HOLD * threshold / 2
        self.surplus += min(score, 2 * threshold) - threshold

    def has_held(self, since: float) -> bool:
        """Whether its mean reaches the threshold, from that time or an earlier one until now."""
        while len(self.onsets) > 1 and self.onsets[1].time <= since:
            self.onsets.popleft()
        return self.onsets[0].time <= since and self.surplus >= self.onsets[0].surplus

    def best(self) -> _Onset:
        return max(self.onsets, key=lambda onset: onset.best)

    def state(self) -> RunState:
        onsets = self.onsets if self.id is None else [self.best()]
        return RunState(self.id, self.onsets[0].time, tuple(onset.best_at for onset in onsets))


class EventDetector:
    """Starts and ends one stream's events from each frame's scores, with hysteresis.

    All durations are in seconds of video, so dropped frames do not change them.
    """

    def __init__(self, first_id: int = 1) -> None:
        self._runs: dict[Key, _Run] = {}
        self._ids = count(first_id)
        self._time = 0.0
        self._pace = 0.0

    def update(self, time: float, scores: Mapping[Key, float], trigger: Trigger) -> list[Event]:
        """Take one frame's scores. Those below HOLD times the threshold may be left out."""
        step, self._time = time - self._time, time
        # A long wait is a gap in the footage, unless frames always come that slowly.
        is_gap = step > max(GRACE, 3 * self._pace) and self._pace > 0
        self._pace = step
        events = self.close() if is_gap else []

        for key, score in scores.items():
            if score >= trigger(key[1])[0]:
                self._runs.setdefault(key, _Run(time))
        for key, run in list(self._runs.items()):
            score, (threshold, duration) = scores.get(key, 0.0), trigger(key[1])
            run.add(time, score, threshold)
            since = time - max(duration - 1e-6, 1e-6)
            if time - run.last > GRACE:
                events += self._end([key])
            elif run.id is None and score >= threshold and run.has_held(since):
                run.id = next(self._ids)
                events.append(_event("start", key, run))
        return events

    def runs(self) -> dict[Key, RunState]:
        return {key: run.state() for key, run in self._runs.items()}

    def close(self, keep: Container[object] = ()) -> list[Event]:
        """End every open event but those about the queries to keep."""
        return self._end([key for key in self._runs if key[1] not in keep])

    def _end(self, keys: Iterable[Key]) -> list[Event]:
        runs = [(key, self._runs.pop(key)) for key in keys]
        return [_event("end", key, run) for key, run in runs if run.id is not None]


def _event(kind: Literal["start", "end"], key: Key, run: _Run) -> Event:
    (track, query), time = key, run.onsets[0].time if kind == "start" else run.last
    best = run.best().best
    return Event(
        kind, run.id or 0, query.verb, query.object, time, track, best, query.actor, query.text
    )
