"""Makes a head, or takes an existing one, and trains it on a corpus."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from stream_hoi.errors import InputError
from stream_hoi.model.heads.base import Head, TableKeys
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.queries import Query
from stream_hoi.training.batches import sample_regions
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.label_task import LabelTask
from stream_hoi.training.layout_prior import LayoutPrior, layout_queries
from stream_hoi.training.lexicon import ANY_VERB, Lexicon
from stream_hoi.training.loop import Task, fit
from stream_hoi.training.object_task import ObjectTask, missing_objects, object_queries
from stream_hoi.training.recipe import Recipe, Weights

_CAPTIONS_FOR_A_LESSON = 8


def corpus_queries(corpus: Corpus) -> list[Query]:
    """Every query that training on the corpus will embed."""
    queries = layout_queries(corpus.layouts)
    for part in corpus.parts:
        queries += [*part.dataset.queries, *object_queries(part.dataset)]
    return queries


def taught_phrases(corpus: Corpus) -> list[Query]:
    """The labels that get a row of their own. Captions are noisy, so it takes several of them."""
    weight = Counter[Query]()
    for part in corpus.parts:
        many = len(part.clips) > 20 * _CAPTIONS_FOR_A_LESSON
        for example in (clip.example for clip in part.clips):
            worth = 1 if example.captions and many else _CAPTIONS_FOR_A_LESSON
            weight.update(dict.fromkeys(example.labels, worth))
    return sorted(query for query, total in weight.items() if total >= _CAPTIONS_FOR_A_LESSON)


def teach(
    start: Model | FrozenWeights,
    corpus: Corpus,
    lexicon: Lexicon,
    recipe: Recipe,
    checkpoint: Path,
    backbone: nn.Module | None = None,
) -> Head:
    """Train a new head on the frozen half, or add a lesson to a model's head."""
    torch.manual_seed(recipe.seed)
    if isinstance(start, Model):
        head = deepcopy(start.head)
        head.prepare_fine_tuning(lexicon.of(taught_phrases(corpus)))
    else:
        head = _new(start, corpus, lexicon, recipe)
    head.to(lexicon.phrases.nouns.device)

    tasks: list[Task[Head]] = []
    lacking = missing_objects(corpus)
    for part in corpus.parts:
        if not part.has_things:
            tasks += part.repeat * [LabelTask(part, lacking, lexicon, recipe)]
        elif isinstance(start, FrozenWeights) and head.recognition:
            tasks += part.repeat * [ObjectTask(part.dataset, part.clips, lexicon)]
        else:
            raise InputError(f"{part.dataset.name} has object boxes, which need --from-scratch.")
    prior = _prior(head, corpus, lexicon, recipe.loss)
    fit(head, tasks, prior, recipe, checkpoint, backbone)
    return head


def _new(frozen: FrozenWeights, corpus: Corpus, lexicon: Lexicon, recipe: Recipe) -> Head:
    phrases = taught_phrases(corpus)
    with_verbs = [*phrases, *layout_queries(corpus.layouts)]
    verbs = list({query.verb: query for query in with_verbs if query.verb != ANY_VERB}.values())
    nouns = [query for part in corpus.parts for query in object_queries(part.dataset)]
    keys = TableKeys(lexicon.of(verbs), lexicon.of(nouns), lexicon.of(phrases))
    head = frozen.new_head(recipe.design, keys.sizes)
    head.initialise(sample_regions([clip for part in corpus.parts for clip in part.clips]), keys)
    return head


def _prior(head: Head, corpus: Corpus, lexicon: Lexicon, weights: Weights) -> Callable[[], Tensor]:
    """What is asked of the head whatever the batch: small probes, and plausible layouts."""
    layouts = LayoutPrior(corpus.layouts, lexicon) if corpus.layouts and head.layout else None

    def loss() -> Tensor:
        total = head.regulariser(scenery=weights.scenery, appearance=weights.appearance)
        return total + layouts.loss(head.layout) if layouts and head.layout else total

    return loss
