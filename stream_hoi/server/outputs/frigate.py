"""The Frigate output: a manual event there for each of ours, so that it keeps the recording.

Frigate answers `create` before it has stored the event, and answers `end` with 404 until it has.
It makes up the id, so a `create` that is sent twice makes two events.
"""

import json
import logging
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import FrigateSettings
from stream_hoi.server.events.database import StorageError
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.server.outputs.base import (
    CLOSING_TIME,
    RETRIED_STATUSES,
    HttpError,
    Output,
    request,
)

log = logging.getLogger(__name__)

_CREATE_WAITS = (1.0, 2.0, 4.0, 8.0)  # Each also gives Frigate time to store what it was sent.
_END_WAIT = 1.0
_MAX_NOT_FOUND = 60  # An event that is missing so many times has been deleted.
_MAX_PENDING = 10_000  # Any more stay in the log, for the next start.
_LATE = 10.0  # Seconds after which an end states its time. A prompt one leaves it to Frigate.
_UNKNOWN = ""  # Stands for the id while Frigate may have an event whose id we were not told.


@dataclass(frozen=True)
class _ManualEvent:
    """What Frigate has, or may have, for one of our events."""

    id: str
    in_doubt: bool
    """A `create` went unanswered, so Frigate may have an event whose id we do not know."""
    created: float = 0.0


@dataclass(frozen=True)
class _PendingEnd:
    event: LoggedEvent
    manual: _ManualEvent
    not_found: int = 0


class Frigate(Output):
    """Opens and ends Frigate's manual events.

    An end is sent until Frigate takes it. Frigate's id stays in the log until then, so this goes
    on after a restart.
    """

    def __init__(self, settings: FrigateSettings, dispatcher: EventDispatcher) -> None:
        self._api = f"{str(settings.url).rstrip('/')}/api/events"
        self._cameras, self._log = settings.cameras, dispatcher.log
        self._open: dict[tuple[str, str, int, float], _ManualEvent] = {}
        self._pending: deque[_PendingEnd] = deque(maxlen=_MAX_PENDING)
        self._finished: deque[str] = deque(maxlen=_MAX_PENDING)  # They can be listed a while yet.
        self._creating, self._wake = threading.Lock(), threading.Event()
        with suppress(StorageError):
            self._resume()
        super().__init__("Frigate", dispatcher)
        self._ender = threading.Thread(target=self._send_ends, name="frigate", daemon=True)
        self._ender.start()

    def deliver(self, event: LoggedEvent) -> None:
        if event.camera not in self._cameras:
            return
        if event.type == "start":
            with self._creating:
                self._create(event)
            self.set_problem("")
        elif manual := self._open.pop(_key(event), None):
            self._queue_end(event, manual)

    def close(self) -> None:
        super().close()
        self._wake.set()
        self._ender.join(CLOSING_TIME)

    def _resume(self) -> None:
        """Take over what earlier runs left open in Frigate."""
        for start_id, frigate_id in self._log.frigate_ids().items():
            manual = _ManualEvent(frigate_id, in_doubt=frigate_id == _UNKNOWN)
            if end := self._log.end_of(start_id):
                self._queue_end(end, manual)
            else:
                self._open[_key(self._log.after(start_id - 1, 1)[0])] = manual

    def _create(self, event: LoggedEvent) -> None:
        """Open the event. After a `create` that may have arrived, look before sending another."""
        url = f"{self._api}/{quote(event.camera, safe='')}/{quote(_label(event))}/create"
        body = json.dumps({"duration": None, "score": event.score})
        frigate_id, in_doubt = _UNKNOWN, False
        self._store_id(event, _UNKNOWN)
        try:
            for wait in (*_CREATE_WAITS, None):
                try:
                    if in_doubt and (unknown := self._unknown_ids(event)):
                        frigate_id = unknown[0]
                    else:
                        frigate_id = json.loads(request("POST", url, body))["event_id"]
                    return
                except HttpError as error:
                    if error.status and error.status not in RETRIED_STATUSES:
                        raise
                    in_doubt |= error.sent
                    if wait is None or self._closing.wait(wait):
                        raise
        finally:
            if frigate_id or in_doubt:
                self._open[_key(event)] = _ManualEvent(frigate_id, in_doubt, time.time())
            self._store_id(event, frigate_id if frigate_id or in_doubt else None)

    def _unknown_ids(self, event: LoggedEvent) -> list[str]:
        """Frigate's open events with this camera and label that belong to none of ours."""
        query = urlencode({"cameras": event.camera, "labels": _label(event), "in_progress": 1})
        listed = json.loads(request("GET", f"{self._api}?{query}"))
        known = {*(manual.id for manual in list(self._open.values())), *self._finished.copy()}
        return [each["id"] for each in listed if each["id"] not in known]

    def _queue_end(self, event: LoggedEvent, manual: _ManualEvent) -> None:
        self._finished.append(manual.id)
        self._pending.append(_PendingEnd(event, manual))
        self._wake.set()

    def _send_ends(self) -> None:
        while True:
            self._wake.clear()
            last_round = self._closing.is_set()
            for _ in range(len(self._pending)):
                pending = self._pending.popleft()
                try:
                    self._send_end(pending)
                except Exception as error:
                    self._pending.append(pending)
                    self.set_problem(f"an event's end will be sent again: {error}")
                    break
            if last_round:
                return
            self._wake.wait(_END_WAIT)

    def _send_end(self, pending: _PendingEnd) -> None:
        event, manual = pending.event, pending.manual
        ended = max(event.ended or 0, manual.created)
        if manual.id and not self._end(manual.id, ended):
            if pending.not_found < _MAX_NOT_FOUND:
                self._pending.append(replace(pending, not_found=pending.not_found + 1))
                return
            log.warning("Frigate no longer has its event %s.", manual.id)
        if manual.in_doubt:
            with self._creating:  # Or an id that is on its way to us would count as unknown.
                duplicates = self._unknown_ids(event)
                self._finished.extend(duplicates)
            for duplicate in duplicates:
                self._pending.append(_PendingEnd(event, _ManualEvent(duplicate, False, ended)))
            if duplicates:
                return
        self._store_id(event, None)
        self.set_problem("")

    def _end(self, frigate_id: str, ended: float | None) -> bool:
        """Returns False if Frigate has no such event, or not yet."""
        end_time = ended if ended and time.time() - ended > _LATE else None
        url = f"{self._api}/{quote(frigate_id, safe='')}/end"
        try:
            request("PUT", url, json.dumps({"end_time": end_time}))
        except HttpError as error:
            if error.status == 400 and end_time:  # By Frigate's clock, that is before its start.
                return self._end(frigate_id, None)
            if error.status == 404:
                return False
            raise
        return True

    def _store_id(self, event: LoggedEvent, frigate_id: str | None) -> None:
        with suppress(StorageError):  # The dispatcher reports a full disk.
            self._log.set_frigate_id(event.start_id, frigate_id)


def _key(event: LoggedEvent) -> tuple[str, str, int, float]:
    """What a start and its end share, even if they could not be stored and so have no ids."""
    return event.camera, event.query, event.track, event.started


def _label(event: LoggedEvent) -> str:
    return re.sub(r"\W+", "_", event.phrase)
