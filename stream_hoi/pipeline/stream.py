"""One source on its way through the engine."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from stream_hoi.channel import Channel
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.records import Detections, EncodedQueries, Request
from stream_hoi.pipeline.analyser import Analyser
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import Query, parse_queries
from stream_hoi.results import FrameResult
from stream_hoi.video.frame import Frame, Patches
from stream_hoi.video.source import Source
from stream_hoi.video.timeline import RateLimit

_FRAMES_AHEAD = 3
_RESULTS_AHEAD = 8


@dataclass(frozen=True)
class Analysed:
    frame: Frame
    result: FrameResult


@dataclass(frozen=True)
class _Waiting:
    frame: Frame
    patches: Patches | None
    damaged: int


class Stream:
    """A thread decodes the source, a scheduler's worker analyses it, and the caller iterates.

    A live source keeps only its newest frame waiting. Any other source is slowed instead.
    """

    def __init__(
        self, source: Source, options: Options, engine: Engine, wake: Callable[[], None]
    ) -> None:
        self.source = source
        self._engine = engine
        self._wake = wake
        self._interrupted = False
        self._queries = engine.encode(options.queries)
        self._analyser = Analyser(engine.manifest, options)
        self._rate = RateLimit(options.fps)
        capacity = 1 if source.live else _FRAMES_AHEAD
        self._frames: Channel[_Waiting] = Channel(capacity, lossy=source.live, on_change=wake)
        self._results: Channel[Analysed] = Channel(_RESULTS_AHEAD, on_change=wake)
        self._last: Analysed | None = None
        self._failure: Exception | None = None
        self._decoder = threading.Thread(target=self._decode, name="decode", daemon=True)
        self._decoder.start()

    def __iter__(self) -> Iterator[Analysed]:
        """Results in order. Ends with the source, or raises what went wrong with it."""
        return iter(self._results)

    def set_queries(self, queries: Iterable[str | Query]) -> None:
        """Applies from the next frame analysed. Events about a query that is gone are ended."""
        self._queries = self._engine.encode(parse_queries(queries))

    def stop(self) -> None:
        """Read no more. Iterating still gives what is pending and the ends of open events."""
        self._frames.close(discard=True)

    def abandon(self) -> None:
        """Stop, for a caller that will not iterate further."""
        self._results.close(discard=True)
        self.stop()

    def join(self, timeout: float) -> None:
        self._decoder.join(timeout)

    def _decode(self) -> None:
        try:
            for frame in self.source:
                if self._frames.closed:
                    break
                if frame is None:
                    self._interrupted = True
                    self._wake()
                elif self._rate.admits(frame.time):
                    # A live frame may yet be dropped, so it is scaled only once it is taken.
                    patches = None if self.source.live else self._patches(frame)
                    self._interrupted = False
                    self._frames.put(_Waiting(frame, patches, self.source.damaged))
        except Exception as error:
            self._frames.close(error)
        else:
            self._frames.close()

    def _patches(self, frame: Frame) -> Patches:
        return frame.patches(self._engine.manifest.profile.size)

    # The rest is for the scheduler, which lets one worker at a time have the stream.

    @property
    def done(self) -> bool:
        return self._results.closed

    @property
    def ready(self) -> bool:
        """Whether a turn would finish without waiting."""
        has_work = len(self._frames) > 0 or self._frames.closed or self._interrupted
        return has_work and not self._results.full

    @property
    def queries(self) -> EncodedQueries:
        return self._queries

    def turn(self, queries: EncodedQueries) -> Generator[Request, Detections, None]:
        """Analyse the next frame. A turn may go to ending events instead."""
        if self._interrupted and not len(self._frames):
            self._interrupted = False
            return self._close_events()
        try:
            if (waiting := self._frames.get()) is None:
                return self._end(self._failure)
            patches = waiting.patches or self._patches(waiting.frame)
            found = yield from self._analyser.analyse(waiting.frame, patches, queries)
        except Exception as error:
            return self._end(error)
        return self._report(waiting, found, queries)

    def _report(self, waiting: _Waiting, found: Detections, queries: EncodedQueries) -> None:
        frame = waiting.frame
        result = replace(
            self._analyser.interpret(self.source.name, frame, found, queries),
            dropped=self._frames.dropped,
            damaged=waiting.damaged,
            delay=round(monotonic() - frame.arrived, 4) if self.source.live else 0.0,
        )
        self._last = Analysed(frame, result)
        self._results.put(self._last)

    def abort(self, error: Exception) -> None:
        """End with an error at the next turn, which has room for the closing result."""
        self._failure = error
        self.stop()

    def _end(self, error: BaseException | None) -> None:
        self._close_events()
        self._results.close(error)
        self.stop()

    def _close_events(self) -> None:
        if (events := self._analyser.close()) and self._last:
            nothing: dict[str, Any] = dict.fromkeys(
                ("interactions", "actions", "relationships"), ()
            )
            closing = replace(self._last.result, events=events, closing=True, **nothing)
            self._results.put(Analysed(self._last.frame, closing))
