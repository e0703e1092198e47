"""The backend that analyses video on one engine in this process."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from stream_hoi.engine.engine import Engine
from stream_hoi.errors import EngineError, StreamHoiError
from stream_hoi.pipeline.analysis import analyse_blank
from stream_hoi.pipeline.marks import Correction, identity
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.samples import Moment, Moments, Sample, Sampler
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stills import examine
from stream_hoi.pipeline.stream import AnalysedFrame, Stream
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.server.backends.base import (
    ConnectionStatus,
    EngineInfo,
    Job,
    JobResult,
    Location,
    Preview,
    ResumePoint,
)
from stream_hoi.video.feed import Feed, Piece
from stream_hoi.video.reconnect import Reconnecting
from stream_hoi.video.source import open_source, open_untrusted
from stream_hoi.video.stills import encode_image, fitted_size

log = logging.getLogger(__name__)

EngineLoader = Callable[[], Engine]

_PREVIEW_SIDE = 800


class LocalBackend:
    """A `Backend` whose jobs share one engine in this process. Each Ray worker has one too."""

    max_cameras = 256

    def __init__(self, load: EngineLoader, defaults: Options) -> None:
        self._load, self._defaults = load, defaults
        self._reloading = threading.Lock()
        self._prepared: Engine | None = None
        self._marks: dict[str, Correction] = {}  # Every stream's options hold this one table.
        self._scheduler = Scheduler(self._load_and_try(load))

    @property
    def engine(self) -> EngineInfo:
        engine = self._scheduler.engine
        config = engine.manifest.config
        return EngineInfo(engine.description, config, engine.concurrency, identity(engine))

    @property
    def ready(self) -> bool:
        return not self._scheduler.problem

    @property
    def problems(self) -> list[str]:
        problem = self._scheduler.problem
        return [problem] if problem else []

    def check(self, options: Options) -> None:
        StreamSetup.of(self._scheduler.engine, options)

    def open_camera(
        self,
        name: str,
        location: Location,
        options: Options,
        resume: ResumePoint,
        recording: Recording,
    ) -> Job:
        if isinstance(location, str):
            connect = partial(open_source, location)
        else:
            connect = partial(open_untrusted, location, name)
        camera = Reconnecting(name, connect, resume.frame, resume.time)
        stream = self._scheduler.open(camera, self._marked(options), resume.first_id, recording)
        return _LocalJob(stream, partial(self._change, stream), recorded=True)

    def open_feed(
        self,
        name: str,
        pieces: Iterable[Piece],
        live: bool,
        options: Options,
        recording: Recording | None,
    ) -> Job:
        feed = Feed(name, pieces, live)
        stream = self._scheduler.open(feed, self._marked(options), recording=recording)
        return _LocalJob(stream, partial(self._change, stream), recorded=recording is not None)

    def set_marks(self, corrections: Mapping[str, Correction]) -> None:
        self.change_marks(dict.fromkeys(self._marks) | dict(corrections))

    def change_marks(self, changes: Mapping[str, Correction | None]) -> None:
        """Set some phrases' corrections, or with None remove them."""
        for meaning, correction in changes.items():
            if correction:
                self._marks[meaning] = correction
            else:
                self._marks.pop(meaning, None)

    def examine(self, picture: bytes, query: Query, box: Box | None) -> Sample | None:
        return examine(self._scheduler, picture, query, box)

    def reload(self) -> None:
        with self._reloading:
            self.prepare_reload(self._load)
            self.finish_reload(commit=True)

    def prepare_reload(self, load: EngineLoader) -> None:
        """Load and try a new engine: the half of a reload that can fail."""
        engine = self._load_and_try(load)
        self._scheduler.setups(engine)
        self._prepared = engine

    def finish_reload(self, commit: bool) -> None:
        """Move every stream to the prepared engine, or else drop it."""
        engine, self._prepared = self._prepared, None
        if engine and commit:
            self._scheduler.swap(engine)

    def close(self) -> None:
        self._scheduler.close()

    def _marked(self, options: Options) -> Options:
        if options.marks:
            return options
        return replace(options, marks=self._marks)

    def _change(self, stream: Stream, options: Options) -> None:
        self._scheduler.change(stream, self._marked(options))

    def _load_and_try(self, load: EngineLoader) -> Engine:
        engine = load()
        engine.encoder.warm_up()
        trial = analyse_blank(StreamSetup.of(engine, self._defaults))
        if not np.isfinite(trial.detections.scores).all():
            raise EngineError("The model's scores are not numbers. Train it again.")
        log.info("Engine: %s", engine.description)
        return engine


class _LocalJob:
    """A `Job` over one of the scheduler's streams."""

    def __init__(self, stream: Stream, change: Callable[[Options], None], recorded: bool) -> None:
        self._stream, self._change, self._recorded = stream, change, recorded
        self._sampler, self._moments = Sampler(), Moments()
        self._camera = stream.source if isinstance(stream.source, Reconnecting) else None
        self._latest: AnalysedFrame | None = None

    @property
    def status(self) -> ConnectionStatus:
        camera = self._camera
        return (
            ConnectionStatus(camera.problem, camera.damaged, camera.reconnects)
            if camera
            else ConnectionStatus("")
        )

    def __iter__(self) -> Iterator[JobResult]:
        for analysed in self._analysed():
            self._latest, frame, result = analysed, analysed.frame, analysed.result
            origin = time.time() - (time.monotonic() - frame.arrived) - frame.time
            seen = analysed.observation
            samples = self._sampler.update(frame, result, seen) if self._recorded else {}
            if self._camera and seen:
                self._moments.add(frame, seen)
            yield JobResult(result, origin, analysed.snapshots, samples, analysed.clips)

    def change(self, options: Options) -> None:
        self._change(options)

    def preview(self) -> Preview | None:
        if (latest := self._latest) is None:
            return None
        size = fitted_size(latest.frame.size, _PREVIEW_SIDE)
        return Preview(latest.result, encode_image(latest.frame.rgb(size)), self._stream.readings)

    def moment(self, ago: float) -> Moment | None:
        return self._moments.nearest(time.monotonic() - ago)

    def stop(self) -> None:
        if self._camera:
            self._camera.stop()
        self._stream.stop()

    def cancel(self) -> None:
        self._stream.abandon()
        self.stop()

    def _analysed(self) -> Iterator[AnalysedFrame]:
        try:
            yield from self._stream
        except Exception as error:
            if isinstance(error, StreamHoiError) or not self._camera:
                raise
            # A library's own message can hold the camera's URL, so it is left out.
            problem = f"Analysis stopped on an unexpected {type(error).__name__}."
            log.error("%s\n%s", problem, "".join(traceback.format_tb(error.__traceback__)))
            raise EngineError(problem) from None
