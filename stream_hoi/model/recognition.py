"""How sure it is that a region is a person or a named object, and where exactly it lies.

Only object boxes train this. Clip labels would teach it that there is always a person in view.
"""

import torch
from torch import Tensor, nn

from stream_hoi.model import geometry
from stream_hoi.model.backbone import EMBEDDING, FEATURES
from stream_hoi.model.head import SharedDropout, mlp
from stream_hoi.model.phrases import Phrases, Table
from stream_hoi.model.regions import PEOPLE, Regions

NAME = EMBEDDING + 1
"""Width of an encoded name: its embedding and a bias."""

_UNTRAINED_GAIN, _UNTRAINED_BIAS = 1.5, 2.5  # The backbone is too modest about what it sees.


def _silent(network: nn.Sequential) -> nn.Sequential:
    """The same network, answering zero until it is trained."""
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


class Recognition(nn.Module):
    def __init__(self, nouns: int) -> None:
        super().__init__()
        self.known = Table(nouns, NAME, by_verb=False, by_noun=True)
        self.name_bias = _silent(mlp(EMBEDDING, 1))
        self.look = nn.Sequential(SharedDropout(0.2), nn.Linear(FEATURES, 96), nn.ReLU())
        self.refine = _silent(mlp(96, 4))
        self.person = _silent(mlp(96 + 6, 32, 1))
        self.quality = _silent(mlp(96 + 6, 32, 1))
        self.weights = nn.Parameter(torch.tensor([_UNTRAINED_GAIN, 0.0, 0.0]))

    def encode(self, phrases: Phrases) -> Tensor:
        names = torch.cat([phrases.nouns, self.name_bias(phrases.nouns)], dim=-1)
        learned = self.known(phrases.verbs, phrases.nouns)
        return names + torch.cat([0.1 * learned[:, :-1], 3 * learned[:, -1:]], dim=-1)

    def forward(
        self, regions: Regions, features: Tensor, names: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Person logits [B, P], object logits [B, O, Q] and better boxes [B, R, 4]."""
        look = self.look(features)
        boxes = regions.boxes + self.refine(look) / 4 * geometry.sides(regions.boxes).repeat(
            1, 1, 2
        )
        salience, standing = regions.salience, []
        for kind in (slice(None, PEOPLE), slice(PEOPLE, None)):
            among = _standing(regions.boxes[:, kind], salience[:, kind])
            standing.append(torch.cat([look[:, kind], among], dim=-1))
        people = _UNTRAINED_GAIN * salience[:, :PEOPLE] + self.person(standing[0]).squeeze(-1)

        named = regions.embeddings[:, PEOPLE:] @ names[:, :-1].T + regions.offsets[:, PEOPLE:, None]
        gain, against_other_names, against_other_regions = self.weights
        objects = (
            gain * named
            + against_other_names * (named - salience[:, PEOPLE:, None]).clamp(max=0)
            + against_other_regions * (named - named.amax(1, keepdim=True))
            + self.quality(standing[1])
            + names[:, -1]
        )
        return people + _UNTRAINED_BIAS, objects + _UNTRAINED_BIAS, boxes


def _standing(boxes: Tensor, salience: Tensor) -> Tensor:
    """A region's salience and size, and how it overlaps the more salient ones: [B, K, 6]."""
    own, other = boxes[:, :, None], boxes[:, None]
    better = (salience[:, None] > salience[:, :, None]).to(boxes.dtype)
    shared = geometry.intersection(own, other) * better
    cues = [
        salience / 2 + 1,
        (salience - salience.amax(1, keepdim=True)) / 2,
        geometry.area(boxes).log() / 2 + 2,
        3 * (geometry.iou(own, other) * better).amax(-1),
        2 * (shared / geometry.area(own)).amax(-1),
        2 * (shared / geometry.area(other)).amax(-1),
    ]
    return torch.stack(cues, dim=-1)
