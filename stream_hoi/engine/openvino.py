"""Runs graphs on the CPU with OpenVINO."""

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


@cache
def core() -> ov.Core:
    return ov.Core()


def lanes() -> int:
    """How many frames the processor is shared among, when there are that many."""
    return min(core().get_property("CPU", "RANGE_FOR_STREAMS")[1], _MOST_LANES)


class OpenVinoRuntime:
    """One caller gets all the cores. Several each get a share, which wastes less of them."""

    def __init__(self, graph: ov.Model) -> None:
        self._outputs = [_name(port, index) for index, port in enumerate(graph.outputs)]
        self._parts = _split(graph)
        self._pools = {1: self._compile(1)}
        self._callers, self._crowded_until = 0, 0.0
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
            if self._callers > 1:
                self._crowded_until = monotonic() + _CROWD_MEMORY
            shares = lanes() if monotonic() < self._crowded_until else 1
            if shares not in self._pools:
                self._pools[shares] = self._compile(shares)
        stages = self._pools[shares].get()
        try:
            yield stages
        finally:
            self._pools[shares].put(stages)
            with self._lock:
                self._callers -= 1

    def _compile(self, shares: int) -> SimpleQueue[list["_Stage"]]:
        settings = {"ENABLE_CPU_PINNING": False, "NUM_STREAMS": shares}
        compiled = [
            core().compile_model(part, "CPU", settings | {"INFERENCE_PRECISION_HINT": precision})
            for part, precision in self._parts
        ]
        idle: SimpleQueue[list[_Stage]] = SimpleQueue()
        for _ in range(shares):
            idle.put(list(map(_Stage, (part for part, _ in self._parts), compiled)))
        return idle


class _Stage:
    def __init__(self, graph: ov.Model, compiled: ov.CompiledModel) -> None:
        self._inputs = [port.any_name for port in graph.inputs]
        self._outputs = [port.names for port in graph.outputs]
        self._request = compiled.create_infer_request()

    def run(self, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The arrays returned are overwritten by the next run."""
        inputs = [values[name] for name in self._inputs]
        outputs = self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        return {
            n: value for names, value in zip(self._outputs, outputs, strict=True) for n in names
        }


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
    return [(ov.Model(early, _sources(early)), "bf16"), (ov.Model(late, _sources(late)), "f32")]


def _sources(results: list[ov.op.Result]) -> list[ov.op.Parameter]:
    """The graph inputs that the results depend on."""
    seen: dict[str, ov.Node] = {}
    waiting: list[ov.Node] = list(results)
    while waiting:
        if (node := waiting.pop()).name not in seen:
            seen[node.name] = node
            waiting.extend(port.get_node() for port in node.input_values())
    return [node for node in seen.values() if isinstance(node, ov.op.Parameter)]
