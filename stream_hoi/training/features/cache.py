"""The feature cache: each example's regions and optical flow, computed once and kept on disk."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from stream_hoi.engine.features import region_identity
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.progress import console, step, track
from stream_hoi.training import distributed
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.features.extraction import (
    ClusterExtractor,
    Extractor,
    LocalExtractor,
    RegionExtractor,
    sample_frames,
)
from stream_hoi.video.flow import FLOW, optical_flow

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
            with staged(file) as written:
                flow = torch.tensor(np.stack(flows)).half()
                save_file({"flow": flow, "numbers": torch.tensor(numbers)}, written)
        stored = load_file(file)
        return stored["flow"], stored["numbers"]


@dataclass(frozen=True)
class CachedDataset:
    """A data set with the clips of its readable examples, or of one side of a split."""

    dataset: Dataset
    clips: tuple[Clip, ...]
    repeat: int = 1
    """Passes over it in each epoch."""

    @property
    def has_things(self) -> bool:
        return self.dataset.examples[0].things is not None


class FileCache:
    """A file for each example. What it lacks is computed here, or on the cluster at `ray`."""

    def __init__(self, identity: str, make: Callable[[], LocalExtractor], ray: str | None) -> None:
        """`identity` changes whenever what the extractor computes could."""
        self.folder = cache_folder() / "features" / identity
        self._make, self._ray = make, ray
        self._extractor: Extractor | None = None
        self._digest = cache(_digest)

    def files(self, examples: Sequence[Example], description: str) -> list[tuple[Example, Path]]:
        """Cache what is not cached yet. Unreadable files are named and left out."""
        missing = defaultdict(list)
        for example in {f: e for e in examples if not (f := self._file(e)).exists()}.values():
            missing[example.path].append(example)
        if missing:
            console.print(f"Computing features of {len(missing)} files in {description}")
        with distributed.local_shard(list(missing.values())) as own:
            if own:
                self._fill(own, description)
        return [(e, file) for e in examples if (file := self._file(e)).exists()]

    def close(self) -> None:
        if self._extractor:
            self._extractor.close()
            self._extractor = None

    def _start_extractor(self) -> Extractor:
        if self._ray:
            with step("Starting the backbone on the cluster"):
                return ClusterExtractor(self._ray, self._make)
        with step("Starting the backbone"):
            return self._make()

    def _fill(self, by_file: Sequence[Sequence[Example]], description: str) -> None:
        extractor = self._extractor = self._extractor or self._start_extractor()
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
                    distributed.print_notice(f"Skipped: {content}")
                    continue
                with staged(self._file(example)) as written:
                    written.write_bytes(content)

    def _file(self, example: Example) -> Path:
        """Named for the content, so a clip that is moved or labelled anew is not computed again."""
        content = self._digest(example.path)
        name = fingerprint(repr((content, example.start, example.end, *example.frames)))
        return self.folder / f"{name}.safetensors"


class FeatureCache(FileCache):
    """The regions of one frozen half.

    Its folder changes with the weights, the backbone and the code from decoding to regions.
    """

    def __init__(self, frozen: FrozenWeights, ray: str | None = None) -> None:
        code = code_fingerprint("training/features", "video")
        identity = fingerprint(region_identity(frozen), code)
        super().__init__(identity, partial(RegionExtractor, frozen), ray)

    def dataset(self, dataset: Dataset, repeat: int = 1) -> CachedDataset:
        if not (clips := self.clips(dataset.examples, dataset.name)):
            raise InputError(f"None of the files of {dataset.name} could be read.")
        return CachedDataset(dataset, tuple(clips), repeat)

    def clips(self, examples: Sequence[Example], description: str) -> list[Clip]:
        return [_open(example, file) for example, file in self.files(examples, description)]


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
