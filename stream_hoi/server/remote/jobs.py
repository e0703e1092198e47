"""The front end's side of a worker's jobs."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count

from stream_hoi.channel import Channel
from stream_hoi.cluster.member import Member, WorkerLost
from stream_hoi.pipeline.options import Options
from stream_hoi.results import Event, FrameResult
from stream_hoi.server.crew import Link, Report
from stream_hoi.server.remote.host import WINDOW, End, News, portable
from stream_hoi.video.feed import Piece

_GATHERING = 2e-4  # Seconds for each job. A call costs more than a report, so let them gather.


class Line:
    """Collects one worker's reports, however many jobs it has, and hands each to its own."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.problems: list[str] = []
        self._jobs: dict[int, RemoteJob] = {}
        self._keys = count()
        threading.Thread(target=self._collect, name="collect", daemon=True).start()

    def new_job(self, on_end: Callable[[], None]) -> "RemoteJob":
        key = next(self._keys)

        def forget() -> None:
            if self._jobs.pop(key, None):
                on_end()

        self._jobs[key] = job = RemoteJob(self.member, key, forget)
        return job

    def _collect(self) -> None:
        try:
            while True:
                read = {key: n for key, job in self._jobs.copy().items() if (n := job.newly_read())}
                self._route(self.member.call("collect", read))
                time.sleep(_GATHERING * len(self._jobs))
        except Exception as error:
            self.member.dismiss(f"failed: {error}")
            for job in self._jobs.copy().values():
                job.end(WorkerLost(str(error)))

    def _route(self, news: News) -> None:
        self.problems, skew = news.problems, time.time() - news.clock
        for key, link in news.links.items():
            if job := self._jobs.get(key):
                job.link = link
        for key, report in news.reports:
            if (job := self._jobs.get(key)) and isinstance(report, End):
                job.end(report.error)
            elif job and isinstance(report, Report):
                job.inbox.put(replace(report, origin=report.origin + skew))


class RemoteJob:
    def __init__(self, member: Member, key: int, forget: Callable[[], None]) -> None:
        self.link = Link()
        self.inbox: Channel[Report] = Channel(WINDOW)
        self._member, self._key, self._forget = member, key, forget
        self._read = self._confirmed = 0
        self._stopped = False

    def call(self, method: str, *arguments: object) -> object:
        return self._member.call(method, self._key, *arguments)

    def send(self, pieces: Iterable[Piece]) -> None:
        """Pass pushed video on, from a thread of its own, as fast as the worker takes it."""

        def then_the_end() -> Iterator[Piece | End]:
            try:
                yield from pieces
            except Exception as error:
                yield End(portable(error))
            yield End(None)

        def pass_on() -> None:
            with suppress(WorkerLost):
                all(self.call("put", piece) for piece in then_the_end())

        threading.Thread(target=pass_on, name="send", daemon=True).start()

    def newly_read(self) -> int:
        before, self._confirmed = self._confirmed, self._read
        return self._confirmed - before

    def end(self, error: Exception | None) -> None:
        self._forget()
        self.inbox.close(error)

    def __iter__(self) -> Iterator[Report]:
        """A lost worker cannot end its open events, so that is done here, at its last frame."""
        going_on: dict[int, Event] = {}
        try:
            for report in self.inbox:
                self._read += 1
                for event in report.result.events:
                    if not going_on.pop(event.id, None):
                        going_on[event.id] = event
                yield report
        except WorkerLost:
            if going_on:
                last = report.result
                ends = (replace(e, type="end", time=last.time) for e in going_on.values())
                yield Report(last.closed_with(tuple(ends)), report.origin)
            raise

    def change(self, options: Options) -> None:
        with suppress(WorkerLost):  # Its reader is told.
            self.call("order", "change", options)

    def picture(self) -> tuple[FrameResult, bytes] | None:
        with suppress(WorkerLost):
            return self._member.call("order", self._key, "picture")
        return None

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            self._member.tell("order", self._key, "stop")

    def abandon(self) -> None:
        if not self.inbox.closed:
            self._member.tell("abandon", self._key)
        self._forget()
        self.inbox.close(discard=True)
