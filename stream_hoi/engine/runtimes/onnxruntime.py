"""Runs graphs on the CPU with ONNX Runtime, whose INT8 is fast without VNNI too."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil
from numpy.typing import NDArray

from stream_hoi.engine.runtimes.base import MAX_CPU_LANES, Runtime, Tensors, trim_heap
from stream_hoi.errors import EngineError
from stream_hoi.files import stamp

# Importing ONNX Runtime reports usage to its makers, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

_ERRORS_ONLY = 3
_IDLE = 2.0  # Seconds. Opening a mapped graph again takes about a tenth of one.


class OnnxRuntime(Runtime):
    """An inference session, which reads its file at first use. Its callers share its threads."""

    def __init__(self, file: Path, threads: int = 0) -> None:
        """With no number of `threads` it uses every core that this process may."""
        self._threads = threads or _cores()
        self.lanes = min(self._threads, MAX_CPU_LANES)
        self._file, self._stamp = file, stamp(file)
        self._compiled: ort.InferenceSession | None = None
        self._compiling = threading.Lock()

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        return dict(zip(outputs, self._session().run(list(outputs), dict(inputs)), strict=True))

    @property
    def live_lanes(self) -> int:
        """Half as many runs each get twice the threads, and end sooner."""
        return max(1, self.lanes // 2)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self._session().get_outputs())

    def compile(self) -> None:
        self._session()

    def _session(self) -> ort.InferenceSession:
        with self._compiling:
            if self._compiled is None:
                self._compiled = self._new_session()
                trim_heap()
            return self._compiled

    def _new_session(self) -> ort.InferenceSession:
        if not self._file.exists() or stamp(self._file) != self._stamp:
            raise EngineError(f"{self._file} has been replaced. Load the engine again.")
        try:
            return ort.InferenceSession(self._file, self._options(), ["CPUExecutionProvider"])
        except Exception as error:  # Its exceptions have no narrower base.
            raise EngineError(f"Cannot load {self._file}: {error}") from error

    def _options(self) -> ort.SessionOptions:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = _ERRORS_ONLY
        options.enable_mem_pattern = False  # It would keep a plan for every input shape.
        # Between runs the cores belong to decoding and to the other graphs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return options


class MappedRuntime(OnnxRuntime):
    """For a large graph that runs seldom. Its weights stay in their file, which is mapped.

    The session is closed when idle, which takes the pages that it has read out of memory. A spare
    one holds the files, and runs only if they have been replaced since.
    """

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._spare = super()._new_session()
        self._timer: threading.Timer | None = None

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        if self._timer:
            self._timer.cancel()
        results = super().__call__(inputs, outputs)
        self._timer = timer = threading.Timer(_IDLE, self._close)
        timer.daemon = True
        timer.start()
        return results

    def _close(self) -> None:
        with self._compiling:
            self._compiled = None
        trim_heap()

    def _new_session(self) -> ort.InferenceSession:
        try:
            return super()._new_session()
        except EngineError:
            return self._spare

    def _options(self) -> ort.SessionOptions:
        """Each float16 weight is widened as it is needed. An optimiser would keep them all."""
        options = super()._options()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        return options


def _cores() -> int:
    """Physical cores within the process's affinity. The library's own default ignores affinity."""
    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical
