"""The head of Li et al. 2021 (sections 3.2 and 3.4)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import Design, Sizes
from stream_hoi.model.heads.base import WIDTH, Head, Scores
from stream_hoi.model.heads.context import TemporalContext
from stream_hoi.model.heads.layers import mlp
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import PEOPLE, Regions
from stream_hoi.model.transformer import MASKED

_DOUBTFUL = 1.0  # Logits below the frame's best person.


class Fusion(nn.Module):
    """A small network that scores features which broadcast against each other.

    A linear layer on a concatenation is the sum of one linear layer for each part, which spares
    making the concatenation. Addition is the case where the parts share that layer.
    """

    def __init__(self, parts: int, *, concatenate: bool) -> None:
        super().__init__()
        layers = parts if concatenate else 1
        self.first = nn.ModuleList(nn.Linear(WIDTH, WIDTH // 2, bias=False) for _ in range(layers))
        self.bias = nn.Parameter(torch.zeros(WIDTH // 2))
        self.last = nn.Linear(WIDTH // 2, 1)

    def forward(self, *parts: Tensor) -> Tensor:
        terms = (self.first[i % len(self.first)](part) for i, part in enumerate(parts))
        return self.last(sum(terms, start=self.bias).relu()).squeeze(-1)


def log_confidence(presence: Tensor, person_attention: Tensor, object_attention: Tensor) -> Tensor:
    """log c[t, i, j, q], where c = p[t, q] * (sigma_h[t, i, q] + sigma_o[t, j, q]) / 2."""
    attention = (person_attention[:, :, None] + object_attention[:, None]) / 2
    return logsigmoid(presence)[:, None, None] + attention.clamp(min=1e-12).log()


class PaperHead(Head):
    """Attends to people and to objects apart, and classifies the frame as a whole."""

    def __init__(self, design: Design, sizes: Sizes, spec: BackboneSpec, scene: int) -> None:
        super().__init__(design, sizes, spec, scene)
        self.recognition = self.layout = None
        concatenate = design.attention == "concatenate"
        self.embed_frame = nn.Sequential(nn.Dropout(0.2), mlp(scene, WIDTH, WIDTH))
        self.context = TemporalContext(WIDTH, value=nn.Linear(WIDTH, WIDTH))
        self.join_words = nn.Linear(2 * WIDTH, WIDTH)
        self.attend_people = Fusion(3, concatenate=concatenate)
        self.attend_objects = Fusion(3, concatenate=concatenate)
        self.classify = Fusion(2, concatenate=True)

    def encode(self, phrases: Phrases) -> Tensor:
        verbs, nouns = self.words(phrases)
        words = [nn.functional.normalize(w, dim=-1) * WIDTH**0.5 for w in (verbs, nouns)]
        queries = self.join_words(torch.cat(words, dim=-1))
        return torch.cat([queries, nouns], dim=-1) if self.design.noun_match else queries

    def frame_features(self, scene: Tensor) -> Tensor:
        return self.embed_frame(self.scene_norm(scene))

    def forward(self, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor) -> Scores:
        queries, nouns = queries[:, :WIDTH], queries[:, WIDTH:]
        people, objects = self.embed(regions, *self.standardised(regions))
        frame = self.in_context(regions.scene, window, visible)[:, None]  # [B, 1, WIDTH]
        person_logits = self.attend_people(frame[:, None], people[:, :, None], queries)
        # The paper's human proposals are DensePose's detections, so unlikely people are left out.
        doubt = regions.salience[:, :1] - regions.salience[:, :PEOPLE]
        left_out = (doubt > _DOUBTFUL)[..., None] * MASKED  # [B, P, 1]
        person_logits = person_logits + left_out
        object_logits = self.attend_objects(frame[:, None], objects[:, :, None], queries)
        person_attention, object_attention = person_logits.softmax(1), object_logits.softmax(1)
        presence = self.classify(frame, queries)
        if self.design.noun_match:
            # The positive term of equation 3. A softmax picks an object even for an absent noun.
            presence = presence + (object_attention * (objects @ nouns.T)).sum(1)
        triplets = log_confidence(presence, person_attention, object_attention)
        if self.design.only_likely_people:
            triplets = triplets + left_out[..., None]  # Their object alone gives half the score.
        return Scores(
            triplets=triplets,
            people=regions.salience[:, :PEOPLE],
            person_boxes=regions.boxes[:, :PEOPLE],
            object_boxes=regions.boxes[:, PEOPLE:],
            objects=object_logits,
            presence=presence,
            person_attention=person_attention,
            object_attention=object_attention,
            person_features=people,
            object_features=objects,
        )
