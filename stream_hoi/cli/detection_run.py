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
from stream_hoi.cli.event_files import EventFiles
from stream_hoi.cli.summary import Summary
from stream_hoi.errors import InputError
from stream_hoi.event_table import EventRow, EventTable
from stream_hoi.files import staged
from stream_hoi.pipeline.base import BaseDetector, Watcher
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import bar
from stream_hoi.results import FrameResult
from stream_hoi.video.folder import media_files
from stream_hoi.video.location import check_location, is_file
from stream_hoi.video.render import IMAGES, VIDEOS, check_render_path, open_renderer
from stream_hoi.video.source import Container, open_source

_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".tsv", ".numbers")


class DetectionRun:
    """One `detect` command over its sources.

    Files take turns, while cameras all run at once. A bad source does not stop the others.
    """

    def __init__(
        self, sources: list[str], output: Path | None, render: Path | None, clips: Path | None
    ) -> None:
        """Refuses what it can before an engine is built."""
        sources = [each for source in sources for each in _expanded(source, clips)]
        if len(sources) == 1:
            check_location(sources[0])
        files = [Path(source) for source in sources if is_file(source)]
        if len(files) == len(sources) and not any(map(os.path.exists, files)):
            check_location(sources[0])
            raise InputError(f"Cannot read {sources[0]}: No such file or directory.")
        taken = {file.resolve() for file in files}
        for target in filter(None, (output, render, clips)):
            if target.resolve() in taken:
                raise InputError(f"{target} is already in use by this command. Name another file.")
            taken.add(target.resolve())
        if output:
            _check_output(output)
        if clips and clips.exists() and not clips.is_dir():
            raise InputError(f"{clips} is a file, and --clips takes a folder.")
        if render:
            check_render_path(render)
            if len(sources) > 1:
                raise InputError("--render makes one file, so it takes one source.")
        self._sources, self._output, self._render, self._clips = sources, output, render, clips
        self._table: EventTable | None = None
        self._lines: TextIO | None = None if output or sys.stdout.isatty() else sys.stdout
        self._opened = ExitStack()
        self._writing = threading.Lock()
        self._stopping = threading.Event()
        self._progress = bar()

    def through(self, detector: BaseDetector, options: Options) -> bool:
        """Returns whether every source could be read."""
        with (
            self._opened,
            self._progress,
            ThreadPoolExecutor(detector.concurrency) as files,
            ThreadPoolExecutor(len(self._sources)) as cameras,
        ):
            jobs = [
                (files if is_file(source) else cameras).submit(
                    self._analyse, detector, source, options
                )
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

    def _analyse(self, detector: BaseDetector, location: str, options: Options) -> bool:
        try:
            source = open_source(location)
            events = EventFiles(source.name, source.live, self._clips, self._write_row)
            keep = events.keep if self._clips else None
            with self._watcher(source) as watch, self._shown(source) as summary, closing(events):
                for result in detector.analyse(source, options, watch, keep):
                    self._write(result)
                    events.add(result)
                    summary.add(result)
                    if self._stopping.is_set():
                        break
        except InputError as error:
            complain(error)
            return False
        return True

    def _write(self, result: FrameResult) -> None:
        with self._writing:
            if self._output and not (self._lines or self._table):
                self._open(self._output)  # Only now, so a run that fails at once leaves it alone.
            if self._lines:
                print(result.to_json(), file=self._lines, flush=True)

    def _write_row(self, row: EventRow) -> None:
        with self._writing:
            if self._table:
                self._table.add([row])

    def _open(self, output: Path) -> None:
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.suffix.lower() == ".csv":
            self._table = self._opened.enter_context(closing(EventTable(output)))
        else:
            self._lines = self._opened.enter_context(output.open("w"))

    def _shown(self, source: Container) -> closing[Summary]:
        frames = round(source.duration * source.rate) if source.duration else None
        return closing(Summary(source.name, frames, self._progress))

    @contextmanager
    def _watcher(self, source: Container) -> Iterator[Watcher | None]:
        if not self._render:
            yield None
            return

        with ExitStack() as stack:
            partial = stack.enter_context(staged(self._render))
            renderer = stack.enter_context(closing(open_renderer(partial, source.rate)))
            try:
                yield renderer.add
            except InputError:
                if source.live:  # A camera that drops out does not take its recording with it.
                    stack.close()
                raise


def _check_output(output: Path) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as {output / 'events.csv'}.")
    if output.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"Cannot write {output}. For a spreadsheet, end the name in .csv.")
    if output.suffix.lower() in VIDEOS + IMAGES:
        raise InputError(f"--output writes text. For {output}, use --render.")


def _expanded(source: str, clips: Path | None) -> list[str]:
    """A folder's files, without the clips that an earlier run put there."""
    if not (source and is_file(source) and os.path.isdir(source)):  # noqa: PTH112
        return [source]
    files = media_files(folder := Path(source))
    if clips and clips.resolve() == folder.resolve():
        raise InputError(f"{clips} holds the recordings. Name another folder for their clips.")
    if clips and clips.resolve().is_relative_to(folder.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(clips.resolve())]
    if not files:
        raise InputError(f"The folder {source} holds no video or image.")
    return list(map(str, files))
