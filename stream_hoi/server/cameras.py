"""A camera that the server pulls by URL, and its subscribers."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stream_hoi.channel import Channel
from stream_hoi.errors import StreamHoiError
from stream_hoi.pipeline.options import Options
from stream_hoi.results import FrameResult
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.crew import Crew, Location, Report, Resume
from stream_hoi.server.journal import Journal

log = logging.getLogger(__name__)

_BACKLOG = 256  # Results kept for a subscriber that is not reading.
_AFTER_A_FAULT = 2.0


@dataclass(frozen=True)
class Health:
    connected: bool
    problem: str
    frames: int
    dropped: int
    damaged: int
    reconnects: int
    delay: float


class Camera:
    """Keeps one URL under analysis until stopped, whatever happens to the engine or the worker.

    Frame numbers, times, tracks and event ids go on across connections and workers.
    """

    def __init__(
        self,
        name: str,
        settings: CameraSettings,
        location: Location,
        options: Options,
        crew: Crew,
        journal: Journal,
    ) -> None:
        self.name, self.settings, self.options = name, settings, options
        self.latest: Report | None = None
        self._location, self._crew, self._journal = location, crew, journal
        self._frames, self._highest_id, self._fault = 0, 0, ""
        self._subscribers: set[Channel[FrameResult]] = set()
        self._stopped, self._changing = threading.Event(), threading.Lock()
        self.job = crew.watch(name, location, options, Resume())
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    @property
    def health(self) -> Health:
        link, last = self.job.link, self.latest and self.latest.result
        problem = self._fault or link.problem
        dropped, delay = (last.dropped, last.delay) if last else (0, 0.0)
        counts = self._frames, dropped, link.damaged, link.reconnects
        return Health(not problem, problem, *counts, delay)

    @property
    def phrases(self) -> tuple[str, ...]:
        """The interactions that it looks for."""
        return tuple(map(str, self.options.queries)) or self._crew.engine.card.vocabulary

    def change(self, settings: CameraSettings, options: Options) -> None:
        """Everything but the URL, without losing the connection."""
        with self._changing:
            self.job.change(options)
            self.settings, self.options = settings, options

    @contextmanager
    def subscription(self) -> Iterator[Iterator[FrameResult]]:
        """A slow reader loses its oldest results, is told how many, and delays nobody."""
        inbox: Channel[FrameResult] = Channel(_BACKLOG, lossy=True)
        self._subscribers.add(inbox)
        if self._stopped.is_set():
            inbox.close()
        try:
            yield (replace(result, missed=inbox.dropped) for result in inbox)
        finally:
            self._subscribers.discard(inbox)
            inbox.close(discard=True)

    def stop(self) -> None:
        """Returns once the ends of open events have been stored and sent."""
        self._stopped.set()
        while self._thread.is_alive():
            self.job.stop()
            self._thread.join(0.1)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                for report in self.job:
                    self._publish(report)
            except Exception as error:
                self._report(error)
            self.job.abandon()
            self._journal.abandon(self)
            while not self._stopped.wait(_AFTER_A_FAULT) and not self._begin_again():
                pass
        for inbox in self._subscribers.copy():
            inbox.close()

    def _begin_again(self) -> bool:
        resume = Resume()
        if last := self.latest:
            now = max(time.time() - last.origin, last.result.time)
            resume = Resume(last.result.frame + 1, now, self._highest_id + 1)
        try:
            with self._changing:
                self.job = self._crew.watch(self.name, self._location, self.options, resume)
        except (StreamHoiError, OSError) as error:
            self._report(error)
            return False
        return True

    def _report(self, fault: Exception) -> None:
        if str(fault) != self._fault:
            unexpected = not isinstance(fault, StreamHoiError)
            log.error("%s will be tried again. %s", self.name, fault, exc_info=unexpected)
        self._fault = str(fault)

    def _publish(self, report: Report) -> None:
        self._journal.record(self, report)
        self.latest, self._fault, result = report, "", report.result
        self._frames += not result.closing
        self._highest_id = max([self._highest_id, *_ids(result)])
        for inbox in self._subscribers.copy():
            inbox.put(result)


def _ids(result: FrameResult) -> Iterator[int]:
    yield from (max(found.person_track, found.object_track) for found in result.interactions)
    yield from (done.track for done in result.actions)
    yield from (max(event.id, event.track) for event in result.events)
