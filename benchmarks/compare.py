"""Times checkouts or engines against each other on the same videos, taking turns.

    python benchmarks/compare.py VIDEOS [--fps N] [--turns N] CHECKOUT:ENGINE[:RUNTIME]...

VIDEOS is a file or a folder. Each side is a process of its own, which loads its engine and warms
up before any is timed. The ratios are to the first side.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

# It uses only the documented API, so that any release can run it.
SIDE = """import sys, time, stream_hoi
engine, runtime, fps = sys.argv[1:]
detector = stream_hoi.Detector(engine, runtime=runtime or None)
for video in sys.stdin:
    began = time.perf_counter(), time.process_time()
    frames = len(list(detector.detect(video.strip(), fps=float(fps) or None)))
    print(time.perf_counter() - began[0], time.process_time() - began[1], frames, flush=True)"""


def start(side: str, fps: float) -> subprocess.Popen:
    checkout, engine, runtime, *_ = *side.split(":"), ""
    command = [sys.executable, "-P", "-c", SIDE, engine, runtime, str(fps)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": checkout}, **pipes)


def timed(side: subprocess.Popen, video: Path) -> list[float]:
    """Seconds on the clock, seconds of processor time, and frames."""
    print(video, file=side.stdin, flush=True)
    return list(map(float, side.stdout.readline().split()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("sides", nargs="+")
    parser.add_argument("--fps", type=float, default=0)
    parser.add_argument("--turns", type=int, default=1)
    given = parser.parse_intermixed_args()
    videos = sorted(given.videos.iterdir()) if given.videos.is_dir() else [given.videos]
    sides = [start(side, given.fps) for side in given.sides]
    for side in sides:
        timed(side, min(videos, key=os.path.getsize))
    runs = [[timed(side, video) for side in sides] for video in videos * given.turns]
    clock, processor, frames = np.sum(runs, axis=0).T
    for name, wall, spent, count in zip(given.sides, clock, processor, frames, strict=True):
        print(
            f"| {name} | {1000 * wall / count:.1f} ms a frame, {wall / clock[0]:.2f} "
            f"| {1000 * spent / count:.1f} ms of processor, {spent / processor[0]:.2f} |"
        )
