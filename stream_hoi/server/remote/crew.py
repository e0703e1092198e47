"""Spreads a server's streams over the workers of a cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from stream_hoi.cluster.member import Member, WorkerLost
from stream_hoi.cluster.pool import Pool
from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.server.crew import EngineFacts, Job, Location, Resume
from stream_hoi.server.remote.cargo import Cargo
from stream_hoi.server.remote.host import Host
from stream_hoi.server.remote.jobs import Line, RemoteJob
from stream_hoi.server.worker import Worker
from stream_hoi.video.feed import Piece
from stream_hoi.video.location import is_file, is_webcam

_USUAL_FPS = 25  # The load of a stream that sets no limit.
_PART_BYTES = 4 << 20


class ClusterCrew:
    """A stream goes to the worker with the fewest frames a second for its strength, and stays."""

    max_cameras = 2048

    def __init__(self, address: str, pack: Callable[[], Cargo], defaults: Options) -> None:
        """`pack` reads the model, now and at each reload."""
        self._pack, self._defaults = pack, defaults
        self._lines: dict[Member, Line] = {}
        self._lock = threading.Lock()
        self.pool = Pool(address, self._maker(pack()))
        self.close = self.pool.close
        self._facts: EngineFacts = self.pool.persist(lambda member: member.call("engine"))

    @property
    def engine(self) -> EngineFacts:
        count, one = len(self.pool.members), self._facts
        description = f"{one.description}, on {count} Ray worker{'s' * (count != 1)}"
        return replace(one, description=description, concurrency=count * one.concurrency)

    @property
    def ready(self) -> bool:
        return any(not self._problems_of(member) for member in self.pool.members)

    @property
    def problems(self) -> list[str]:
        members = self.pool.members
        failing = [f"{m.place}: {problem}" for m in members for problem in self._problems_of(m)]
        absent = [*map(str, self.pool.failures.values())]
        return failing + absent + ["The cluster has no worker."] * (not members)

    def check(self, options: Options) -> None:
        self.pool.assign(0).call("check", options)

    def watch(self, name: str, location: Location, options: Options, resume: Resume) -> Job:
        """A worker connects to a URL itself. A file of this machine is sent to it."""
        if isinstance(location, str) and is_webcam(location):
            raise InputError("A cluster cannot reach a webcam. Publish it over RTSP.")
        with self._opening(options) as job:
            if isinstance(location, Path) or is_file(location):
                for part in _parts(Path(location)):
                    job.call("receive", part)
            job.call("watch", name, str(location), options, resume)
        return job

    def take(
        self,
        name: str,
        pieces: Iterable[Piece],
        live: bool,
        options: Options,
        snapshots: bool,
        member: Member | None = None,
    ) -> Job:
        with self._opening(options, member) as job:
            job.call("take", name, live, options, snapshots)
        job.send(pieces)
        return job

    def reload(self) -> None:
        """No worker moves to the new model until all have loaded and tried it."""
        cargo = self._pack()
        with self.pool.remaking(self._maker(cargo)):
            self.pool.assign(0)  # Somebody has to try it.
            try:
                self._everywhere("prepare", cargo.load)
            except Exception:
                self._everywhere("conclude", False)
                raise
            self._everywhere("conclude", True)
        self._facts = self.pool.persist(lambda member: member.call("engine"))

    def _maker(self, cargo: Cargo) -> Callable[[], Host]:
        return partial(Host, partial(Worker, cargo.load, self._defaults))

    def _everywhere(self, method: str, argument: object) -> None:
        def call(member: Member) -> None:
            with suppress(WorkerLost):  # Its successor starts with whichever model prevails.
                member.call(method, argument)

        with ThreadPoolExecutor(len(members := self.pool.members) or 1) as threads:
            list(threads.map(call, members))

    def _problems_of(self, member: Member) -> list[str]:
        return line.problems if (line := self._lines.get(member)) else []

    @contextmanager
    def _opening(self, options: Options, member: Member | None = None) -> Iterator[RemoteJob]:
        """A `member` that is given has been charged for the job already."""
        cost = 0 if member else min(options.fps or _USUAL_FPS, _USUAL_FPS)
        member = member or self.pool.assign(cost)
        with self._lock:
            if member not in self._lines:
                kept = {m: line for m, line in self._lines.items() if m in self.pool.members}
                self._lines = kept | {member: Line(member)}
            job = self._lines[member].new_job(partial(self.pool.charge, member, -cost))
        try:
            yield job
        except BaseException:
            job.abandon()
            raise


def _parts(path: Path) -> Iterator[bytes]:
    """The first is empty, so that an empty file arrives too."""
    try:
        with path.open("rb") as file:
            yield b""
            yield from iter(partial(file.read, _PART_BYTES), b"")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
