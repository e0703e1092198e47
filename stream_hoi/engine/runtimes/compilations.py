"""Keeps what OpenVINO compiles of a cached engine, since reading it takes a third of the time."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stream_hoi.engine.runtimes.base import CPU_DEVICE
from stream_hoi.files import fingerprint, staged, stamp

if TYPE_CHECKING:
    import openvino as ov

SUFFIX = ".blob"

_PROCESSOR = "FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"


class Compilations:
    """Those of one ONNX file, stored beside it. It is held open, so the cache may be deleted."""

    def __init__(self, core: "ov.Core", graph: Path) -> None:
        self._core, self._graph, self._file = core, graph, graph.open("rb")
        weakref.finalize(self, self._file.close)
        processor = (core.get_property(CPU_DEVICE, name) for name in _PROCESSOR)
        build = core.get_versions(CPU_DEVICE)[CPU_DEVICE].build_number
        self._identity = stamp(graph), build, *map(str, processor)

    def read_graph(self) -> "ov.Model":
        self._file.seek(0)
        return self._core.read_model(self._file.read())

    def compile(self, part: "ov.Model", settings: Mapping[str, object]) -> "ov.CompiledModel":
        """The settings must tell the graph's parts apart."""
        file = self._graph.with_suffix(f".{fingerprint(*self._identity, str(settings))}{SUFFIX}")
        with suppress(OSError, RuntimeError):  # There is none yet, or it is damaged.
            return self._core.import_model(file.read_bytes(), CPU_DEVICE, settings)
        compiled = self._core.compile_model(part, CPU_DEVICE, settings)
        with suppress(OSError), staged(file) as partial:  # A read-only cache only costs the wait.
            partial.write_bytes(compiled.export_model().getbuffer())
        return compiled
