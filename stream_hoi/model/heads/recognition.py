"""How sure it is that a region is a person or a named object, and where exactly it lies.

Only object boxes train this. Clip labels would teach it that there is always a person in view.
"""

import torch
from torch import Tensor, nn

from stream_hoi.model import geometry
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.heads.layers import SharedDropout, mlp, zero_init
from stream_hoi.model.phrases import Phrases, Table
from stream_hoi.model.regions import PEOPLE, Regions

_UNTRAINED_GAIN, _UNTRAINED_BIAS = 1.5, 2.5  # The backbone is too modest about what it sees.
_OTHER_NOUN = 0.75  # The cosine below which two nouns name different things.


class Recognition(nn.Module):
    """Calibrates the backbone's person and object logits, and refines its boxes."""

    def __init__(self, spec: BackboneSpec, nouns: int, everyday: Tensor) -> None:
        """It learns about that many `nouns`. Any name must beat the `everyday` [N, E]."""
        super().__init__()
        embedding = spec.embedding_width
        self.widths = [embedding, 1, len(everyday)]
        self.everyday = nn.Buffer(everyday.clone(), persistent=False)
        self.known = Table(nouns, embedding, embedding + 1, by_verb=False, by_noun=True)
        self.name_bias = zero_init(mlp(embedding, 1))
        self.look = nn.Sequential(SharedDropout(0.2), nn.Linear(spec.feature_width, 96), nn.ReLU())
        self.refine = zero_init(mlp(96, 4))
        self.person = zero_init(mlp(96 + 6, 32, 1))
        self.quality = zero_init(mlp(96 + 6, 32, 1))
        self.weights = nn.Parameter(torch.tensor([_UNTRAINED_GAIN, 0.3, 0.0]))

    def encode(self, phrases: Phrases) -> Tensor:
        """Each name's embedding, its bias, and which everyday nouns mean something else."""
        shift, bias = self.known(phrases.verbs, phrases.nouns).split(self.widths[:2], dim=-1)
        rivals = (phrases.nouns @ self.everyday.T < _OTHER_NOUN).to(bias.dtype)
        bias = self.name_bias(phrases.nouns) + 3 * bias
        return torch.cat([phrases.nouns + 0.1 * shift, bias, rivals], dim=-1)

    def forward(
        self, regions: Regions, features: Tensor, names: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Person logits [B, P], object logits [B, O, Q] and better boxes [B, R, 4]."""
        look = self.look(features)
        sides = geometry.sides(regions.boxes).repeat(1, 1, 2)
        boxes = regions.boxes + self.refine(look) / 4 * sides
        salience, standing = regions.salience, []
        for kind in (slice(None, PEOPLE), slice(PEOPLE, None)):
            among = _standing(regions.boxes[:, kind], salience[:, kind])
            standing.append(torch.cat([look[:, kind], among], dim=-1))
        people = _UNTRAINED_GAIN * salience[:, :PEOPLE] + self.person(standing[0]).squeeze(-1)

        embeddings, offsets = regions.embeddings[:, PEOPLE:], regions.offsets[:, PEOPLE:, None]
        nouns, bias, rivals = names.split(self.widths, dim=-1)
        named = embeddings @ nouns.T + offsets
        everyday = (embeddings @ self.everyday.T + offsets).clamp(-15, 10)
        best_rival = ((2 * everyday).exp() @ rivals.T).log() / 2
        gain, against_other_names, against_other_regions = self.weights
        objects = (
            gain * named
            + against_other_names * (named - best_rival).clamp(-3, 3)
            + against_other_regions * (named - named.amax(1, keepdim=True))
            + self.quality(standing[1])
            + bias.T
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
