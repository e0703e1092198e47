"""A camera as one endless source, however often it drops out."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from stream_hoi.errors import InputError
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import Container

log = logging.getLogger(__name__)

_FIRST_RETRY, _LONGEST_RETRY = 0.25, 4.0
_DEFAULT_POLLS, _MOST_POLLS = 2.0, 30.0  # Requests a second for a still picture.


class Reconnecting:
    """A live source that opens its camera again whenever it fails or ends.

    A killed camera looks like a clean end, so every end of a live stream counts as a failure.
    A video file is played at its own pace, over and over. A still picture is polled.
    """

    live = True

    def __init__(
        self, name: str, connect: Callable[[], Container], first: int = 0, at: float = 0.0
    ) -> None:
        """Its first frame gets the number `first` and the time `at`."""
        self.name = name
        self._first, self._at = first, at
        self.problem = "Not connected yet."
        self.reconnects = 0
        self._open = connect
        self._stopped = threading.Event()
        self._connection: Container | None = None
        self._previous: Container | None = None
        self._damaged_before = 0
        self._polls = _DEFAULT_POLLS

    @property
    def damaged(self) -> int:
        return self._damaged_before + (self._connection.damaged if self._connection else 0)

    def hurry(self, on: bool) -> None:
        if self._connection:
            self._connection.hurry(on)

    def request_rate(self, fps: float | None) -> None:
        self._polls = min(fps or _DEFAULT_POLLS, _MOST_POLLS)

    def stop(self) -> None:
        self._stopped.set()

    def __iter__(self) -> Iterator[Frame | None]:
        last: Frame | None = None
        delay = _FIRST_RETRY
        while not self._stopped.is_set():
            try:
                pictures = 0
                for frame in self._connect(last):
                    last, delay, pictures = frame, _FIRST_RETRY, pictures + 1
                    self._report("")
                    yield frame
                if self._connection and not self._connection.live:
                    if last and pictures == 1:
                        self._wait_for_next_poll(last)
                    continue
                self._report("The stream ended.")
            except InputError as error:
                self._report(str(error))
            yield None
            self._stopped.wait(delay)
            delay = min(2 * delay, _LONGEST_RETRY)

    def _wait_for_next_poll(self, last: Frame) -> None:
        """Wait for the start of the next 1/fps of the stream's time, as `RateLimit` divides it."""
        due = (math.floor((last.time + 1e-3) * self._polls) + 1) / self._polls
        wait = due - last.time - (time.monotonic() - last.arrived)
        self._stopped.wait(min(wait, threading.TIMEOUT_MAX))

    def _connect(self, last: Frame | None) -> Iterator[Frame]:
        """One connection's frames, numbered and timed as a continuation of the `last` one."""
        self._damaged_before, self._connection = self.damaged, None
        self._connection = source = self._open()
        if self._previous:
            source.resume(self._previous)
        self._previous = source
        started, offset, first = 0.0, 0.0, last.index + 1 if last else self._first
        for frame in source:
            if frame.before is None:
                started = frame.arrived
                self.reconnects += bool(last and self.problem)
                offset = last.time + started - last.arrived if last else self._at
            if not source.live:
                self._stopped.wait(started + frame.time - time.monotonic())
            now = started if frame.before is None else time.monotonic()
            before = frame.before and replace(frame.before, time=offset + frame.before.time)
            index, at = first + frame.index, offset + frame.time
            yield replace(frame, index=index, time=at, arrived=now, before=before)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            level = logging.WARNING if problem else logging.INFO
            log.log(level, "%s: %s", self.name, problem or "connected")
        self.problem = problem
