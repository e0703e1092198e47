"""A second backbone, for tests of plumbing: two narrow layers with seeded random weights.

It downloads nothing and recognises nothing. Its model finds every query in every picture, with
scores that depend on the pixels, and it can be trained to tell pictures of unlike colours apart.
"""

import os
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import nn
from torch.nn.functional import normalize

from stream_hoi.model.backbones.base import Backbone, ImageTower, TextTower, Tokens
from stream_hoi.model.backbones.registry import EXTRA_VARIABLE
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import (
    ActionConfig,
    ActionDesign,
    ActionLabels,
    Design,
    ModelConfig,
    Sizes,
)
from stream_hoi.model.regions import RegionEncoder, RegionFinder
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.model.transformer import Layer
from stream_hoi.training.features.calibration import input_ranges

TOY = BackboneSpec(
    name="toy",
    patch=32,
    grid=24,
    feature_width=32,
    embedding_width=48,
    heads=2,
    depth=2,
    quantized_layers=("layers.*.expand", "layers.*.contract"),
)
VOCABULARY = ("photograph with:camera", "hold:cup", "ride:bicycle")
LABELS = ActionLabels(
    objects=("dog", "person"),
    actions=("jump", "run"),
    pairs=((0, 1), (1, 0), (1, 1)),
    predicates=("next to",),
)

_LETTERS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]
_PIECES = ["<pad>", "<unknown>", *_LETTERS, *(f"##{letters}" for letters in _LETTERS)]


class ToyImageTower(ImageTower):
    def __init__(self, spec=TOY):
        super().__init__(spec)
        width = spec.feature_width
        self.embed = nn.Linear(spec.patch_bytes, width)
        self.places = nn.Parameter(0.2 * torch.randn(spec.grid**2, width))
        self.layers = nn.ModuleList(Layer(width, spec.heads) for _ in range(spec.depth))
        self.last_norm = nn.LayerNorm(width)
        self.predict = nn.Linear(width, 2 + spec.embedding_width + 1)
        steps = (torch.arange(spec.grid) + 0.5) / spec.grid
        self.centres = nn.Buffer(torch.cartesian_prod(steps, steps).flip(-1))

    def forward(self, patches, positions, cache=None):
        cells = positions.clamp(min=0)
        tokens = self.embed(patches.to(self.places.dtype) / 128 - 1) + self.places[cells]
        tokens, attention = self.encode(nn.functional.pad(tokens, (0, 0, 1, 0)), positions, cache)
        tokens = self.last_norm(tokens)
        scene, features = tokens[:, 0], tokens[:, 1:]
        sides, embeddings, offsets = self.predict(features).split(
            [2, self.spec.embedding_width, 1], dim=-1
        )
        centres, half = self.centres[cells], 0.05 + 0.1 * sides.sigmoid()
        boxes = torch.cat([centres - half, centres + half], dim=-1).clamp(0, 1)
        return Tokens(scene, features, boxes, embeddings, offsets[..., 0]), attention


class ToyTextTower(TextTower):
    """A hash: texts that differ in one piece get unrelated embeddings."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(_PIECES), TOY.embedding_width, padding_idx=0)

    def forward(self, ids):
        return normalize(torch.sin(2 * self.words(ids).sum(1)), dim=-1)


class Toy(Backbone):
    spec = TOY

    def image_tower(self):
        return _seeded(ToyImageTower)

    def text_tower(self):
        return _seeded(ToyTextTower)

    def tokenizer(self):
        ids = {piece: number for number, piece in enumerate(_PIECES)}
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token="<unknown>"))
        tokenizer.normalizer = normalizers.Lowercase()
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.enable_padding(pad_id=0, pad_token="<pad>")
        return tokenizer


def register():
    """Make the toy known to this process and to every process that it starts from now on."""
    os.environ[EXTRA_VARIABLE] = f"{TOY.name}=toy_backbone:Toy"
    here, paths = str(Path(__file__).parent), os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if here not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, here]))


@torch.no_grad()
def random_regions(frames, spec=TOY):
    """The regions of frames of noise, and the frozen weights that give them."""
    tower, finder = _seeded(ToyImageTower, spec), _seeded(RegionFinder, spec, 6)
    seed = torch.Generator().manual_seed(0)
    colours = torch.randint(192, (frames, 64, 1, 3), generator=seed)
    pixels = colours + torch.randint(64, (frames, 64, spec.patch**2, 3), generator=seed)
    with input_ranges(tower.quantized_layers()) as ranges:
        positions = torch.arange(64).expand(frames, -1)
        regions = RegionEncoder(tower, finder)(pixels.flatten(2).byte(), positions)
    return regions, FrozenWeights(finder, ranges)


def write_model(folder, *, actions=True):
    """Register the toy, and write a whole model on it. Its files are the same every time."""
    register()
    regions, frozen = random_regions(16)
    config = ModelConfig(
        backbone=TOY,
        design=Design(),
        sizes=Sizes(),
        vocabulary=VOCABULARY,
        threshold=0.1,
        actions=ActionConfig(design=ActionDesign(), labels=LABELS, threshold=0.02)
        if actions
        else None,
    )
    head, action_head = _seeded(frozen.new_head, config.design, config.sizes), None
    _jitter(head)
    if actions:
        action_head = _seeded(frozen.new_action_head, config.actions)
        action_head.initialise(regions, frozen.finder.nouns[: len(LABELS.objects)])
        _jitter(action_head)
    Model(config, frozen, head, action_head).save(folder)
    return folder


def _seeded(make, *arguments):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make(*arguments).requires_grad_(False).eval()


def _jitter(head):
    """Many weights start at zero, which would hide a mistake in the inputs that they weigh."""
    seed = torch.Generator().manual_seed(0)
    for weight in head.parameters():
        weight += 0.03 * torch.randn(weight.shape, generator=seed)
