"""Opens a graph on a CPU runtime, and finds out which of them is the faster here."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np

from stream_hoi.engine.runtimes.base import Runtime, trim_heap
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.progress import console

CPU_RUNTIMES = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
"""The title of each, by the name of its package."""

Trial = Callable[[Runtime], object]
"""Runs a graph once on a typical input."""

_TRIALS = 2


def open_on_cpu(runtime: str, file: Path, threads: int = 0) -> Runtime:
    """Only the library that is asked for is imported."""
    if runtime == "openvino":
        from stream_hoi.engine.runtimes.openvino import OpenVinoRuntime

        return OpenVinoRuntime(file, threads)
    from stream_hoi.engine.runtimes.onnxruntime import OnnxRuntime

    return OnnxRuntime(file, threads)


def fastest_runtime(file: Path, trial: Trial, workload: str) -> str:
    """The runtime that takes least time for a graph. It is timed once for each kind of `workload`.

    The answer is remembered for this kind of processor and these versions of the libraries.
    """
    features = np.show_config(mode="dicts")["SIMD Extensions"]
    machine = str(features), *map(version, CPU_RUNTIMES)
    record = cache_folder() / "runtimes" / fingerprint(workload, *machine)
    with suppress(OSError):
        if (remembered := record.read_text("utf-8")) in CPU_RUNTIMES:
            return remembered
    console.print("Finding the fastest runtime for this processor. This is done once.")
    fastest = min(CPU_RUNTIMES, key=lambda name: _seconds(open_on_cpu(name, file, 1), trial))
    trim_heap()
    with suppress(OSError), staged(record) as partial:  # A read-only cache only costs the wait.
        partial.write_text(fastest, "utf-8")
    return fastest


def _seconds(runtime: Runtime, trial: Trial) -> float:
    """Processor time of one run. On one thread, other work on the machine does not add to it."""
    times = []
    for _ in range(1 + _TRIALS):  # The first compiles.
        began = time.process_time()
        trial(runtime)
        times.append(time.process_time() - began)
    return min(times)
