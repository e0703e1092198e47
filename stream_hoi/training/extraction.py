"""Runs the frozen half of the model over examples, on this machine or on a cluster."""

import tempfile
import threading
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from stream_hoi.cluster.pool import Pool
from stream_hoi.engine.regions import RegionEngine
from stream_hoi.errors import InputError
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.examples import Example
from stream_hoi.training.features import sample_frames

MAX_SENT_BYTES = 1 << 30
"""A larger file is not sent to a worker. Its few frames are read where it is."""

_FILES_A_WORKER = 5  # One for each of its lanes, and one on its way.


class LocalExtractor:
    """Features come from the runtime that will serve them: FP16 on a GPU, INT8 on a CPU."""

    def __init__(self, frozen: FrozenWeights) -> None:
        self._regions = RegionEngine(frozen)
        self.lanes = self._regions.lanes

    def extract(
        self, examples: Sequence[Example], copy: Path | None = None
    ) -> list[bytes | InputError]:
        contents: list[bytes | InputError] = []
        for example in examples:
            try:
                contents.append(self._features(example, copy))
            except InputError as error:
                contents.append(error)
        return contents

    def extract_sent(self, examples: Sequence[Example], content: bytes) -> list[bytes | InputError]:
        with tempfile.NamedTemporaryFile(suffix=examples[0].path.suffix) as copy:
            Path(copy.name).write_bytes(content)
            return self.extract(examples, Path(copy.name))

    def close(self) -> None:
        del self._regions

    def _features(self, example: Example, copy: Path | None) -> bytes:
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
    """Files go to the workers and features come back, so the machines need share no storage."""

    def __init__(self, address: str, frozen: FrozenWeights) -> None:
        self._pool = Pool(address, partial(LocalExtractor, frozen))
        self._here = cache(partial(LocalExtractor, frozen))
        self._lock = threading.Lock()
        self.lanes = _FILES_A_WORKER * len(self._pool.members)

    def extract(self, examples: Sequence[Example]) -> list[bytes | InputError]:
        path = examples[0].path
        try:
            content = path.read_bytes() if path.stat().st_size <= MAX_SENT_BYTES else None
        except OSError as error:
            return [InputError(f"Cannot read {path}: {error.strerror}.")] * len(examples)
        if content is None:
            with self._lock:
                return self._here().extract(examples)
        return self._pool.persist(lambda member: member.call("extract_sent", examples, content))

    def close(self) -> None:
        self._pool.close()
