"""The task of scoring person-verb-object triplets."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn

from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.graphs import Detections, unstack
from stream_hoi.errors import InputError
from stream_hoi.model.config import ModelConfig
from stream_hoi.model.heads.base import Head, TableKeys
from stream_hoi.model.networks import detect
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.pipeline.candidates import Candidates, in_pixels, rank
from stream_hoi.progress import console
from stream_hoi.queries import MAX_QUERIES, Query, parse_vocabulary
from stream_hoi.results import MAX_CANDIDATES
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.evaluation.interactions import InteractionScorer
from stream_hoi.training.evaluation.scorer import Prediction
from stream_hoi.training.features.batches import collate, sample_regions
from stream_hoi.training.features.cache import CachedDataset
from stream_hoi.training.loop import Criterion
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.base import Task
from stream_hoi.training.tasks.interactions.aligned_start import aligned_layers, start_aligned
from stream_hoi.training.tasks.interactions.label_criterion import LabelCriterion
from stream_hoi.training.tasks.interactions.layout_prior import LayoutPrior, layout_queries
from stream_hoi.training.tasks.interactions.object_criterion import (
    ObjectCriterion,
    missing_objects,
    object_queries,
)
from stream_hoi.training.tasks.interactions.report import write_report
from stream_hoi.training.tasks.lexicon import ANY_VERB, Lexicon
from stream_hoi.training.tasks.validation import Validation

REPORT_FILE = "report.html"
_FIRST_THRESHOLD = 0.3
_CAPTIONS_FOR_A_ROW = 8


class InteractionTask(Task[Head, Candidates]):
    """Trains a new interaction head, or fine-tunes the parent's. Its action head is kept."""

    def __init__(
        self, frozen: FrozenWeights, parent: Model | None, corpus: Corpus, recipe: Recipe
    ) -> None:
        super().__init__(frozen, parent, corpus, recipe)
        self._vocabulary = _vocabulary(recipe, corpus, parent)
        self._lexicon = Lexicon(frozen.backbone(), corpus_queries(corpus), self.device)

    @staticmethod
    def read(path: Path, media: Path | None) -> Dataset:
        return read_dataset(path, media)

    def initial_head(self, corpus: Corpus) -> Head:
        phrases = adapter_phrases(corpus)
        if self.parent:
            head = deepcopy(self.parent.head)
            head.prepare_fine_tuning(self._lexicon.of(phrases))
            return head
        with_verbs = [*phrases, *layout_queries(corpus.layouts)]
        verbs = list({query.verb: query for query in with_verbs if query.verb != ANY_VERB}.values())
        nouns = [query for part in corpus.parts for query in object_queries(part.dataset)]
        keys = TableKeys(*map(self._lexicon.of, (verbs, nouns, phrases)))
        head = self.frozen.new_head(self.recipe.design, keys.sizes)
        head.initialise(sample := sample_regions(corpus.clips), keys)
        if self.recipe.aligned_start:
            start_aligned(head, sample, self.frozen.finder.nouns)
        return head

    def pretrained(self, head: Head) -> list[nn.Module]:
        return aligned_layers(head) if self.recipe.aligned_start else []

    def criteria(self, head: Head, corpus: Corpus) -> list[Criterion[Head]]:
        criteria: list[Criterion[Head]] = []
        lacking = missing_objects(corpus)
        for part in corpus.parts:
            criterion: Criterion[Head]
            if not part.has_things:
                criterion = LabelCriterion(part, lacking, self._lexicon, self.recipe)
            elif head.recognition and not self.parent:
                criterion = ObjectCriterion(part.dataset, part.clips, self._lexicon)
            else:
                raise InputError(
                    f"{part.dataset.name} has object boxes, which need --from-scratch."
                )
            criteria += part.repeat * [criterion]
        return criteria

    def regulariser(self, head: Head, corpus: Corpus) -> Callable[[], Tensor]:
        """The head's own, and the fit of its layouts to annotations that have no images."""
        weights = self.recipe.loss

        def own() -> Tensor:
            return head.regulariser(scenery=weights.scenery, appearance=weights.appearance)

        if not corpus.layouts or (layout := head.layout) is None:
            return own
        prior = LayoutPrior(corpus.layouts, self._lexicon)
        return lambda: prior.loss(layout) + own()

    def validation_sets(self, held_out: Corpus) -> list[CachedDataset]:
        """Captions leave much unsaid, so they are used only if there is nothing else."""
        parts = [part for part in held_out.parts if not part.has_things]
        return [part for part in parts if part.clips[0].example.complete] or parts

    def predict(self, head: Head, part: CachedDataset) -> list[Prediction[Candidates]]:
        """Frames are numbered by their place among the cached ones."""
        phrases = self._lexicon.of(part.dataset.queries)
        vectors = head.encode(phrases)
        nouns = phrases.nouns.cpu().numpy()
        asked = EncodedQueries(part.dataset.queries, vectors.cpu().numpy(), nouns)
        limit = None if any(clip.example.triplets for clip in part.clips) else MAX_CANDIDATES
        predictions = []
        for clip in part.clips:
            batch = collate([clip], head.design.window, self.device)
            outputs = detect(head, batch.regions, head.entry(batch.scenes), batch.visible, vectors)
            arrays = {name: values.cpu().numpy() for name, values in outputs.items()}
            frames = (Detections(**row) for row in unstack(arrays))
            ranked = (rank(in_pixels(found, clip.size), asked, 0, limit) for found in frames)
            predictions.append(Prediction(clip.example, dict(enumerate(ranked))))
        return predictions

    def scorer(self, dataset: Dataset) -> InteractionScorer:
        return InteractionScorer(dataset)

    @property
    def usual_threshold(self) -> float:
        return self.parent.config.threshold if self.parent else _FIRST_THRESHOLD

    def model(self, head: Head, threshold: float) -> Model:
        config = ModelConfig(
            backbone=self.frozen.spec,
            design=head.design,
            sizes=head.sizes,
            vocabulary=self._vocabulary,
            threshold=threshold,
            actions=self.parent.config.actions if self.parent else None,
            verifier=self.parent.config.verifier if self.parent else None,
        )
        if self.parent:
            return replace(self.parent, config=config, head=head)
        return Model(config, self.frozen, head)

    def write_report(
        self, folder: Path, results: Sequence[Validation[Candidates]], threshold: float
    ) -> None:
        write_report(folder / REPORT_FILE, self.corpus, results, threshold)
        console.print(
            f"Threshold {threshold:g}. The model's {REPORT_FILE} shows how each class did."
        )


