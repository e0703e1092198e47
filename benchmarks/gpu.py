"""Times the default engine on an NVIDIA GPU, from patches in host memory to detections there.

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
from stream_hoi.engine.graphs import DETECTOR, DetectorRequest
from stream_hoi.engine.manifest import TENSORRT, Manifest
from stream_hoi.engine.runtimes.pytorch import TorchRuntime, best_device
from stream_hoi.model.backbones.owlvit import OwlVit, OwlVitImageTower
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.model.networks import DetectorNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.store import Model

QUERIES = 50


def random_engine(model: Model) -> Engine:
    with patch.object(OwlVit, "image_tower", lambda _: OwlVitImageTower()):
        network = DetectorNetwork(model, half=True, reuses=False)
    manifest = Manifest(config=model.config, profile=TENSORRT, entry_width=network.entry_width)
    runtimes = {DETECTOR.name: TorchRuntime(network, best_device())}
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


if __name__ == "__main__":
    if best_device().type != "cuda":
        sys.exit("This needs an NVIDIA GPU that PyTorch has kernels for.")
    if "--random-weights" in sys.argv:
        engine = random_engine(Model.load(DEFAULT_MODEL))
    else:
        from stream_hoi.engine.loading import load_engine

        engine = load_engine()
    request, most = random_request(Model.load(DEFAULT_MODEL), engine.manifest), TENSORRT.max_batch

    def seconds(batch: int) -> float:
        began = time.perf_counter()
        engine.run(DETECTOR, batch * [request])
        return time.perf_counter() - began

    print(f"{torch.cuda.get_device_name()}, {engine.description}, {QUERIES} queries")
    print(f"Batch 1: {1000 * statistics.median([seconds(1) for _ in range(250)][50:]):.2f} ms")
    with ThreadPoolExecutor(engine.lanes) as lanes:
        list(lanes.map(seconds, [most] * 10))
        began = time.perf_counter()
        list(lanes.map(seconds, [most] * 100))
    print(f"Batch {most}: {100 * most / (time.perf_counter() - began):.0f} frames a second")
