"""The front end's side of the jobs on a worker."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count

from stream_hoi.channel import Channel
from stream_hoi.cluster.worker import WorkerHandle, WorkerLost
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.samples import Moment
from stream_hoi.results import Event
from stream_hoi.server.backends.base import ConnectionStatus, JobResult, Preview
from stream_hoi.server.backends.ray.worker import MAX_UNREAD, EndOfStream, JobService, PollResponse
from stream_hoi.video.feed import Piece

Worker = WorkerHandle[JobService]

_PAUSE_PER_JOB = 2e-4  # Seconds. A poll costs more than a result, so let results gather.


class ResultPoller:
    """Fetches the results of all of one worker's jobs, on one thread, and hands each to its job."""

    def __init__(self, worker: Worker) -> None:
        self.problems: list[str] = []
        self._worker = worker
        self._jobs: dict[int, RemoteJob] = {}
        self._ids = count()
        threading.Thread(target=self._poll, name="poll", daemon=True).start()

    def new_job(self, on_end: Callable[[], None]) -> "RemoteJob":
        """A job with a new id, yet to be opened on the worker. `on_end` is called once."""
        job_id = next(self._ids)

        def unregister() -> None:
            if self._jobs.pop(job_id, None):
                on_end()

        self._jobs[job_id] = job = RemoteJob(self._worker, job_id, unregister)
        return job

    def _poll(self) -> None:
        try:
            while True:
                read = {job.id: n for job in self._jobs.copy().values() if (n := job.newly_read())}
                self._route(self._worker.run(JobService.poll, read))
                time.sleep(_PAUSE_PER_JOB * len(self._jobs))
        except Exception as error:
            self._worker.kill(f"failed: {error}")
            for job in self._jobs.copy().values():
                job.end(WorkerLost(str(error)))

    def _route(self, response: PollResponse) -> None:
        self.problems, skew = response.problems, time.time() - response.clock
        for job_id, status in response.statuses.items():
            if job := self._jobs.get(job_id):
                job.status = status
        for job_id, item in response.results:
            if (job := self._jobs.get(job_id)) is None:
                continue
            if isinstance(item, EndOfStream):
                job.end(item.error)
            else:
                job.inbox.put(replace(item, origin=item.origin + skew))


class RemoteJob:
    """A `Job` that runs on a worker. If the worker is lost, iterating raises WorkerLost."""

    def __init__(self, worker: Worker, job_id: int, unregister: Callable[[], None]) -> None:
        self.worker, self.id = worker, job_id
        self.status = ConnectionStatus()
        self.inbox: Channel[JobResult] = Channel(MAX_UNREAD)
        self._unregister = unregister
        self._read = self._acknowledged = 0
        self._stopped = False

    def __iter__(self) -> Iterator[JobResult]:
        """The results. A lost worker's open events are ended here, at its last frame."""
        open_events: dict[int, Event] = {}
        try:
            for job_result in self.inbox:
                self._read += 1
                for event in job_result.result.events:
                    if event.type == "start":
                        open_events[event.id] = event
                    else:
                        open_events.pop(event.id, None)
                yield job_result
        except WorkerLost:
            if open_events:
                last = job_result.result
                ends = (replace(e, type="end", time=last.time) for e in open_events.values())
                yield JobResult(last.closed_with(tuple(ends)), job_result.origin)
            raise

    def change(self, options: Options) -> None:
        with suppress(WorkerLost):  # Its reader is told.
            self.worker.run(JobService.change, self.id, options)

    def preview(self) -> Preview | None:
        with suppress(WorkerLost):
            return self.worker.run(JobService.preview, self.id)
        return None

    def moment(self, ago: float) -> Moment | None:
        return self.worker.run(JobService.moment, self.id, ago)

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            self.worker.submit(JobService.stop, self.id)

    def cancel(self) -> None:
        if not self.inbox.closed:
            self.worker.submit(JobService.cancel, self.id)
        self._unregister()
        self.inbox.close(discard=True)

    def send(self, pieces: Iterable[Piece]) -> None:
        """Pass pushed video on, from a thread of its own, as fast as the worker takes it."""

        def push_all() -> None:
            with suppress(WorkerLost):
                for piece in _with_end(pieces):
                    if not self.worker.run(JobService.push, self.id, piece):
                        return

        threading.Thread(target=push_all, name="send", daemon=True).start()

    def newly_read(self) -> int:
        """How many results have been read since this was last asked."""
        before, self._acknowledged = self._acknowledged, self._read
        return self._acknowledged - before

    def end(self, error: Exception | None) -> None:
        """No more results will come. `error` is raised after those in the inbox."""
        self._unregister()
        self.inbox.close(error)


def _with_end(pieces: Iterable[Piece]) -> Iterator[Piece | EndOfStream]:
    try:
        yield from pieces
    except Exception as error:
        yield EndOfStream.failed(error)
    else:
        yield EndOfStream()
