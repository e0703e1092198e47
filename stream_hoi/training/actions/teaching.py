"""Makes an action head for a corpus, trains it and validates it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from stream_hoi.engine.records import Actors
from stream_hoi.errors import InputError
from stream_hoi.model.config import ActionConfig, ActionLabels
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.store import FrozenWeights
from stream_hoi.pipeline.actors import IDLE, sight
from stream_hoi.queries import Query
from stream_hoi.training.actions.metrics import Seen, measure_actions
from stream_hoi.training.actions.task import ActionTask, RolePrior
from stream_hoi.training.batches import collate, sample_regions
from stream_hoi.training.corpus import Corpus, Part
from stream_hoi.training.lexicon import ANY_VERB, Lexicon
from stream_hoi.training.loop import fit
from stream_hoi.training.recipe import Recipe


def corpus_labels(corpus: Corpus) -> ActionLabels:
    """An object that is never seen acting is paired with the action `none`."""
    examples = [
        e for data in (*(p.dataset for p in corpus.parts), *corpus.layouts) for e in data.examples
    ]
    seen = {(thing.name, thing.action) for example in examples for thing in example.things or ()}
    pairs = {(name, action) for name, action in seen if action}
    if not pairs:
        raise InputError("No example has an action. Give the columns actor and action.")
    objects = sorted({name for name, _ in seen})
    pairs |= {(name, IDLE) for name in set(objects) - {name for name, _ in pairs}}
    actions = sorted({action for _, action in pairs})
    return ActionLabels(
        objects=tuple(objects),
        actions=tuple(actions),
        pairs=tuple(sorted((objects.index(name), actions.index(a)) for name, a in pairs)),
        predicates=tuple(sorted({r.predicate for example in examples for r in example.relations})),
    )


def name_queries(labels: ActionLabels) -> list[Query]:
    return [Query(ANY_VERB, name) for name in labels.objects]


def teach_actions(
    frozen: FrozenWeights,
    card: ActionConfig,
    corpus: Corpus,
    lexicon: Lexicon,
    recipe: Recipe,
    checkpoint: Path,
    backbone: nn.Module | None = None,
) -> ActionHead:
    torch.manual_seed(recipe.seed)
    head, names = frozen.new_action_head(card), lexicon.of(name_queries(card.labels)).nouns
    head.initialise(sample_regions([clip for part in corpus.parts for clip in part.clips]), names)
    head.to(names.device)

    tasks = [t for p in corpus.parts for t in p.repeat * [ActionTask(p, card.labels, recipe)]]
    roles = RolePrior(corpus.layouts, card.labels) if corpus.layouts else None
    fit(
        head,
        tasks,
        lambda: roles.loss(head) if roles else torch.zeros(()),
        recipe,
        checkpoint,
        backbone,
    )
    return head


@dataclass(frozen=True)
class ActionValidation:
    part: Part
    labels: ActionLabels
    seen: Sequence[Seen]

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """[examples, actions]: the mean over frames of each action's best score."""
        best = [
            [found.pair_scores.max(0, initial=0) for found in s.frames.values()] for s in self.seen
        ]
        return np.array([np.mean(frames, axis=0) for frames in best])

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        done = [{thing.action for thing in s.example.things or ()} for s in self.seen]
        return np.array([[action in own for action in self.labels.actions] for own in done])

    def headline(self) -> str:
        measures = measure_actions(self.seen, self.labels).items()
        figures = "".join(f", {name} {result.value:.1f}" for name, result in measures)
        return f"{self.part.dataset.name}: {len(self.seen)} examples{figures}"


def validate_actions(head: ActionHead, corpus: Corpus) -> list[ActionValidation]:
    parts = [part for part in corpus.parts if part.dataset.queries]
    return [ActionValidation(part, head.labels, observe_actions(head, part)) for part in parts]


@torch.no_grad()
def observe_actions(head: ActionHead, part: Part) -> list[Seen]:
    seen = []
    for clip in part.clips:
        batch = collate([clip], None, head.names.device)
        flow, numbers = batch.motion()
        outputs = head(batch.regions, flow)
        frames = starmap(Actors, zip(*(output.cpu().numpy() for output in outputs), strict=True))
        found = (sight(actors, clip.size) for actors in frames)
        seen.append(Seen(clip.example, dict(zip(numbers, found, strict=True))))
    return seen
