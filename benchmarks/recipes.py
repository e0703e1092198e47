"""Trains the rows of Li et al.'s Table 1 and the default recipe on the same labels, with no boxes.

    python benchmarks/recipes.py DATA MODELS [ROW ...]

The heads are scored on cached INT8 features, which spares building an engine for each.
Models that are already in the folder MODELS are not trained again.
"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.model.heads.base import Head
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.queries import Query
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data import read_dataset
from stream_hoi.training.evaluation.interactions import InteractionScorer
from stream_hoi.training.features.cache import CachedDataset, Clip, FeatureCache
from stream_hoi.training.recipe import DatasetConfig, Recipe
from stream_hoi.training.run import train
from stream_hoi.training.tasks.interactions.task import InteractionTask

ABLATIONS = sorted((Path(__file__).parents[1] / "training/ablations").glob("*.toml"))
RECIPES = {file.stem: Recipe.read(file) for file in ABLATIONS}
RECIPES["as-printed"] = Recipe.read(ABLATIONS[0].parents[1] / "paper-as-printed.toml")
RECIPES["default"] = Recipe(from_scratch=True)
SEEDS = {"1-add": 3, "2-concatenate": 3, "6-context": 3}
LABELS = (
    DatasetConfig(path=Path("vcoco/instances_vcoco_train.json"), repeat=2, boxes=False),
    DatasetConfig(path=Path("coco_captions/captions.csv"), step=2),
    DatasetConfig(path=Path("stanford40/train.csv"), step=2),
    DatasetConfig(path=Path("clips/train.csv"), step=6),
    DatasetConfig(path=Path("video_captions/captions.csv")),
)
TEST = "vcoco/instances_vcoco_test.json"
MAIN, ALONE = "relation mAP, known object", "the same, each query alone"
COLUMNS = [
    MAIN,
    ALONE,
    "relation mAP, default",
    "phrase mAP, known object",
    "phrase mAP, default",
    "relation Recall@1",
    "phrase Recall@1",
    "V-COCO mAP",
]


def trained(name: str, seed: int, data: Path, models: Path) -> Path:
    folder = models / (f"labels-{name}-{seed}" if seed else f"labels-{name}")
    if not (folder / CONFIG_FILE).exists():
        changes = {"sources": LABELS, "validation": 0, "seed": seed}
        recipe = RECIPES[name].model_copy(update=changes)
        train(data, folder, recipe, DEFAULT_MODEL, overwrite=False)
    return folder


class Test:
    """The test set's features, on which any head of the default model's backbone is scored."""

    def __init__(self, data: Path) -> None:
        frozen = FrozenWeights.load(DEFAULT_MODEL)
        dataset = read_dataset(data / TEST)
        scored = replace(dataset, examples=tuple(InteractionScorer(dataset).examples()))
        self._part = FeatureCache(frozen).dataset(scored)
        self._task = InteractionTask(frozen, None, Corpus((self._part,)), Recipe())

    @torch.no_grad()
    def scores(self, folder: Path) -> dict[str, float]:
        head = Model.load(folder).head.to(self._task.device)
        labels = {label for clip in self._part.clips for label in clip.example.labels}
        alone = fmean(self._measure(head, _only(self._part, label))[MAIN] for label in labels)
        return self._measure(head, self._part) | {ALONE: alone}

    def _measure(self, head: Head, part: CachedDataset) -> dict[str, float]:
        measures = InteractionScorer(part.dataset).measure(self._task.predict(head, part))
        return {name: measure.value for name, measure in measures.items()}


def _only(part: CachedDataset, query: Query) -> CachedDataset:
    """The images that show the query, with no other query to compete for their boxes."""

    def narrowed(clip: Clip) -> Clip:
        triplets = tuple(t for t in clip.example.triplets or () if t.query == query)
        return replace(clip, example=replace(clip.example, triplets=triplets))

    clips = tuple(narrowed(clip) for clip in part.clips if query in clip.example.labels)
    return CachedDataset(replace(part.dataset, queries=(query,)), clips)


if __name__ == "__main__":
    data, models = map(Path, sys.argv[1:3])
    test = Test(data)
    print(f"| Recipe | {' | '.join(COLUMNS)} |", "|---|" + "--:|" * len(COLUMNS), sep="\n")
    for name in sys.argv[3:] or RECIPES:
        runs = [test.scores(trained(name, s, data, models)) for s in range(SEEDS.get(name, 1))]
        cells = [f"{fmean(run[column] for run in runs):.1f}" for column in COLUMNS]
        if len(runs) > 1:
            cells[0] += " ({})".format(", ".join(f"{run[MAIN]:.1f}" for run in runs))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
