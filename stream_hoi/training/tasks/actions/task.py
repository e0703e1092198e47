"""The task of detecting objects with their actions and relationships."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from torch import Tensor

from stream_hoi.engine.graphs import ActionScores
from stream_hoi.errors import InputError
from stream_hoi.model.config import ActionConfig, ActionLabels
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.pipeline.actors import IDLE, ActorDetections, select_actors
from stream_hoi.queries import Query
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data.actors import read_actors
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.evaluation.actions import ActionScorer
from stream_hoi.training.evaluation.scorer import Prediction
from stream_hoi.training.features.batches import collate, sample_regions
from stream_hoi.training.features.cache import CachedDataset
from stream_hoi.training.loop import Criterion
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.actions.criterion import ActionCriterion, RolePrior
from stream_hoi.training.tasks.base import Task
from stream_hoi.training.tasks.lexicon import ANY_VERB, Lexicon


class ActionTask(Task[ActionHead, ActorDetections]):
    """Trains a new action head. The parent's interaction head is kept."""

    NEEDS_PARENT = True
    DETECT_OPTIONS = " --action ACTOR:ACTION"

    def __init__(
        self, frozen: FrozenWeights, parent: Model | None, corpus: Corpus, recipe: Recipe
    ) -> None:
        super().__init__(frozen, parent, corpus, recipe)
        assert recipe.actions is not None
        self._config = ActionConfig(design=recipe.actions, labels=corpus_labels(corpus))
        names = [Query(ANY_VERB, name) for name in self._config.labels.objects]
        self._names = Lexicon(frozen.backbone(), names, self.device).of(names).nouns

    @staticmethod
    def read(path: Path, media: Path | None) -> Dataset:
        return read_actors(path, media)

    def initial_head(self, corpus: Corpus) -> ActionHead:
        head = self.frozen.new_action_head(self._config)
        head.initialise(sample_regions(corpus.clips), self._names)
        return head

    def criteria(self, head: ActionHead, corpus: Corpus) -> list[Criterion[ActionHead]]:
        criteria: list[Criterion[ActionHead]] = []
        for part in corpus.parts:
            criteria += part.repeat * [ActionCriterion(part, head.labels, self.recipe)]
        return criteria

    def regulariser(self, head: ActionHead, corpus: Corpus) -> Callable[[], Tensor]:
        """The fit of its roles to annotations that have no images."""
        if not corpus.layouts:
            return lambda: head.names.new_zeros(())
        prior = RolePrior(corpus.layouts, head.labels)
        return lambda: prior.loss(head)

    def validation_sets(self, held_out: Corpus) -> list[CachedDataset]:
        return [part for part in held_out.parts if part.dataset.queries]

    def predict(self, head: ActionHead, part: CachedDataset) -> list[Prediction[ActorDetections]]:
        predictions = []
        for clip in part.clips:
            batch = collate([clip], None, self.device)
            flow, numbers = batch.motion()
            outputs = head(batch.regions, flow)
            frames = starmap(ActionScores, zip(*(o.cpu().numpy() for o in outputs), strict=True))
            found = (select_actors(actors, clip.size) for actors in frames)
            predictions.append(Prediction(clip.example, dict(zip(numbers, found, strict=True))))
        return predictions

    def scorer(self, dataset: Dataset) -> ActionScorer:
        return ActionScorer(dataset, self._config.labels)

    @property
    def usual_threshold(self) -> float:
        return self._config.threshold

    def model(self, head: ActionHead, threshold: float) -> Model:
        assert self.parent is not None
        actions = self._config.model_copy(update={"threshold": threshold})
        config = self.parent.config.model_copy(update={"actions": actions})
        taught = self.parent.taught.without_classes()
        return replace(self.parent, config=config, actions=head, taught=taught)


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
