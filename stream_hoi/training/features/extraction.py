"""Computes the features of examples, on this machine or on a cluster."""

import itertools
import math
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors.torch import save

from stream_hoi.cluster.pool import Pool
from stream_hoi.engine.features import RegionEngine
from stream_hoi.errors import InputError
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.data.dataset import Example
from stream_hoi.video.frame import Frame
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit

FRAMES = 12
"""The most frames kept of one clip. They are spread evenly over it."""

FPS = 4.0
"""The most frames kept of each second."""

MAX_SENT_BYTES = 1 << 30
"""A larger file is not sent to a worker. Its few frames are read where it is."""

_FILES_A_WORKER = 5  # One for each of its lanes, and one on its way.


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


class Extractor(Protocol):
    """Computes the content of cache files."""

    lanes: int
    """How many files it pays to give it at once."""

    def extract(self, examples: Sequence[Example]) -> list[bytes | InputError]:
        """For each example of one file: the content of its cache file, or why there is none."""

    def close(self) -> None: ...


class LocalExtractor(ABC):
    """An extractor on this machine, with the runtime that will serve: FP16 or INT8."""

    lanes: int

    @abstractmethod
    def features(self, example: Example, copy: Path | None) -> bytes:
        """The content of an example's cache file. It is read from the `copy`, if there is one."""

    def extract(
        self, examples: Sequence[Example], copy: Path | None = None
    ) -> list[bytes | InputError]:
        contents: list[bytes | InputError] = []
        for example in examples:
            try:
                contents.append(self.features(example, copy))
            except InputError as error:
                contents.append(error)
        return contents

    def extract_sent(self, examples: Sequence[Example], content: bytes) -> list[bytes | InputError]:
        with tempfile.NamedTemporaryFile(suffix=examples[0].path.suffix) as copy:
            Path(copy.name).write_bytes(content)
            return self.extract(examples, Path(copy.name))

    def close(self) -> None:
        vars(self).clear()


class RegionExtractor(LocalExtractor):
    """Computes the regions of an example's sampled frames."""

    def __init__(self, frozen: FrozenWeights) -> None:
        self._regions = RegionEngine(frozen)
        self.lanes = self._regions.lanes

    def features(self, example: Example, copy: Path | None) -> bytes:
        outputs, times, size = [], [], (0, 0)
        for frame in sample_frames(example, copy):
            outputs.append(self._regions(frame))
            size = frame.size
            times.append(frame.time)
        if not outputs:
            raise InputError(f"{example.path} has no frames from {example.start:g} s on.")
        regions = {
            name: torch.tensor(np.stack([each[name] for each in outputs])).half()
            for name in Regions._fields
        }
        facts = {"times": torch.tensor(times, dtype=torch.float64), "size": torch.tensor(size)}
        return save(regions | facts)


class ClusterExtractor:
    """An extractor on a Ray cluster. Files are sent to it, so no storage has to be shared."""

    def __init__(self, address: str, make: Callable[[], LocalExtractor]) -> None:
        self._pool = Pool(address, make)
        self._here = cache(make)
        self._lock = threading.Lock()
        self.lanes = _FILES_A_WORKER * len(self._pool.workers)

    def extract(self, examples: Sequence[Example]) -> list[bytes | InputError]:
        path = examples[0].path
        try:
            content = path.read_bytes() if path.stat().st_size <= MAX_SENT_BYTES else None
        except OSError as error:
            return [InputError(f"Cannot read {path}: {error.strerror}.")] * len(examples)
        if content is None:
            with self._lock:
                return self._here().extract(examples)
        return self._pool.run_retrying(
            lambda worker: worker.run(LocalExtractor.extract_sent, examples, content)
        )

    def close(self) -> None:
        self._pool.close()
