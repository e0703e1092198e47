"""The backend that spreads streams over the workers of a Ray cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from stream_hoi.cluster.pool import Pool
from stream_hoi.cluster.worker import WorkerLost
from stream_hoi.engine.bundle import ModelBundle
from stream_hoi.errors import InputError
from stream_hoi.pipeline.marks import Correction
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.samples import Sample
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.server.backends.base import EngineInfo, Job, Location, ResumePoint
from stream_hoi.server.backends.local import LocalBackend
from stream_hoi.server.backends.ray.jobs import RemoteJob, ResultPoller, Worker
from stream_hoi.server.backends.ray.worker import JobService
from stream_hoi.video.feed import Piece
from stream_hoi.video.location import is_file, is_webcam, without_secrets

_USUAL_FPS = 25  # The load of a stream that sets no limit.
_PART_BYTES = 4 << 20


@dataclass
class _SentMarks:
    """The corrections that one worker has."""

    marks: Mapping[str, Correction] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class RayBackend:
    """A `Backend` whose jobs run on a Ray cluster.

    A stream goes to the worker with the fewest frames a second for its capacity, and stays there.
    """

    max_cameras = 2048

    def __init__(
        self, address: str, read_model: Callable[[], ModelBundle], defaults: Options
    ) -> None:
        """`read_model` is called now and at each reload."""
        self._read_model, self._defaults = read_model, defaults
        self._pollers: dict[Worker, ResultPoller] = {}
        self._marks: Mapping[str, Correction] = {}
        self._sent_marks: WeakKeyDictionary[Worker, _SentMarks] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self.pool = Pool(address, self._service_factory(read_model()))
        self._engine = self._fetch_engine_info()

    @property
    def engine(self) -> EngineInfo:
        count, one = len(self.pool.workers), self._engine
        workers = "1 Ray worker" if count == 1 else f"{count} Ray workers"
        description = f"{one.description}, on {workers}"
        return replace(one, description=description, concurrency=count * one.concurrency)

    @property
    def ready(self) -> bool:
        return any(not self._problems_of(worker) for worker in self.pool.workers)

    @property
    def problems(self) -> list[str]:
        workers = self.pool.workers
        problems = [f"{w.slot}: {problem}" for w in workers for problem in self._problems_of(w)]
        problems += map(str, self.pool.failures.values())
        if not workers:
            problems.append("The cluster has no worker.")
        return problems

    def check(self, options: Options) -> None:
        self.pool.assign(0).run(JobService.check, options)

    def open_camera(
        self,
        name: str,
        location: Location,
        options: Options,
        resume: ResumePoint,
        recording: Recording,
    ) -> Job:
        """Have a worker connect to a URL. A file of this machine is sent to it instead."""
        if isinstance(location, str) and is_webcam(location):
            raise InputError("A cluster cannot reach a webcam. Publish it over RTSP.")
        with self._new_job(options) as job:
            if isinstance(location, Path) or is_file(location):
                for part in _parts(location):
                    job.worker.run(JobService.append_to_file, job.id, part)
            job.worker.run(
                JobService.open_camera, job.id, name, str(location), options, resume, recording
            )
        return job

    def open_feed(
        self,
        name: str,
        pieces: Iterable[Piece],
        live: bool,
        options: Options,
        recording: Recording | None,
        worker: Worker | None = None,
    ) -> Job:
        """Analyse pushed video. A caller that names the `worker` accounts for its load."""
        with self._new_job(options, worker) as job:
            job.worker.run(JobService.open_feed, job.id, name, live, options, recording)
        job.send(pieces)
        return job

    def set_marks(self, corrections: Mapping[str, Correction]) -> None:
        """A worker that joins later is sent them before its first job."""
        self._marks = dict(corrections)
        self._on_all(self._send_marks)

    def examine(self, picture: bytes, query: Query, box: Box | None) -> Sample | None:
        return self.pool.assign(0).run(JobService.examine, picture, query, box)

    def reload(self) -> None:
        """Move all workers to the new model, once all have loaded and tried it, or else none."""
        bundle = self._read_model()
        with self.pool.replacing_service(self._service_factory(bundle)):
            self.pool.assign(0)  # Raises if there is no worker to try it.
            try:
                self._on_all(lambda worker: worker.run(JobService.prepare_reload, bundle.load))
            except Exception:
                self._on_all(lambda worker: worker.run(JobService.finish_reload, commit=False))
                raise
            self._on_all(lambda worker: worker.run(JobService.finish_reload, commit=True))
        self._engine = self._fetch_engine_info()

    def close(self) -> None:
        self.pool.close()

    def _service_factory(self, bundle: ModelBundle) -> Callable[[], JobService]:
        return partial(JobService, partial(LocalBackend, bundle.load, self._defaults))

    def _fetch_engine_info(self) -> EngineInfo:
        return self.pool.run_retrying(lambda worker: worker.run(JobService.engine))

    def _on_all(self, work: Callable[[Worker], None]) -> None:
        def unless_lost(worker: Worker) -> None:
            with suppress(WorkerLost):  # Its successor starts with whichever model prevails.
                work(worker)

        workers = self.pool.workers
        with ThreadPoolExecutor(len(workers) or 1) as threads:
            list(threads.map(unless_lost, workers))

    def _send_marks(self, worker: Worker) -> None:
        """Only the phrases that have changed, since each can take a megabyte."""
        with self._lock:
            sent = self._sent_marks.setdefault(worker, _SentMarks())
        with sent.lock:
            new, old = self._marks, sent.marks
            changes = {m: new.get(m) for m in {*new, *old} if new.get(m) is not old.get(m)}
            if changes:
                worker.run(JobService.change_marks, changes)
            sent.marks = new

    def _problems_of(self, worker: Worker) -> list[str]:
        poller = self._pollers.get(worker)
        return poller.problems if poller else []

    @contextmanager
    def _new_job(self, options: Options, worker: Worker | None = None) -> Iterator[RemoteJob]:
        """A job for the block to open on its worker. It is cancelled if the block fails."""
        cost = 0 if worker else min(options.fps or _USUAL_FPS, _USUAL_FPS)
        worker = worker or self.pool.assign(cost)
        with self._lock:
            if worker not in self._pollers:
                alive = {w: poller for w, poller in self._pollers.items() if w in self.pool.workers}
                self._pollers = alive | {worker: ResultPoller(worker)}
            job = self._pollers[worker].new_job(partial(self.pool.add_load, worker, -cost))
        try:
            self._send_marks(worker)
            yield job
        except BaseException:
            job.cancel()
            raise


def _parts(location: Location) -> Iterator[bytes]:
    """A file's bytes in parts. The first is empty, so that an empty file arrives too."""
    try:
        with Path(location).open("rb") as file:
            yield b""
            yield from iter(partial(file.read, _PART_BYTES), b"")
    except OSError as error:
        raise InputError(
            f"Cannot read {without_secrets(str(location))}: {error.strerror}."
        ) from None
