"""The frozen half as training needs it: made or borrowed, and ready to fill the feature cache."""

from pathlib import Path

import torch

from stream_hoi.engine.regions import region_identity
from stream_hoi.engine.tokens import token_ids
from stream_hoi.files import cache_folder, fingerprint, staged, stamp
from stream_hoi.model.regions import RegionFinder, default_nouns
from stream_hoi.model.store import FrozenWeights
from stream_hoi.progress import step
from stream_hoi.queries import noun_prompt
from stream_hoi.training.calibration import calibrate
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.data import read_dataset
from stream_hoi.training.extraction import ClusterExtractor, LocalExtractor
from stream_hoi.training.features import Extractor, FeatureCache


def calibrated(parent: FrozenWeights, annotations: Path) -> FrozenWeights:
    """A new frozen half, fitted on COCO images. It is kept, so that its features can be too."""
    nouns, examples = default_nouns(), read_dataset(annotations).examples
    images = [stamp(example.path) for example in examples if example.path.exists()]
    code = region_identity(parent), code_fingerprint("training", "video")
    file = cache_folder() / "frozen" / fingerprint(*code, annotations.read_bytes(), *images, *nouns)
    if not file.exists():
        backbone = parent.backbone()
        ids = token_ids(backbone.tokenizer(), list(map(noun_prompt, nouns)))
        embedded = backbone.text_tower()(torch.tensor(ids))
        tower = backbone.image_tower()
        torch.manual_seed(0)
        finder = RegionFinder(parent.spec, len(nouns))
        finder.nouns.copy_(embedded)
        with staged(file) as partial:
            partial.write_bytes(
                FrozenWeights(finder, calibrate(tower, finder.mask, examples)).to_bytes()
            )
    return FrozenWeights.read(file, parent.spec)


def feature_cache(frozen: FrozenWeights, ray: str | None = None) -> FeatureCache:
    """What it lacks is computed here, or on the Ray cluster at an address."""

    def start() -> Extractor:
        with step(f"Starting the backbone{' on the cluster' * bool(ray)}"):
            return ClusterExtractor(ray, frozen) if ray else LocalExtractor(frozen)

    code = code_fingerprint("training", "video")
    return FeatureCache(fingerprint(region_identity(frozen), code), start)
