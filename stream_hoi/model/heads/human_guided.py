"""Human-guided object features (Li et al., section 3.2 and figure 4)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

_SAMPLES = 3  # Along each side of a box.
BINS = _SAMPLES**2


class HumanGuide(nn.Module):
    """f_o = max(object feature, feature pooled from the person mask under the object's box)."""

    def __init__(self, width: int, channels: int = 12) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Conv2d(1, channels, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(),
        )
        self.project = nn.Linear(channels * BINS, width)

    def forward(self, features: Tensor, boxes: Tensor, person_mask: Tensor) -> Tensor:
        """Features [B, O, width] of boxes [B, O, 4], with the canvas's mask [B, H, W]."""
        pooled = pool_boxes(self.encode(person_mask[:, None]), boxes)
        return torch.maximum(features, self.project(pooled))


def pool_boxes(maps: Tensor, boxes: Tensor) -> Tensor:
    """RoIAlign with one sample a bin, written with grid_sample because TensorRT builds that.

    Maps [B, C, H, W] and boxes [B, O, 4] in fractions of them give [B, O, C * bins].
    """
    steps = (torch.arange(_SAMPLES, device=boxes.device) + 0.5) / _SAMPLES
    bins = torch.cartesian_prod(steps, steps).flip(-1)
    points = boxes[:, :, None, :2] + bins * (boxes[:, :, None, 2:] - boxes[:, :, None, :2])
    return grid_sample(maps, 2 * points - 1, align_corners=False).transpose(1, 2).flatten(2)
