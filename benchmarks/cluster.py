"""Measures Ray's cost, its recovery and its front end, and prints the table of docs/cluster.md.

    PYTHONPATH=tests:benchmarks python benchmarks/cluster.py CAMERAS [PART...]

CAMERAS is as for `speed.py`. It needs mediamtx on the PATH, and borrows the tests' servers.
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import psutil

import footage
import media
from harness import drained, serving
from programs import RayNode, RtspCamera, eventually, free_port, until
from replay import ReplayBackend
from stream_hoi.cluster.worker import WorkerLost
from stream_hoi.pipeline.options import Options
from stream_hoi.server.app import App
from stream_hoi.server.config import Config

FPS = 4

Rows = Iterator[tuple[str, str]]


def overhead(videos: list[Path], scratch: Path) -> Rows:
    """Ray's idle processes slow the plain server too, so their share is charged to Ray again."""
    moving = footage.encode(islice(footage.panning(videos[0]), 72), scratch / "moving.mp4")
    with serving() as plain, serving("--ray", "local") as ray:
        on_ray = psutil.Process(ray.pid)
        on_ray = [on_ray, *on_ray.children(recursive=True)]
        for name, video, fps in (
            ("moving footage", moving, None),
            ("a fixed camera", videos[0], 10),
        ):
            ratios, same = [], True
            for _ in range(8):
                theirs, ours = (drained(s.client.detect(video, fps=fps)) for s in (plain, ray))
                ratios.append(theirs[1] / ours[1])
                same &= theirs[0] == ours[0]
            idle = _cores(on_ray, 10) / os.cpu_count()
            yield (
                f"One Ray worker against a plain server, {name}",
                f"{median(ratios[1:]) * (1 - idle):.0%} of the frames a second, "
                f"{'the same' if same else 'different'} results",
            )


def failover(_: list[Path], scratch: Path) -> Rows:
    os.environ.update(RayNode.SETTINGS)
    with ExitStack() as stack:
        camera = stack.enter_context(RtspCamera(scratch, media.scene(10), free_port()))
        head = stack.enter_context(RayNode())
        client = stack.enter_context(serving("--ray", head.address)).client
        watching = {"url": camera.url, "queries": [media.PHOTOGRAPHING], "threshold": 0.05}
        client.set_camera("first", **watching, fps=2)
        for name, fault in {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}.items():
            with RayNode(head) as second:
                eventually(lambda: "2 Ray workers" in client.describe().engine, 120)
                client.set_camera(name, **watching, fps=2)
                until("start", results := client.subscribe(name), [])
                second.signal(fault)
                began = time.monotonic()
                until("end", results, [])
                next(results)
                yield (
                    f"From a node being {name} to its camera's next result",
                    f"{time.monotonic() - began:.1f} s",
                )
            client.remove_camera(name)


def routing(_: list[Path], scratch: Path) -> Rows:
    for count in (250, 1000):
        try:
            result = _routed(count, scratch / str(count))
        except WorkerLost:
            result = "Too much for this machine: a worker missed its heartbeats"
        yield f"The front end with {count:,} replayed cameras at {FPS} frames a second", result


def _routed(count: int, data: Path) -> str:
    """Workers that analyse nothing report on many cameras, to a real front end."""
    os.environ.update(RayNode.SETTINGS)
    cameras = {str(n): {"url": "rtsp://replayed", "fps": FPS} for n in range(count)}
    config, own = Config(port=0, data=data, cameras=cameras), psutil.Process()
    with (
        RayNode() as head,
        RayNode(head),
        closing(App(config, Options(), partial(ReplayBackend, head.address))) as app,
    ):

        def counts() -> tuple[int, int]:
            frames = sum(camera.health.frames for camera in app.cameras.by_name.values())
            return frames, app.event_log.last_id

        time.sleep(10)
        before, cores = counts(), _cores([own], seconds := 30)
        frames, events = ((b - a) / seconds for a, b in zip(before, counts(), strict=True))
        late = max(
            time.time() - camera.latest.origin - camera.latest.result.time
            for camera in app.cameras.by_name.values()
        )
        return (
            f"{frames:,.0f} results and {events:.0f} stored starts and ends a second, on "
            f"{cores:.2f} cores and {own.memory_info().rss / 1e6:.0f} MB; the oldest camera's "
            f"latest result is {late:.1f} s old"
        )


def _cores(processes: list[psutil.Process], seconds: float) -> float:
    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes if each.is_running())

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


if __name__ == "__main__":
    hd = sorted(Path(sys.argv[1]).glob("*720p*"))
    print("| Work | Result |\n|---|---|")
    for part in sys.argv[2:] or ["overhead", "failover", "routing"]:
        with tempfile.TemporaryDirectory() as folder:
            for title, result in globals()[part](hd, Path(folder)):
                print(f"| {title} | {result} |", flush=True)
