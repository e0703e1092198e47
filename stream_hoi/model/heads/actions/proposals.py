"""The region proposal network that each stream has, and Faster R-CNN's box coding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_hoi.model import geometry
from stream_hoi.model.heads.layers import mlp, zero_init

_MOST_GROWTH = 3.0  # As a logarithm.


def offsets_to(anchors: Tensor, boxes: Tensor) -> Tensor:
    """The scale-invariant target t that `shifted` turns back into the boxes."""
    sides = geometry.sides(anchors)
    moved = (geometry.centres(boxes) - geometry.centres(anchors)) / sides
    return torch.cat([moved, (geometry.sides(boxes) / sides).log()], dim=-1)


def shifted(anchors: Tensor, offsets: Tensor) -> Tensor:
    sides = geometry.sides(anchors)
    centres = geometry.centres(anchors) + offsets[..., :2] * sides
    half = sides * offsets[..., 2:].clamp(max=_MOST_GROWTH).exp() / 2
    return torch.cat([centres - half, centres + half], dim=-1)


class Proposals(NamedTuple):
    """For each of N anchors: whether it is on an object, and where exactly that is."""

    anchors: Tensor  # [B, N, 4]
    logits: Tensor  # [B, N]
    offsets: Tensor  # [B, N, 4]

    @property
    def boxes(self) -> Tensor:
        return shifted(self.anchors, self.offsets).detach()


class Proposer(nn.Module):
    """Predicts an objectness logit and box offsets for each anchor."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.predict = zero_init(mlp(width, 5))

    def forward(self, features: Tensor, anchors: Tensor, prior: Tensor | float) -> Proposals:
        predicted = self.predict(features)
        return Proposals(anchors, predicted[..., 0] + prior, predicted[..., 1:] / 4)
