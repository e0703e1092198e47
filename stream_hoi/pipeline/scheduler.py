"""Shares one engine among all streams."""

import threading
from collections import deque

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.manifest import MAX_BATCH_QUERIES
from stream_hoi.engine.records import EncodedQueries
from stream_hoi.errors import EngineError
from stream_hoi.pipeline.actors import require_actions
from stream_hoi.pipeline.analyser import run_together
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.stream import Stream
from stream_hoi.video.source import Source

Batch = dict[Stream, EncodedQueries]


class Scheduler:
    """Batches whichever streams have a frame, the one that was served longest ago first.

    It never waits to fill a batch. Under load, frames gather while the engine is busy, and every
    stream gets the same number of turns.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._waiting: deque[Stream] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, name="analyse", daemon=True)
            for _ in range(engine.lanes)
        ]
        for worker in self._workers:
            worker.start()

    def prepare(self, options: Options) -> None:
        """Do the slow part of `open` on this thread, so that no other stream waits for it."""
        self.engine.encode(options.queries)
        if options.actions or options.relationships:
            require_actions(self.engine.manifest.card)
            self.engine.action_runtime()

    def open(self, source: Source, options: Options) -> Stream:
        if self._closed:
            raise EngineError("The detector has been closed.")
        self.prepare(options)
        stream = Stream(source, options, self.engine, self._wake)
        self._give_back([stream])
        return stream

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()
        for stream in self._waiting:
            stream.abandon()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _work(self) -> None:
        while batch := self._take():
            try:
                run_together(self.engine, (s.turn(queries) for s, queries in batch.items()))
            except Exception as error:
                for stream in batch:
                    stream.abort(error)
            self._give_back(list(batch))

    def _take(self) -> Batch:
        """Wait for streams that are ready, and take them out of line. Empty once closed."""
        batch: Batch = {}
        with self._changed:
            self._changed.wait_for(lambda: self._closed or any(s.ready for s in self._waiting))
            for stream in [s for s in self._waiting if s.ready and not self._closed]:
                queries = stream.queries
                total = sum(len(some.queries) for some in {queries, *batch.values()})
                if (
                    len(batch) < self.engine.manifest.profile.max_batch
                    and total <= MAX_BATCH_QUERIES
                ):
                    batch[stream] = queries
                    self._waiting.remove(stream)
        return batch

    def _give_back(self, streams: list[Stream]) -> None:
        with self._changed:
            self._waiting.extend(stream for stream in streams if not stream.done)
            self._changed.notify_all()
