"""Opens engines of format 1, whose outputs have only the names that the exporter made up."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from numpy.typing import NDArray
from safetensors.numpy import load_file

from stream_hoi.engine.encoder import QUERY_OUTPUTS
from stream_hoi.engine.graphs import ACTIONS, DETECTOR
from stream_hoi.engine.manifest import Manifest, companion, graph_file
from stream_hoi.engine.runtimes.base import Runtime, Tensors
from stream_hoi.engine.runtimes.openvino import OpenVinoRuntime, core, read_without_saturation
from stream_hoi.engine.runtimes.tensorrt import TensorRtRuntime

_DETECTIONS = "scores objects people person_boxes object_boxes entry"
_FRESH = "fresh.attention fresh.tokens"
_REGIONS = "scene person_mask bodies features boxes embeddings offsets salience"
_ACTIONS = "objects actions boxes roles person_mask"


def open_graphs(engine: Path, manifest: Manifest) -> dict[str, Runtime]:
    outputs = _DETECTIONS.split()
    if manifest.kv_cache_shape:
        outputs += _FRESH.split()
    if not manifest.config.actions:
        return {DETECTOR.name: _Renamed(_open(engine, manifest, DETECTOR.name), outputs)}
    outputs += [f"regions.{name}" for name in _REGIONS.split()]
    return {
        DETECTOR.name: _Renamed(_open(engine, manifest, DETECTOR.name), outputs),
        ACTIONS.name: _Renamed(_open(engine, manifest, ACTIONS.name), _ACTIONS.split()),
    }


def open_query_graph(engine: Path) -> Runtime:
    return _Renamed(OpenVinoRuntime(companion(engine) / "queries.xml"), QUERY_OUTPUTS)


def _open(engine: Path, manifest: Manifest, graph: str) -> Runtime:
    file = graph_file(engine, graph)
    if file.suffix == ".plan":
        return TensorRtRuntime(file, manifest)
    if graph != DETECTOR.name or manifest.profile.precision != "int8":
        return OpenVinoRuntime(file)
    if file.suffix == ".xml":  # It was quantized for the processor that built it.
        return OpenVinoRuntime(read_without_saturation(file))
    import onnx

    from stream_hoi.engine.quantize import quantize

    quantized = quantize(onnx.load(file), load_file(companion(engine) / "ranges.safetensors"))
    return OpenVinoRuntime(core().read_model(quantized.SerializeToString()))


class _Renamed(Runtime):
    """A graph of format 1 under today's names. Its outputs can be told apart only by order."""

    def __init__(self, runtime: Runtime, outputs: Sequence[str]) -> None:
        self.lanes = runtime.lanes
        self._runtime = runtime
        self._stored = dict(zip(outputs, runtime.output_names, strict=True))

    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        renamed = {
            name.removeprefix("regions.").replace("cache.", "kept_"): values
            for name, values in inputs.items()
        }
        results = self._runtime(renamed, [self._stored[name] for name in outputs])
        return {name: results[self._stored[name]] for name in outputs}

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self._stored)

    def compile(self) -> None:
        self._runtime.compile()

    def expect_streams(self, count: int) -> None:
        self._runtime.expect_streams(count)
