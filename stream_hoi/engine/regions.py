"""Runs the frozen half of a model alone, for training's features."""

from functools import partial
from pathlib import Path

from stream_hoi.engine.cache import cached_graph, definition
from stream_hoi.engine.graphs import run_stacked
from stream_hoi.engine.runtimes.base import Runtime, Tensors
from stream_hoi.engine.runtimes.cpu import fastest_runtime, open_on_cpu
from stream_hoi.engine.runtimes.pytorch import TorchRuntime, best_device
from stream_hoi.files import fingerprint, staged
from stream_hoi.model.networks import RegionNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.store import FrozenWeights
from stream_hoi.video.frame import Frame

_REGION_SOURCES = ("model/*.py", "model/backbones/*.py", "engine/export.py", "engine/quantize.py")


def region_identity(frozen: FrozenWeights) -> str:
    """Changes whenever a frame's regions could: with the weights, the backbone or the code."""
    spec = frozen.spec.model_dump_json()
    return fingerprint(frozen.to_bytes(), spec, definition(*_REGION_SOURCES))


class RegionEngine:
    """Frames to regions, on the runtime that will serve them: FP16 on a GPU, INT8 on a CPU."""

    def __init__(self, frozen: FrozenWeights) -> None:
        self._spec = frozen.spec
        self._runtime: Runtime
        if (device := best_device()).type == "cuda":
            self._runtime = TorchRuntime(RegionNetwork(frozen, half=True), device)
        else:
            file = cached_graph("regions.onnx", region_identity(frozen), partial(_build, frozen))
            trial = partial(_regions, patches=Patches.blank(self._spec))
            fastest = fastest_runtime(file, trial, workload=f"{self._spec.name} int8")
            self._runtime = open_on_cpu(fastest, file)
        self.lanes = self._runtime.lanes
        self._runtime.expect_streams(self.lanes)

    def __call__(self, frame: Frame) -> Tensors:
        """The fields of `Regions`, with no batch axis."""
        return _regions(self._runtime, Patches.of(frame.scaled(self._spec.canvas), self._spec))


def _regions(runtime: Runtime, patches: Patches) -> Tensors:
    inputs: Tensors = {"patches": patches.pixels, "positions": patches.positions}
    return run_stacked(runtime, [inputs], RegionNetwork.output_names)[0]


def _build(frozen: FrozenWeights, output: Path) -> None:
    # Their own imports take seconds.
    from stream_hoi.engine.export import export
    from stream_hoi.engine.quantize import quantize

    network = RegionNetwork(frozen)
    with staged(output) as file:
        file.write_bytes(quantize(export(network), network.ranges).SerializeToString())
