"""Models and recipes of the first release, which wrote everything in `released/`.

To keep the files small, a model's weights are stored as names and shapes, and drawn from seeds.
"""

import json
import shutil
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from stream_hoi.model.backbones.base import Tokens
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.store import Model
from stream_hoi.training.recipe import Recipe

RELEASED = Path(__file__).with_name("released")


def drawn(name, *shape):
    values = torch.tensor(np.random.RandomState(crc32(name.encode())).randn(*shape)).float()
    if name.endswith("spread"):
        return 1 + values.abs()
    if name.endswith(("verbs", "nouns", "names", "wholes")):
        return torch.nn.functional.normalize(values, dim=-1)
    return 0.05 * values


def restored(name, folder):
    shutil.copy(RELEASED / name / "model.json", folder)
    for file, shapes in json.loads((RELEASED / name / "tensors.json").read_text()).items():
        save_file({key: drawn(key, *shape).half() for key, shape in shapes.items()}, folder / file)
    return folder


@torch.no_grad()
def scores(model):
    """Of one drawn frame. The queries are the keys of the last table that training added."""
    corners = 0.5 * drawn("corners", 1, 64, 2).mul(20).sigmoid()
    tokens = Tokens(
        20 * drawn("scene", 1, 768),
        20 * drawn("features", 1, 64, 768),
        torch.cat([corners, corners + 0.5 * drawn("sides", 1, 64, 2).mul(20).sigmoid()], -1),
        20 * drawn("embeddings", 1, 64, 512),
        20 * drawn("offsets", 1, 64),
    )
    regions = model.frozen.finder(tokens, torch.arange(64)[None])
    phrases = Phrases(*(drawn(f"lessons.1.{part}", 2, 512) for part in Phrases._fields))
    window = model.head.entry(2 * regions.scene)
    triplets = model.head(regions, window, torch.ones(1, 1), model.head.encode(phrases)).triplets
    found = {"interactions": triplets.amax((0, 1, 2))}
    if model.actions:
        objects, actions, boxes, roles, _ = model.actions(regions, drawn("flow", 1, 3, 128, 128))
        parts = {"objects": objects, "actions": actions, "boxes": boxes, "roles": roles}
        found |= {name: part.mean((0, 1)).flatten() for name, part in parts.items()}
    return {name: values.tolist() for name, values in found.items()}


@pytest.mark.parametrize("name", ["served", "paper"])
def test_a_released_model_scores_as_it_did_and_again_once_saved(name, tmp_path):
    expected = json.loads((RELEASED / name / "scores.json").read_text())
    model = Model.load(restored(name, tmp_path))
    assert_close(scores(model), expected, atol=1e-4, rtol=1e-4)
    model.save(tmp_path / "again")
    assert_close(scores(Model.load(tmp_path / "again")), expected, atol=1e-4, rtol=1e-4)


ADDED_SINCE = {
    "verifier": True,
    "aligned_start": True,
    "action_classes": True,
    "sources": {"__all__": {"step"}},
    "layouts": {"__all__": {"step"}},
    "calibration": {"step"},
    "design": {"novelty_bias", "noun_match", "only_likely_people"},
    "loss": {"temperature", "sparsity_ramp"},
}


def test_a_released_recipe_with_every_key_means_what_it_did():
    recipe = Recipe.read(RELEASED / "recipe.toml")
    read = recipe.model_dump(mode="json", exclude={"then": True, **ADDED_SINCE})
    assert read == json.loads((RELEASED / "recipe.json").read_text())
    assert not (recipe.aligned_start or recipe.action_classes or recipe.design.noun_match)
    assert (recipe.loss.temperature, recipe.loss.sparsity_ramp) == (1, 0)
