"""Fits the frozen half's two small parts on COCO images: INT8 ranges and the person-mask head."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from stream_hoi.engine.encoder import token_ids
from stream_hoi.engine.features import region_identity
from stream_hoi.files import cache_folder, fingerprint, staged, stamp
from stream_hoi.model.backbones.base import Backbone, ImageTower
from stream_hoi.model.backbones.siglip import Siglip
from stream_hoi.model.backbones.spec import BackboneSpec, SiglipSpec
from stream_hoi.model.patches import Patches
from stream_hoi.model.regions import MASK_CELLS, RegionFinder, default_nouns
from stream_hoi.model.store import FrozenWeights
from stream_hoi.progress import track
from stream_hoi.queries import noun_prompt
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.dataset import Example, Thing
from stream_hoi.video.source import open_source

IMAGES = 128


def calibrated(parent: FrozenWeights, annotations: Path) -> FrozenWeights:
    """New frozen weights for the parent's backbone. They are cached, so that features can be."""
    prompts, examples = list(map(noun_prompt, default_nouns())), read_dataset(annotations).examples
    images = [stamp(example.path) for example in examples if example.path.exists()]
    code = region_identity(parent), code_fingerprint("training/data", "training/features", "video")
    file = (
        cache_folder() / "frozen" / fingerprint(*code, annotations.read_bytes(), *images, *prompts)
    )
    if not file.exists():
        backbone = parent.backbone()
        finder, tower = new_finder(backbone), backbone.image_tower()
        with staged(file) as temporary:
            temporary.write_bytes(
                FrozenWeights(finder, _calibrate(tower, finder.mask, examples)).to_bytes()
            )
    return FrozenWeights.read(file, parent.spec)


def new_finder(backbone: Backbone) -> RegionFinder:
    """One for the usual nouns, with a mask head that is yet to be trained."""
    prompts = list(map(noun_prompt, default_nouns()))
    embedded = backbone.text_tower()(torch.tensor(token_ids(backbone.tokenizer(), prompts)))
    torch.manual_seed(0)
    finder = RegionFinder(backbone.spec, len(prompts))
    finder.nouns.copy_(embedded)
    return finder


@torch.no_grad()
def crop_ranges(spec: SiglipSpec, crops: Iterable[NDArray[np.uint8]]) -> dict[str, NDArray]:
    """SigLIP's input ranges on some crops."""
    tower = Siglip(spec).image_tower()
    modules = tower.layers.named_modules(prefix="layers")
    layers = {name: module for name, module in modules if isinstance(module, nn.Linear)}
    with input_ranges(layers) as ranges:
        for pixels in crops:
            tower(torch.tensor(pixels[None]))
    return {name: span.numpy() for name, span in ranges.items()}


def _calibrate(
    tower: ImageTower, mask: nn.Linear, examples: Sequence[Example]
) -> dict[str, Tensor]:
    """Train `mask` in place, and return the tower's input ranges."""
    features, targets = [], []
    with input_ranges(tower.quantized_layers()) as ranges:
        for example in track([e for e in examples if _has_masks(e)][:IMAGES], "Calibrating"):
            (frame,) = open_source(example.path)
            patches = Patches.of(frame.scaled(tower.spec.canvas), tower.spec)
            pixels, positions = torch.tensor(patches.pixels), torch.tensor(patches.positions)
            tokens, _ = tower(pixels[None], positions[None])
            features.append(tokens.features[0])
            targets.append(_person_cells(_people(example), max(frame.size), tower.spec)[positions])
    _fit(mask, torch.cat(features), torch.cat(targets))
    return ranges


@contextmanager
def input_ranges(layers: Mapping[str, nn.Linear]) -> Iterator[dict[str, Tensor]]:
    """Record the lowest and highest inputs [2, channels] of each of some layers."""
    ranges: dict[str, Tensor] = {}

    def record(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)
        ranges[name] = torch.stack(torch.cat([rows, ranges.get(name, rows[:1])]).aminmax(dim=0))

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        yield ranges


def _person_cells(people: Sequence[Thing], long_side: int, spec: BackboneSpec) -> Tensor:
    """The share of each mask cell that people cover: [grid * grid, MASK_CELLS ** 2]."""
    masks = [person.mask((spec.canvas, spec.canvas), spec.canvas / long_side) for person in people]
    canvas = np.any(masks, axis=0).astype(np.float32)
    grid, side = spec.grid, spec.grid * MASK_CELLS
    cells = torch.tensor(cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA))
    return cells.reshape(grid, MASK_CELLS, grid, MASK_CELLS).transpose(1, 2).reshape(grid**2, -1)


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
