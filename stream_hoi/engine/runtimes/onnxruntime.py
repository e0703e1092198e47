"""Runs graphs on the CPU with ONNX Runtime, whose INT8 is fast without VNNI too."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil
from numpy.typing import NDArray

from stream_hoi.engine.runtimes.base import MAX_CPU_LANES, Runtime, Tensors
from stream_hoi.errors import EngineError
from stream_hoi.files import stamp

# Importing ONNX Runtime reports usage to its makers, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

_ERRORS_ONLY = 3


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
    def output_names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self._session().get_outputs())

    def compile(self) -> None:
        self._session()

    def release(self) -> None:
        with self._compiling:
            self._compiled = None

    def _session(self) -> ort.InferenceSession:
        with self._compiling:
            if self._compiled is None:
                if not self._file.exists() or stamp(self._file) != self._stamp:
                    raise EngineError(f"{self._file} has been replaced. Load the engine again.")
                options = ort.SessionOptions()
                options.intra_op_num_threads = self._threads
                options.log_severity_level = _ERRORS_ONLY
                options.enable_mem_pattern = False  # It would keep a plan for every input shape.
                # Between runs the cores belong to decoding and to the other graphs.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                try:
                    self._compiled = ort.InferenceSession(
                        self._file, options, ["CPUExecutionProvider"]
                    )
                except Exception as error:  # Its exceptions have no narrower base.
                    raise EngineError(f"Cannot load {self._file}: {error}") from error
            return self._compiled


def _cores() -> int:
    """Physical cores within the process's affinity. The library's own default ignores affinity."""
    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical
