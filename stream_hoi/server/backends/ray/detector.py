"""Detection over many files on a cluster, which an interruption does not set back."""

from collections.abc import Iterable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from stream_hoi.cluster.worker import installed_version
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged, stamp
from stream_hoi.pipeline.base import RemoteDetector, Results
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import console
from stream_hoi.results import FrameResult
from stream_hoi.server.backends.ray.backend import ModelBundle, RayBackend
from stream_hoi.server.backends.ray.jobs import Worker
from stream_hoi.video.feed import Piece
from stream_hoi.video.source import Container, open_source
from stream_hoi.video.upload import chunks

_JSON = TypeAdapter(FrameResult)


class RayDetector(RemoteDetector):
    """The detector behind `detect --ray`, which analyses each file on one worker.

    A file's results are given once all are in the cache, so a lost worker repeats none of them.
    They stay there until a `with` block ends without an error, for the next run to find.
    """

    def __init__(self, address: str, engine: Path | None, runtime: str | None) -> None:
        bundle = ModelBundle.of(engine, runtime)
        self._identity = fingerprint(installed_version(), bundle.identity)
        self._backend = RayBackend(address, lambda: bundle, Options())
        self._cached: list[Path] = []
        self._say_resuming = cache(lambda: console.print("Resuming: finished files are read back."))
        self.concurrency = self._backend.engine.concurrency

    def push(
        self,
        pieces: Iterable[Piece],
        options: Options,
        name: str = "frames",
        live: bool = False,
        worker: Worker | None = None,
    ) -> Results:
        job = self._backend.open_feed(name, pieces, live, options, None, worker)
        try:
            yield from (job_result.result for job_result in job)
        finally:
            job.cancel()

    def close(self) -> None:
        self._backend.close()

    def __exit__(self, *failure: object) -> None:
        self.close()
        if not any(failure):
            for file in self._cached:
                file.unlink(missing_ok=True)

    def _send(self, source: Container, options: Options) -> Results:
        if source.file is None:
            yield from super()._send(source, options)
            return
        source.demuxer.close()
        key = fingerprint(self._identity, repr(options), source.name, stamp(source.file))
        if (cached := cache_folder() / "results" / key).exists():
            self._say_resuming()
        else:
            with staged(cached) as file:
                try:
                    self._backend.pool.run_retrying(
                        partial(self._analyse_into, file, source, options)
                    )
                except InputError:
                    yield from _read_back(file)  # As much as could be read.
                    raise
        self._cached.append(cached)
        yield from _read_back(cached)

    def _analyse_into(
        self, file: Path, source: Container, options: Options, worker: Worker
    ) -> None:
        pieces = chunks(open_source(source.file or "", source.name))
        with (
            file.open("wb") as sink,
            closing(self.push(pieces, options, source.name, worker=worker)) as results,
        ):
            for result in results:
                sink.write(_JSON.dump_json(result) + b"\n")


def _read_back(file: Path) -> Results:
    with file.open("rb") as cached:
        yield from map(_JSON.validate_json, cached)
