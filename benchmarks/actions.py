"""Trains each variant of the action head on the clips, and prints the table of docs/actions.md.

    python benchmarks/actions.py DATA MODELS

The heads are scored on cached INT8 features of the boxed test clips, at 4 frames a second.
Models that are already in the folder MODELS are not trained again.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.model.store import Model
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data.actors import read_actors
from stream_hoi.training.evaluation.actions import ActionScorer
from stream_hoi.training.features.cache import FeatureCache
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.run import train
from stream_hoi.training.tasks.actions.task import ActionTask

RECIPES = Path(__file__).parents[1] / "training/actions"
VARIANTS = ("rgb", "flow", "late-fusion", "multitask", "cartesian", "hierarchical", "separate")
COLUMNS = ("object mAP", "action mAP", "frame mAP")


def scores(name: str, data: Path, models: Path) -> list[float]:
    recipe = Recipe.read(RECIPES / f"{name}.toml").model_copy(update={"validation": 0})
    if not ((folder := models / f"actions-{name}") / CONFIG_FILE).exists():
        train(data / "clips/train.csv", folder, recipe, DEFAULT_MODEL, overwrite=False)
    model, test = Model.load(folder), read_actors(data / "clips/test.csv")
    assert model.actions is not None
    boxed = replace(test, examples=tuple(e for e in test.examples if e.things and e.things[0].box))
    corpus = Corpus((FeatureCache(model.frozen).dataset(boxed),))
    task = ActionTask(model.frozen, model, corpus, recipe)
    with torch.no_grad():
        predictions = task.predict(model.actions.to(task.device), corpus.parts[0])
    measures = ActionScorer(boxed, model.actions.labels).measure(predictions)
    return [measures[column].value for column in COLUMNS]


if __name__ == "__main__":
    print("| Recipe |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * len(COLUMNS))
    for name in VARIANTS:
        row = scores(name, *map(Path, sys.argv[1:]))
        print(f"| `{name}` |", " | ".join(f"{value:.1f}" for value in row), "|", flush=True)
