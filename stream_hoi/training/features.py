"""Runs the frozen half of the model once for each example, and keeps the result on disk."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from stream_hoi.engine.openvino import lanes
from stream_hoi.engine.runtime import Runtime
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.grid import FLOW
from stream_hoi.model.regions import Regions
from stream_hoi.progress import console, track
from stream_hoi.training.examples import Example
from stream_hoi.video.flow import optical_flow
from stream_hoi.video.frame import Frame, Patches
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit

FRAMES = 12
"""The most frames kept of one clip. They are spread evenly over it."""

FPS = 4.0
"""The most frames kept of each second."""

_FORMAT = "1"


@dataclass(frozen=True)
class Clip:
    """An example whose features are cached. An image is a clip of one frame."""

    example: Example
    file: Path
    times: tuple[float, ...]
    size: tuple[int, int]

    @property
    def long_side(self) -> int:
        return max(self.size)

    def regions(self) -> Regions:
        stored = load_file(self.file)
        return Regions(*(stored[name] for name in Regions._fields))

    def motion(self) -> tuple[Tensor, Tensor]:
        """Each frame's optical flow and number. They are computed and cached at first use."""
        if self.times == (0,):
            return torch.zeros(1, 3, FLOW, FLOW).half(), torch.zeros(1).long()
        if not (file := self.file.with_suffix(".motion")).exists():
            flows, numbers = zip(
                *((optical_flow(f), f.index) for f in sample_frames(self.example)), strict=True
            )
            with staged(file) as partial:
                save_file(
                    {
                        "flow": torch.tensor(np.stack(flows)).half(),
                        "numbers": torch.tensor(numbers),
                    },
                    partial,
                )
        stored = load_file(file)
        return stored["flow"], stored["numbers"]


class FeatureCache:
    def __init__(self, identity: str, start_runtime: Callable[[], Runtime]) -> None:
        """`identity` must change whenever the runtime's regions would."""
        self._folder = cache_folder() / "features" / fingerprint(_FORMAT, identity)
        self._start_runtime = start_runtime

    def clips(self, examples: Sequence[Example], description: str) -> list[Clip]:
        """Cache what is not cached yet. Unreadable files are named and left out."""
        missing = {file: e for e in examples if not (file := self._file(e)).exists()}
        if missing:
            console.print(f"Computing features of {len(missing)} files in {description}")
            pool, runtime = ThreadPoolExecutor(lanes()), self._runtime
            try:
                jobs = [pool.submit(_store, file, runtime, e) for file, e in missing.items()]
                for job in track(jobs, description):
                    try:
                        job.result()
                    except InputError as error:
                        console.print(f"Skipped: {error}")
            finally:
                pool.shutdown(cancel_futures=True)
        return [_open(e, file) for e in examples if (file := self._file(e)).exists()]

    @cached_property
    def _runtime(self) -> Runtime:
        return self._start_runtime()

    def _file(self, example: Example) -> Path:
        path = example.path.resolve()
        version = (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
        name = fingerprint(repr((path, version, example.start, example.end, *example.frames)))
        return self._folder / f"{name}.safetensors"


def sample_frames(example: Example) -> Iterator[Frame]:
    """Up to FRAMES frames of the example, FPS a second unless it is too long for that."""
    source = open_source(example.path)
    if example.frames:
        chosen = example.frames[:: math.ceil(len(example.frames) / FRAMES)]
        return itertools.islice((frame for frame in source if frame.index in chosen), len(chosen))
    end = min(filter(None, (example.end, source.duration)), default=example.start)
    rate = RateLimit(min(FPS, FRAMES / max(end - example.start, 1e-3)))
    frames = source.between(example.start, example.end)
    return itertools.islice((f for f in frames if rate.admits(f.time - example.start)), FRAMES)


def _read(example: Example) -> tuple[list[Patches], dict[str, Tensor]]:
    patches, times, size = [], [], (0, 0)
    for frame in sample_frames(example):
        patches.append(frame.patches())
        times.append(frame.time)
        size = frame.size
    if not patches:
        raise InputError(f"{example.path} has no frames from {example.start:g} s on.")
    return patches, {"times": torch.tensor(times, dtype=torch.float64), "size": torch.tensor(size)}


def _store(file: Path, runtime: Runtime, example: Example) -> None:
    frames, facts = _read(example)
    outputs = [runtime({"patches": f.pixels[None], "positions": f.positions[None]}) for f in frames]
    columns = zip(Regions._fields, zip(*outputs, strict=True), strict=True)
    tensors = {name: torch.tensor(np.concatenate(parts)).half() for name, parts in columns}
    with staged(file) as partial:
        save_file(tensors | facts, partial)


def _open(example: Example, file: Path) -> Clip:
    stored = load_file(file)
    return Clip(example, file, tuple(stored["times"].tolist()), tuple(stored["size"].tolist()))
