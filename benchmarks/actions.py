"""Trains each variant of the action head on the clips, and prints the table of docs/actions.md.

    python benchmarks/actions.py DATA MODELS

The heads are scored on cached INT8 features of the boxed test clips, at 4 frames a second.
Models that are already in the folder MODELS are not trained again.
"""

import sys
from dataclasses import replace
from pathlib import Path

from stream_hoi.engine.pytorch import best_device
from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.model.store import Model
from stream_hoi.training.actions.metrics import measure_actions
from stream_hoi.training.actions.teaching import observe_actions
from stream_hoi.training.corpus import cache_part
from stream_hoi.training.data.actors import read_actors
from stream_hoi.training.frozen import feature_cache
from stream_hoi.training.recipe import Recipe, Source
from stream_hoi.training.run import train

RECIPES = Path(__file__).parents[1] / "training/actions"
VARIANTS = ("rgb", "flow", "late-fusion", "multitask", "cartesian", "hierarchical", "separate")
COLUMNS = ("object mAP", "action mAP", "frame mAP")


def scores(name: str, data: Path, models: Path) -> list[float]:
    if not ((folder := models / f"actions-{name}") / CONFIG_FILE).exists():
        recipe = Recipe.read(RECIPES / f"{name}.toml").model_copy(update={"validation": 0})
        train(data / "clips/train.csv", folder, recipe, DEFAULT_MODEL, overwrite=False)
    model, test = Model.load(folder), read_actors(data / "clips/test.csv")
    assert model.actions is not None
    boxed = replace(test, examples=tuple(e for e in test.examples if e.things and e.things[0].box))
    part = cache_part(boxed, Source(path=data), feature_cache(model.frozen))
    seen = observe_actions(model.actions.to(best_device()), part)
    return [measure_actions(seen, model.actions.labels)[column].value for column in COLUMNS]


if __name__ == "__main__":
    print("| Recipe |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * len(COLUMNS))
    for name in VARIANTS:
        row = scores(name, *map(Path, sys.argv[1:]))
        print(f"| `{name}` |", " | ".join(f"{value:.1f}" for value in row), "|", flush=True)
