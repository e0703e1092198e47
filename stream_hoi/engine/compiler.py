"""Compiles a model's graphs into an engine. Run as a program by `build`, which says why."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors.numpy import save_file

from stream_hoi.engine import manifest
from stream_hoi.engine.architecture import fits_shipped_graphs
from stream_hoi.engine.blueprint import Blueprint
from stream_hoi.engine.captions import CAPTION_GRAPH, CaptionEncoder, save_words
from stream_hoi.engine.editing import save_mappable
from stream_hoi.engine.encoder import QUERY_GRAPH, QueryEncoder
from stream_hoi.engine.manifest import Profile
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtimes.base import Runtime
from stream_hoi.engine.runtimes.onnxruntime import MappedRuntime
from stream_hoi.engine.runtimes.plan import compile_plan, describe_library
from stream_hoi.engine.shipped import shipped_blueprint
from stream_hoi.errors import StreamHoiError
from stream_hoi.model.backbones.checkpoints import SiglipCheckpoint
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Choice, Claims
from stream_hoi.progress import console, track
from stream_hoi.queries import parse_vocabulary


def compile_model(folder: Path, output: Path, profile: Profile) -> None:
    console.print("Loading the pretrained weights, which are downloaded the first time...")
    blueprint = _blueprint(folder, profile)
    files = manifest.companion(output)
    files.mkdir()
    TaughtPhrases.load(folder).save(files)

    console.print(f"Compiling for {profile.target} in {profile.precision}...")
    texts = [QUERY_GRAPH, CAPTION_GRAPH] if blueprint.verifier else [QUERY_GRAPH]
    for name in track([*texts, *blueprint.manifest.graphs], "Graphs"):
        if name == QUERY_GRAPH:
            _write_query_encoder(blueprint, output)
        elif name == CAPTION_GRAPH:
            _write_verifier(blueprint, output)
        else:
            _write_graph(blueprint, name, manifest.graph_file(output, name))
    builder = describe_library() if output.suffix == ".plan" else ""
    built = {"builder": builder, "graph_bytes": output.stat().st_size}
    blueprint.manifest.model_copy(update=built).write(files / manifest.MANIFEST_FILE)
    for file in files.iterdir():  # safetensors writes files that no other user can read.
        shutil.copymode(output, file)


def _blueprint(folder: Path, profile: Profile) -> Blueprint:
    if fits_shipped_graphs(folder, profile):
        return shipped_blueprint(folder, profile)
    from stream_hoi.engine.exported import exported_blueprint

    return exported_blueprint(folder, profile)


def _write_query_encoder(blueprint: Blueprint, output: Path) -> None:
    """Its graph and tokenizer, and the vocabulary already encoded."""
    files = manifest.companion(output)
    blueprint.tokenizer.save(str(files / manifest.TOKENIZER_FILE))
    with _text_graph(blueprint, QUERY_GRAPH, output) as runtime:
        encoder = QueryEncoder(runtime, lambda: blueprint.tokenizer)
        known = encoder.encode(parse_vocabulary(blueprint.manifest.config.vocabulary))
    save_file({"vectors": known.vectors, "nouns": known.nouns}, files / manifest.VOCABULARY_FILE)


def _write_verifier(blueprint: Blueprint, output: Path) -> None:
    """Its weights, and SigLIP's text side with the vocabulary's captions already embedded."""
    files, config = manifest.companion(output), blueprint.manifest.config
    assert blueprint.verifier and config.verifier
    save_file(blueprint.verifier.tensors, files / manifest.VERIFIER_FILE)
    siglip = SiglipCheckpoint(spec := config.verifier.encoder)
    shutil.copyfile(siglip.tokenizer_file, files / manifest.CAPTION_TOKENIZER_FILE)
    save_words(siglip.word_table(), files / manifest.CAPTION_WORDS_FILE)

    vocabulary, stored = parse_vocabulary(config.vocabulary), blueprint.verifier.captions
    with _text_graph(blueprint, CAPTION_GRAPH, output) as runtime:
        embed = CaptionEncoder(spec, runtime, siglip.tokenizer_file, siglip.word_vectors, stored)
        Claims.of(vocabulary, embed)
        for condition in (each for query in vocabulary for each in query.conditions):
            Choice.of(condition, embed)
    save_file(dict(embed.known), files / manifest.KNOWN_CAPTIONS_FILE)


@contextmanager
def _text_graph(blueprint: Blueprint, name: str, output: Path) -> Iterator[Runtime]:
    """Lend a text encoder's graph in float32, and then write it with its weights in float16."""
    model = blueprint.graph(name)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        save_mappable(model, exact := Path(folder, "exact.onnx"), half=False)
        yield MappedRuntime(exact)
    save_mappable(model, manifest.text_graph_file(output, name), half=True)


def _write_graph(blueprint: Blueprint, name: str, file: Path) -> None:
    graph = blueprint.graph(name)
    if blueprint.manifest.profile.precision == "int8" and name in blueprint.ranges:
        graph = quantize(graph, blueprint.ranges[name])

    if file.suffix == ".plan":
        compile_plan(graph, file, blueprint.manifest)
    elif file.suffix == ".xml":
        from stream_hoi.engine.runtimes.openvino import convert_to_ir

        convert_to_ir(graph.SerializeToString(), file)
    else:
        file.write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    model, target, settings, complaint = sys.argv[1:]
    try:
        compile_model(Path(model), Path(target), Profile.model_validate_json(settings))
    except (StreamHoiError, OSError) as error:
        Path(complaint).write_text(str(error), "utf-8")
        sys.exit(1)
