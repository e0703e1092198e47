"""Times the default engine on an NVIDIA GPU, from patches in host memory to detections there.

    python benchmarks/gpu.py                   the runtime that `serve` would choose
    python benchmarks/gpu.py --random-weights  PyTorch, with nothing downloaded

Decoding and scaling are not included: `speed.py` times whole videos.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from stream_hoi.engine.pytorch import TorchRuntime, best_device
from stream_hoi.engine.runtime import Runtime
from stream_hoi.grid import PATCH_BYTES
from stream_hoi.model.backbones.owlvit import OwlVitImageTower
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.model.network import FrameNetwork
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import RegionEncoder
from stream_hoi.model.store import Model

PATCHES, QUERIES, BATCH, LANES = 336, 50, 32, 2


def load(model: Model, *, random_weights: bool) -> tuple[str, Runtime]:
    if random_weights:
        network = FrameNetwork(
            RegionEncoder(OwlVitImageTower().half(), model.frozen.finder), model.head
        )
        return "PyTorch, float16, random backbone weights", TorchRuntime(network, best_device())
    from stream_hoi.engine.loading import load_engine

    engine = load_engine()
    return engine.description, engine.runtime


@torch.no_grad()
def inputs(model: Model, batch: int) -> dict[str, np.ndarray]:
    head, entries = model.head, model.config.design.window.entries
    width = head.entry(head.scene_norm.mean[None]).shape[-1]
    return {
        "patches": np.random.default_rng(0).integers(
            0, 256, (batch, PATCHES, PATCH_BYTES), np.uint8
        ),
        "positions": np.tile(np.arange(PATCHES, dtype=np.int32), (batch, 1)),
        "window": np.zeros((batch, entries, width), np.float32),
        "visible": np.ones((batch, entries), np.float32),
        "queries": head.encode(
            Phrases(*torch.randn(3, QUERIES, model.frozen.spec.embedding_width) / 22)
        ).numpy(),
    }


def seconds(runtime: Runtime, batch: dict[str, np.ndarray]) -> float:
    began = time.perf_counter()
    runtime(batch)
    return time.perf_counter() - began


if __name__ == "__main__":
    if best_device().type != "cuda":
        sys.exit("This needs an NVIDIA GPU that PyTorch has kernels for.")
    model = Model.load(DEFAULT_MODEL)
    one, many = inputs(model, 1), inputs(model, BATCH)
    name, runtime = load(model, random_weights="--random-weights" in sys.argv)
    print(f"{torch.cuda.get_device_name()}, {name}, {PATCHES} patches, {QUERIES} queries")
    latency = statistics.median([seconds(runtime, one) for _ in range(250)][50:])
    print(f"Batch 1: {1000 * latency:.2f} ms a frame")
    with ThreadPoolExecutor(LANES) as lanes:
        list(lanes.map(runtime, [many] * 10))
        began = time.perf_counter()
        list(lanes.map(runtime, [many] * 100))
    print(f"Batch {BATCH}: {100 * BATCH / (time.perf_counter() - began):.0f} frames a second")
