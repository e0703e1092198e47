"""What the outputs share: a thread that delivers events, and JSON over HTTP."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from urllib.parse import unquote

import urllib3

from stream_hoi.results import LoggedEvent
from stream_hoi.server.events.database import StorageError
from stream_hoi.server.events.dispatcher import EventDispatcher

log = logging.getLogger(__name__)

ATTEMPTS = 6
BACKOFF = 0.5
"""The waits between attempts are 0, 1, 2, 4 and 8 seconds."""

RETRIED_STATUSES = {408, 429, *range(500, 600)}
CLOSING_TIME = 1.0
"""Seconds that an output gets to finish, when the server stops."""


class Output(ABC):
    """Delivers events to another program, in order, on a thread of its own.

    An event that cannot be delivered is reported and passed over. Uploaded videos' are not sent.
    """

    def __init__(self, name: str, dispatcher: EventDispatcher) -> None:
        self.problem = ""
        self._name = name
        self._closing = threading.Event()
        self._events = dispatcher.subscribe(dispatcher.resumed_at, uploads=False)
        self._thread = threading.Thread(target=self._run, name="output", daemon=True)
        self._thread.start()

    @abstractmethod
    def deliver(self, event: LoggedEvent) -> None: ...

    def close(self) -> None:
        """Call it once the dispatcher is closed."""
        self._thread.join(CLOSING_TIME)
        self._closing.set()

    def set_problem(self, problem: str) -> None:
        problem = problem and f"{self._name}: {problem}"
        if problem != self.problem:
            log.warning("%s", problem or f"{self._name}: working again")
        self.problem = problem

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                for event in self._events:
                    self._try_to_deliver(event)
                return
            except StorageError as error:
                self.set_problem(str(error))
                self._closing.wait(BACKOFF)

    def _try_to_deliver(self, event: LoggedEvent) -> None:
        try:
            self.deliver(event)
        except Exception as error:
            self.set_problem(f"event {event.id} was not delivered: {error}")


class HttpError(Exception):
    """A request that failed. Its message holds no URL and no header, since those are secret."""

    def __init__(self, message: str, status: int | None = None, sent: bool = True) -> None:
        super().__init__(message)
        self.status = status
        self.sent = sent
        """False if the last attempt made no connection."""


def request(
    method: str,
    url: str,
    body: str | None = None,
    headers: Mapping[str, str] | None = None,
    attempts: int = 1,
) -> bytes:
    """Send JSON and return the answer's body, or raise HttpError. A redirect is not followed."""
    retries = urllib3.Retry(
        attempts - 1,
        allowed_methods=None,
        status_forcelist=RETRIED_STATUSES,
        backoff_factor=BACKOFF,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    try:
        parts = urllib3.util.parse_url(url)
        login = urllib3.make_headers(basic_auth=unquote(parts.auth)) if parts.auth else {}
        every = {"Content-Type": "application/json", **login, **(headers or {})}
        answer = urllib3.request(
            method, url, body=body, headers=every, retries=retries, redirect=False, timeout=5
        )
    except urllib3.exceptions.MaxRetryError as error:
        sent = not isinstance(error.reason, urllib3.exceptions.ConnectTimeoutError)
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        raise HttpError(f"{type(error.reason).__name__}{tries}", sent=sent) from None
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        raise HttpError(type(error).__name__) from None
    if answer.status >= 300:
        raise HttpError(f"it answered {answer.status}", answer.status)
    return answer.data
