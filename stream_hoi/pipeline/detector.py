"""Detection in this process."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path

from stream_hoi.engine.loading import load_engine
from stream_hoi.pipeline.base import BaseDetector, Keeper, Results, Watcher
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.video.feed import Feed, Piece
from stream_hoi.video.source import Source


class Detector(BaseDetector):
    """Detects in this process. Any number of threads may share one, and are batched.

    `engine` is a `.plan`, an `.onnx` or a model folder, and by default the model in the package.
    `runtime` is "tensorrt", "openvino", "onnxruntime" or "pytorch", and by default the fastest.
    """

    def __init__(
        self, engine: str | os.PathLike[str] | None = None, *, runtime: str | None = None
    ) -> None:
        loaded = load_engine(Path(engine) if engine else None, runtime)
        self.concurrency = loaded.concurrency
        self.scheduler = Scheduler(loaded)
        self._close = weakref.finalize(self, self.scheduler.close)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """What the model looks for when it is given no query."""
        return self.scheduler.engine.manifest.config.vocabulary

    def push(
        self, pieces: Iterable[Piece], options: Options, name: str = "frames", live: bool = False
    ) -> Results:
        return self._analyse(Feed(name, pieces, live), options, None, None)

    def _analyse(
        self, source: Source, options: Options, watch: Watcher | None, keep: Keeper | None
    ) -> Results:
        stream = self.scheduler.open(source, options, recording=Recording() if keep else None)
        try:
            for analysed in stream:
                if watch and not analysed.result.closing:
                    watch(analysed.frame, analysed.result)
                if keep:
                    keep(analysed.snapshots, analysed.clips)
                if analysed.result.events or not analysed.result.closing:
                    yield analysed.result
        finally:
            stream.abandon()

    def close(self) -> None:
        self._close()
