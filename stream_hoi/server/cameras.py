"""A camera that the server pulls by URL, and its subscribers."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stream_hoi.channel import Channel
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.pipeline.stream import Analysed, Stream
from stream_hoi.results import FrameResult
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.journal import Journal
from stream_hoi.video.reconnect import Reconnecting
from stream_hoi.video.source import Container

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
    """Analyses one URL until stopped, connecting again whenever it fails or ends.

    Frame numbers, times, tracks and event ids go on across connections.
    """

    def __init__(
        self,
        name: str,
        settings: CameraSettings,
        connect: Callable[[], Container],
        options: Options,
        scheduler: Scheduler,
        journal: Journal,
    ) -> None:
        self.name, self.settings = name, settings
        self.latest: Analysed | None = None
        self._connect, self._scheduler, self._journal = connect, scheduler, journal
        self._frames, self._fault = 0, ""
        self._subscribers: set[Channel[FrameResult]] = set()
        self._stopped = threading.Event()
        self._feed, self.stream = self._open(options)
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    @property
    def health(self) -> Health:
        problem, last = self._fault or self._feed.problem, self.latest and self.latest.result
        dropped, delay = (last.dropped, last.delay) if last else (0, 0.0)
        return Health(
            not problem,
            problem,
            self._frames,
            dropped,
            self._feed.damaged,
            self._feed.reconnects,
            delay,
        )

    def change(self, settings: CameraSettings, options: Options) -> None:
        """Everything but the URL, without losing the connection."""
        self._scheduler.change(self.stream, options)
        self.settings = settings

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
            self._feed.stop()
            self.stream.stop()
            self._thread.join(0.1)

    def _open(self, options: Options) -> tuple[Reconnecting, Stream]:
        feed = Reconnecting(self.name, self._connect)
        return feed, self._scheduler.open(feed, options)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                for analysed in self.stream:
                    self._publish(analysed)
            except Exception as error:
                if str(error) != self._fault:
                    log.exception("%s: analysis failed, and will be tried again", self.name)
                self._fault = str(error)
            self._feed.stop()
            self.stream.abandon()
            self._journal.abandon(self)
            if not self._stopped.wait(_AFTER_A_FAULT):
                self._feed, self.stream = self._open(self.stream.brief.options)
        for inbox in self._subscribers.copy():
            inbox.close()

    def _publish(self, analysed: Analysed) -> None:
        self._journal.record(self, analysed)
        self.latest, self._fault = analysed, ""
        self._frames += not analysed.result.closing
        for inbox in self._subscribers.copy():
            inbox.put(analysed.result)
