"""Runs the frozen networks alone, for training's features."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.cache import cached_graph, definition
from stream_hoi.engine.graphs import run_stacked
from stream_hoi.engine.runtimes.base import Floats, Runtime, Tensors
from stream_hoi.engine.runtimes.cpu import fastest_runtime, open_on_cpu
from stream_hoi.engine.runtimes.pytorch import TorchRuntime, best_device
from stream_hoi.files import fingerprint, staged
from stream_hoi.model.backbones.spec import SiglipSpec
from stream_hoi.model.networks import CropNetwork, Network, RegionNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.store import FrozenWeights
from stream_hoi.video.frame import Frame

_SOURCES = ("model/*.py", "model/backbones/*.py", "engine/export.py", "engine/quantize.py")


def region_identity(frozen: FrozenWeights) -> str:
    """Changes whenever a frame's regions could: with the weights, the backbone or the code."""
    return fingerprint(frozen.to_bytes(), frozen.spec.model_dump_json(), definition(*_SOURCES))


def crop_identity(spec: SiglipSpec, ranges: Mapping[str, NDArray]) -> str:
    """Changes whenever a crop's embedding could."""
    spans = (ranges[name].tobytes() for name in sorted(ranges))
    return fingerprint(spec.model_dump_json(), *spans, definition(*_SOURCES))


class RegionEngine:
    """Frames to regions."""

    def __init__(self, frozen: FrozenWeights) -> None:
        self._spec, blank = frozen.spec, _inputs(Patches.blank(frozen.spec))
        network, identity = partial(RegionNetwork, frozen), region_identity(frozen)
        self._runtime = _open(network, identity, blank, f"{frozen.spec.name} int8")
        self.lanes = self._runtime.lanes

    def __call__(self, frame: Frame) -> Tensors:
        """The fields of `Regions`, with no batch axis."""
        inputs = _inputs(Patches.of(frame.scaled(self._spec.canvas), self._spec))
        return run_stacked(self._runtime, [inputs], RegionNetwork.output_names)[0]


class CropEngine:
    """Crops to their embeddings."""

    def __init__(self, spec: SiglipSpec, ranges: Mapping[str, NDArray]) -> None:
        blank: Tensors = {"crops": np.zeros((spec.side, spec.side, 3), np.uint8)}
        network, identity = partial(CropNetwork, spec, ranges), crop_identity(spec, ranges)
        self._runtime = _open(network, identity, blank, f"{spec.repository} int8")

    def __call__(self, crop: NDArray[np.uint8]) -> Floats:
        return self._runtime({"crops": crop[None]}, ["embeddings"])["embeddings"][0]


def _inputs(patches: Patches) -> Tensors:
    return {"patches": patches.pixels, "positions": patches.positions}


def _open(network: Callable[..., Network], identity: str, blank: Tensors, workload: str) -> Runtime:
    """Features come from the runtime that will serve: FP16 on a GPU, INT8 on a CPU."""
    if (device := best_device()).type == "cuda":
        return TorchRuntime(network(half=True), device)
    file = cached_graph("features.onnx", identity, partial(_build, network))
    name = fastest_runtime(file, lambda r: run_stacked(r, [blank], r.output_names), workload)
    runtime = open_on_cpu(name, file)
    runtime.expect_streams(runtime.lanes)
    return runtime


def _build(make: Callable[[], Network], output: Path) -> None:
    # Their own imports take seconds.
    from stream_hoi.engine.export import export
    from stream_hoi.engine.quantize import quantize

    network = make()
    with staged(output) as file:
        file.write_bytes(quantize(export(network), network.ranges).SerializeToString())
