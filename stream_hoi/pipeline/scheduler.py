"""Shares one engine among all streams."""

import threading
from contextlib import suppress
from itertools import count

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.manifest import MAX_BATCH_QUERIES
from stream_hoi.errors import EngineError
from stream_hoi.pipeline.analysis import analyse_blank, run_stages
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stream import Stream
from stream_hoi.video.source import Source

Setups = dict[Stream, StreamSetup]

_TICK = 1.0  # How often streams are checked for having stalled, and a failed engine is retried.


class Scheduler:
    """Worker threads that batch whichever streams have a frame, the longest waiting first.

    It never waits to fill a batch. Under load, frames gather while the engine is busy. Streams
    with people then get equal turns. An empty one goes before them while its frames are idle, which
    costs next to nothing, and after them when it has needed the detector. None starves.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._failure: tuple[StreamSetup, str] | None = None
        self._streams: set[Stream] = set()
        self._waiting: dict[Stream, int] = {}
        """Each with its place in line."""
        self._places = count()
        self._hurried: set[Stream] = set()
        """The live ones with people that workers have now."""
        self._setting_up = threading.Lock()
        self._changed = threading.Condition()
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, name="analyse", daemon=True)
            for _ in range(engine.lanes)
        ]
        for worker in self._workers:
            worker.start()

    @property
    def problem(self) -> str:
        """Why the engine's last run failed. Empty if it did not."""
        failure = self._failure
        return failure[1] if failure and failure[0].engine is self.engine else ""

    def open(
        self,
        source: Source,
        options: Options,
        first_id: int = 1,
        recording: Recording | None = None,
    ) -> Stream:
        if self._closed:
            raise EngineError("The detector has been closed.")
        with self._setting_up:
            setup = StreamSetup.of(self.engine, options)
            stream = Stream(source, setup, self._wake, first_id, recording)
            self._streams.add(stream)
        self._give_back([stream])
        return stream

    def change(self, stream: Stream, options: Options) -> None:
        with self._setting_up:
            stream.setup = StreamSetup.of(self.engine, options)

    def setups(self, engine: Engine) -> Setups:
        """Every stream's setup for another engine. Raises InputError if it cannot serve one."""
        return {each: StreamSetup.of(engine, each.setup.options) for each in self._streams.copy()}

    def swap(self, engine: Engine) -> None:
        """Move every stream to another engine or, if it cannot serve one of them, none."""
        with self._setting_up:
            setups = self.setups(engine)
            self.engine, self._failure = engine, None
            for stream, setup in setups.items():
                stream.setup = setup

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()
        for stream in list(self._waiting):
            stream.abandon()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _work(self) -> None:
        while not self._closed:
            if batch := self._take():
                self._run(batch)
                self._give_back(list(batch))
            elif not self._closed:
                self._retry()

    def _run(self, batch: Setups) -> None:
        jobs = {stream: job for stream, setup in batch.items() if (job := stream.next_job(setup))}
        if not jobs:
            return
        setup = next(iter(batch.values()))
        try:
            setup.engine.expect_streams(sum(not each.done for each in self._streams.copy()))
            run_stages(setup.engine, list(jobs.values()))
        except Exception as error:
            self._failure = setup, str(error) or repr(error)
            for job in jobs.values():
                job.error = error
        else:
            self._failure = None
        for stream, job in jobs.items():
            stream.finish(job)

    def _retry(self) -> None:
        """Try a failed engine on a blank frame, since a server that is not ready is sent none."""
        if (failure := self._failure) is None:
            return
        with suppress(Exception):  # The problem stands.
            if failure[0].engine is self.engine:
                analyse_blank(failure[0])
            self._failure = None

    def _take(self) -> Setups:
        """Wait a while for streams that are ready, and take them out of line."""
        batch: Setups = {}
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or any(map(self._may_run, self._waiting)), _TICK
            )
            for stream in sorted(self._waiting, key=self._waiting.__getitem__):
                if self._may_run(stream) and _fits(setup := stream.setup, list(batch.values())):
                    batch[stream] = setup
                    del self._waiting[stream]
                    if _is_hurried(stream):
                        self._hurried.add(stream)
        return batch

    def _may_run(self, stream: Stream) -> bool:
        """A live stream loses nothing by waiting, since its newest frame replaces the last."""
        has_room = len(self._hurried) < self.engine.live_concurrency
        return stream.ready and (has_room or not _is_hurried(stream))

    def _give_back(self, streams: list[Stream]) -> None:
        with self._changed:
            self._hurried.difference_update(streams)
            for stream in streams:
                if stream.done:
                    self._streams.discard(stream)
                else:
                    laps = 0 if stream.has_people else -1 if stream.is_idle else 1
                    self._waiting[stream] = next(self._places) + laps * len(self._streams)
            self._changed.notify_all()


def _is_hurried(stream: Stream) -> bool:
    return stream.source.live and stream.has_people


def _fits(setup: StreamSetup, others: list[StreamSetup]) -> bool:
    """Whether a stream can join a batch."""
    queries = sum(len(each.queries) for each in {each.queries for each in (setup, *others)})
    room = len(others) < setup.engine.manifest.profile.max_batch and queries <= MAX_BATCH_QUERIES
    return room and all(other.engine is setup.engine for other in others)
