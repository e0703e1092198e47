"""Joins a model folder with its backbone into the PyTorch networks that an engine is made of."""

from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from stream_hoi.engine.captions import CaptionEncoder
from stream_hoi.engine.encoder import QueryEncoder
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.graphs import ACTIONS, CROPS, DETECTOR, WINDOW
from stream_hoi.engine.manifest import CPU, TENSORRT, Manifest, Profile
from stream_hoi.engine.runtimes.pytorch import TorchRuntime, best_device
from stream_hoi.model.backbones.checkpoints import SiglipCheckpoint
from stream_hoi.model.networks import (
    ActionNetwork,
    CaptionNetwork,
    CropNetwork,
    DetectorNetwork,
    Network,
    QueryNetwork,
    WindowNetwork,
)
from stream_hoi.model.store import Model
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Verifier


@dataclass(frozen=True)
class Assembly:
    """All of an engine, in PyTorch."""

    manifest: Manifest
    networks: dict[str, Network]
    """Those that run on frames, by the name of their graph."""
    queries: QueryNetwork
    tokenizer: Tokenizer
    verifier: Verifier | None


def assemble(folder: Path, profile: Profile) -> Assembly:
    """Only a CPU reuses tokens. A GPU would be sent 12 MB of them to spare it 1 MB of pixels."""
    model, reuses = Model.load(folder), profile.target == "cpu"
    backbone, half = model.frozen.backbone(), profile.precision == "float16"
    detector = DetectorNetwork(model, half=half, reuses=reuses)
    networks: dict[str, Network] = {DETECTOR.name: detector}
    if model.actions:
        networks[ACTIONS.name] = ActionNetwork(model.actions, detector.regions)
    if model.verifier and (verifier := model.config.verifier):
        networks[CROPS.name] = CropNetwork(verifier.encoder, model.verifier.ranges, half=half)
        networks[WINDOW.name] = WindowNetwork(verifier.encoder.width)
    manifest = Manifest(
        config=model.config,
        profile=profile,
        graphs=tuple(networks),
        entry_width=detector.entry_width,
        kv_cache_shape=backbone.spec.kv_cache_shape if reuses else None,
    )
    queries = QueryNetwork(backbone.text_tower(), model.head)
    return Assembly(manifest, networks, queries, backbone.tokenizer(), model.verifier)


def caption_encoder(network: CaptionNetwork) -> CaptionEncoder:
    """One that runs in PyTorch, on the CPU."""
    siglip = SiglipCheckpoint(network.spec)
    runtime = TorchRuntime(network)
    return CaptionEncoder(network.spec, runtime, siglip.tokenizer_file, siglip.word_vectors)


def load_in_pytorch(folder: Path) -> Engine:
    """An engine that runs the model's own definition: FP16 on a GPU, float32 on a CPU."""
    device = best_device()
    profile = TENSORRT if device.type == "cuda" else CPU.model_copy(update={"precision": "float32"})
    parts = assemble(folder, profile)
    verifier = parts.manifest.config.verifier
    return Engine(
        f"PyTorch on {device.type}, {profile.precision}",
        parts.manifest,
        QueryEncoder(TorchRuntime(parts.queries, device), lambda: parts.tokenizer),
        {name: TorchRuntime(network, device) for name, network in parts.networks.items()},
        parts.verifier,
        caption_encoder(CaptionNetwork(verifier.encoder)) if verifier else None,
        TaughtPhrases.load(folder),
    )
