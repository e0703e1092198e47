"""Starts a head's object and noun features in the space that the backbone has already aligned."""

import torch
from torch import Tensor, nn

from stream_hoi.model.heads.base import Head
from stream_hoi.model.regions import PEOPLE, Regions

_CHANNELS = 96  # They hold 96% of the nouns' variance. The others are left to the human guide.
_RIDGE = 0.01
_BELOW_ANY_FEATURE = -5.0


def aligned_layers(head: Head) -> list[nn.Module]:
    """The layers that `start_aligned` sets."""
    return [head.embed_object, head.embed_noun]


@torch.no_grad()
def start_aligned(head: Head, sample: Regions, nouns: Tensor) -> None:
    """Set an initialised head's weights so that f_o . e_o starts as the backbone's own match.

    Nouns are projected on the principal axes of the `nouns` [N, E]. Objects are regressed on
    their embeddings along the same axes, over the `sample`.
    """
    centre = nouns.mean(0)
    axes = torch.linalg.svd(nouns - centre, full_matrices=False).Vh[:_CHANNELS]
    aligned = slice(len(axes))
    head.embed_noun.weight.zero_()[aligned] = axes
    head.embed_noun.bias.zero_()[aligned] = -axes @ centre

    features = head.standardised(sample)[1].flatten(0, 1)
    embeddings = sample.embeddings[:, PEOPLE:].flatten(0, 1) @ axes.T
    ridge = _RIDGE * len(features) * torch.eye(features.shape[1])
    weight = torch.linalg.solve(features.T @ features + ridge, features.T @ embeddings)
    _, project = head.embed_object.children()
    project.get_parameter("weight")[aligned] = weight.T
    project.get_parameter("bias")[aligned] = 0
    if head.guide:  # Its maximum would otherwise cut off the negative half of each channel.
        head.guide.project.bias[aligned] = _BELOW_ANY_FEATURE
