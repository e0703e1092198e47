"""Li et al.'s temporal attention (section 3.2), over one track's looks, with each look's age.

A phrase attends three times: to what is going on, to the recent looks and to the earlier ones.
Its logit is a linear function of the first, and of the second less the third. That difference is
what tells an act from its reverse.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from stream_hoi.model.taught import CUES
from stream_hoi.model.transformer import MASKED

HEADS = 3
AGES = (0.0, 0.5, 1.0, 2.0, 4.0)
"""Seconds at which a head's liking for an age is stored. It is linear in between."""


class PhraseWeights(NamedTuple):
    """The weights of L phrases. Axes of three are the key, the level and the change."""

    looks: Tensor  # [L, 3, W]
    cues: Tensor  # [L, 3, CUES]
    ages: Tensor  # [L, HEADS, AGES]
    likeness: Tensor  # [L, HEADS], the factor of the latest look's product with each other
    bias: Tensor  # [L]

    @staticmethod
    def shapes(width: int) -> list[tuple[int, ...]]:
        """Of one phrase's part of each field."""
        return [(3, width), (3, CUES), (HEADS, len(AGES)), (HEADS,), ()]

    @classmethod
    def row_size(cls, width: int) -> int:
        return sum(map(math.prod, cls.shapes(width)))

    @classmethod
    def of_rows(cls, rows: Tensor, width: int) -> Self:
        shapes = cls.shapes(width)
        parts = rows.split(list(map(math.prod, shapes)), dim=-1)
        return cls(*(p.reshape(*rows.shape[:-1], *s) for p, s in zip(parts, shapes, strict=True)))

    def rows(self) -> Tensor:
        return torch.cat([part.reshape(len(self.bias), -1) for part in self], dim=1)


def project(looks: Tensor, weights: Tensor) -> Tensor:
    """From looks [..., K, W] and weights [..., L, 3, W] to [..., K, L, 3]."""
    return (looks @ weights.flatten(-3, -2).mT).unflatten(-1, (-1, 3))


def attend(
    values: Tensor, likeness: Tensor, ages: Tensor, visible: Tensor, weights: PhraseWeights
) -> Tensor:
    """The level and the change [B, L, 2]. Their sum is the logit.

    `values` [B, K, L, 3] are each entry's key, level and change. The rest are [B, K].
    """
    knots = ages.new_tensor(AGES)
    ramps = ((ages[..., None] - knots[:-1]) / (knots[1:] - knots[:-1])).clamp(0, 1)
    terms = torch.cat([ramps, likeness[..., None]], dim=-1)
    slopes = weights.ages[..., 1:] - weights.ages[..., :-1]
    logits = project(terms, torch.cat([slopes, weights.likeness[..., None]], dim=-1))
    attention = (logits + values[..., :1] + MASKED * (1 - visible)[..., None, None]).softmax(1)
    ongoing, recent, earlier = attention.unbind(-1)
    level = (ongoing * values[..., 1]).sum(1) + weights.bias
    return torch.stack([level, ((recent - earlier) * values[..., 2]).sum(1)], dim=-1)


def window_logits(
    looks: Tensor, ages: Tensor, cues: Tensor, visible: Tensor, weights: PhraseWeights
) -> Tensor:
    """[B, L], for B `TrackWindow`s that each come with their own L phrases' weights."""
    values = project(looks, weights.looks) + (cues[..., None, :] * weights.cues[:, None]).sum(-1)
    return attend(values, (looks * looks[:, :1]).sum(-1), ages, visible, weights).sum(-1)
