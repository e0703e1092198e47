"""The verifier's samples: frames, some degraded, with their regions and their people's crops."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from zlib import crc32

import av
import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from stream_hoi.boxes import inside
from stream_hoi.engine.features import CropEngine, RegionEngine, crop_identity, region_identity
from stream_hoi.engine.runtimes.base import Floats, Tensors
from stream_hoi.files import cache_folder, fingerprint, staged, stamp
from stream_hoi.model.backbones.spec import SiglipSpec
from stream_hoi.model.crops import crop
from stream_hoi.model.networks import detect
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import Model
from stream_hoi.pipeline.candidates import likely_people
from stream_hoi.progress import track
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.features.calibration import crop_ranges
from stream_hoi.video.frame import Frame, scaled
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit

_MOST_PEOPLE = 4
_CALIBRATION_CROPS = 96
_SOURCE = Path(__file__).read_bytes()


@dataclass(frozen=True)
class View:
    """Which frames of an example become samples, and whether as a poor camera would show them."""

    example: Example
    degraded: bool = False
    fps: float | None = None
    """With none, only the middle frame."""

    def frames(self) -> Iterator[Frame]:
        source = open_source(self.example.path)
        frames = source.between(self.example.start, self.example.end)
        if self.fps:
            rate = RateLimit(self.fps)
            frames = (frame for frame in frames if rate.admits(frame.time))
        else:
            every = list(frames)
            frames = iter(every[len(every) // 2 :][:1])
        random = np.random.default_rng(crc32(self.example.path.name.encode()))
        return (degrade(frame, random) if self.degraded else frame for frame in frames)


@dataclass(frozen=True)
class Sample:
    """One frame of a view, and the N people in it who would be given a look."""

    view: View
    regions: Tensors
    size: tuple[int, int]
    rows: NDArray[np.intp]  # [N], of the frame's person regions
    embeddings: Floats  # [N, width]


def degrade(frame: Frame, random: np.random.Generator) -> Frame:
    """Shrunken and compressed, and by chance blurred, grey or dark."""
    picture = frame.rgb(scaled(frame.size, int(random.uniform(110, 300)))).astype(np.float32)
    if random.random() < 0.4:
        picture = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.5, 1.2)).astype(np.float32)
    if random.random() < 0.3:
        picture = picture.mean(-1, keepdims=True).repeat(3, -1)
    if random.random() < 0.3:
        picture = picture * random.uniform(0.2, 0.5) + random.normal(5, 3, picture.shape)
    quality = cv2.IMWRITE_JPEG_QUALITY, int(random.uniform(25, 70))
    _, compressed = cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8), quality)
    pixels = np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR), np.uint8)
    return Frame(frame.index, frame.time, av.VideoFrame.from_ndarray(pixels, "rgb24"))


class Sampler:
    """Makes samples with a model's first stage, and keeps them on disk."""

    def __init__(self, model: Model, spec: SiglipSpec, views: Sequence[View]) -> None:
        """SigLIP's INT8 ranges are measured on crops from the `views`."""
        self._model, self._spec = model, spec
        chosen = views[:: max(1, len(views) // _CALIBRATION_CROPS)]
        head = (weight.numpy().tobytes() for weight in model.head.state_dict().values())
        identity = fingerprint(region_identity(model.frozen), *head, _SOURCE)
        file = cache_folder() / "samples" / fingerprint(identity, *map(_key, chosen))
        if not file.exists():
            with staged(file) as partial:
                save_file(self._calibrate(chosen), partial)
        self.ranges = load_file(file)
        self.folder = file.with_name(fingerprint(identity, crop_identity(spec, self.ranges)))

    def samples(self, views: Sequence[View], description: str) -> list[Sample]:
        if missing := [view for view in views if not (self.folder / _key(view)).exists()]:
            self._crops, lanes = self._crops, self._regions.lanes  # Started once, on this thread.
            with ThreadPoolExecutor(lanes) as threads:
                list(track(threads.map(self._store, missing), description, len(missing)))
        return [sample for view in views for sample in self._load(view)]

    @cached_property
    def _regions(self) -> RegionEngine:
        return RegionEngine(self._model.frozen)

    @cached_property
    def _crops(self) -> CropEngine:
        return CropEngine(self._spec, self.ranges)

    def _store(self, view: View) -> None:
        stored: Tensors = {}
        for number, frame in enumerate(view.frames()):
            regions, rows, crops = self._people(frame)
            if crops:
                own = {name: values.astype(np.float16) for name, values in regions.items()}
                own |= {"size": np.array(frame.size), "rows": rows}
                own |= {"crops": np.stack(list(map(self._crops, crops)))}
                stored |= {f"{number}.{name}": values for name, values in own.items()}
        with staged(self.folder / _key(view)) as partial:
            save_file(stored, partial)

    def _load(self, view: View) -> Iterator[Sample]:
        stored = load_file(self.folder / _key(view))
        for number in sorted({int(name.partition(".")[0]) for name in stored}):
            regions = {name: stored[f"{number}.{name}"] for name in Regions._fields}
            size, rows, crops = (stored[f"{number}.{name}"] for name in ("size", "rows", "crops"))
            yield Sample(view, regions, tuple(size.tolist()), rows, crops)

    @torch.no_grad()
    def _people(self, frame: Frame) -> tuple[Tensors, NDArray[np.intp], list[NDArray[np.uint8]]]:
        regions, head = self._regions(frame), self._model.head
        any_query = head.encode(
            Phrases(*torch.zeros(3, 1, self._model.frozen.spec.embedding_width))
        )
        found = first_stage(self._model, [regions], any_query)
        boxes = inside(found["person_boxes"][0] * max(frame.size), frame.size)
        rows = likely_people(found["people"][0], boxes)[:_MOST_PEOPLE]
        return regions, rows, [crop(frame.pixels, boxes[row], self._spec.side) for row in rows]

    def _calibrate(self, views: Sequence[View]) -> Tensors:
        firsts = (self._people(next(view.frames()))[2][:1] for view in track(views, "Calibrating"))
        return crop_ranges(self._spec, chain.from_iterable(firsts))


@torch.no_grad()
def first_stage(model: Model, frames: Sequence[Tensors], queries: torch.Tensor) -> Tensors:
    """The fields of `Detections` for still frames' regions, with the batch in front."""
    columns = (np.stack([frame[name] for frame in frames]) for name in Regions._fields)
    regions = Regions(*(torch.tensor(column).float() for column in columns))
    window = model.head.entry(regions.scene)[:, None]
    outputs = detect(model.head, regions, window, torch.zeros(len(frames), 1), queries)
    return {name: values.numpy() for name, values in outputs.items()}


def _key(view: View) -> str:
    example = view.example
    return fingerprint(
        stamp(example.path), repr((example.start, example.end, view.degraded, view.fps))
    )
