"""Runs a TensorRT plan with pinned buffers and asynchronous copies."""

import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from numpy.typing import NDArray

from stream_hoi.engine.manifest import Manifest, rebuild
from stream_hoi.engine.runtimes import cuda, plan
from stream_hoi.engine.runtimes.base import GPU_LANES, Runtime, Tensors
from stream_hoi.engine.runtimes.compatibility import tensorrt_problem
from stream_hoi.errors import EngineError
from stream_hoi.files import cache_folder, fingerprint, staged


class TensorRtRuntime(Runtime):
    """A loaded plan. Its device memory is freed when it is dropped, on whichever thread."""

    lanes = GPU_LANES

    def __init__(self, path: Path, built: Manifest) -> None:
        cuda.require_gpu(f"The plan {path}")
        name = built.builder.split()[0]
        trt = plan.library(name)
        if problem := tensorrt_problem(trt):
            raise EngineError(f"Cannot run {path}: {problem}")
        self._device = cuda.Device()
        self._idle: SimpleQueue[_Lane] = SimpleQueue()
        self._kernels: _KernelCache | None = None
        parents: list[Any] = []
        weakref.finalize(self, _free, self._device, self._idle, parents).atexit = False
        with self._device.current():
            loader = trt.Runtime(plan.logger(trt))
            engine = loader.deserialize_cuda_engine(path.read_bytes())
            parents += loader, engine
            if engine is None:
                raise EngineError(
                    f"{path} was built by {built.builder} and does not load in "
                    f"{plan.describe_library(name)} on this {cuda.gpu_name()}: "
                    f"{plan.logger(trt).last_error} A plan fits one version and one kind of GPU: "
                    f"{rebuild(path)}."
                )
            self._output_names = _tensor_names(engine, trt.TensorIOMode.OUTPUT)
            settings = []
            if name == plan.RTX:
                self._kernels = _KernelCache(trt, engine, built, path)
                settings.append(self._kernels.config)
            for _ in range(self.lanes):
                context = engine.create_execution_context(*settings)
                self._idle.put(_Lane(trt, engine, context, self._device))

    @property
    def output_names(self) -> tuple[str, ...]:
        """In the plan's own order, which TensorRT does not promise to be the graph's."""
        return self._output_names

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        """Only the outputs that are named are copied from the device."""
        if missing := [name for name in outputs if name not in self._output_names]:
            raise EngineError(f"The plan has no output {', '.join(missing)}. Build it again.")
        lane = self._idle.get()
        try:
            with self._device.current():
                results = lane.run(inputs, outputs)
                if self._kernels:
                    self._kernels.keep()
                return results
        finally:
            self._idle.put(lane)


def _tensor_names(engine: Any, mode: Any) -> tuple[str, ...]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return tuple(name for name in names if engine.get_tensor_mode(name) == mode)


def _free(device: cuda.Device, lanes: "SimpleQueue[_Lane]", parents: list[Any]) -> None:
    """Each of TensorRT's objects has to go before the one that made it."""
    with device.current():
        while not lanes.empty():
            lanes.get().free()
        while parents:
            parents.pop()


class _Lane:
    """An execution context with its own stream and buffers, for one thread at a time."""

    def __init__(self, trt: Any, engine: Any, context: Any, device: cuda.Device) -> None:
        self._log, self._context = plan.logger(trt), context
        self._check(context is not None, "make an execution context")
        self._stream = device.stream()
        self._queries: NDArray | None = None

        def buffers(mode: Any) -> dict[str, cuda.Buffer]:
            return {
                name: cuda.Buffer(device, self._stream, trt.nptype(engine.get_tensor_dtype(name)))
                for name in _tensor_names(engine, mode)
            }

        self._inputs = buffers(trt.TensorIOMode.INPUT)
        self._outputs = buffers(trt.TensorIOMode.OUTPUT)

    def run(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        context = self._context
        for name, buffer in self._inputs.items():
            values = inputs[name]
            if values is not self._queries:  # Those seldom change, and stay on the device.
                if name == "queries":
                    self._queries = None  # Until the new ones are there.
                self._check(context.set_input_shape(name, values.shape), f"take {values.shape}")
                self._bind(name, buffer, values.shape)
                buffer.upload(values)
                if name == "queries":
                    self._queries = values
        for name, buffer in self._outputs.items():
            self._bind(name, buffer, tuple(context.get_tensor_shape(name)))
        self._check(context.execute_async_v3(self._stream.handle), "run the plan")
        for name in outputs:
            self._outputs[name].download()
        self._stream.synchronize()
        return {name: self._outputs[name].host.copy() for name in outputs}

    def free(self) -> None:
        self._context = self._stream = None
        for buffer in (*self._inputs.values(), *self._outputs.values()):
            buffer.free()

    def _bind(self, name: str, buffer: cuda.Buffer, shape: tuple[int, ...]) -> None:
        self._check(self._context.set_tensor_address(name, buffer.resize(shape)), f"bind {name}")

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise EngineError(f"TensorRT could not {action}: {self._log.last_error}")


class _KernelCache:
    """TensorRT-RTX compiles kernels at first use. Keeping them spares the next start that wait."""

    def __init__(self, trt: Any, engine: Any, built: Manifest, path: Path) -> None:
        key = fingerprint(built.model_dump_json(), path.name, cuda.gpu_name() or "")
        self._file = cache_folder() / "kernels" / key
        self._runs = 0
        self.config = engine.create_runtime_config()
        self.config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self._cache = self.config.create_runtime_cache()
        if self._file.exists():
            self._cache.deserialize(self._file.read_bytes())  # A stale one is ignored.
        self.config.set_runtime_cache(self._cache)

    def keep(self) -> None:
        """Save after the first run, and again once kernels for the usual shapes have been made."""
        self._runs += 1
        if self._runs in (1, 1000):
            with staged(self._file) as partial:
                partial.write_bytes(self._cache.serialize())
