"""How well the way a person and an object lie to each other fits a verb and a noun."""

import torch
from torch import Tensor, nn

from stream_hoi.model import geometry
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.heads.layers import mlp
from stream_hoi.model.phrases import Phrases, Table

CODE = 48
"""Width of a described pair and of an encoded query. Their product is a logit."""


class Layout(nn.Module):
    """Encodes pairs of boxes and queries, so that their product is the logit of a fit."""

    def __init__(self, spec: BackboneSpec, verbs: int) -> None:
        super().__init__()
        self.verbs = Table(verbs, spec.embedding_width, 48, by_verb=True, by_noun=False)
        self.noun = nn.Sequential(nn.Dropout(0.2), nn.Linear(spec.embedding_width, 48))
        self.query = mlp(96, 128, CODE - 1)
        self.pair = mlp(geometry.LAYOUT, 96, 96, CODE - 2)

    def encode(self, phrases: Phrases) -> Tensor:
        return self.combine(phrases.verbs, phrases.nouns)

    def combine(self, verbs: Tensor, nouns: Tensor) -> Tensor:
        """Encode verb and noun embeddings that broadcast: [..., CODE]."""
        words = torch.broadcast_tensors(4 * self.verbs(verbs, nouns), self.noun(8 * nouns))
        return nn.functional.pad(self.query(torch.cat(words, dim=-1)), (0, 1), value=1.0)

    def forward(self, people: Tensor, things: Tensor) -> Tensor:
        """Describe pairs of boxes that broadcast: [..., CODE].

        The last channel is a prior that holds before any training: interacting takes being near.
        """
        nearness = 1 - 8 * geometry.gap(people, things).clamp(max=0.75)[..., None]
        learned = self.pair(geometry.layout(people, things))
        return torch.cat([learned, torch.ones_like(nearness), nearness], dim=-1)
