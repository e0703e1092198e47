"""What every head has: region features, a temporal context and a score for each triplet."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_hoi.card import Design
from stream_hoi.model.backbone import EMBEDDING, FEATURES
from stream_hoi.model.context import TemporalContext
from stream_hoi.model.human_guided import HumanGuide
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import PEOPLE, Regions

WIDTH = 128


class Scores(NamedTuple):
    """For B frames, P people, O objects and Q queries. Serving reads the first four."""

    triplets: Tensor  # [B, P, O, Q], log-probabilities
    people: Tensor  # [B, P], logits of being a person
    person_boxes: Tensor  # [B, P, 4]
    object_boxes: Tensor  # [B, O, 4]
    objects: Tensor  # [B, O, Q], logits of being the query's object
    presence: Tensor  # [B, Q], logits of the frame showing the query: the paper's p
    person_attention: Tensor  # [B, P, Q], summing to 1 over P: the paper's sigma
    object_attention: Tensor  # [B, O, Q], summing to 1 over O
    person_features: Tensor  # [B, P, WIDTH]: the paper's f
    object_features: Tensor  # [B, O, WIDTH]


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


class Head(nn.Module, ABC):
    context: TemporalContext

    def __init__(self, design: Design, scene: int) -> None:
        super().__init__()
        self.design = design
        self.scene_norm = Standardise(scene)
        self.person_norm = Standardise(2 * FEATURES)
        self.object_norm = Standardise(FEATURES)
        self.embed_person = nn.Sequential(SharedDropout(0.2), nn.Linear(2 * FEATURES, WIDTH))
        self.embed_object = nn.Sequential(SharedDropout(0.2), nn.Linear(FEATURES, WIDTH))
        self.guide = HumanGuide(WIDTH) if design.human_guided else None
        self.embed_verb = nn.Linear(EMBEDDING, WIDTH)
        self.embed_noun = nn.Linear(EMBEDDING, WIDTH)

    @abstractmethod
    def encode(self, phrases: Phrases) -> Tensor:
        """All the work that depends only on the queries: [Q, D], which `forward` takes."""

    @abstractmethod
    def forward(self, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor) -> Scores:
        """Score every triplet. See TemporalContext for the window."""

    @abstractmethod
    def frame_features(self, scene: Tensor) -> Tensor:
        """Each frame's own feature, before it attends to the others."""

    def entry(self, scene: Tensor) -> Tensor:
        return self.context.entry(self.frame_features(scene))

    def in_context(self, scene: Tensor, window: Tensor, visible: Tensor) -> Tensor:
        visible = visible * self.design.context
        return self.context(self.frame_features(scene), window, visible)

    def words(self, phrases: Phrases) -> tuple[Tensor, Tensor]:
        """The paper's language features e_v and e_o, each [Q, WIDTH]."""
        return self.embed_verb(phrases.verbs), self.embed_noun(phrases.nouns)

    def standardised(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """People [B, P, 2 * FEATURES], as patch and body, and objects [B, O, FEATURES]."""
        people, objects = _raw(regions)
        return self.person_norm(people), self.object_norm(objects)

    def embed(self, regions: Regions, people: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        """The paper's region features f_h [B, P, WIDTH] and f_o [B, O, WIDTH]."""
        objects = self.embed_object(objects)
        if self.guide:
            objects = self.guide(objects, regions.boxes[:, PEOPLE:], regions.person_mask)
        return self.embed_person(people), objects

    def fit_statistics(self, regions: Regions) -> None:
        people, objects = _raw(regions)
        self.scene_norm.fit(regions.scene)
        self.person_norm.fit(people[:, :2])
        self.object_norm.fit(objects)


def _raw(regions: Regions) -> tuple[Tensor, Tensor]:
    people = torch.cat([regions.features[:, :PEOPLE], regions.bodies], dim=-1)
    return people, regions.features[:, PEOPLE:]


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def silent(network: nn.Sequential) -> nn.Sequential:
    """The same network, answering zero until it is trained."""
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network
