"""What the frozen half of the model makes of each example, computed once and kept on disk."""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.grid import FLOW
from stream_hoi.model.regions import Regions
from stream_hoi.progress import console, track
from stream_hoi.training import team
from stream_hoi.training.examples import Example
from stream_hoi.video.flow import optical_flow
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit

FRAMES = 12
"""The most frames kept of one clip. They are spread evenly over it."""

FPS = 4.0
"""The most frames kept of each second."""

_FORMAT = "1"
_AT_ONCE = 64  # Examples of one long video.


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
                flow = torch.tensor(np.stack(flows)).half()
                save_file({"flow": flow, "numbers": torch.tensor(numbers)}, partial)
        stored = load_file(file)
        return stored["flow"], stored["numbers"]


class Extractor(Protocol):
    lanes: int
    """How many files it pays to give it at once."""

    def extract(self, examples: Sequence[Example]) -> list[bytes | InputError]:
        """For each example of one file: the content of its cache file, or why there is none."""

    def close(self) -> None: ...


class FeatureCache:
    def __init__(self, identity: str, start: Callable[[], Extractor]) -> None:
        """`identity` must change whenever the extractor's regions would."""
        self._folder = cache_folder() / "features" / fingerprint(_FORMAT, identity)
        self._stack = ExitStack()
        self._extractor = cache(lambda: self._stack.enter_context(closing(start())))
        self._digest = cache(_digest)

    def clips(self, examples: Sequence[Example], description: str) -> list[Clip]:
        """Cache what is not cached yet. Unreadable files are named and left out."""
        missing = defaultdict(list)
        for example in {f: e for e in examples if not (f := self._file(e)).exists()}.values():
            missing[example.path].append(example)
        if missing:
            console.print(f"Computing features of {len(missing)} files in {description}")
        with team.shared_on_this_machine(list(missing.values())) as own:
            if own:
                self._fill(own, description)
        return [_open(e, file) for e in examples if (file := self._file(e)).exists()]

    def close(self) -> None:
        self._stack.close()

    def _fill(self, by_file: Sequence[Sequence[Example]], description: str) -> None:
        extractor = self._extractor()
        threads = ThreadPoolExecutor(extractor.lanes)
        try:
            jobs = [threads.submit(self._store, extractor, examples) for examples in by_file]
            for job in track(jobs, description):
                job.result()
        finally:
            threads.shutdown(cancel_futures=True)

    def _store(self, extractor: Extractor, examples: Sequence[Example]) -> None:
        for first in range(0, len(examples), _AT_ONCE):
            some = examples[first : first + _AT_ONCE]
            for example, content in zip(some, extractor.extract(some), strict=True):
                if isinstance(content, InputError):
                    team.tell(f"Skipped: {content}")
                    continue
                with staged(self._file(example)) as partial:
                    partial.write_bytes(content)

    def _file(self, example: Example) -> Path:
        """Named for the content, so a clip that is moved or labelled anew is not computed again."""
        content = self._digest(example.path)
        name = fingerprint(repr((content, example.start, example.end, *example.frames)))
        return self._folder / f"{name}.safetensors"


def sample_frames(example: Example, copy: Path | None = None) -> Iterator[Frame]:
    """Up to FRAMES frames of the example, FPS a second unless it is too long for that.

    They are read from a `copy` of its file, if there is one.
    """
    source = open_source(copy or example.path, str(example.path))
    if example.frames:
        chosen = example.frames[:: math.ceil(len(example.frames) / FRAMES)]
        return itertools.islice((frame for frame in source if frame.index in chosen), len(chosen))
    end = min(filter(None, (example.end, source.duration)), default=example.start)
    rate = RateLimit(min(FPS, FRAMES / max(end - example.start, 1e-3)))
    frames = source.between(example.start, example.end)
    return itertools.islice((f for f in frames if rate.admits(f.time - example.start)), FRAMES)


def _digest(path: Path) -> str:
    """A file that cannot be read stands for itself, and is named when it is decoded."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return str(path)


def _open(example: Example, file: Path) -> Clip:
    stored = load_file(file)
    return Clip(example, file, tuple(stored["times"].tolist()), tuple(stored["size"].tolist()))
