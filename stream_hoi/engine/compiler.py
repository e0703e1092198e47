"""Exports a model and compiles it. Run as a program by `build`, which says why."""

import sys
from pathlib import Path

from numpy.typing import NDArray
from onnx import ModelProto
from onnxscript.optimizer import optimize
from safetensors.numpy import save_file

from stream_hoi.engine import export, manifest
from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.manifest import Profile
from stream_hoi.engine.ov import ov
from stream_hoi.engine.plan import compile_plan, describe_library
from stream_hoi.engine.pytorch import TorchRuntime, assemble
from stream_hoi.engine.quantize import quantize
from stream_hoi.errors import StreamHoiError
from stream_hoi.progress import step
from stream_hoi.queries import parse_queries


def compile_model(folder: Path, output: Path, profile: Profile) -> None:
    with step("[1/4] Loading the backbone (a 600 MB download, the first time)"):
        parts = assemble(folder, profile)
    files = manifest.companion(output)
    files.mkdir()

    with step("[2/4] Exporting the text encoder"):
        graph = export.to_openvino(export.export_queries(parts.queries))
        ov.save_model(graph, files / manifest.QUERY_GRAPH_FILE, compress_to_fp16=True)
        parts.tokenizer.save(str(files / manifest.TOKENIZER_FILE))
        encoder = QueryEncoder(lambda: (parts.tokenizer, TorchRuntime(parts.queries)))
        known = encoder.encode(parse_queries(parts.model.config.vocabulary))
        save_file(
            {"vectors": known.vectors, "nouns": known.nouns}, files / manifest.VOCABULARY_FILE
        )

    with step("[3/4] Exporting the detector"):
        frames = export.export_frames(parts.frames, parts.manifest, known.vectors.shape[1])

        graphs = {output: frames}
        if parts.actions:
            actions = export.export_actions(parts.actions, parts.frames.perception)
            graphs[manifest.action_graph(output)] = actions

    with step(f"[4/4] Compiling for {profile.target} in {profile.precision}"):
        ranges = {name: span.numpy() for name, span in parts.model.frozen.ranges.items()}
        for file, exported in graphs.items():
            is_int8 = file == output and profile.precision == "int8"
            _write(exported, file, profile, ranges if is_int8 else {})
    builder = describe_library() if output.suffix == ".plan" else ""
    built = {"builder": builder, "graph_bytes": output.stat().st_size}
    parts.manifest.model_copy(update=built).write(files / manifest.MANIFEST_FILE)


def _write(graph: ModelProto, file: Path, profile: Profile, ranges: dict[str, NDArray]) -> None:
    """With `ranges`, the graph will run in INT8."""
    if profile.target == "tensorrt":
        graph = optimize(graph)  # Its parser takes axes only as constants.
    if file.suffix == ".plan":
        compile_plan(graph.SerializeToString(), file, profile)
    elif file.suffix == ".onnx":
        file.write_bytes(graph.SerializeToString())
        if ranges:
            save_file(ranges, manifest.companion(file) / manifest.RANGES_FILE)
    else:
        converted = export.to_openvino(graph)
        ov.save_model(
            quantize(converted, ranges) if ranges else converted, file, compress_to_fp16=False
        )


if __name__ == "__main__":
    model, target, settings, complaint = sys.argv[1:]
    try:
        compile_model(Path(model), Path(target), Profile.model_validate_json(settings))
    except (StreamHoiError, OSError) as error:
        Path(complaint).write_text(str(error), "utf-8")
        sys.exit(1)
