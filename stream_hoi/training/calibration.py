"""Fits the frozen half's two small parts on COCO images: INT8 ranges and the person-mask head."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from stream_hoi.grid import CANVAS, GRID
from stream_hoi.model.backbone import ImageTower
from stream_hoi.model.regions import MASK_CELLS
from stream_hoi.progress import track
from stream_hoi.training.examples import Example, Thing
from stream_hoi.video.source import open_source

IMAGES = 128


def calibrate(tower: ImageTower, mask: nn.Linear, examples: Sequence[Example]) -> dict[str, Tensor]:
    """Train `mask` in place, and return each encoder layer's input range [2, channels]."""
    ranges: dict[str, Tensor] = {}

    def watch(name: str, layer: nn.Module) -> torch.utils.hooks.RemovableHandle:
        def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
            seen = torch.cat([inputs[0][0], ranges.get(name, inputs[0][0, :1])])
            ranges[name] = torch.stack(seen.aminmax(dim=0))

        return layer.register_forward_pre_hook(record)

    layers = tower.layers.named_modules(prefix="layers")
    hooks = [watch(name, layer) for name, layer in layers if isinstance(layer, nn.Linear)]
    features, targets = [], []
    for example in track([e for e in examples if _has_masks(e)][:IMAGES], "Calibrating"):
        (frame,) = open_source(example.path)
        patches = frame.patches()
        tokens, _ = tower(torch.tensor(patches.pixels)[None], torch.tensor(patches.positions)[None])
        features.append(tokens.features[0])
        targets.append(person_cells(_people(example), max(frame.size))[patches.positions])
    for hook in hooks:
        hook.remove()
    _fit(mask, torch.cat(features), torch.cat(targets))
    return ranges


def person_cells(people: Sequence[Thing], long_side: int) -> Tensor:
    """The share of each mask cell that people cover: [GRID * GRID, MASK_CELLS ** 2]."""
    masks = [person.mask((CANVAS, CANVAS), CANVAS / long_side) for person in people]
    canvas = np.any(masks, axis=0).astype(np.float32)
    side = GRID * MASK_CELLS
    cells = torch.tensor(cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA))
    return cells.reshape(GRID, MASK_CELLS, GRID, MASK_CELLS).transpose(1, 2).reshape(GRID**2, -1)


def _people(example: Example) -> list[Thing]:
    return [thing for thing in example.things or () if thing.name == "person"]


def _has_masks(example: Example) -> bool:
    people = _people(example)
    return bool(people) and all(person.outline for person in people)


def _fit(layer: nn.Linear, features: Tensor, targets: Tensor) -> None:
    """Logistic regression."""
    optimizer = torch.optim.LBFGS(layer.requires_grad_().parameters(), max_iter=100)

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = binary_cross_entropy_with_logits(layer(features), targets)
        total = total + 1e-4 * layer.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    layer.requires_grad_(False)
