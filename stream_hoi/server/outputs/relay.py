"""Handing each event to another program, on a thread of its own."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from urllib.parse import unquote

import urllib3

from stream_hoi.results import LoggedEvent
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal

log = logging.getLogger(__name__)

ATTEMPTS = 6
"""With waits of 0, 1, 2, 4 and 8 seconds between them."""

_LAST_CHANCE = 1.0


class Relay(ABC):
    """Events go in order. One that cannot be delivered is reported and passed over."""

    def __init__(self, name: str, journal: Journal, fleet: Fleet) -> None:
        self.problem = ""
        self._name, self._fleet = name, fleet
        self._events = journal.follow(journal.resumed_at)
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)
        self._thread.start()

    @abstractmethod
    def deliver(self, event: LoggedEvent) -> None: ...

    def close(self) -> None:
        self._thread.join(_LAST_CHANCE)

    def report(self, problem: str) -> None:
        problem = problem and f"{self._name}: {problem}"
        if problem != self.problem:
            log.warning("%s", problem or f"{self._name}: working again")
        self.problem = problem

    def _run(self) -> None:
        for event in self._events:
            try:
                if not self._fleet.is_trial(event.camera):
                    self.deliver(event)
            except Exception as error:
                self.report(f"event {event.id} was not delivered: {error}")


def send(method: str, url: str, body: str, headers: Mapping[str, str] | None = None) -> bytes:
    """Send JSON, with bounded retries. A redirect is not followed."""
    busy = {408, 429, *range(500, 600)}
    retries = urllib3.Retry(
        ATTEMPTS - 1,
        allowed_methods=None,
        status_forcelist=busy,
        backoff_factor=0.5,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    parts = urllib3.util.parse_url(url)
    login = urllib3.make_headers(basic_auth=unquote(parts.auth)) if parts.auth else {}
    every = {"Content-Type": "application/json", **login, **(headers or {})}
    try:
        answer = urllib3.request(
            method, url, body=body, headers=every, retries=retries, redirect=False, timeout=5
        )
    except urllib3.exceptions.MaxRetryError as error:
        # Its own message holds the URL's secret path.
        raise ConnectionError(f"{type(error.reason).__name__} after {ATTEMPTS} attempts") from None
    if answer.status >= 300:
        raise ConnectionError(f"it answered {answer.status}")
    return answer.data
