"""The frozen half as training needs it: made or borrowed, and ready to fill the feature cache."""

from pathlib import Path

import torch

from stream_hoi.engine import export
from stream_hoi.engine.openvino import OpenVinoRuntime
from stream_hoi.engine.pytorch import TorchRuntime, best_device
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtime import Runtime
from stream_hoi.engine.tokens import token_ids
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.model import pretrained
from stream_hoi.model.regions import RegionFinder, default_nouns
from stream_hoi.model.store import Frozen
from stream_hoi.progress import step
from stream_hoi.queries import noun_prompt
from stream_hoi.training.calibration import calibrate
from stream_hoi.training.data import read_dataset
from stream_hoi.training.features import FeatureCache


def calibrated(annotations: Path) -> Frozen:
    """A new frozen half, fitted on COCO images. It is kept, so that its features can be too."""
    nouns, examples = default_nouns(), read_dataset(annotations).examples
    file = cache_folder() / "frozen" / fingerprint(annotations.read_bytes(), *nouns)
    if not file.exists():
        checkpoint = pretrained.checkpoint_folder()
        ids = token_ids(pretrained.load_tokenizer(checkpoint), list(map(noun_prompt, nouns)))
        embedded = pretrained.load_text_tower(checkpoint)(torch.tensor(ids))
        tower = pretrained.load_image_tower(checkpoint)
        torch.manual_seed(0)
        finder = RegionFinder(len(nouns))
        finder.nouns.copy_(embedded)
        with staged(file) as partial:
            partial.write_bytes(Frozen(finder, calibrate(tower, finder.mask, examples)).to_bytes())
    return Frozen.read(file)


def feature_cache(frozen: Frozen) -> FeatureCache:
    """Features come from the runtime that will serve them: FP16 on a GPU, INT8 on a CPU."""

    def start() -> Runtime:
        with step("Starting the backbone"):
            if (device := best_device()).type == "cuda":
                return TorchRuntime(frozen.perception(half=True), device)
            graph = export.to_openvino(export.export_perception(frozen.perception()))
            ranges = {name: span.numpy() for name, span in frozen.ranges.items()}
            return OpenVinoRuntime(quantize(graph, ranges))

    return FeatureCache(fingerprint(frozen.to_bytes()), start)
