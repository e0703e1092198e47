"""Trains the paper's recipe, its ablations and the default recipe on the same labels, no boxes.

    python benchmarks/recipes.py DATA MODELS

The heads are scored on cached INT8 features, which spares building an engine for each.
Models that are already in the folder MODELS are not trained again.
"""

import sys
from pathlib import Path

from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.model.store import Model
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data import read_dataset
from stream_hoi.training.features.cache import FeatureCache
from stream_hoi.training.recipe import DatasetConfig, Recipe
from stream_hoi.training.run import train
from stream_hoi.training.tasks.interactions.task import InteractionTask

ABLATIONS = sorted((Path(__file__).parents[1] / "training/ablations").glob("*.toml"))
LABELS = (
    DatasetConfig(path=Path("vcoco/instances_vcoco_train.json"), repeat=2, boxes=False),
    DatasetConfig(path=Path("clips/train.csv")),
)
TESTS = ("vcoco/instances_vcoco_test.json", "clips/test.csv")
COLUMNS = [
    *(f"{m} mAP, {s}" for m in ("phrase", "relation") for s in ("known object", "default")),
    "phrase Recall@1",
    "relation Recall@1",
    "V-COCO mAP",
    "top-1",
]


def trained(data: Path, models: Path) -> dict[str, Path]:
    recipes = {file.stem: Recipe.read(file) for file in ABLATIONS}
    recipes["default"] = Recipe(from_scratch=True)
    folders = {name: models / f"labels-{name}" for name in recipes}
    for name, recipe in recipes.items():
        if not (folders[name] / CONFIG_FILE).exists():
            same = recipe.model_copy(update={"sources": LABELS, "validation": 0})
            train(data, folders[name], same, DEFAULT_MODEL, overwrite=False)
    return folders


def scores(folder: Path, data: Path) -> dict[str, float]:
    model, results = Model.load(folder), {}
    for test in TESTS:
        dataset = read_dataset(data / test)
        corpus = Corpus((FeatureCache(model.frozen).dataset(dataset),))
        task = InteractionTask(model.frozen, model, corpus, Recipe())
        (result,) = task.validate(model.head.to(task.device), corpus)
        results |= result.scorer.measure(result.predictions)
    return {name: result.value for name, result in results.items()}


if __name__ == "__main__":
    data, models = map(Path, sys.argv[1:])
    folders = trained(data, models)
    print("| Recipe |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * len(COLUMNS))
    for name, folder in folders.items():
        row = scores(folder, data)
        print(f"| `{name}` |", " | ".join(f"{row[c]:.1f}" for c in COLUMNS), "|", flush=True)
