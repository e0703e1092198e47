"""Runs graphs on the CPU with ONNX Runtime, whose INT8 is fast without VNNI too."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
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


class OnnxRuntime(Runtime):
    """An inference session, which reads its file at first use. Its callers share its threads."""

    def __init__(self, file: Path, threads: int = 0, *, mapped: bool = False) -> None:
        """With no number of `threads` it uses every core that this process may.

        A `mapped` graph reads its weights from their file at each run, and keeps no buffers. That
        suits one that runs seldom: it starts at once, and takes a fraction of the memory.
        """
        self._mapped = mapped
        self._threads = threads or _cores()
        self.lanes = min(self._threads, MAX_CPU_LANES)
        self._file, self._stamp = file, stamp(file)
        self._compiled: ort.InferenceSession | None = None
        self._compiling = threading.Lock()

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        return dict(zip(outputs, self._session().run(list(outputs), dict(inputs)), strict=True))

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self._session().get_outputs())

    def compile(self) -> None:
        self._session()

    def release(self) -> None:
        """A new session has touched none of the mapped weights. It holds its files, as this did."""
        with self._compiling, suppress(EngineError):  # The old one stays if the file has gone.
            self._compiled = self._new_session()
        trim_heap()

    def _session(self) -> ort.InferenceSession:
        with self._compiling:
            if self._compiled is None:
                self._compiled = self._new_session()
                trim_heap()
            return self._compiled

    def _new_session(self) -> ort.InferenceSession:
        if not self._file.exists() or stamp(self._file) != self._stamp:
            raise EngineError(f"{self._file} has been replaced. Load the engine again.")
        options, skipped = ort.SessionOptions(), []
        options.intra_op_num_threads = self._threads
        options.log_severity_level = _ERRORS_ONLY
        options.enable_mem_pattern = False  # It would keep a plan for every input shape.
        # Between runs the cores belong to decoding and to the other graphs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self._mapped:
            options.enable_cpu_mem_arena = False
            options.add_session_config_entry("session.disable_prepacking", "1")
            skipped = ["ConstantFolding"]
        try:
            return ort.InferenceSession(
                self._file, options, ["CPUExecutionProvider"], disabled_optimizers=skipped
            )
        except Exception as error:  # Its exceptions have no narrower base.
            raise EngineError(f"Cannot load {self._file}: {error}") from error


def _cores() -> int:
    """Physical cores within the process's affinity. The library's own default ignores affinity."""
    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical
