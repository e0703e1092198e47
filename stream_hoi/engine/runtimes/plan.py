"""Compiles an ONNX graph to a TensorRT plan, with either `tensorrt` or `tensorrt_rtx`."""

import platform
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_hoi.engine.manifest import MAX_BATCH_QUERIES, Manifest
from stream_hoi.engine.runtimes import cuda
from stream_hoi.errors import EngineError
from stream_hoi.extras import install_line
from stream_hoi.model.patches import MIN_ROWS
from stream_hoi.model.taught import ENTRIES
from stream_hoi.queries import MAX_QUERIES

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

RTX = "tensorrt_rtx"
_LIBRARIES = ("tensorrt", RTX)
_USUAL_QUERIES, _USUAL_TAUGHT = 64, 4


def is_installed() -> bool:
    return any(map(find_spec, _LIBRARIES))


def library(name: str | None = None) -> Any:
    """The named library, or the one to build with. Only TensorRT-RTX builds without a GPU."""
    order = [name] if name else _LIBRARIES if cuda.gpu_name() else _LIBRARIES[::-1]
    if found := next(filter(find_spec, order), None):
        return import_module(found)
    if "tegra" in platform.release():
        raise EngineError(
            "TensorRT is not installed for this Python, and pip has none for a Jetson. "
            "Use JetPack's, which docs/gpu.md describes, or run on the CPU."
        )
    line = install_line(order[0].replace("_", "-"))
    raise EngineError(f"TensorRT is not installed. Install it with: {line}")


def describe_library(name: str | None = None) -> str:
    trt = library(name)
    return f"{trt.__name__} {trt.__version__}"


@cache
def logger(trt: Any) -> Any:
    """TensorRT answers a failure with None or False, and tells only its one logger why."""

    class Recorder(trt.ILogger):
        last_error = ""

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                self.last_error = message

    return Recorder()


def compile_plan(graph: "ModelProto", output: Path, built: Manifest) -> None:
    """The plan's precision is the graph's own."""
    trt = library()
    if trt.__name__ != RTX and cuda.gpu_name() is None:
        raise EngineError(
            "The tensorrt package builds only on an NVIDIA GPU, and none is here. "
            "Build where the plan will run, or run 'pip install tensorrt-rtx'."
        )
    log = logger(trt)
    builder = trt.Builder(log)
    # TensorRT 10 has to be told what later versions always do.
    typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if typed is None else 1 << int(typed))
    parser = trt.OnnxParser(network, log)
    if not parser.parse(graph.SerializeToString()):
        raise EngineError(f"TensorRT cannot read the graph: {parser.get_error(0)}")

    shapes = builder.create_optimization_profile()
    for tensor in graph.graph.input:
        shapes.set_shape(tensor.name, *_bounds(tensor, built))
    config = builder.create_builder_config()
    config.add_optimization_profile(shapes)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise EngineError(f"TensorRT cannot build the plan: {log.last_error}")
    output.write_bytes(plan)


def _bounds(tensor: "ValueInfoProto", built: Manifest) -> list[tuple[int, ...]]:
    """An input's smallest, usual and largest shape. The usual frame is 16:9."""
    side, most = built.size // built.config.backbone.patch, built.profile.max_batch
    dynamic = {
        "batch": (1, max(1, most // 2), most),
        "patches": (MIN_ROWS * side, -(-side * 9 // 16) * side, side * side),
        "queries": (1, _USUAL_QUERIES, MAX_BATCH_QUERIES),
        "entries": (1, ENTRIES, ENTRIES),
        "phrases": (1, _USUAL_TAUGHT, MAX_QUERIES),
    }
    axes = tensor.type.tensor_type.shape.dim
    return [
        tuple(dynamic[axis.dim_param][bound] if axis.dim_param else axis.dim_value for axis in axes)
        for bound in range(3)
    ]
