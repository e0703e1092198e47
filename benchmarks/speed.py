"""Times the product beside its baselines, and prints the table of docs/performance.md.

    python benchmarks/speed.py CAMERAS [PART...]

CAMERAS is a folder of fixed-camera videos, of which some are named *720p*. Run it on an otherwise
idle machine.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch

import footage
from baselines import BareBackbone, DoItYourself
from harness import command, drained, serving
from stream_hoi import Detector, FrameResult, Interaction, Query
from stream_hoi.boxes import pairwise_iou
from stream_hoi.model.regions import default_nouns
from stream_hoi.queries import parse_vocabulary
from stream_hoi.video.source import open_source

CONFIDENT = 0.5
PARTS = ("baselines", "exact", "cameras", "queries", "actions", "length")

Rows = Iterator[tuple[str, str]]


class Bench:
    def __init__(self, cameras: Path, scratch: Path) -> None:
        self.videos, self.scratch = sorted(cameras.iterdir()), scratch
        self.hd = [video for video in self.videos if "720p" in video.name]
        self.moving = footage.encode(footage.panning(self.hd[0]), scratch / "moving.mp4")
        self.short = footage.encode(islice(footage.panning(self.hd[0]), 72), scratch / "short.mp4")
        self.detector = Detector()
        drained(self.detector.detect(self.hd[0], fps=2))

    @cached_property
    def bare(self) -> BareBackbone:
        return BareBackbone(self.moving)

    def baselines(self) -> Rows:
        theirs = DoItYourself(parse_vocabulary(self.detector.vocabulary))
        _, ours = drained(self.detector.detect(self.moving))
        yield "stream-hoi, moving 720p footage", f"{1000 * ours:.1f} ms a frame"
        for name, dtype in {"float32": torch.float32, "bfloat16": torch.bfloat16}.items():
            slow = theirs.seconds(self.moving, dtype)
            yield (
                f"Do-it-yourself baseline, {name}",
                f"{1000 * slow:.0f} ms, {slow / ours:.1f} times as long",
            )

    def exact(self) -> Rows:
        with serving() as server:
            drained(server.client.detect(self.moving, fps=1, exact=True))
            turns = [
                (self.bare.seconds(), drained(server.client.detect(self.short, exact=True))[1])
                for _ in range(5)
            ]
        bare, ours = np.median(turns, axis=0)
        yield "Bare backbone", f"{1000 * bare:.1f} ms a frame"
        yield (
            "Moving footage, `--exact`, through gRPC",
            f"{1000 * ours:.1f} ms, {ours / bare:.2f} times the bare backbone's",
        )

    def cameras(self) -> Rows:
        gains, detections, events = [], [], []
        for video in self.videos:
            if (open_source(video).duration or 0) < 15:  # Too short to hide its kernels' first use.
                drained(self.detector.detect(video, fps=10))
            before = self.bare.seconds(15)
            reused, seconds = drained(self.detector.detect(video, fps=10))
            gains.append((before + self.bare.seconds(15)) / 2 / seconds)
            exact = list(self.detector.detect(video, fps=10, exact=True))
            detections += kept_detections(exact, reused)
            events += kept_events(exact, reused)
            print(
                video.name,
                *(f"{q} {a:.1f}-{b:.1f}" for q, a, b in spans(reused)),
                sep=", ",
                file=sys.stderr,
            )
            yield (
                f"`{video.name}`, `--fps 10`",
                f"{1 / seconds:.1f} frames a second, {gains[-1]:.2f} times the bare backbone's",
            )
        yield "Their geometric mean", f"{geometric_mean(gains):.2f} times"
        yield "Confident detections of `--exact` kept", f"{sum(detections)} of {len(detections)}"
        yield "Events of `--exact` kept", f"{sum(events)} of {len(events)}"

    def queries(self) -> Rows:
        verbs = "hold", "carry", "look at", "push"
        many = [Query(*pair) for pair in product(verbs, default_nouns()[3:])][:600]
        few, all_ = self._in_turns({"queries": many[::60]}, {"queries": many})
        yield "600 queries against 10, moving footage", f"{all_ / few - 1:.1%} slower"
        picture = next(footage.panning(self.hd[0]))
        with serving() as server:
            phrases = [f"person polishing a {noun}" for noun in default_nouns()[3:13]]
            waits = [drained(server.client.detect(picture, phrase))[1] for phrase in phrases]
        yield "A new phrase, until its first result through gRPC", f"{1000 * median(waits):.0f} ms"

    def actions(self) -> Rows:
        plain, acting = self._in_turns(
            {"exact": True}, {"exact": True, "actions": ["person:run", "dog:jump"]}
        )
        yield "With actions against without, both `--exact`", f"{acting / plain:.2f} times as long"

    def length(self) -> Rows:
        long = footage.repeated(self.hd[0], 10, self.scratch / "long.mp4")
        once, tenfold = (command("detect", file, "--fps=5")[1] for file in (self.hd[0], long))
        yield (
            "Peak memory on a file, and on one ten times as long",
            f"{once:.0f} and {tenfold:.0f} MB",
        )

    def _in_turns(self, *settings: dict) -> np.ndarray:
        """Seconds for a frame under each. They take turns, as a machine's speed drifts."""

        def seconds(how: dict) -> float:
            return drained(self.detector.detect(self.short, fps=4, **how))[1]

        return np.median([list(map(seconds, settings)) for _ in range(7)], axis=0)


def kept_detections(exact: Sequence[FrameResult], reused: Sequence[FrameResult]) -> list[bool]:
    """Whether each confident detection is reported too, with both boxes at IoU 0.5."""

    def same(first: Interaction, second: Interaction) -> bool:
        boxes = (np.array([found.person_box, found.object_box]) for found in (first, second))
        named = (first.verb, first.object) == (second.verb, second.object)
        return named and pairwise_iou(*boxes).diagonal().min() >= 0.5

    return [
        any(same(found, other) for other in ours.interactions)
        for theirs, ours in zip(exact, reused, strict=True)
        for found in theirs.interactions
        if found.score >= CONFIDENT
    ]


def spans(results: Sequence[FrameResult]) -> list[tuple[Query, float, float]]:
    events = [event for result in results for event in result.events]
    starts = {event.id: event.time for event in events if event.type == "start"}
    return [(Query(e.verb, e.object), starts[e.id], e.time) for e in events if e.type == "end"]


def kept_events(exact: Sequence[FrameResult], reused: Sequence[FrameResult]) -> list[bool]:
    """Whether each event overlaps one of the same phrase."""

    return [
        any(
            query == other and start <= last and first <= end
            for other, first, last in spans(reused)
        )
        for query, start, end in spans(exact)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(scratch))
        print("| Work | Result |\n|---|---|")
        for part in sys.argv[2:] or PARTS:
            for title, result in getattr(bench, part)():
                print(f"| {title} | {result} |", flush=True)
