"""Small layers that several heads use."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Centres and scales each channel by statistics of the first training set."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))

    def fit(self, samples: Tensor) -> None:
        rows = samples.flatten(0, -2)
        self.mean.copy_(rows.mean(0))
        spread = rows.std(0, correction=0)
        self.spread.copy_(spread + 0.1 * spread.mean() + 1e-3)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class SharedDropout(nn.Dropout):
    """Drops the same channels from all regions of a frame. On a CPU the draws are the main cost."""

    def forward(self, regions: Tensor) -> Tensor:
        return (
            regions * super().forward(torch.ones_like(regions[:, :1])) if self.training else regions
        )


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def zero_init(network: nn.Sequential) -> nn.Sequential:
    """Zero the network's last layer, so that it adds nothing until it is trained."""
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network