def corpus_queries(corpus: Corpus) -> list[Query]:
    """Every query that training on the corpus will embed."""
    queries = layout_queries(corpus.layouts)
    for part in corpus.parts:
        queries += [*part.dataset.queries, *object_queries(part.dataset)]
    return queries


def adapter_phrases(corpus: Corpus) -> list[Query]:
    """The labels that get a row of their own. Captions are noisy, so it takes several of them."""
    weight = Counter[Query]()
    for part in corpus.parts:
        many = len(part.clips) > 20 * _CAPTIONS_FOR_A_ROW
        for example in (clip.example for clip in part.clips):
            worth = 1 if example.captions and many else _CAPTIONS_FOR_A_ROW
            weight.update(dict.fromkeys(example.labels, worth))
    return sorted(query for query, total in weight.items() if total >= _CAPTIONS_FOR_A_ROW)


def _vocabulary(recipe: Recipe, corpus: Corpus, parent: Model | None) -> tuple[str, ...]:
    """The recipe's, or else the trained phrases followed by the parent's."""
    queries: list[str | Query] = [*recipe.vocabulary]
    if not queries:
        queries = [*adapter_phrases(corpus), *(parent.config.vocabulary if parent else ())]
    return tuple(map(str, parse_vocabulary(queries[:MAX_QUERIES])))
