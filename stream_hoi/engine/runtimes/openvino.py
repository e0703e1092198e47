"""Runs graphs with OpenVINO, on the CPU or on a device that the user names."""

import os
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.manifest import LOW_PRECISION_END
from stream_hoi.engine.runtimes.base import (
    CPU_DEVICE,
    GPU_LANES,
    MAX_CPU_LANES,
    Runtime,
    Tensors,
    trim_heap,
)
from stream_hoi.engine.runtimes.compilations import Compilations
from stream_hoi.errors import EngineError
from stream_hoi.files import engine_cache

# Importing OpenVINO reports usage to its makers, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

# Streams share oneDNN's cache of kernels. If two meet a new shape at once, one of them may keep a
# kernel that gives wrong numbers, as a linear layer with a GELU does in OpenVINO 2026.5.
os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "0"

import openvino as ov  # noqa: E402

# Its first call gives up the GIL while it holds a C++ lock, so two first runs at once deadlock.
ov.Type.f32.to_dtype()

_PRECISION = "INFERENCE_PRECISION_HINT"
_AUTO = "AUTO"
_SHAPES_KEPT = 1024
_RUNS_ALONE = 100  # Before a lone stream gets all the cores back, since others may come and go.

Settings = dict[str, object]
Lane = list["_Subgraph"]
"""The buffers for one run at a time of all of a graph."""


@cache
def core() -> ov.Core:
    return ov.Core()


def check_device(device: str) -> None:
    """Raise unless OpenVINO has it. `GPU` is the first of `GPU.0` and `GPU.1`."""
    found = core().available_devices
    known = {*found, *(name.partition(".")[0] for name in found)}
    known |= {f"{name}.0" for name in found if name != CPU_DEVICE and "." not in name}
    if device not in {*known, _AUTO}:
        raise EngineError(
            f"OpenVINO finds no device {device}. It has {', '.join(found)} and {_AUTO}. An Intel "
            "GPU or NPU needs its driver, and on Linux a user in the group 'render'."
        )


class OpenVinoRuntime(Runtime):
    """It holds the graph from the start, so the file may be replaced while it runs.

    Several streams are served faster by a share of the cores each than by all of them in turn.
    OpenVINO fixes the shares as it compiles, so it compiles again when a second stream comes. Only
    one compilation is kept, since each has its own copy of the weights.
    """

    def __init__(self, graph: Path | ov.Model, threads: int = 0, device: str = CPU_DEVICE) -> None:
        """With no number of `threads` it uses every core."""
        model = core().read_model(graph) if isinstance(graph, Path) else graph
        self._output_names = tuple(port.any_name for port in model.outputs)
        self._device, self._threads, self._stored = device, threads, None
        if device == CPU_DEVICE:
            self.lanes = min(core().get_property(device, "RANGE_FOR_STREAMS")[1], MAX_CPU_LANES)
            self._parts = _split_by_precision(model)
            if isinstance(graph, Path) and graph.is_relative_to(engine_cache()) and not threads:
                self._stored = Compilations(core(), graph)
        else:  # A GPU would otherwise compute boxes and scores in float16.
            self.lanes, self._parts = GPU_LANES, [(model, {"EXECUTION_MODE_HINT": "ACCURACY"})]
        self._streams, self._runs_alone = 1, _RUNS_ALONE
        self._idle: SimpleQueue[Lane] | None = None
        self._shares = 0
        self._compiling = threading.Lock()

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        values, idle = dict(inputs), self._idle_lanes()
        self._runs_alone = 0 if self._streams > 1 else self._runs_alone + 1
        lane = idle.get()
        try:
            for subgraph in lane:
                values |= subgraph.run(values)
            return {name: values[name].copy() for name in outputs}
        finally:
            idle.put(lane)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._output_names

    def compile(self) -> None:
        self._idle_lanes()

    def expect_streams(self, count: int) -> None:
        self._streams = count

    def _idle_lanes(self) -> SimpleQueue[Lane]:
        with self._compiling:
            alone = self._streams <= 1 and self._runs_alone >= _RUNS_ALONE
            shares = 1 if alone and self._device == CPU_DEVICE else self.lanes
            if self._idle is None or shares != self._shares:
                self._idle = None  # A run that has begun keeps its own lane until it ends.
                self._idle, self._shares = self._compile(shares), shares
                trim_heap()
            return self._idle

    def _compile(self, shares: int) -> SimpleQueue[Lane]:
        on_cpu: Settings = {
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": shares,
        }
        settings = on_cpu if self._device == CPU_DEVICE else {}
        try:
            compiled = self._compile_parts(settings)
        except RuntimeError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise EngineError(f"OpenVINO cannot compile for {self._device}: {cause}") from error
        idle: SimpleQueue[Lane] = SimpleQueue()
        for _ in range(shares):
            idle.put([_Subgraph(*each) for each in compiled])
        return idle

    def _compile_parts(self, shared: Settings) -> list[tuple[ov.Model, ov.CompiledModel]]:
        if self._stored is None:
            return [
                (part, core().compile_model(part, self._device, shared | own))
                for part, own in self._parts
            ]
        # A stored compilation shares no weights with the graph, so that is let go.
        parts, self._parts = self._parts or _split_by_precision(self._stored.read_graph()), []
        return [(part, self._stored.compile(part, shared | own)) for part, own in parts]


