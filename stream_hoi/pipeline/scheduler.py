"""Shares one engine among all streams."""

import threading
from collections import deque
from contextlib import suppress

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.manifest import MAX_BATCH_QUERIES
from stream_hoi.errors import EngineError
from stream_hoi.pipeline.analyser import Analyser, run_together
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.stream import Stream
from stream_hoi.video.feed import Raw
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import Source

Batch = dict[Stream, Brief]

_TICK = 1.0  # How often streams are checked for having stalled, and a failed engine is retried.


class Scheduler:
    """Batches whichever streams have a frame, the one that was served longest ago first.

    It never waits to fill a batch. Under load, frames gather while the engine is busy, and every
    stream gets the same number of turns.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._failure: tuple[Brief, str] | None = None
        self._streams: set[Stream] = set()
        self._waiting: deque[Stream] = deque()
        self._briefing = threading.Lock()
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

    def open(self, source: Source, options: Options, first_id: int = 1) -> Stream:
        if self._closed:
            raise EngineError("The detector has been closed.")
        with self._briefing:
            stream = Stream(source, Brief.of(self.engine, options), self._wake, first_id)
            self._streams.add(stream)
        self._give_back([stream])
        return stream

    def change(self, stream: Stream, options: Options) -> None:
        with self._briefing:
            stream.brief = Brief.of(self.engine, options)

    def briefs(self, engine: Engine) -> Batch:
        """Every stream's brief for another engine. Raises InputError if it cannot serve one."""
        return {stream: Brief.of(engine, stream.brief.options) for stream in self._streams.copy()}

    def swap(self, engine: Engine) -> None:
        """Move every stream to another engine or, if it cannot serve one of them, none."""
        with self._briefing:
            briefs = self.briefs(engine)
            self.engine, self._failure = engine, None
            for stream, brief in briefs.items():
                stream.brief = brief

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
        while not self._closed:
            if batch := self._take():
                self._run(batch)
                self._give_back(list(batch))
            elif not self._closed:
                self._retry()

    def _run(self, batch: Batch) -> None:
        first, has_frames = next(iter(batch.values())), any(s.has_frame for s in batch)
        try:
            run_together(first.engine, (stream.turn(brief) for stream, brief in batch.items()))
        except Exception as error:
            self._failure = first, str(error) or repr(error)
            for stream in batch:
                stream.abort(error)
        else:
            if has_frames:
                self._failure = None

    def _retry(self) -> None:
        """Try a failed engine on a blank frame, since a server that is not ready is sent none."""
        if (failure := self._failure) is None:
            return
        brief, blank = failure[0], Frame(0, 0, Raw("gray", 640, 360, bytes(640 * 360)).picture())
        with suppress(Exception):  # The problem stands.
            if brief.engine is self.engine:
                run_together(brief.engine, [Analyser().analyse(blank, brief)])
            self._failure = None

    def _take(self) -> Batch:
        """Wait a while for streams that are ready, and take them out of line."""
        batch: Batch = {}
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or any(s.ready for s in self._waiting), _TICK
            )
            for stream in [stream for stream in self._waiting if stream.ready]:
                if _fits(brief := stream.brief, list(batch.values())):
                    batch[stream] = brief
                    self._waiting.remove(stream)
        return batch

    def _give_back(self, streams: list[Stream]) -> None:
        with self._changed:
            self._waiting.extend(stream for stream in streams if not stream.done)
            self._streams -= {stream for stream in streams if stream.done}
            self._changed.notify_all()


def _fits(brief: Brief, others: list[Brief]) -> bool:
    queries = sum(len(asked.queries) for asked in {each.asked for each in (brief, *others)})
    room = len(others) < brief.engine.manifest.profile.max_batch and queries <= MAX_BATCH_QUERIES
    return room and all(other.engine is brief.engine for other in others)
