"""Takes events from the streams to the log, and then to subscribers."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stream_hoi.channel import Channel
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.results import Event, LoggedEvent
from stream_hoi.server.backends.base import JobResult
from stream_hoi.server.config import Retention
from stream_hoi.server.events.database import StorageError
from stream_hoi.server.events.log import Attachments, EventLog

log = logging.getLogger(__name__)

_BACKLOG = 1024
_MOST_AWAITED = 10_000  # Clips. One that could not be cut never comes.
_CHECKPOINT = 2.0  # Seconds. It bounds how wrong the time of an end can be after a crash.
_BETWEEN_BATCHES = 0.005  # Python's locks are not fair, so leave the log free for a moment.


@dataclass(frozen=True)
class _OpenEvent:
    start: LoggedEvent
    stream_time: float
    from_upload: bool


class EventDispatcher:
    """Stores each event and only then announces it, and keeps the log within its limits.

    If the log cannot be written, events are still announced, marked as not stored. Methods block
    on the log, so keep them off the asyncio loop.
    """

    def __init__(self, events: EventLog, retention: Retention) -> None:
        self.log = events
        self.problem = ""
        """Why events are not being stored."""
        self.resumed_at = events.last_id
        """The last id of earlier runs. The ends that they left unstored come right after it."""
        self.recording = Recording(clips=retention.clips)
        """What streams are to keep of their events."""
        self._retention = retention
        self._open: dict[tuple[object, int], _OpenEvent] = {}
        self._awaiting_clip: dict[tuple[object, int], int] = {}  # Each one's start's id.
        self._unstored_ends: dict[int, LoggedEvent] = {}
        self._subscriptions: set[Subscription] = set()
        self._closed, self._lock = threading.Event(), threading.RLock()
        self._threads: list[threading.Thread] = []
        self.checkpoint()

    def start_maintenance(self) -> None:
        """From now on make checkpoints, and prune, check and salvage the log, on other threads."""
        for loop in (self._make_checkpoints, self._maintain_log):
            self._threads.append(threading.Thread(target=loop, name="event log", daemon=True))
            self._threads[-1].start()

    def record(self, stream: object, job_result: JobResult, from_upload: bool = False) -> None:
        """Take the events of a result. `stream` is whatever tells apart the ids of two streams."""
        result = job_result.result
        attached = _attachments(job_result)
        for number, attachments in attached.items():  # Before an end is announced.
            if start_id := self._start_id((stream, number)):
                with self._reporting():
                    self.log.attach(start_id, attachments)
        for event in result.events:
            with self._lock:
                if event.type == "end":
                    self._end((stream, event.id), event)
                    continue
                about = result.source, event.actor, event.verb, event.object, event.track
                started = round(job_result.origin + event.time, 3)
                start = LoggedEvent(0, "start", 0, *about, event.score, started, query=event.query)
                start = self._publish(start, from_upload, attached.get(event.id))
                self._open[stream, event.id] = _OpenEvent(start, event.time, from_upload)
                if self.recording.clips:
                    self._awaiting_clip[stream, event.id] = start.id
        with self._lock:
            for number in job_result.clips:
                self._awaiting_clip.pop((stream, number), None)
            while len(self._awaiting_clip) > _MOST_AWAITED:
                del self._awaiting_clip[next(iter(self._awaiting_clip))]

    def awaits_clip(self, start_id: int) -> bool:
        """Whether an event's clip may yet come."""
        with self._lock:
            return start_id in self._awaiting_clip.values()

    def end_stream(self, stream: object) -> None:
        """End the open events of a stream that will not end them itself."""
        with self._lock:
            for key in [key for key in self._open if key[0] is stream]:
                self._end(key, None)
            self._awaiting_clip = {
                key: start_id
                for key, start_id in self._awaiting_clip.items()
                if key[0] is not stream
            }

    def open_events(self) -> list[LoggedEvent]:
        with self._lock:
            return [each.start for each in self._open.values()]

    def subscribe(self, after: int | None = None, *, uploads: bool = True) -> "Subscription":
        """The events after an id, or else from now on, with or without those of uploaded videos."""
        with self._lock:
            last = self.log.last_id
            subscription = Subscription(self.log, last if after is None else after, uploads)
            self._subscriptions = {s for s in self._subscriptions if not s.inbox.closed}
            self._subscriptions.add(subscription)
            if self._closed.is_set():
                subscription.inbox.close()
            return subscription

    def checkpoint(self) -> None:
        """Note which events are open, and store the ends that a crash or a full disk left out."""
        with self._lock, self._reporting():
            open_ids = {start.id for start in self.open_events()}
            self.log.mark_seen(list(open_ids))
            for last_seen, from_upload in self.log.unended():
                if last_seen.start_id not in open_ids:
                    end = self._unstored_ends.get(last_seen.start_id, last_seen)
                    self._announce(self.log.add(end, None, from_upload), from_upload)
            self._unstored_ends.clear()

    def close(self) -> None:
        """End what is still open. Subscribers get all that has been announced, and then stop."""
        with self._lock:
            for key in list(self._open):
                self._end(key, None)
            self._closed.set()
            for subscription in self._subscriptions:
                subscription.inbox.close()
        for thread in self._threads:
            thread.join()

    def _make_checkpoints(self) -> None:
        while not self._closed.wait(_CHECKPOINT):
            self.checkpoint()

    def _maintain_log(self) -> None:
        busy, verified = True, False
        while not self._closed.wait(_BETWEEN_BATCHES if busy else _CHECKPOINT):
            busy = False
            with self._reporting():
                busy = self.log.database.salvage() or self.log.prune(self._retention)
                if not busy and not verified:
                    busy = verified = True
                    self.log.database.verify(self._closed)

    def _start_id(self, key: tuple[object, int]) -> int:
        """0 if the event is not stored, or has all that it will get."""
        with self._lock:
            opened = self._open.get(key)
            return opened.start.id if opened else self._awaiting_clip.get(key, 0)

    def _end(self, key: tuple[object, int], event: Event | None) -> None:
        if (opened := self._open.pop(key, None)) is None:
            return
        start = opened.start
        if event:
            ended, score = start.started + event.time - opened.stream_time, event.score
        else:
            ended, score = time.time(), start.score
        end = replace(start, type="end", ended=round(ended, 3), score=score)
        if not self._publish(end, opened.from_upload).stored and start.stored:
            self._unstored_ends[start.id] = end

    def _publish(
        self, event: LoggedEvent, from_upload: bool, attachments: Attachments | None = None
    ) -> LoggedEvent:
        log.info("%s: %s %s", event.camera, event.type, event.query)
        event = replace(event, id=0, stored=False)
        with self._reporting():
            event = self.log.add(event, attachments, from_upload)
            self._set_problem("")
        self._announce(event, from_upload)
        return event

    def _announce(self, event: LoggedEvent, from_upload: bool) -> None:
        for subscription in self._subscriptions:
            if subscription.uploads or not from_upload:
                subscription.inbox.put(event)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn a failure of the log into `problem`."""
        try:
            yield
        except StorageError as error:
            self._set_problem(f"Events are not being stored. {error}")

    def _set_problem(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem or "Events are being stored again.")
        self.problem = problem


def _attachments(job_result: JobResult) -> dict[int, Attachments]:
    """By event id."""
    snapshots, samples = job_result.snapshots, job_result.samples
    clips = {
        number: replace(clip, start=round(job_result.origin + clip.start, 3))
        for number, clip in job_result.clips.items()
    }
    return {
        number: Attachments(snapshots.get(number), samples.get(number), clips.get(number))
        for number in {*snapshots, *samples, *clips}
    }


class Subscription:
    """One subscriber's events, in order. If it falls behind, it catches up from the log."""

    def __init__(self, events: EventLog, after: int, uploads: bool) -> None:
        self.inbox: Channel[LoggedEvent] = Channel(_BACKLOG, lossy=True)
        self.uploads = uploads
        self._log = events
        self._latest = events.last_id
        self._cursor = min(after, self._latest)

    def __iter__(self) -> Iterator[LoggedEvent]:
        """After a StorageError, iterating again goes on where it stopped."""
        yield from self._catch_up(self._latest)
        for event in self.inbox:
            if event.stored:
                self._latest = event.id
                yield from self._catch_up(event.id - 1)
                self._cursor = event.id
            yield event

    def close(self) -> None:
        self.inbox.close(discard=True)

    def _catch_up(self, last: int) -> Iterator[LoggedEvent]:
        while self._cursor < last:
            page = self._log.after(self._cursor, min(_BACKLOG, last - self._cursor), self.uploads)
            if not (page := [event for event in page if event.id <= last]):
                return
            self._cursor = page[-1].id
            yield from page
