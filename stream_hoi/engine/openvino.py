"""Runs graphs on the CPU with OpenVINO."""

import ctypes
import platform
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from time import monotonic

from numpy.typing import NDArray

# Importing OpenVINO reports usage to its makers, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

__all__ = ["LOW_PRECISION_END", "OpenVinoRuntime", "core", "lanes", "ov"]

LOW_PRECISION_END = "encoded"
"""Up to a tensor of this name, a graph may run in bfloat16. Boxes and scores need float32."""

_MOST_LANES = 4
_CROWD_MEMORY = 0.5  # Seconds for which callers who overlapped are expected to again.
_UNUSED = 10.0


@cache
def core() -> ov.Core:
    return ov.Core()


def lanes() -> int:
    """How many frames the processor is shared among, when there are that many."""
    return min(core().get_property("CPU", "RANGE_FOR_STREAMS")[1], _MOST_LANES)


class OpenVinoRuntime:
    """One caller gets all the cores. Several each get a share, which wastes less of them.

    Each way takes a compiled copy of the graph. One is compiled while the other serves, and is
    dropped when it has gone unused.
    """

    def __init__(self, graph: ov.Model) -> None:
        self._outputs = [_name(port, index) for index, port in enumerate(graph.outputs)]
        self._parts = _split(graph)
        self._pools = {1: self._compile(1)}
        self._wanted_at = {1: monotonic()}
        self._callers, self._crowded_until, self._tidied_at = 0, 0.0, monotonic()
        self._lock = threading.Lock()

    def __call__(self, inputs: Mapping[str, NDArray], count: int | None = None) -> list[NDArray]:
        values = dict(inputs)
        with self._lane() as stages:
            for stage in stages:
                values |= stage.run(values)
            return [values[name].copy() for name in self._outputs[:count]]

    @contextmanager
    def _lane(self) -> Iterator[list["_Stage"]]:
        with self._lock:
            self._callers += 1
            pool = self._choose(monotonic())
        stages = pool.get()
        try:
            yield stages
        finally:
            pool.put(stages)
            with self._lock:
                self._callers -= 1

    def _choose(self, now: float) -> "_Pool":
        if self._callers > 1:
            self._crowded_until = now + _CROWD_MEMORY
        shares = lanes() if now < self._crowded_until else 1
        if shares not in self._wanted_at:
            threading.Thread(target=self._add, args=[shares], name="compile", daemon=False).start()
        self._wanted_at[shares] = now
        if shares not in self._pools:
            return next(iter(self._pools.values()))
        if now - self._tidied_at > _UNUSED / 2:
            self._tidied_at = now
            for unused in [n for n in self._pools if now - self._wanted_at[n] > _UNUSED]:
                del self._pools[unused], self._wanted_at[unused]
            _give_memory_back()
        return self._pools[shares]

    def _add(self, shares: int) -> None:
        pool = self._compile(shares)
        with self._lock:
            self._pools[shares] = pool

    def _compile(self, shares: int) -> "_Pool":
        settings = {"ENABLE_CPU_PINNING": False, "NUM_STREAMS": shares}
        compiled = [
            core().compile_model(part, "CPU", settings | {"INFERENCE_PRECISION_HINT": precision})
            for part, precision in self._parts
        ]
        idle = _Pool()
        for _ in range(shares):
            idle.put(list(map(_Stage, (part for part, _ in self._parts), compiled)))
        return idle


class _Stage:
    def __init__(self, graph: ov.Model, compiled: ov.CompiledModel) -> None:
        self._inputs = {port.any_name: port.element_type for port in graph.inputs}
        self._outputs = [port.names for port in graph.outputs]
        self._request = compiled.create_infer_request()

    def run(self, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The arrays returned are overwritten by the next run."""
        inputs = [_shared(values[name], kind) for name, kind in self._inputs.items()]
        outputs = self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        return {
            n: value for names, value in zip(self._outputs, outputs, strict=True) for n in names
        }


_Pool = SimpleQueue[list[_Stage]]


def _give_memory_back() -> None:
    """glibc keeps what each thread has freed, which is 40 MB for each camera."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _shared(values: NDArray, kind: ov.Type) -> NDArray | ov.Tensor:
    """NumPy has no bfloat16, so its bits travel as float16. OpenVINO would copy them."""
    return ov.Tensor(values, ov.Shape(values.shape), kind) if kind == ov.Type.bf16 else values


def _name(port: ov.Output, index: int) -> str:
    port.add_names({name := f"output {index}"})
    return name


def _split(graph: ov.Model) -> list[tuple[ov.Model, str]]:
    """OpenVINO takes one float precision for a whole graph, so two precisions need two graphs."""
    ports = (port for node in graph.get_ops() for port in node.outputs())
    end = next((port for port in ports if LOW_PRECISION_END in port.names), None)
    if end is None or "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return [(graph, "f32")]
    handover = ov.opset13.parameter(end.partial_shape, end.element_type, name=LOW_PRECISION_END)
    for consumer in end.get_target_inputs():
        consumer.replace_source_output(handover.output(0))
    late = [result for result in graph.get_results() if handover in _sources([result])]
    early = [ov.opset13.result(end), *(r for r in graph.get_results() if r not in late)]
    return [
        (_without_float16(ov.Model(early, _sources(early))), "bf16"),
        (ov.Model(late, _sources(late)), "f32"),
    ]


def _without_float16(graph: ov.Model) -> ov.Model:
    """Kept keys and values only ever go back into this graph, so they need not be converted."""
    for parameter in graph.get_parameters():
        if parameter.element_type == ov.Type.f16:
            parameter.set_element_type(ov.Type.bf16)
    for result in graph.get_results():
        if result.get_element_type() == ov.Type.f16:
            result.input_value(0).get_node().set_attribute("destination_type", "bf16")
    graph.validate_nodes_and_infer_types()
    return graph


def _sources(results: list[ov.op.Result]) -> list[ov.op.Parameter]:
    """The graph inputs that the results depend on."""
    seen: dict[str, ov.Node] = {}
    waiting: list[ov.Node] = list(results)
    while waiting:
        if (node := waiting.pop()).name not in seen:
            seen[node.name] = node
            waiting.extend(port.get_node() for port in node.input_values())
    return [node for node in seen.values() if isinstance(node, ov.op.Parameter)]
