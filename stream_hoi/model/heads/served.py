"""The default head, whose score can be held against one threshold.

The paper's attention is a softmax: it picks a person and an object in an empty room, and picks
them apart from each other. This score starts from absolute evidence and is about the pair:

    score = P(person) * sigmoid(a log P(object) + b log P(layout fits) + appearance + rivalry)
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import Design, Sizes
from stream_hoi.model.heads.base import WIDTH, Head, Scores, TableKeys
from stream_hoi.model.heads.context import TemporalContext
from stream_hoi.model.heads.layout import CODE, Layout
from stream_hoi.model.heads.recognition import Recognition
from stream_hoi.model.phrases import Phrases, Table
from stream_hoi.model.regions import PEOPLE, Regions

_PAIR = 32
_SOFTNESS = 0.5  # Of the maximum over pairs that says whether a frame shows a query.

# Object, layout and person evidence; the whole phrase; rival objects; rival people; a bias.
_UNTRAINED_WEIGHTS = (0.8, 0.8, 0.0, 0.0, 0.3, 0.3, 1.0)

# One step of an optimiser moves every number about as far, so a wide probe has to be scaled down.
_LAYOUT_GAIN, _PROBE_GAIN = 0.1, 0.03


class Probes(NamedTuple):
    """What a query can learn: weights of the evidence, then a linear probe on each appearance."""

    weights: Tensor
    pair: Tensor
    layout: Tensor
    person: Tensor
    thing: Tensor
    scene: Tensor


class ServedHead(Head):
    """Scores each pair of a person and an object from absolute evidence, with weights by query."""

    recognition: Recognition
    layout: Layout

    def __init__(
        self, design: Design, sizes: Sizes, spec: BackboneSpec, scene: int, everyday: Tensor
    ) -> None:
        super().__init__(design, sizes, spec, scene)
        features, self._embedding = spec.feature_width, spec.embedding_width
        self.context = TemporalContext(scene, value=nn.Identity())
        self.recognition = Recognition(spec, sizes.nouns, everyday)
        self.layout = Layout(spec, sizes.verbs)
        self.pair_person = nn.Linear(WIDTH, _PAIR)
        self.pair_object = nn.Linear(WIDTH, _PAIR)
        self.pair_layout = nn.Linear(CODE, _PAIR)

        self._widths = [len(_UNTRAINED_WEIGHTS), _PAIR, CODE, 2 * features, features, scene]
        self.shared = nn.Parameter(torch.zeros(sum(self._widths)))
        self.by_verb = self._table(sizes.verbs, by_noun=False)
        self.adapters = nn.ModuleList(self._table(keys, by_noun=True) for keys in sizes.adapters)

    def initialise(self, sample: Regions, keys: TableKeys) -> None:
        super().initialise(sample, keys)
        self.by_verb.set_keys(keys.verbs)
        self.layout.verbs.set_keys(keys.verbs)
        self.recognition.known.set_keys(keys.nouns)
        self.adapter_tables()[0].set_keys(keys.phrases)

    def adapter_tables(self) -> list[Table]:
        return cast(list[Table], list(self.adapters))

    def prepare_fine_tuning(self, phrases: Phrases) -> None:
        """Add an adapter and freeze the rest, so that unrelated queries score as they did."""
        self.requires_grad_(False)
        count = len(phrases.nouns)
        adapter = self._table(count, by_noun=True)
        adapter.set_keys(phrases)
        self.adapters.append(adapter)
        self.sizes = self.sizes.model_copy(update={"adapters": (*self.sizes.adapters, count)})

    def regulariser(self, *, scenery: float, appearance: float) -> Tensor:
        """The squares of the probes that are being trained."""
        if not scenery and not appearance:
            return self.shared.new_zeros(())
        tables = (self.shared[None], *(table.rows for table in (self.by_verb, *self.adapters)))
        trained = torch.cat([rows for rows in tables if rows.requires_grad])
        probes = Probes(*trained.split(self._widths, dim=-1))
        looks = sum(probe.square().sum() for probe in (probes.person, probes.thing, probes.pair))
        return scenery * probes.scene.square().sum() + appearance * looks

    def _table(self, keys: int, *, by_noun: bool) -> Table:
        return Table(keys, self._embedding, sum(self._widths), by_verb=True, by_noun=by_noun)

    def encode(self, phrases: Phrases) -> Tensor:
        tables = (self.by_verb, *self.adapters)
        rows = self.shared + sum(table(phrases.verbs, phrases.nouns) for table in tables)
        probes = Probes(*rows.split(self._widths, dim=-1))
        parts = [
            self.recognition.encode(phrases),
            phrases.wholes,
            self.layout.encode(phrases) + _LAYOUT_GAIN * probes.layout,
            probes.weights + rows.new_tensor(_UNTRAINED_WEIGHTS) + self._novelty_bias(phrases),
            probes.pair,
            *(_PROBE_GAIN * probe for probe in (probes.person, probes.thing, probes.scene)),
        ]
        return torch.cat(parts, dim=-1)

    def _novelty_bias(self, phrases: Phrases) -> Tensor:
        """A higher bias for a query whose object and phrase were both never trained on."""
        tables = (self.recognition.known, *self.adapters)
        likeness = torch.cat([table.likeness(phrases.verbs, phrases.nouns) for table in tables], -1)
        novelty = (1 - likeness.amax(-1, keepdim=True)) * (not self.training)
        return nn.functional.pad(
            self.design.novelty_bias * novelty, (len(_UNTRAINED_WEIGHTS) - 1, 0)
        )

    def frame_features(self, scene: Tensor) -> Tensor:
        return self.scene_norm(scene)

    def forward(self, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor) -> Scores:
        widths = [
            sum(self.recognition.widths),
            self._embedding,
            CODE,
            *self._widths[:2],
            *self._widths[3:],
        ]
        names, wholes, layouts, weights, *probes = queries.split(widths, dim=-1)
        pair_probe, person_probe, object_probe, scene_probe = (probe.T for probe in probes)
        by_object, by_layout, by_person, by_phrase, object_rivalry, person_rivalry, bias = weights.T

        people, objects = self.standardised(regions)
        features = torch.cat([self.object_norm(regions.features[:, :PEOPLE]), objects], dim=1)
        is_person, is_object, boxes = self.recognition(regions, features, names)
        person = logsigmoid(is_person.detach())[:, :, None, None]  # [B, P, 1, 1]
        layout = self.layout(boxes.detach()[:, :PEOPLE, None], boxes.detach()[:, None, PEOPLE:])

        person_features, object_features = self.embed(regions, people, objects)
        pair = self.pair_person(person_features)[:, :, None] + self.pair_layout(layout)
        pair = (pair + self.pair_object(object_features)[:, None]).relu()
        fit = by_layout * logsigmoid(layout @ layouts.T) + pair @ pair_probe  # [B, P, O, Q]
        thing = by_object * logsigmoid(is_object.detach()) + objects @ object_probe  # [B, O, Q]
        scene = self.in_context(regions.scene, window, visible) @ scene_probe  # [B, Q]
        phrase = regions.embeddings[:, :PEOPLE] @ wholes.T + regions.offsets[:, :PEOPLE, None]
        phrase = (phrase - regions.salience[:, :PEOPLE, None]) / 2
        actor = people @ person_probe + by_phrase * phrase + (scene + bias)[:, None]  # [B, P, Q]

        # A person does a thing to one object, and an object is mostly in one person's use.
        choice = fit + thing[:, None]
        logits = (
            choice
            + (actor[:, :, None] + by_person * person)
            + object_rivalry * choice.log_softmax(2)
            + person_rivalry * (fit + person).log_softmax(1)
        )
        odds = (logits + person).flatten(1, 2) / _SOFTNESS
        attention = odds.softmax(1).unflatten(1, logits.shape[1:3])
        return Scores(
            triplets=person + logsigmoid(logits),
            people=is_person,
            person_boxes=boxes[:, :PEOPLE],
            object_boxes=boxes[:, PEOPLE:],
            objects=is_object,
            presence=odds.logsumexp(1) * _SOFTNESS,
            person_attention=attention.sum(2),
            object_attention=attention.sum(1),
            person_features=person_features,
            object_features=object_features,
        )
