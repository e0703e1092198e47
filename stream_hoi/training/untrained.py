"""A model that holds nothing of any data set: the pretrained backbones, and weights set by hand."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from stream_hoi.engine.assembly import caption_encoder
from stream_hoi.errors import InputError
from stream_hoi.model.backbones.registry import load_backbone
from stream_hoi.model.config import ModelConfig, Sizes, VerifierConfig
from stream_hoi.model.crops import crop
from stream_hoi.model.heads.served import ServedHead
from stream_hoi.model.networks import CaptionNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.model.verifier import EVIDENCE, Verifier, rival_captions
from stream_hoi.progress import step
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.features.calibration import crop_ranges, input_ranges, new_finder
from stream_hoi.training.features.extraction import sample_frames
from stream_hoi.video.frame import Frame

# The phrase must stand out from all the rivals and beat those that compete with it, the person
# must be large enough, and the first stage must see the object near them.
_WEIGHTS = {"fit": 2.0, "over_competing": 2.0, "size": 2.0, "first_stage": 4.0, "has_object": 4.0}
_BIAS = -8.2

_CALIBRATION_FRAMES = 32


@torch.no_grad()
def untrained_model(like: ModelConfig, examples: Sequence[Example]) -> Model:
    """It has the backbones, rivals and vocabulary of `like`, and no action head.

    Its INT8 ranges are measured on the examples. With none, it runs in floating point.
    """
    assert like.verifier is not None
    frames = list(_some_frames(examples))
    with step("Making a model from the pretrained weights alone"):
        frozen, sizes = _frozen(like, frames), Sizes()
        design = like.design.model_copy(update={"novelty_bias": 0.0})
        torch.manual_seed(0)  # So that a second run finds the engine and features of the first.
        head = frozen.new_head(design, sizes)
        assert isinstance(head, ServedHead)
        for weight in (*head.layout.query[-1].parameters(), *head.layout.pair[-1].parameters()):
            nn.init.zeros_(weight)  # This leaves the layout's prior: interacting takes being near.
        config = like.model_copy(update={"design": design, "sizes": sizes, "actions": None})
        return Model(config, frozen, head, verifier=_verifier(like.verifier, frames))


def _some_frames(examples: Sequence[Example]) -> Iterator[Frame]:
    for example in examples[:: max(1, len(examples) // _CALIBRATION_FRAMES)]:
        with suppress(InputError):  # It is named when its features are computed.
            yield from islice(sample_frames(example), -(-_CALIBRATION_FRAMES // len(examples)))


def _frozen(like: ModelConfig, frames: Sequence[Frame]) -> FrozenWeights:
    backbone = load_backbone(like.backbone)
    finder, tower = new_finder(backbone), backbone.image_tower()
    with input_ranges(tower.quantized_layers()) as ranges:
        for frame in frames:
            patches = Patches.of(frame.scaled(tower.spec.canvas), tower.spec)
            tower(torch.tensor(patches.pixels[None]), torch.tensor(patches.positions[None]))
    return FrozenWeights(finder, ranges)


def _verifier(config: VerifierConfig, frames: Sequence[Frame]) -> Verifier:
    captions = caption_encoder(CaptionNetwork(config.encoder))(
        rival_captions(config.rival_queries())
    )
    random = np.random.default_rng(0)
    crops = (crop(f.pixels, _any_box(f.size, random), config.encoder.side) for f in frames)
    tensors = {f"ranges.{name}": span for name, span in crop_ranges(config.encoder, crops).items()}
    tensors |= {
        "captions": captions,
        "domains": captions.mean(axis=0)[None],
        "camera_axes": np.zeros_like(captions[:1]),
        "linear.weight": np.array([_WEIGHTS.get(name, 0) for name in EVIDENCE], np.float32),
        "hidden.weight": np.zeros((len(EVIDENCE), 1), np.float32),
        "hidden.bias": np.zeros(1, np.float32),
        "output.weight": np.zeros(1, np.float32),
        "output.bias": np.array([_BIAS], np.float32),
    }
    return Verifier(config.rival_queries(), tensors)


def _any_box(size: tuple[int, int], random: np.random.Generator) -> NDArray:
    """From a third of the frame to all of it, which is as good as a person's for the ranges."""
    extent = np.multiply(size, random.uniform(1 / 3, 1))
    corner = random.random(2) * (size - extent)
    return np.concatenate([corner, corner + extent])
