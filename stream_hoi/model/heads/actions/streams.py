"""The appearance and motion streams. Each proposes boxes, and pools features for any boxes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_hoi.model import geometry
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.heads.actions.proposals import Proposals, Proposer
from stream_hoi.model.heads.human_guided import BINS, pool_boxes
from stream_hoi.model.heads.layers import SharedDropout, Standardise
from stream_hoi.model.regions import PEOPLE, Regions, best_distinct, take
from stream_hoi.video.flow import FLOW

WIDTH = 192
"""Of what a stream says about a box, after its own fully connected layer."""

_USUAL = (0.2, 0.85)  # An actor's top and bottom, in heights of the frame. One who jumps is higher.


class StreamOutput(NamedTuple):
    """One stream's proposals and features for B frames."""

    proposals: Proposals
    best: Tensor  # [B, K, 4]
    pool: Callable[[Tensor], Tensor]  # Boxes [B, R, 4] to features [B, R, WIDTH]


def overlap_weights(regions: Regions, boxes: Tensor) -> Tensor:
    """[B, R, regions]: RoI pooling for a backbone whose every token describes a box of its own."""
    overlaps = geometry.iou(boxes[:, :, None], regions.boxes[:, None])
    return (20 * overlaps + regions.salience[:, None]).softmax(-1)


class Appearance(nn.Module):
    """The RGB stream, on the backbone's regions. Their boxes are its anchors."""

    PROPOSALS = 32

    def __init__(self, spec: BackboneSpec, scene: int) -> None:
        super().__init__()
        widths = spec.feature_width, spec.feature_width, scene
        self.norm, self.body_norm, self.scene_norm = map(Standardise, widths)
        self.embed, self.embed_body, self.embed_scene = (
            nn.Sequential(SharedDropout(0.3), nn.Linear(width, WIDTH)) for width in widths
        )
        self.shape, self.level = nn.Linear(2, WIDTH), nn.Linear(2, WIDTH)
        self.proposer = Proposer(WIDTH)

    def fit_statistics(self, regions: Regions) -> None:
        self.norm.fit(regions.features)
        self.body_norm.fit(regions.bodies[:, :2])
        self.scene_norm.fit(regions.scene)

    def forward(self, regions: Regions, flow: Tensor) -> StreamOutput:
        own = self.embed(self.norm(regions.features))
        proposals = self.proposer(own.relu(), regions.boxes, regions.salience)
        bodies = self.embed_body(self.body_norm(regions.bodies))
        scene = self.embed_scene(self.scene_norm(regions.scene)[:, None])
        height = (regions.person_mask.amax(2) > 0).to(own.dtype).mean(1)[:, None, None]

        def pool(boxes: Tensor) -> Tensor:
            on_people = geometry.iou(boxes[:, :, None], regions.boxes[:, None, :PEOPLE]) ** 2
            body = on_people @ bodies / on_people.sum(-1, keepdim=True).clamp(min=0.5)
            shape = self.shape(geometry.sides(boxes).log() + 1)
            shape = shape + self.level(8 * (boxes[..., 1::2] / height - boxes.new_tensor(_USUAL)))
            return (overlap_weights(regions, boxes) @ own + (body + scene) / 2 + shape).relu()

        best = best_distinct(proposals.boxes, proposals.logits, self.PROPOSALS, 0.7)
        return StreamOutput(proposals, take(proposals.boxes, best), pool)


class Motion(nn.Module):
    """A small convolutional network on optical flow, with an anchor at each cell of its output."""

    PROPOSALS = 4
    _STRIDE, _ANCHOR = 8, (0.2, 0.4)

    def __init__(self) -> None:
        super().__init__()
        self.convolve = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, padding=2, dilation=2), nn.ReLU()),
        )
        self.embed = nn.Sequential(SharedDropout(0.1), nn.Linear(32 * BINS, WIDTH), nn.ReLU())
        self.proposer = Proposer(32)
        steps = (torch.arange(FLOW // self._STRIDE) + 0.5) * self._STRIDE / FLOW
        centres, half = torch.cartesian_prod(steps, steps).flip(-1), torch.tensor(self._ANCHOR) / 2
        self.anchors = nn.Buffer(torch.cat([centres - half, centres + half], -1), persistent=False)

    def forward(self, regions: Regions, flow: Tensor) -> StreamOutput:
        """Flow is [B, 3, FLOW, FLOW]: x, y and magnitude."""
        maps = self.convolve(flow)
        proposals = self.proposer(
            maps.flatten(2).mT, self.anchors.expand(flow.shape[0], -1, -1), -3.0
        )
        best = best_distinct(proposals.boxes, proposals.logits, self.PROPOSALS, 0.5)
        return StreamOutput(
            proposals, take(proposals.boxes, best), lambda b: self.embed(pool_boxes(maps, b))
        )
