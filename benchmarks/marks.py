"""Measures teaching by marks through a running server, and prints a table.

    python benchmarks/marks.py DATA [--engine PATH] [--draws N] [ROW...]

`drivers` marks stills of the train part and scores the test part. `others` compares the results of
phrases that were not marked. `shops` marks each false event once, and plays the footage again from
another start. Each row has a server of its own, on a temporary folder.
"""

import argparse
import csv
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import serving
from stream_hoi import Client, FrameResult, Mark, Raw
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries, read_queries
from stream_hoi.video.source import open_source

Rows = Iterator[tuple[str, str]]

ROWS = ("drivers", "others", "shops")
DRIVERS = ("text on:phone", "talk on:phone", "drink from:cup")
EACH = 5
CAMERAS = {
    "read_book_720p.mp4": "read:book",
    "phone_call.mp4": "talk on:phone",
    "juggle_720p.mp4": "play with:ball",
}
RIVALS = ("hold:book", "hold:phone", "hold:laptop", "sit on:bed", "person standing")
REAL = ("person standing", "person carrying a bag", "person sitting on a chair")
FPS, SHIFT = 2, 1.3  # So the second run analyses none of the first one's frames.


@dataclass(frozen=True)
class Bench:
    data: Path
    client: Client
    draws: int
    threshold: float | None
    seconds: float

    def drivers(self) -> Rows:
        train, test = (self._stills(part) for part in ("train", "test"))
        yield "Drivers, F1 with no marks", self._f1(test)
        for seed in range(self.draws):
            pick, marks, slowest = random.Random(seed), [], 0.0
            for phrase in DRIVERS:
                for verdict in ("right", "wrong"):
                    files = [
                        f for f, own in train.items() if (own == phrase) == (verdict == "right")
                    ]
                    for file in pick.sample(files, EACH):
                        began = time.perf_counter()
                        marks.append(self.client.mark_picture(file.read_bytes(), phrase, verdict))
                        slowest = max(slowest, time.perf_counter() - began)
            title = f"The same with {EACH} right and {EACH} wrong marks a phrase, draw {seed}"
            yield title, f"{self._f1(test)}; the slowest mark took {slowest:.1f} s"
            self._undo(marks)

    def others(self) -> Rows:
        """The rivals would take the marked phrases' boxes, if marks bore on that contest."""
        files = [self.data / "cameras" / name for name in CAMERAS]
        marked = {"read:book", "hold:book"}
        asked = Options(parse_queries([*CAMERAS.values(), *RIVALS]))
        before = [self._play(file, asked, record=True) for file in files]
        events = [event for event in self.client.search(limit=1000) if event.query in marked]
        for event in events:
            self.client.mark_event(event.start_id, "wrong")
        after = [self._play(file, asked) for file in files]
        own, others = (
            [_found(run, marked, keep) for run in (before, after)] for keep in (True, False)
        )
        yield (
            f"Scores, boxes and events of other phrases, after {len(events)} wrong marks",
            f"{'identical' if others[0] == others[1] else 'DIFFERENT'} ({len(others[0])} compared);"
            f" the marked phrases' fell from {len(own[0])} to {len(own[1])}",
        )

    def shops(self) -> Rows:
        """Every event of an absent phrase is taken to be false."""
        absent = read_queries(self.data / "field/absent.txt")
        asked = Options((*absent, *parse_queries(REAL)), threshold=self.threshold)
        files = sorted((self.data / "field/shops/test").iterdir())
        for file in files:
            self._play(file, asked, record=True)
        false = [event for event in self.client.search(limit=10_000) if event.query not in REAL]
        before = [self._play(file, asked, SHIFT) for file in files]
        for event in false:
            self.client.mark_event(event.start_id, "wrong")
        after = [self._play(file, asked, SHIFT) for file in files]
        (false_before, real_before), (false_after, real_after) = (
            (sum(query not in REAL for query in starts), sum(query in REAL for query in starts))
            for starts in map(_starts, (before, after))
        )
        gone = f"{1 - false_after / false_before:.0%}" if false_before else "none"
        yield (
            f"Shops at the threshold {self.threshold or 'of the model'}, {len(false)} marks, "
            f"replayed from {SHIFT} s",
            f"false events {false_before} to {false_after} ({gone} gone); "
            f"events of {len(REAL)} phrases that do happen {real_before} to {real_after}",
        )

    def _stills(self, part: str) -> dict[Path, str]:
        folder = self.data / "field/drivers"
        with (folder / f"{part}.csv").open() as table:
            return {folder / r["file"]: f"{r['verb']}:{r['object']}" for r in csv.DictReader(table)}

    def _f1(self, stills: dict[Path, str]) -> str:
        found = false = 0
        for file, label in stills.items():
            (result,) = self.client.detect(file, DRIVERS)
            said = {each.query for each in result.interactions}
            found, false = found + (label in said), false + len(said - {label})
        labelled = sum(label in DRIVERS for label in stills.values())
        f1 = 200 * found / (found + false + labelled)
        return f"{f1:.1f} ({found} of {labelled} found, {false} false)"

    def _play(
        self, file: Path, options: Options, start: float = 0, record: bool = False
    ) -> list[FrameResult]:
        def frames() -> Iterator[Raw]:
            due = start
            for frame in open_source(file):
                if frame and due - 1e-3 <= frame.time <= self.seconds:
                    due += 1 / FPS
                    yield Raw("rgb24", *frame.size, frame.pixels.tobytes(), frame.time)

        return list(self.client.push(frames(), options, file.name, record=record))

    def _undo(self, marks: list[Mark]) -> None:
        for mark in marks:
            self.client.undo_mark(mark.id)


def _starts(runs: list[list[FrameResult]]) -> list[str]:
    return [e.query for run in runs for result in run for e in result.events if e.type == "start"]


def _found(runs: list[list[FrameResult]], queries: set[str], among: bool) -> list[tuple]:
    """All that was reported of these queries, or of the others, without ids."""
    every = []
    for result in (result for run in runs for result in run):
        every += [(i.query, i.score, i.person_box, i.object_box) for i in result.interactions]
        every += [(a.query, a.score, a.box) for a in result.actions]
        every += [(e.query, e.type, e.time, e.score) for e in result.events]
    return [each for each in every if (each[0] in queries) == among]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"Of {', '.join(ROWS)}.")
    parser.add_argument("--engine", type=Path)
    parser.add_argument("--draws", type=int, default=3, help="Of the drivers' marks.")
    parser.add_argument("--threshold", type=float, help="For shops. Lower gives more false events.")
    parser.add_argument("--seconds", type=float, default=60, help="Of each video.")
    given = parser.parse_intermixed_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()}. Choose from {', '.join(ROWS)}.")
    for row in given.rows or ROWS:
        with serving(*(["--engine", given.engine] if given.engine else [])) as server:
            bench = Bench(given.data, server.client, given.draws, given.threshold, given.seconds)
            for title, value in getattr(bench, row)():
                print(f"| {title} | {value} |", flush=True)
