"""From what a user names, or nothing, to a running engine."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from operator import methodcaller
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from stream_hoi.engine.cache import cached_engine
from stream_hoi.engine.captions import CAPTION_GRAPH, CaptionEncoder, open_words
from stream_hoi.engine.encoder import QUERY_GRAPH, EncodedQueries, QueryEncoder
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.graphs import CROPS, DETECTOR, DetectorRequest
from stream_hoi.engine.manifest import (
    CAPTION_TOKENIZER_FILE,
    CAPTION_WORDS_FILE,
    CPU,
    KNOWN_CAPTIONS_FILE,
    TENSORRT,
    TOKENIZER_FILE,
    VERIFIER_FILE,
    VOCABULARY_FILE,
    Manifest,
    companion,
    graph_file,
    rebuild,
    text_graph_file,
)
from stream_hoi.engine.runtimes import cuda, plan
from stream_hoi.engine.runtimes.base import CPU_DEVICE, Runtime
from stream_hoi.engine.runtimes.compatibility import (
    can_use_tensorrt,
    can_use_torch_cuda,
    tensorrt_problem,
)
from stream_hoi.engine.runtimes.cpu import CPU_RUNTIMES, fastest_runtime, open_on_cpu
from stream_hoi.engine.runtimes.tensorrt import TensorRtRuntime
from stream_hoi.errors import EngineError, InputError
from stream_hoi.extras import has_train_extra, install_line, require_train_extra
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.model.patches import Patches
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Verifier
from stream_hoi.queries import parse_vocabulary
from stream_hoi.video.hardware import nvdec

log = logging.getLogger(__name__)

RUNTIMES = ("tensorrt", *CPU_RUNTIMES, "pytorch")

_RUNTIMES_BY_SUFFIX = {".plan": ("tensorrt",), ".onnx": tuple(CPU_RUNTIMES), ".xml": ("openvino",)}


def load_engine(path: Path | None = None, runtime: str | None = None) -> Engine:
    """Load an engine file or a model folder, with `runtime` or the fastest one at hand.

    OpenVINO may be given a device, as in `openvino:GPU`.
    """
    runtime, device = parse_runtime(runtime)
    if device != CPU_DEVICE:
        from stream_hoi.engine.runtimes.openvino import check_device

        check_device(device)
    nvdec()
    path = path or DEFAULT_MODEL
    if not path.exists():
        raise EngineError(f"The engine {path} does not exist.")
    if path.is_file():
        return _load_file(path, runtime, device)
    runtime = runtime or _gpu_runtime()
    if runtime == "pytorch":
        require_train_extra("The runtime pytorch")
        from stream_hoi.engine.assembly import load_in_pytorch

        return load_in_pytorch(path)
    if runtime == "tensorrt":
        cuda.require_gpu("TensorRT")
        if problem := tensorrt_problem(plan.library()):
            raise EngineError(problem)
    built = cached_engine(path, TENSORRT if runtime == "tensorrt" else CPU)
    shared = _load_file(built, runtime, device)
    manifest = shared.manifest.model_copy(update={"config": ModelConfig.of(path)})
    return replace(shared, manifest=manifest, taught=TaughtPhrases.load(path))


def parse_runtime(asked: str | None) -> tuple[str | None, str]:
    """A runtime's name, and the device for OpenVINO."""
    if asked is None or asked in RUNTIMES:
        return asked, CPU_DEVICE
    runtime, _, device = asked.partition(":")
    if runtime != "openvino" or not device:
        raise InputError(
            f"The runtime is one of {', '.join(RUNTIMES)} or openvino:DEVICE, not {asked!r}."
        )
    return runtime, device.upper()


def _gpu_runtime() -> str | None:
    if (gpu := cuda.gpu_name()) is None:
        return None
    if not has_train_extra():  # Even a plan is exported from PyTorch.
        log.warning("Running on the CPU. To use this %s: %s", gpu, install_line("train"))
        return None
    if can_use_tensorrt():
        return "tensorrt"
    return "pytorch" if can_use_torch_cuda() else None


