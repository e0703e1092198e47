"""The part of the Ray backend that runs on each worker."""

import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from stream_hoi.channel import Channel
from stream_hoi.errors import EngineError, StreamHoiError
from stream_hoi.pipeline.marks import Correction
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.samples import Moment, Sample
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.server.backends.base import (
    ConnectionStatus,
    EngineInfo,
    Job,
    JobResult,
    Preview,
    ResumePoint,
)
from stream_hoi.server.backends.local import EngineLoader, LocalBackend
from stream_hoi.video.feed import Piece

MAX_UNREAD = 32
"""Results of one job that may be on their way or unread. A slow reader slows only its own job."""

_PIECES_AHEAD = 4
_POLL_TIMEOUT = 0.5  # Seconds after which `poll` answers with no result.


@dataclass(frozen=True)
class EndOfStream:
    """Follows the last piece or result of a job."""

    error: StreamHoiError | None = None

    @classmethod
    def failed(cls, error: Exception) -> "EndOfStream":
        """The end for an error. A library's own is replaced, as it may not survive pickling."""
        if isinstance(error, StreamHoiError):
            return cls(error)
        return cls(EngineError(str(error) or repr(error)))


@dataclass(frozen=True)
class PollResponse:
    """What has happened on a worker since it was last polled. Jobs are named by their ids."""

    results: list[tuple[int, JobResult | EndOfStream]]
    statuses: dict[int, ConnectionStatus]
    """Those that have changed."""
    problems: list[str]
    clock: float
    """The worker's time of day, which need not agree with the front end's."""


@dataclass
class _RunningJob:
    job: Job
    pieces: Channel[Piece] = field(default_factory=lambda: Channel(_PIECES_AHEAD))
    unread: Channel[bool] = field(default_factory=lambda: Channel(MAX_UNREAD))
    sent_status: ConnectionStatus | None = None


class JobService:
    """A worker's `LocalBackend`, made callable from the front end.

    A job is named by an id that the front end chose. Calls about one that has ended do nothing.
    """

    def __init__(self, make_backend: Callable[[], LocalBackend]) -> None:
        self._backend = make_backend()
        self._jobs: dict[int, _RunningJob] = {}
        self._outbox: SimpleQueue[tuple[int, JobResult | EndOfStream]] = SimpleQueue()
        self._files: dict[int, IO[bytes]] = {}

    def engine(self) -> EngineInfo:
        return self._backend.engine

    def check(self, options: Options) -> None:
        self._backend.check(options)

    def change_marks(self, changes: Mapping[str, Correction | None]) -> None:
        self._backend.change_marks(changes)

    def examine(self, picture: bytes, query: Query, box: Box | None) -> Sample | None:
        return self._backend.examine(picture, query, box)

    def prepare_reload(self, load: EngineLoader) -> None:
        self._backend.prepare_reload(load)

    def finish_reload(self, commit: bool) -> None:
        self._backend.finish_reload(commit)

    def append_to_file(self, job_id: int, data: bytes) -> None:
        """Take the next bytes of a video that `open_camera` will play in place of a URL."""
        if job_id not in self._files:
            self._files[job_id] = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
        self._files[job_id].write(data)

    def open_camera(
        self,
        job_id: int,
        name: str,
        url: str,
        options: Options,
        resume: ResumePoint,
        recording: Recording,
    ) -> None:
        location = Path(self._files[job_id].name) if job_id in self._files else url
        job = self._backend.open_camera(name, location, options, resume, recording)
        self._start(job_id, _RunningJob(job))

    def open_feed(
        self, job_id: int, name: str, live: bool, options: Options, recording: Recording | None
    ) -> None:
        pieces: Channel[Piece] = Channel(_PIECES_AHEAD)
        job = self._backend.open_feed(name, pieces, live, options, recording)
        self._start(job_id, _RunningJob(job, pieces))

    def push(self, job_id: int, piece: Piece | EndOfStream) -> bool:
        """Give a feed its next piece, once it has room. Returns False if it takes no more."""
        if (running := self._jobs.get(job_id)) is None:
            return False
        if isinstance(piece, EndOfStream):
            running.pieces.close(piece.error)
            return False
        return running.pieces.put(piece)

    def change(self, job_id: int, options: Options) -> None:
        if running := self._jobs.get(job_id):
            running.job.change(options)

    def preview(self, job_id: int) -> Preview | None:
        running = self._jobs.get(job_id)
        return running.job.preview() if running else None

    def moment(self, job_id: int, ago: float) -> Moment | None:
        running = self._jobs.get(job_id)
        return running.job.moment(ago) if running else None

    def stop(self, job_id: int) -> None:
        if running := self._jobs.get(job_id):
            running.job.stop()

    def cancel(self, job_id: int) -> None:
        if file := self._files.pop(job_id, None):
            file.close()
        if running := self._jobs.pop(job_id, None):
            running.job.cancel()
            running.pieces.close(discard=True)
            running.unread.close(discard=True)

    def poll(self, read: Mapping[int, int]) -> PollResponse:
        """All jobs' new results. `read` is how many more of each job's have been read."""
        for job_id, count in read.items():
            if running := self._jobs.get(job_id):
                list(islice(running.unread, count))
        results = []
        with suppress(Empty):
            results.append(self._outbox.get(timeout=_POLL_TIMEOUT))
        results += [self._outbox.get() for _ in range(self._outbox.qsize())]
        statuses = {}
        for job_id, running in self._jobs.copy().items():
            if (status := running.job.status) != running.sent_status:
                statuses[job_id] = running.sent_status = status
        return PollResponse(results, statuses, self._backend.problems, time.time())

    def _start(self, job_id: int, running: _RunningJob) -> None:
        self._jobs[job_id] = running
        threading.Thread(
            target=self._forward_results, args=[job_id, running], name="forward", daemon=True
        ).start()

    def _forward_results(self, job_id: int, running: _RunningJob) -> None:
        try:
            for job_result in running.job:
                if running.unread.put(True):
                    self._outbox.put((job_id, job_result))
        except Exception as error:
            self._outbox.put((job_id, EndOfStream.failed(error)))
        else:
            self._outbox.put((job_id, EndOfStream()))
        self.cancel(job_id)
