"""What `detect` shows a person: progress, events as they happen, and totals."""

import sys
import time
from collections import Counter

from rich.progress import Progress

from stream_hoi.results import FrameResult, label


class Summary:
    """The account of one source. It is printed only if standard output is a terminal."""

    def __init__(self, name: str, frames: int | None, progress: Progress) -> None:
        self._name, self._progress = name, progress
        self._task = progress.add_task(name, total=frames)
        self._began = time.monotonic()
        self._starts: dict[int, float] = {}
        self._frames = self._events = 0
        self._related = Counter[str]()
        self._last: FrameResult | None = None

    def add(self, result: FrameResult) -> None:
        self._progress.update(self._task, completed=result.frame + 1)
        self._frames += not result.closing
        self._last = result
        self._related.update(
            f"{r.subject} {r.predicate} {r.object}" for r in result.relationships[:1]
        )
        for event in result.events:
            what = f"{label(event.query)} ({event.actor} {event.track}"
            if event.type == "start":
                self._starts[event.id] = event.time
                self._events += 1
                self._say(f"{_clock(event.time)}  starts  {what}, score {event.score:.2f})")
            else:
                lasted = event.time - self._starts.pop(event.id)
                self._say(f"{_clock(event.time)}  ends    {what}, after {lasted:.1f} s)")

    def close(self) -> None:
        self._progress.remove_task(self._task)
        if (last := self._last) is None:
            return
        if self._frames == 1:
            for found in last.interactions:
                boxes = f"person {list(found.person_box)}, object {list(found.object_box)}"
                self._say(f"{label(found.query)} {found.score:.2f}, {boxes}")
            for done in last.actions:
                self._say(f"{label(done.query)} {done.score:.2f}, {list(done.box)}")
            for pair in last.relationships:
                self._say(f"{pair.subject} {pair.predicate} {pair.object} {pair.score:.3f}")
            if not (last.interactions or last.actions or last.relationships):
                self._say("nothing found")
            return
        for relationship, frames in self._related.most_common(5):
            self._say(f"{relationship} is the best relationship in {frames} frames")
        rate = self._frames / (time.monotonic() - self._began)
        totals = [f"{self._events} event{'s' * (self._events != 1)} in {self._frames} frames"]
        totals += [f"{rate:.1f} frames a second"]
        totals += [f"{last.dropped} stale frames dropped"] * bool(last.dropped)
        totals += [f"{last.damaged} damaged packets skipped"] * bool(last.damaged)
        self._say(", ".join(totals))

    def _say(self, line: str) -> None:
        if self._progress.console.is_terminal and sys.stdout.isatty():
            self._progress.console.print(f"{self._name}  {line}")  # Keeps clear of the bar.
        elif sys.stdout.isatty():
            print(f"{self._name}  {line}")


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}"
