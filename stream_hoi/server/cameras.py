"""Cameras that the server pulls by URL, and their subscribers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from stream_hoi.channel import Channel
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.results import FrameResult
from stream_hoi.video.reconnect import Reconnecting
from stream_hoi.video.source import without_secrets

log = logging.getLogger(__name__)

_BACKLOG = 256  # Results kept for a subscriber that is not reading.


class Camera:
    """Analyses one URL until stopped, connecting again whenever it fails or ends.

    Frame numbers, times, tracks and event ids go on across connections.
    """

    def __init__(self, name: str, url: str, scheduler: Scheduler, options: Options) -> None:
        self.name = name
        self.address = without_secrets(url)
        self._feed = Reconnecting(name, url)
        self._stream = scheduler.open(self._feed, options)
        self._subscribers: set[Channel[FrameResult]] = set()
        self._ended = False
        self._thread = threading.Thread(target=self._publish, name="camera", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        """Why the camera is not connected. Empty while it is."""
        return self._feed.problem

    @contextmanager
    def subscription(self) -> Iterator[Iterator[FrameResult]]:
        """A slow reader loses its oldest results, is told how many, and delays nobody."""
        inbox: Channel[FrameResult] = Channel(_BACKLOG, lossy=True)
        self._subscribers.add(inbox)
        if self._ended:
            inbox.close()
        try:
            yield (replace(result, missed=inbox.dropped) for result in inbox)
        finally:
            self._subscribers.discard(inbox)
            inbox.close(discard=True)

    def stop(self) -> None:
        """Returns once subscribers have been sent the ends of open events."""
        self._feed.stop()
        self._stream.stop()
        self._thread.join()

    def _publish(self) -> None:
        failure = None
        try:
            for analysed in self._stream:
                for event in analysed.result.events:
                    log.info(
                        "%s: %s %s %s %s",
                        self.name,
                        event.type,
                        event.actor,
                        event.verb,
                        event.object,
                    )
                for inbox in self._subscribers.copy():
                    inbox.put(analysed.result)
        except Exception as error:
            log.exception("%s: stopped", self.name)
            failure, self._feed.problem = error, str(error)
        self._ended = True
        for inbox in self._subscribers.copy():
            inbox.close(failure)
