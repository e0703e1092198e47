"""Takes the sources of one `detect` command through a detector, and shows the results."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TextIO

from stream_hoi.cli.common import complain
from stream_hoi.cli.summary import Summary
from stream_hoi.errors import InputError
from stream_hoi.files import staged
from stream_hoi.pipeline.base import BaseDetector, Watcher
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import bar
from stream_hoi.results import FrameResult
from stream_hoi.video.folder import media_files
from stream_hoi.video.location import check_location, is_file
from stream_hoi.video.source import Container, open_source


class DetectionRun:
    """One `detect` command over its sources.

    Files take turns, while cameras all run at once. A bad source does not stop the others.
    """

    def __init__(
        self, sources: list[str], options: Options, output: Path | None, render: Path | None
    ) -> None:
        """Refuses what it can before an engine is built."""
        sources = [each for source in sources for each in _expanded(source)]
        if len(sources) == 1:
            check_location(sources[0])
        files = [Path(source) for source in sources if is_file(source)]
        if len(files) == len(sources) and not any(map(os.path.exists, files)):
            check_location(sources[0])
            raise InputError(f"Cannot read {sources[0]}: No such file or directory.")
        taken = {file.resolve() for file in files}
        for target in filter(None, (output, render)):
            if target.resolve() in taken:
                raise InputError(f"{target} is already in use by this command. Name another file.")
            taken.add(target.resolve())
        if render:
            from stream_hoi.video.render import check_render_path

            check_render_path(render)
            if len(sources) > 1:
                raise InputError("--render makes one file, so it takes one source.")
        self._sources, self._options, self._output, self._render = sources, options, output, render
        self._lines: TextIO | None = None if output or sys.stdout.isatty() else sys.stdout
        self._opened = ExitStack()
        self._writing = threading.Lock()
        self._stopping = threading.Event()
        self._progress = bar()

    def through(self, detector: BaseDetector) -> bool:
        """Returns whether every source could be read."""
        with (
            self._opened,
            self._progress,
            ThreadPoolExecutor(detector.concurrency) as files,
            ThreadPoolExecutor(len(self._sources)) as cameras,
        ):
            jobs = [
                (files if is_file(source) else cameras).submit(self._analyse, detector, source)
                for source in self._sources
            ]
            if len(jobs) > 1:
                total = self._progress.add_task("Sources", total=len(jobs))
                for job in jobs:
                    job.add_done_callback(lambda _: self._progress.advance(total))
            try:
                return all([job.result() for job in jobs])
            finally:
                self._stopping.set()
                files.shutdown(wait=False, cancel_futures=True)
                detector.close()  # Frees the threads that still wait for a result.

    def _analyse(self, detector: BaseDetector, location: str) -> bool:
        try:
            source = open_source(location)
            with self._watcher(source) as watch, self._shown(source) as summary:
                for result in detector.analyse(source, self._options, watch):
                    self._write(result)
                    summary.add(result)
                    if self._stopping.is_set():
                        break
        except InputError as error:
            complain(error)
            return False
        return True

    def _write(self, result: FrameResult) -> None:
        with self._writing:
            if self._output and not self._lines:  # A run that fails at once leaves the file alone.
                self._output.parent.mkdir(parents=True, exist_ok=True)
                self._lines = self._opened.enter_context(self._output.open("w"))
            if self._lines:
                print(result.to_json(), file=self._lines, flush=True)

    def _shown(self, source: Container) -> closing[Summary]:
        frames = round(source.duration * source.rate) if source.duration else None
        return closing(Summary(source.name, frames, self._progress))

    @contextmanager
    def _watcher(self, source: Container) -> Iterator[Watcher | None]:
        if not self._render:
            yield None
            return
        from stream_hoi.video.render import open_renderer

        with ExitStack() as stack:
            partial = stack.enter_context(staged(self._render))
            renderer = stack.enter_context(closing(open_renderer(partial, source.rate)))
            try:
                yield renderer.add
            except InputError:
                if source.live:  # A camera that drops out does not take its recording with it.
                    stack.close()
                raise


def _expanded(source: str) -> list[str]:
    if not (source and is_file(source) and os.path.isdir(source)):  # noqa: PTH112
        return [source]
    if not (files := media_files(Path(source))):
        raise InputError(f"The folder {source} holds no video or image.")
    return list(map(str, files))