class _Subgraph:
    """An inference request for the part of a graph that has one precision."""

    def __init__(self, graph: ov.Model, compiled: ov.CompiledModel) -> None:
        self._inputs = {port.any_name: port.element_type for port in graph.inputs}
        self._outputs = [port.names for port in graph.outputs]
        self._request = compiled.create_infer_request()
        self._shapes: deque[int] = deque(maxlen=_SHAPES_KEPT)

    def run(self, values: Mapping[str, NDArray]) -> Tensors:
        """The arrays returned are overwritten by the next run."""
        inputs = [_shared(values[name], kind) for name, kind in self._inputs.items()]
        outputs = self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        if (shapes := hash(tuple(values[name].shape for name in self._inputs))) not in self._shapes:
            self._shapes.append(shapes)
            trim_heap()  # Making the kernels for a new shape leaves 20 MB of holes.
        return {
            name: value
            for names, value in zip(self._outputs, outputs, strict=True)
            for name in names
        }


def _shared(values: NDArray, kind: ov.Type) -> NDArray | ov.Tensor:
    """NumPy has no bfloat16, so its bits travel as float16. OpenVINO would copy them."""
    return ov.Tensor(values, ov.Shape(values.shape), kind) if kind == ov.Type.bf16 else values


def _split_by_precision(graph: ov.Model) -> list[tuple[ov.Model, Settings]]:
    """The backbone in bfloat16 and the head in float32, on a processor that has both.

    OpenVINO takes one float precision for a whole graph, so two precisions need two graphs.
    """
    ports = (port for node in graph.get_ops() for port in node.outputs())
    end = next((port for port in ports if LOW_PRECISION_END in port.names), None)
    if end is None or "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return [(graph, {_PRECISION: "f32"})]
    handover = ov.opset13.parameter(end.partial_shape, end.element_type, name=LOW_PRECISION_END)
    for consumer in end.get_target_inputs():
        consumer.replace_source_output(handover.output(0))
    late = [result for result in graph.get_results() if handover in _parameters([result])]
    early = [ov.opset13.result(end), *(r for r in graph.get_results() if r not in late)]
    return [
        (_without_float16(ov.Model(early, _parameters(early))), {_PRECISION: "bf16"}),
        (ov.Model(late, _parameters(late)), {_PRECISION: "f32"}),
    ]


def _without_float16(graph: ov.Model) -> ov.Model:
    """Cached keys and values only ever go back into this graph, so they need not be converted."""
    for parameter in graph.get_parameters():
        if parameter.element_type == ov.Type.f16:
            parameter.set_element_type(ov.Type.bf16)
    for result in graph.get_results():
        if result.get_element_type() == ov.Type.f16:
            result.input_value(0).get_node().set_attribute("destination_type", "bf16")
    graph.validate_nodes_and_infer_types()
    return graph


def _parameters(results: list[ov.op.Result]) -> list[ov.op.Parameter]:
    """The graph inputs that the results depend on."""
    seen: dict[str, ov.Node] = {}
    waiting: list[ov.Node] = list(results)
    while waiting:
        if (node := waiting.pop()).name not in seen:
            seen[node.name] = node
            waiting.extend(port.get_node() for port in node.input_values())
    return [node for node in seen.values() if isinstance(node, ov.op.Parameter)]


def convert_to_ir(graph: bytes, output: Path) -> None:
    """Write an ONNX graph in OpenVINO's own format: `output` and a `.bin` beside it."""
    ov.save_model(core().read_model(graph), output, compress_to_fp16=False)


def read_without_saturation(file: Path) -> ov.Model:
    """Read a graph whose weights may use all 8 bits, halving them where sums would overflow."""
    graph, ops = core().read_model(file), ov.opset13
    if not _saturates():
        return graph
    for node in graph.get_ops():
        if isinstance(node, ov.op.Constant) and node.get_element_type() == ov.Type.i8:
            weights = node.get_data()
            if weights.max() > 64 or weights.min() < -64:
                (widened,) = (port.get_node() for port in node.output(0).get_target_inputs())
                (scaled,) = (port.get_node() for port in widened.output(0).get_target_inputs())
                steps = scaled.input_value(1).get_node()
                ov.utils.replace_node(node, ops.constant(np.round(weights / 2).astype(np.int8)))
                scaled.input(1).replace_source_output(ops.constant(2 * steps.get_data()).output(0))
    return graph


@cache
def _saturates() -> bool:
    """Whether this processor adds INT8 products in 16 bits, as those without VNNI do."""
    ops, ones = ov.opset13, np.ones((1, 64, 64), np.float32)
    source = ops.parameter(ones.shape, np.float32, name="ones")
    bounds = 2 * [np.float32(0), np.float32(1)]
    largest = ops.convert(ops.constant(np.full((64, 64), 127, np.int8)), np.float32)
    weights = ops.multiply(largest, np.full((64, 1), 1 / 127, np.float32))
    product = ops.matmul(ops.fake_quantize(source, *bounds, levels=256), weights, False, True)
    product.output(0).set_names({"sums"})
    sums = OpenVinoRuntime(ov.Model([product], [source]))({"ones": ones}, ["sums"])["sums"]
    return not np.allclose(sums, 64, rtol=0.01)
