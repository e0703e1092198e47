"""Detection over many files on a cluster, which an interruption does not set back."""

from collections.abc import Iterable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from stream_hoi.cluster.actor import release
from stream_hoi.cluster.member import Member
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged, stamp
from stream_hoi.pipeline.interface import Remote, Results
from stream_hoi.pipeline.options import Options
from stream_hoi.progress import console
from stream_hoi.results import FrameResult
from stream_hoi.server.remote.cargo import Cargo
from stream_hoi.server.remote.crew import ClusterCrew
from stream_hoi.video.feed import Piece
from stream_hoi.video.source import Container, open_source
from stream_hoi.video.upload import chunks

_JSON = TypeAdapter(FrameResult)


class ClusterDetector(Remote):
    """A file's results are given once all are on disk, so a lost worker repeats none of them.

    They stay there until a `with` block ends without an error, for the next run to find.
    """

    def __init__(self, address: str, engine: Path | None, runtime: str | None) -> None:
        cargo = Cargo.of(engine, runtime)
        self._identity = fingerprint(release(), cargo.identity)
        self._crew = ClusterCrew(address, lambda: cargo, Options())
        self._kept: list[Path] = []
        self._say_resuming = cache(lambda: console.print("Resuming: finished files are read back."))
        self.concurrency = self._crew.engine.concurrency

    def push(
        self,
        pieces: Iterable[Piece],
        options: Options,
        name: str = "frames",
        live: bool = False,
        member: Member | None = None,
    ) -> Results:
        job = self._crew.take(name, pieces, live, options, False, member)
        try:
            yield from (report.result for report in job)
        finally:
            job.abandon()

    def close(self) -> None:
        self._crew.close()

    def __exit__(self, *failure: object) -> None:
        self.close()
        for file in () if any(failure) else self._kept:
            file.unlink(missing_ok=True)

    def _send(self, source: Container, options: Options) -> Results:
        if source.file is None:
            yield from super()._send(source, options)
            return
        source.demuxer.close()
        key = fingerprint(self._identity, repr(options), source.name, stamp(source.file))
        if (kept := cache_folder() / "results" / key).exists():
            self._say_resuming()
        else:
            with staged(kept) as file:
                try:
                    self._crew.pool.persist(partial(self._analyse_into, file, source, options))
                except InputError:
                    yield from _replayed(file)  # As much as could be read.
                    raise
        self._kept.append(kept)
        yield from _replayed(kept)

    def _analyse_into(self, file: Path, source: Container, options: Options, on: Member) -> None:
        pieces = chunks(open_source(source.file or "", source.name))
        with (
            file.open("wb") as sink,
            closing(self.push(pieces, options, source.name, member=on)) as results,
        ):
            for result in results:
                sink.write(_JSON.dump_json(result) + b"\n")


def _replayed(file: Path) -> Results:
    with file.open("rb") as kept:
        yield from map(_JSON.validate_json, kept)
