"""From what a user names, or nothing, to a running engine."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from safetensors.numpy import load_file
from tokenizers import Tokenizer

from stream_hoi.engine import cuda, manifest
from stream_hoi.engine.cache import cached_engine
from stream_hoi.engine.compatibility import can_use_tensorrt, can_use_torch_cuda
from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.manifest import CPU, TENSORRT, Manifest, action_graph, companion, rebuild
from stream_hoi.engine.openvino import OpenVinoRuntime, lanes
from stream_hoi.engine.ov import core
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.records import EncodedQueries
from stream_hoi.engine.tensorrt import LANES, TensorRtRuntime
from stream_hoi.errors import EngineError, InputError
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.queries import parse_queries
from stream_hoi.video.hardware import nvdec

if TYPE_CHECKING:
    from torch.nn import Module

RUNTIMES = ("tensorrt", "openvino", "pytorch")


def load_engine(path: Path | None = None, runtime: str | None = None) -> Engine:
    """Load an engine file, or run a model folder with `runtime` or the best one at hand."""
    if runtime not in (None, *RUNTIMES):
        raise InputError(f"The runtime is one of {', '.join(RUNTIMES)}, not {runtime!r}.")
    nvdec()
    path = path or DEFAULT_MODEL
    if not path.exists():
        raise EngineError(f"The engine {path} does not exist.")
    if path.is_file():
        if path.suffix not in (".plan", ".onnx", ".xml"):
            raise EngineError(f"{path} is not a .plan, an .onnx, an .xml or a model folder.")
        own = "tensorrt" if path.suffix == ".plan" else "openvino"
        if runtime not in (None, own):
            raise EngineError(f"{path} runs with {own}. Give a model folder to use {runtime}.")
        return _load_file(path)
    match runtime or _best_runtime():
        case "pytorch":
            return _load_definition(path)
        case "tensorrt":
            cuda.require_gpu("TensorRT")
            return _load_file(cached_engine(path, TENSORRT))
        case _:
            return _load_file(cached_engine(path, CPU))


def _best_runtime() -> str:
    if cuda.gpu_name() is None:
        return "openvino"
    if can_use_tensorrt():
        return "tensorrt"
    return "pytorch" if can_use_torch_cuda() else "openvino"


def _load_file(path: Path) -> Engine:
    built = Manifest.of(path)
    precision = built.profile.precision
    try:
        encoder = _load_encoder(companion(path), built)
        if path.suffix == ".plan":
            runtime = TensorRtRuntime(path, built)
            actions = cache(lambda: TensorRtRuntime(action_graph(path), built))
            return Engine(f"{built.builder}, {precision}", built, encoder, runtime, actions, LANES)
        graph = core().read_model(path)
        if path.suffix == ".onnx" and precision == "int8":
            graph = quantize(graph, load_file(companion(path) / manifest.RANGES_FILE))
        on_cpu = cache(lambda: OpenVinoRuntime(core().read_model(action_graph(path))))
        return Engine(
            f"OpenVINO, {precision}", built, encoder, OpenVinoRuntime(graph), on_cpu, lanes()
        )
    except (RuntimeError, OSError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise EngineError(f"Cannot load {path} ({cause}). To mend it, {rebuild(path)}.") from error


def _load_encoder(files: Path, built: Manifest) -> QueryEncoder:
    graph = core().read_model(files / manifest.QUERY_GRAPH_FILE)
    tokenizer = (files / manifest.TOKENIZER_FILE).read_text("utf-8")
    stored = load_file(files / manifest.VOCABULARY_FILE)
    known = EncodedQueries(parse_queries(built.card.vocabulary), stored["vectors"], stored["nouns"])
    return QueryEncoder(lambda: (Tokenizer.from_str(tokenizer), OpenVinoRuntime(graph)), known)


def _load_definition(folder: Path) -> Engine:
    from stream_hoi.engine.pytorch import TorchRuntime, assemble, best_device

    device = best_device()
    on_gpu = device.type == "cuda"
    profile = TENSORRT if on_gpu else CPU.model_copy(update={"precision": "float32"})
    parts = assemble(folder, profile)
    return Engine(
        f"PyTorch on {device.type}, {profile.precision}",
        parts.manifest,
        QueryEncoder(lambda: (parts.tokenizer, TorchRuntime(parts.queries, device))),
        TorchRuntime(parts.frames, device),
        cache(lambda: TorchRuntime(cast("Module", parts.actions), device)),
        LANES if on_gpu else 1,
    )
