"""Runs graphs on the CPU with OpenVINO."""

import ctypes
import platform
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from queue import SimpleQueue
from time import monotonic

from numpy.typing import NDArray

from stream_hoi.engine.ov import core, ov
from stream_hoi.engine.precisions import split_by_precision

_MOST_LANES = 4
_CROWD_MEMORY = 0.5  # Seconds for which callers who overlapped are expected to again.
_UNUSED = 10.0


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
        self._parts = split_by_precision(graph)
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
