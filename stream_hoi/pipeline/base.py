"""What detection looks like to a caller, in this process or on a server."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import Query, parse_actions, parse_queries
from stream_hoi.results import Clip, FrameResult
from stream_hoi.video.feed import Piece, Raw
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import Container, open_source
from stream_hoi.video.upload import chunks

Results = Generator[FrameResult, None, None]
Watcher = Callable[[Frame, FrameResult], None]
Keeper = Callable[[Mapping[int, bytes], Mapping[int, Clip]], None]
Pixels = NDArray[np.uint8]


class BaseDetector(ABC):
    """The interface that `Detector` and `Client` share: sources in, results out."""

    concurrency = 1
    """How many files it pays to analyse at once."""

    def detect(
        self,
        source: str | os.PathLike[str] | Pixels | Iterable[Pixels | Piece],
        queries: Iterable[str | Query] | str = (),
        *,
        fps: float | None = None,
        threshold: float | None = None,
        exact: bool = False,
        actions: Iterable[str] | str = (),
        masks: bool = False,
        relationships: int = 0,
    ) -> Results:
        """Yield a result for each analysed frame.

        The source is a file, a URL or a webcam; an RGB array [height, width, 3]; or an iterable of
        such arrays (taken to be 25 a second) or of `Raw`, `Coded` or `Chunk` pieces. `fps` caps
        the frames analysed for each second of video, and raising `threshold` gives fewer and surer
        results. With no queries, the model's vocabulary is used.

        `actions` are such as `dog:run`, and `masks` gives each one found a mask. `relationships`
        is how many of each frame's best relationships between any two objects to report.
        """
        options = Options(
            parse_queries(queries),
            fps,
            threshold,
            exact,
            parse_actions(actions),
            masks,
            relationships,
        )
        if isinstance(source, str | os.PathLike):
            return self.analyse(open_source(source), options)
        single = isinstance(source, np.ndarray) and source.ndim < 4
        return self.push(
            map(_piece, source if isinstance(source, Iterable) and not single else [source]),
            options,
        )

    def analyse(
        self,
        source: Container,
        options: Options,
        watch: Watcher | None = None,
        keep: Keeper | None = None,
    ) -> Results:
        """One result for each analysed frame. A file's last one ends the events still open.

        `watch` is shown each frame with its result. `keep` is given snapshots and clips by event
        id, as `AnalysedFrame` describes them.
        """
        results = self._analyse(source, options, watch, keep)
        return results if source.live else _fold_closing(results)

    @abstractmethod
    def push(
        self, pieces: Iterable[Piece], options: Options, name: str = "frames", live: bool = False
    ) -> Results:
        """Analyse a feed. If it is `live`, frames that the engine has no time for are dropped."""

    @abstractmethod
    def _analyse(
        self, source: Container, options: Options, watch: Watcher | None, keep: Keeper | None
    ) -> Results: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RemoteDetector(BaseDetector):
    """Detection in another process. Video is sent still compressed."""

    def _analyse(
        self, source: Container, options: Options, watch: Watcher | None, keep: Keeper | None
    ) -> Results:
        if keep:
            raise InputError("Clips are cut where the video is analysed: use a Detector.")
        if watch and source.file is None:
            raise InputError(
                f"With --server or --ray only a file can be rendered, not {source.name}."
            )
        frames = iter(open_source(source.file)) if watch and source.file else iter(())
        for result in self._send(source, options):
            if watch and not result.closing:
                watch(next(frame for frame in frames if frame.index == result.frame), result)
            yield result

    def _send(self, source: Container, options: Options) -> Results:
        return self.push(chunks(source), options, source.name, source.live)


def _piece(item: object) -> Piece:
    if isinstance(item, Piece):
        return item
    if isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.shape[2:] == (3,):
        return Raw("rgb24", item.shape[1], item.shape[0], item.tobytes())
    got = f"{item.dtype} {item.shape}" if isinstance(item, np.ndarray) else type(item).__name__
    raise InputError(f"A frame must be a uint8 RGB array [height, width, 3], not {got}.")


def _fold_closing(results: Results) -> Results:
    """Hold each result until the next, so that the closing one can join the last frame's."""
    held: FrameResult | None = None
    with closing(results):
        try:
            for result in results:
                if held and result.closing:
                    result = replace(held, events=held.events + result.events)
                elif held:
                    yield held
                held = result
        except Exception:
            yield from filter(None, [held])
            raise
    yield from filter(None, [held])
