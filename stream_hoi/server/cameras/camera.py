"""A camera that the server pulls by URL, and its subscribers."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from stream_hoi.channel import Channel
from stream_hoi.errors import StreamHoiError
from stream_hoi.queries import Query
from stream_hoi.results import Explanation, FrameResult
from stream_hoi.server.backends.base import Backend, Job, JobResult, Location, ResumePoint
from stream_hoi.server.cameras.pace import Pace
from stream_hoi.server.cameras.watchlist import Watchlist
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.events.dispatcher import EventDispatcher

log = logging.getLogger(__name__)

_BACKLOG = 256  # Results kept for a subscriber that is not reading.
_RESTART_WAIT = 2.0


@dataclass(frozen=True)
class CameraHealth:
    """A camera's state and counters, as the API, the page and the metrics show them."""

    connected: bool
    problem: str
    frames: int
    dropped: int
    damaged: int
    reconnects: int
    delay: float


class Camera:
    """One camera that the server pulls: its job, its counters and its subscribers.

    A job that fails is begun again until the camera is stopped. Frame numbers, times, tracks and
    event ids go on across connections and workers.
    """

    def __init__(
        self,
        name: str,
        watchlist: Watchlist,
        location: Location,
        backend: Backend,
        dispatcher: EventDispatcher,
    ) -> None:
        self.name, self.watchlist = name, watchlist
        self.notice = ""
        """Which of the user's changes the configuration overrides."""
        self.explanations: tuple[Explanation, ...] = ()
        """Of its own queries and actions."""
        self.latest: JobResult | None = None
        self.pace = Pace()
        self._location, self._backend, self._dispatcher = location, backend, dispatcher
        self._frames, self._highest_id, self._fault = 0, 0, ""
        self._subscribers: set[Channel[FrameResult]] = set()
        self._stopped, self._changing = threading.Event(), threading.Lock()
        self.job = self._open(ResumePoint())
        self._explain()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    @property
    def settings(self) -> CameraSettings:
        return self.watchlist.settings

    @property
    def fault(self) -> str:
        """Why its picture is not coming."""
        return self._fault or self.job.status.problem

    @property
    def health(self) -> CameraHealth:
        status, last, fault = self.job.status, self.latest and self.latest.result, self.fault
        problems = fault or self.pace.problem, self.watchlist.problem, self.notice
        dropped, delay = (last.dropped, last.delay) if last else (0, 0.0)
        counts = self._frames, dropped, status.damaged, status.reconnects
        return CameraHealth(not fault, " ".join(filter(None, problems)), *counts, delay)

    @property
    def is_upload(self) -> bool:
        """Whether it is a video that was sent to the server. Outputs are not told of those."""
        return isinstance(self._location, Path)

    @property
    def queries(self) -> tuple[Query, ...]:
        """All that it looks for, actions included."""
        return self.watchlist.queries(self._backend.engine.model.vocabulary)

    def change(self, watchlist: Watchlist) -> None:
        """Change anything but the URL, without losing the connection."""
        with self._changing:
            self.job.change(watchlist.options)
            self.watchlist = watchlist
            self._explain()

    @contextmanager
    def subscription(self) -> Iterator[Iterator[FrameResult]]:
        """The results from now on. A slow reader loses its oldest, and is told how many."""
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
        """Stop, and return once the ends of open events have been stored and sent."""
        self._stopped.set()
        while self._thread.is_alive():
            self.job.stop()
            self._thread.join(0.1)

    def _explain(self) -> None:
        known, self.explanations = set(self.explanations), self.watchlist.explanations
        for explanation in self.explanations:
            if explanation not in known:
                log.info("%s: %s", self.name, explanation)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                for job_result in self.job:
                    self._publish(job_result)
            except Exception as error:
                self._set_fault(error)
            self.job.cancel()
            self._dispatcher.end_stream(self)
            while not self._stopped.wait(_RESTART_WAIT) and not self._restart_job():
                pass
        for inbox in self._subscribers.copy():
            inbox.close()

    def _open(self, resume: ResumePoint) -> Job:
        options, recording = self.watchlist.options, self._dispatcher.recording
        return self._backend.open_camera(self.name, self._location, options, resume, recording)

    def _restart_job(self) -> bool:
        resume = ResumePoint()
        if last := self.latest:
            now = max(time.time() - last.origin, last.result.time)
            resume = ResumePoint(last.result.frame + 1, now, self._highest_id + 1)
        try:
            with self._changing:
                self.job = self._open(resume)
        except (StreamHoiError, OSError) as error:
            self._set_fault(error)
            return False
        return True

    def _set_fault(self, fault: Exception) -> None:
        if str(fault) != self._fault:
            unexpected = not isinstance(fault, StreamHoiError)
            log.error("%s will be tried again. %s", self.name, fault, exc_info=unexpected)
        self._fault = str(fault)

    def _publish(self, job_result: JobResult) -> None:
        self._dispatcher.record(self, job_result, self.is_upload)
        self.latest, self._fault, result = job_result, "", job_result.result
        known = self.pace.problem
        self.pace.add(result)
        if self.pace.problem and not known:
            log.warning("%s: %s", self.name, self.pace.problem)
        self._frames += not result.closing
        self._highest_id = max([self._highest_id, *_ids(result)])
        for inbox in self._subscribers.copy() if job_result.is_news else ():
            inbox.put(result)


def _ids(result: FrameResult) -> Iterator[int]:
    yield from (max(found.person_track, found.object_track) for found in result.interactions)
    yield from (done.track for done in result.actions)
    yield from (max(event.id, event.track) for event in result.events)
