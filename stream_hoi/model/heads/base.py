"""The interface of an interaction head, and the layers that all of them have."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import Design, Sizes
from stream_hoi.model.heads.context import TemporalContext
from stream_hoi.model.heads.human_guided import HumanGuide
from stream_hoi.model.heads.layers import SharedDropout, Standardise
from stream_hoi.model.heads.layout import Layout
from stream_hoi.model.heads.recognition import Recognition
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import PEOPLE, Regions

WIDTH = 128


class Scores(NamedTuple):
    """A head's outputs for B frames, P people, O objects and Q queries. Serving reads four."""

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


class TableKeys(NamedTuple):
    """The verbs, object names and phrases of a training set, for a head that keeps a row each."""

    verbs: Phrases
    nouns: Phrases
    phrases: Phrases

    @property
    def sizes(self) -> Sizes:
        verbs, nouns, phrases = (len(keys.nouns) for keys in self)
        return Sizes(verbs=verbs, nouns=nouns, adapters=(phrases,))


class Head(nn.Module, ABC):
    """Scores every person, object and query of a frame, from its regions and its recent past."""

    context: TemporalContext
    recognition: Recognition | None
    """The part that plain object boxes train, if it has one."""
    layout: Layout | None
    """The part that interaction boxes without images train, if it has one."""

    def __init__(self, design: Design, sizes: Sizes, spec: BackboneSpec, scene: int) -> None:
        super().__init__()
        self.design, self.sizes = design, sizes
        features = spec.feature_width
        self.scene_norm = Standardise(scene)
        self.person_norm = Standardise(2 * features)
        self.object_norm = Standardise(features)
        self.embed_person = nn.Sequential(SharedDropout(0.2), nn.Linear(2 * features, WIDTH))
        self.embed_object = nn.Sequential(SharedDropout(0.2), nn.Linear(features, WIDTH))
        self.guide = HumanGuide(WIDTH) if design.human_guided else None
        self.embed_verb = nn.Linear(spec.embedding_width, WIDTH)
        self.embed_noun = nn.Linear(spec.embedding_width, WIDTH)

    @abstractmethod
    def encode(self, phrases: Phrases) -> Tensor:
        """All the work that depends only on the queries: [Q, D], which `forward` takes."""

    @abstractmethod
    def forward(self, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor) -> Scores:
        """Score every triplet. See TemporalContext for the window."""

    @abstractmethod
    def frame_features(self, scene: Tensor) -> Tensor:
        """Each frame's own feature, before it attends to the others."""

    def initialise(self, sample: Regions, keys: TableKeys) -> None:
        """Make a new head ready to train, from a sample of its training set and that set's keys."""
        people, objects = _raw(sample)
        self.scene_norm.fit(sample.scene)
        self.person_norm.fit(people[:, :2])
        self.object_norm.fit(objects)

    def prepare_fine_tuning(self, phrases: Phrases) -> None:
        """Make a trained head ready to learn these phrases. By default, all of it is trained."""

    def regulariser(self, *, scenery: float, appearance: float) -> Tensor:
        """The penalty on judging by the surroundings and by looks. By default, there is none."""
        return self.scene_norm.mean.new_zeros(())

    def entry(self, scene: Tensor) -> Tensor:
        return self.context.entry(self.frame_features(scene))

    def in_context(self, scene: Tensor, window: Tensor, visible: Tensor) -> Tensor:
        visible = visible * self.design.context
        return self.context(self.frame_features(scene), window, visible)

    def words(self, phrases: Phrases) -> tuple[Tensor, Tensor]:
        """The paper's language features e_v and e_o, each [Q, WIDTH]."""
        return self.embed_verb(phrases.verbs), self.embed_noun(phrases.nouns)

    def standardised(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """People [B, P, 2 * F], as patch and body, and objects [B, O, F]."""
        people, objects = _raw(regions)
        return self.person_norm(people), self.object_norm(objects)

    def embed(self, regions: Regions, people: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        """The paper's region features f_h [B, P, WIDTH] and f_o [B, O, WIDTH]."""
        objects = self.embed_object(objects)
        if self.guide:
            objects = self.guide(objects, regions.boxes[:, PEOPLE:], regions.person_mask)
        return self.embed_person(people), objects


def _raw(regions: Regions) -> tuple[Tensor, Tensor]:
    people = torch.cat([regions.features[:, :PEOPLE], regions.bodies], dim=-1)
    return people, regions.features[:, PEOPLE:]
