"""Times the detector and the looks on an NVIDIA GPU, from pixels in host memory to results there.

    python benchmarks/gpu.py                   the runtime that `serve` would choose
    python benchmarks/gpu.py --random-weights  PyTorch, with nothing downloaded

Decoding and scaling are not included: `speed.py` times whole videos.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import torch

from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.graphs import CROPS, DETECTOR, DetectorRequest, Graph
from stream_hoi.engine.loading import load_engine
from stream_hoi.engine.manifest import TENSORRT, Manifest
from stream_hoi.engine.runtimes.pytorch import TorchRuntime, best_device
from stream_hoi.model.backbones.owlvit import OwlVit, OwlVitImageTower
from stream_hoi.model.backbones.siglip import Siglip, SiglipImageTower
from stream_hoi.model.backbones.spec import SIGLIP
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.model.networks import CropNetwork, DetectorNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.store import Model

QUERIES = 50


def random_engine(model: Model) -> Engine:
    with (
        patch.object(OwlVit, "image_tower", lambda _: OwlVitImageTower()),
        patch.object(Siglip, "__init__", return_value=None),
        patch.object(Siglip, "image_tower", lambda _: SiglipImageTower(SIGLIP)),
    ):
        detector = DetectorNetwork(model, half=True, reuses=False)
        networks = {DETECTOR.name: detector, CROPS.name: CropNetwork(SIGLIP, {}, half=True)}
    manifest = Manifest(config=model.config, profile=TENSORRT, entry_width=detector.entry_width)
    runtimes = {name: TorchRuntime(network, best_device()) for name, network in networks.items()}
    return Engine("PyTorch, float16, random backbone weights", manifest, None, runtimes)


@torch.no_grad()
def random_request(model: Model, manifest: Manifest) -> DetectorRequest:
    spec, entries = model.config.backbone, model.config.design.window.entries
    picture = np.random.default_rng(0).integers(0, 256, (432, 768, 3), np.uint8)
    phrases = Phrases(*torch.randn(3, QUERIES, spec.embedding_width) / 22)
    return DetectorRequest(
        Patches.of(picture, spec),
        np.zeros((entries, manifest.entry_width), np.float32),
        np.ones(entries, np.float32),
        EncodedQueries((), model.head.encode(phrases).numpy(), phrases.nouns.numpy()),
    )


def report(engine: Engine, graph: Graph, request: object) -> None:
    def seconds(batch: int) -> float:
        began = time.perf_counter()
        engine.run(graph, batch * [request])
        return time.perf_counter() - began

    most, alone = TENSORRT.max_batch, statistics.median([seconds(1) for _ in range(250)][50:])
    with ThreadPoolExecutor(engine.lanes) as lanes:
        list(lanes.map(seconds, [most] * 10))
        began = time.perf_counter()
        list(lanes.map(seconds, [most] * 100))
    rate = 100 * most / (time.perf_counter() - began)
    print(f"{graph.name}: {1000 * alone:.2f} ms alone, {rate:.0f} a second in batches of {most}")


if __name__ == "__main__":
    if best_device().type != "cuda":
        sys.exit("This needs an NVIDIA GPU that PyTorch has kernels for.")
    model = Model.load(DEFAULT_MODEL)
    engine = random_engine(model) if "--random-weights" in sys.argv else load_engine()
    print(f"{torch.cuda.get_device_name()}, {engine.description}, {QUERIES} queries")
    report(engine, DETECTOR, random_request(model, engine.manifest))
    report(engine, CROPS, np.full((SIGLIP.side, SIGLIP.side, 3), 128, np.uint8))
