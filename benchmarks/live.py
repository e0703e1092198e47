"""Measures a server with live cameras, and prints the table of docs/performance.md.

    python benchmarks/live.py DATA [PART...]

The cameras are 720p files played at their own pace. Run it on an otherwise idle machine.
"""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import cycle, islice, takewhile
from pathlib import Path

import numpy as np
import psutil

import footage
from harness import Server, megabytes, serving
from stream_hoi import FrameResult
from stream_hoi.video.source import open_source

FPS = 5
NOBODY_IN_VIEW = 10, 60  # Seconds of the quiet street.

Rows = Iterator[tuple[str, str]]


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.busy = sorted((data / "cameras").glob("*720p*"))
        street = open_source(data / "field/quiet/train/quiet_000.mp4")
        pictures = (frame.rgb((1280, 720)) for frame in street.between(*NOBODY_IN_VIEW))
        self.empty = footage.encode(pictures, scratch / "empty.mp4", round(street.rate))

    def memory(self) -> Rows:
        sizes = []
        for count in (1, 2, 6):
            with cameras(list(islice(cycle(self.busy), count))) as server:
                watch(server, count, 20)
                sizes.append(f"{megabytes(server.pid):,.0f}")
        yield "MB with 1, 2 and 6 cameras, people in each", ", ".join(sizes)

    def idle(self) -> Rows:
        with cameras([self.empty]) as server:
            watch(server, 1, 5)
            (process := psutil.Process(server.pid)).cpu_percent()
            time.sleep(40)
            yield (
                "One empty camera, with its decoding and clips",
                f"{process.cpu_percent()}% of a core",
            )

    def mixed(self) -> Rows:
        for count in (4, 8, 16):
            busy = list(islice(cycle(self.busy), count // 4))
            with cameras(busy + [self.empty] * (count - len(busy))) as server:
                watch(server, count, 12)
                seen = watch(server, count, seconds := 30)
            rates = [len(results) / seconds for results in seen]
            delay = np.percentile([result.delay for results in seen for result in results], 95)
            worst = max(np.percentile([result.delay for result in each], 95) for each in seen)
            yield (
                f"{count} cameras, {len(busy)} with people",
                f"{min(rates[: len(busy)]):.1f} frames a second with people and "
                f"{min(rates[len(busy) :]):.1f} without, at least. Delay at the 95th percentile "
                f"{delay:.2f} s, and {worst:.2f} s on the slowest camera",
            )


def cameras(videos: Sequence[Path]) -> AbstractContextManager[Server]:
    named = (f"--camera={number}={video}" for number, video in enumerate(videos))
    return serving(f"--fps={FPS}", *named)


def watch(server: Server, count: int, seconds: float) -> list[list[FrameResult]]:
    end = time.monotonic() + seconds

    def results(camera: int) -> list[FrameResult]:
        coming = takewhile(lambda _: time.monotonic() < end, server.client.subscribe(str(camera)))
        return [result for result in coming if not result.closing]

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(results, range(count)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(scratch))
        for part in sys.argv[2:] or ["memory", "idle", "mixed"]:
            for title, result in getattr(bench, part)():
                print(f"| {title} | {result} |", flush=True)
