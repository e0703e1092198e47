"""Stores each event, and only then announces it."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from stream_hoi.channel import Channel
from stream_hoi.results import Event, LoggedEvent
from stream_hoi.server.config import Retention
from stream_hoi.server.crew import Report
from stream_hoi.server.eventlog import EventLog

log = logging.getLogger(__name__)

_BACKLOG = 1024


class Journal:
    """If the log cannot be written, events are still announced, marked as not stored."""

    def __init__(self, events: EventLog, retention: Retention) -> None:
        self.log = events
        self.problem = ""
        self.resumed_at = events.last_id()
        """The last id of earlier runs. The ends that they left unstored come right after it."""
        self._retention = retention
        self._open: dict[tuple[object, int], tuple[LoggedEvent, float]] = {}
        self._owed = deque(events.unended())
        self._followers: set[Channel[LoggedEvent]] = set()
        self._closed = False
        self._lock = threading.RLock()
        self.upkeep()

    def record(self, stream: object, report: Report) -> None:
        """Take the events of a result. `stream` is whatever tells apart the ids of two streams."""
        for event in report.result.events:
            if event.type == "start":
                about = report.result.source, event.actor, event.verb, event.object, event.track
                started = round(report.origin + event.time, 3)
                start = LoggedEvent(0, "start", 0, *about, event.score, started)
                with self._lock:
                    stored = self._publish(start, report.snapshots.get(event.id))
                    self._open[stream, event.id] = stored, event.time
            else:
                self._end((stream, event.id), event)

    def abandon(self, stream: object) -> None:
        """End the open events of a stream that will not end them itself."""
        with self._lock:
            for key in [key for key in self._open if key[0] is stream]:
                self._end(key, None)

    def open_events(self) -> list[LoggedEvent]:
        with self._lock:
            return [start for start, _ in self._open.values()]

    def follow(self, after: int | None = None) -> "Following":
        with self._lock:
            inbox: Channel[LoggedEvent] = Channel(_BACKLOG, lossy=True)
            self._followers = {inbox} | {other for other in self._followers if not other.closed}
            if self._closed:
                inbox.close()
            return Following(
                self.log, inbox, min(self.log.last_id(), 2**63 if after is None else after)
            )

    def upkeep(self) -> None:
        """Call every few seconds. It bounds how wrong an end can be after a crash."""
        with self._lock:
            self._try(lambda: self.log.prune(self._retention))
            self._try(lambda: self.log.mark_seen([start.id for start in self.open_events()]))
            while self._owed and self._try(lambda: self._announce(self.log.add(self._owed[0]))):
                self._owed.popleft()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for inbox in self._followers:
                inbox.close()

    def _end(self, key: tuple[object, int], event: Event | None) -> None:
        with self._lock:
            if key not in self._open:
                return
            start, began = self._open.pop(key)
            ended = round(start.started + event.time - began if event else time.time(), 3)
            end = replace(
                start, type="end", ended=ended, score=event.score if event else start.score
            )
            if not self._publish(end).stored and start.stored:
                self._owed.append(end)

    def _publish(self, event: LoggedEvent, snapshot: bytes | None = None) -> LoggedEvent:
        log.info("%s: %s %s", event.camera, event.type, event.phrase)
        try:
            event = self.log.add(event, snapshot)
            self._report("")
        except sqlite3.Error as error:
            self._report(f"Events are not being stored: {error}.")
            event = replace(event, id=0, stored=False)
        self._announce(event)
        return event

    def _announce(self, event: LoggedEvent) -> None:
        for inbox in self._followers:
            inbox.put(event)

    def _try(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except sqlite3.Error as error:
            self._report(f"Events are not being stored: {error}.")
            return False
        return True

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem or "Events are being stored again.")
        self.problem = problem


class Following:
    """Every event after an id, in order. One who falls behind catches up from the log."""

    def __init__(self, events: EventLog, inbox: Channel[LoggedEvent], after: int) -> None:
        self._log, self._inbox, self._cursor = events, inbox, after

    def __iter__(self) -> Iterator[LoggedEvent]:
        yield from self._stored()
        for event in self._inbox:
            yield from self._stored() if event.stored else [event]

    def close(self) -> None:
        self._inbox.close(discard=True)

    def _stored(self) -> Iterator[LoggedEvent]:
        while page := self._log.after(self._cursor, _BACKLOG):
            self._cursor = page[-1].id
            yield from page
