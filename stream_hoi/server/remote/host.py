"""What each actor holds: a worker, whose jobs the front end knows by number."""

import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from stream_hoi.channel import Channel
from stream_hoi.errors import EngineError, StreamHoiError
from stream_hoi.pipeline.options import Options
from stream_hoi.server.crew import EngineFacts, Job, Link, Report, Resume
from stream_hoi.server.worker import Worker
from stream_hoi.video.feed import Piece

WINDOW = 32
"""Reports of one job that may be on their way or unread. A slow reader slows only its own job."""

_PIECES_AHEAD = 4
_QUIET = 0.5  # Seconds after which `collect` answers with no report.


@dataclass(frozen=True)
class End:
    error: StreamHoiError | None


@dataclass(frozen=True)
class News:
    reports: list[tuple[int, Report | End]]
    links: dict[int, Link]
    """Those that have changed."""
    problems: list[str]
    clock: float
    """The worker's time of day, which need not agree with the front end's."""


@dataclass
class _Hosted:
    job: Job
    pieces: Channel[Piece] = field(default_factory=lambda: Channel(_PIECES_AHEAD))
    unread: Channel[bool] = field(default_factory=lambda: Channel(WINDOW))
    link: Link | None = None


class Host:
    def __init__(self, make: Callable[[], Worker]) -> None:
        self._worker = make()
        self.check, self.prepare = self._worker.check, self._worker.prepare
        self.conclude = self._worker.conclude
        self._jobs: dict[int, _Hosted] = {}
        self._outbox: SimpleQueue[tuple[int, Report | End]] = SimpleQueue()
        self._videos: dict[int, Any] = {}

    def engine(self) -> EngineFacts:
        return self._worker.engine

    def receive(self, key: int, data: bytes) -> None:
        """The next bytes of a video that will be played as a camera."""
        if key not in self._videos:
            self._videos[key] = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
        self._videos[key].write(data)

    def watch(self, key: int, name: str, url: str, options: Options, resume: Resume) -> None:
        location = Path(self._videos[key].name) if key in self._videos else url
        self._adopt(key, _Hosted(self._worker.watch(name, location, options, resume)))

    def take(self, key: int, name: str, live: bool, options: Options, snapshots: bool) -> None:
        pieces: Channel[Piece] = Channel(_PIECES_AHEAD)
        self._adopt(key, _Hosted(self._worker.take(name, pieces, live, options, snapshots), pieces))

    def put(self, key: int, piece: Piece | End) -> bool:
        """Waits until the job has room. Returns False if it takes no more."""
        if (hosted := self._jobs.get(key)) is None:
            return False
        if isinstance(piece, End):
            hosted.pieces.close(piece.error)
            return False
        return hosted.pieces.put(piece)

    def order(self, key: int, method: str, *arguments: object) -> Any:
        """Call a method of a job, unless it has ended."""
        hosted = self._jobs.get(key)
        return hosted and getattr(hosted.job, method)(*arguments)

    def abandon(self, key: int) -> None:
        if video := self._videos.pop(key, None):
            video.close()
        if hosted := self._jobs.pop(key, None):
            hosted.job.abandon()
            hosted.pieces.close(discard=True)
            hosted.unread.close(discard=True)

    def collect(self, read: Mapping[int, int]) -> News:
        """All jobs' reports in one answer. `read` is how many more of each job's have been read."""
        for key, count in read.items():
            if hosted := self._jobs.get(key):
                list(islice(hosted.unread, count))
        reports = []
        with suppress(Empty):
            reports.append(self._outbox.get(timeout=_QUIET))
        reports += [self._outbox.get() for _ in range(self._outbox.qsize())]
        links = {}
        for key, hosted in self._jobs.copy().items():
            if (link := hosted.job.link) != hosted.link:
                links[key] = hosted.link = link
        return News(reports, links, self._worker.problems, time.time())

    def _adopt(self, key: int, hosted: _Hosted) -> None:
        self._jobs[key] = hosted
        threading.Thread(target=self._pump, args=[key, hosted], name="pump", daemon=True).start()

    def _pump(self, key: int, hosted: _Hosted) -> None:
        try:
            for report in hosted.job:
                if hosted.unread.put(True):
                    self._outbox.put((key, report))
        except Exception as error:
            self._outbox.put((key, End(portable(error))))
        else:
            self._outbox.put((key, End(None)))
        self.abandon(key)


def portable(error: Exception) -> StreamHoiError:
    """A library's own errors may not survive being sent."""
    return error if isinstance(error, StreamHoiError) else EngineError(str(error) or repr(error))
