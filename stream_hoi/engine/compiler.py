"""Exports a model and compiles it. Run as a program by `build`, which says why."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from onnxscript.optimizer import optimize
from safetensors.numpy import save_file

from stream_hoi.engine import manifest
from stream_hoi.engine.assembly import assemble, caption_encoder
from stream_hoi.engine.captions import CAPTION_GRAPH, save_words
from stream_hoi.engine.encoder import QUERY_GRAPH, QueryEncoder
from stream_hoi.engine.export import export, save_compressed
from stream_hoi.engine.manifest import Manifest, Profile
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtimes.openvino import convert_to_ir
from stream_hoi.engine.runtimes.plan import compile_plan, describe_library
from stream_hoi.engine.runtimes.pytorch import TorchRuntime
from stream_hoi.errors import StreamHoiError
from stream_hoi.model.backbones.siglip import Siglip
from stream_hoi.model.backbones.spec import SiglipSpec
from stream_hoi.model.networks import CaptionNetwork, Network
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Choice, Claims, Verifier
from stream_hoi.progress import step
from stream_hoi.queries import Query, parse_vocabulary


def compile_model(folder: Path, output: Path, profile: Profile) -> None:
    with step("[1/3] Loading the pretrained weights, which are downloaded the first time"):
        parts = assemble(folder, profile)
    files = manifest.companion(output)
    files.mkdir()
    TaughtPhrases.load(folder).save(files)

    with step("[2/3] Exporting the text encoders"):
        save_compressed(export(parts.queries), manifest.text_graph_file(output, QUERY_GRAPH))
        parts.tokenizer.save(str(files / manifest.TOKENIZER_FILE))
        encoder = QueryEncoder(TorchRuntime(parts.queries), lambda: parts.tokenizer)
        known = encoder.encode(parse_vocabulary(parts.manifest.config.vocabulary))
        save_file(
            {"vectors": known.vectors, "nouns": known.nouns}, files / manifest.VOCABULARY_FILE
        )
        if parts.verifier and (config := parts.manifest.config.verifier):
            _write_verifier(parts.verifier, config.encoder, known.queries, output)

    with step(f"[3/3] Compiling for {profile.target} in {profile.precision}"):
        for name, network in parts.networks.items():
            _compile(network, manifest.graph_file(output, name), parts.manifest)
    builder = describe_library() if output.suffix == ".plan" else ""
    built = {"builder": builder, "graph_bytes": output.stat().st_size}
    parts.manifest.model_copy(update=built).write(files / manifest.MANIFEST_FILE)


def _write_verifier(
    verifier: Verifier, spec: SiglipSpec, vocabulary: Sequence[Query], output: Path
) -> None:
    """Its weights, and SigLIP's text side with the vocabulary's captions already embedded."""
    files, siglip, network = manifest.companion(output), Siglip(spec), CaptionNetwork(spec)
    save_file(verifier.tensors, files / manifest.VERIFIER_FILE)
    save_compressed(export(network), manifest.text_graph_file(output, CAPTION_GRAPH))
    shutil.copyfile(siglip.tokenizer_file, files / manifest.CAPTION_TOKENIZER_FILE)
    save_words(siglip.word_vectors().numpy(), files / manifest.CAPTION_WORDS_FILE)

    embed = caption_encoder(network)
    embed.known.update(verifier.captions)
    Claims.of(vocabulary, embed)
    for condition in (each for query in vocabulary for each in query.conditions):
        Choice.of(condition, embed)
    save_file(dict(embed.known), files / manifest.KNOWN_CAPTIONS_FILE)


def _compile(network: Network, file: Path, built: Manifest) -> None:
    graph = export(network)
    if built.profile.target == "tensorrt":
        graph = optimize(graph)  # Its parser takes axes only as constants.
    elif built.profile.precision == "int8" and network.ranges:
        graph = quantize(graph, network.ranges)

    if file.suffix == ".plan":
        compile_plan(graph, file, built)
    elif file.suffix == ".xml":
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
