"""Runs the frozen half of a model alone, for training's features."""

from functools import partial
from pathlib import Path

from numpy.typing import NDArray

from stream_hoi.engine.cache import cached_graph, definition
from stream_hoi.engine.openvino import OpenVinoRuntime, lanes
from stream_hoi.engine.ov import core, ov
from stream_hoi.engine.pytorch import TorchRuntime, best_device
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtime import Runtime
from stream_hoi.files import fingerprint, staged
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.video.frame import Frame


def region_identity(frozen: FrozenWeights) -> str:
    """Changes whenever a frame's regions could: with the weights, the backbone or the code."""
    return fingerprint(frozen.to_bytes(), definition())


class RegionEngine:
    """Frames to regions, on the runtime that will serve them: FP16 on a GPU, INT8 on a CPU."""

    def __init__(self, frozen: FrozenWeights) -> None:
        self.lanes = lanes()
        self._runtime: Runtime
        if (device := best_device()).type == "cuda":
            self._runtime = TorchRuntime(frozen.region_encoder(half=True), device)
        else:
            make = partial(_quantize, frozen)
            graph = cached_graph("backbone.xml", fingerprint(frozen.to_bytes()), make)
            self._runtime = OpenVinoRuntime(core().read_model(graph))

    def __call__(self, frame: Frame) -> dict[str, NDArray]:
        """The fields of `Regions`, with no batch axis."""
        patches = frame.patches()
        inputs = {"patches": patches.pixels[None], "positions": patches.positions[None]}
        outputs = zip(Regions._fields, self._runtime(inputs), strict=True)
        return {name: values[0] for name, values in outputs}


def _quantize(frozen: FrozenWeights, output: Path) -> None:
    from stream_hoi.engine import export  # Its own imports take seconds.

    graph = export.to_openvino(export.export_perception(frozen.region_encoder()))
    ranges = {name: span.numpy() for name, span in frozen.ranges.items()}
    with staged(output) as file:
        ov.save_model(quantize(graph, ranges), file, compress_to_fp16=False)