def _load_file(path: Path, runtime: str | None, device: str) -> Engine:
    if (able := _RUNTIMES_BY_SUFFIX.get(path.suffix)) is None:
        raise EngineError(f"{path} is not a .plan, an .onnx, an .xml or a model folder.")
    manifest = Manifest.of(path)
    if path.suffix == ".onnx" and not manifest.graphs:
        able = ("openvino",)
    if runtime not in (None, *able):
        raise EngineError(
            f"{path} runs with {' or '.join(able)}. Give a model folder to use {runtime}."
        )
    if device != CPU_DEVICE and not manifest.graphs:
        raise EngineError(f"{path} is from the first release. For {device}, {rebuild(path)}.")
    try:
        runtime = runtime or (able[0] if len(able) == 1 else _fastest(path, manifest))
        runtimes, text_runtime = _open_graphs(path, manifest, runtime, device)
        with ThreadPoolExecutor() as pool:
            needed = (runtimes[name] for name in runtimes.keys() & {DETECTOR.name, CROPS.name})
            compiling = pool.map(methodcaller("compile"), needed)
            known = _vocabulary(path, manifest)
            verifier, captions = _open_verifier(path, manifest)
            list(compiling)
        tokenizer = (companion(path) / TOKENIZER_FILE).read_text("utf-8")
    except (RuntimeError, OSError, SafetensorError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise EngineError(f"Cannot load {path} ({cause}). To mend it, {rebuild(path)}.") from error
    encoder = QueryEncoder(text_runtime, partial(Tokenizer.from_str, tokenizer), known)
    title = CPU_RUNTIMES.get(runtime, manifest.builder)
    if device != CPU_DEVICE:
        title += f" on {device}"
    description = f"{title}, {manifest.profile.precision}"
    return Engine(
        description,
        manifest,
        encoder,
        runtimes,
        verifier,
        captions,
        TaughtPhrases.load(companion(path)),
    )


def _open_graphs(
    path: Path, manifest: Manifest, runtime: str, device: str
) -> tuple[dict[str, Runtime], Runtime]:
    """The runtimes of the graphs for frames, and that of the text encoder."""
    if not manifest.graphs:
        from stream_hoi.engine import format1

        return format1.open_graphs(path, manifest), format1.open_query_graph(path)
    files = {name: graph_file(path, name) for name in manifest.graphs}
    text = _open_text_graph(path, QUERY_GRAPH)
    if runtime == "tensorrt":
        return {name: TensorRtRuntime(file, manifest) for name, file in files.items()}, text
    if device != CPU_DEVICE:
        from stream_hoi.engine.runtimes.openvino import OpenVinoRuntime

        return {name: OpenVinoRuntime(file, device=device) for name, file in files.items()}, text
    return {name: open_on_cpu(runtime, file) for name, file in files.items()}, text


def _open_text_graph(path: Path, graph: str) -> Runtime:
    """Whatever runs the frames, since only ONNX Runtime can leave the weights in their file."""
    from stream_hoi.engine.runtimes.onnxruntime import MappedRuntime

    return MappedRuntime(text_graph_file(path, graph))


def _open_verifier(
    path: Path, manifest: Manifest
) -> tuple[Verifier, CaptionEncoder] | tuple[None, None]:
    if (config := manifest.config.verifier) is None:
        return None, None
    files = companion(path)
    return Verifier(config.rival_queries(), load_file(files / VERIFIER_FILE)), CaptionEncoder(
        config.encoder,
        _open_text_graph(path, CAPTION_GRAPH),
        files / CAPTION_TOKENIZER_FILE,
        open_words(files / CAPTION_WORDS_FILE),
        load_file(files / KNOWN_CAPTIONS_FILE),
    )


def _vocabulary(path: Path, manifest: Manifest) -> EncodedQueries:
    stored = load_file(companion(path) / VOCABULARY_FILE)
    return EncodedQueries(
        parse_vocabulary(manifest.encoded or manifest.config.vocabulary), **stored
    )


def _fastest(path: Path, manifest: Manifest) -> str:
    backbone, entries = manifest.config.backbone, manifest.config.design.window.entries
    window = np.zeros((entries, manifest.entry_width), np.float32)

    @cache  # Reading the vocabulary is slow, and most often nothing is timed.
    def request() -> DetectorRequest:
        queries = _vocabulary(path, manifest)
        return DetectorRequest(Patches.blank(backbone), window, window[:, 0].copy(), queries)

    return fastest_runtime(
        path,
        lambda runtime: DETECTOR.run(runtime, manifest, [request()]),
        workload=f"{backbone.name} {manifest.profile.precision}",
    )
