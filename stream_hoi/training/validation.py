"""Runs a head on cached clips as a stream would see them, and chooses its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from stream_hoi.engine.records import Detections, EncodedQueries
from stream_hoi.model.heads.base import Head
from stream_hoi.model.network import detect
from stream_hoi.pipeline.candidates import in_pixels, rank
from stream_hoi.results import MAX_CANDIDATES
from stream_hoi.training.batches import collate
from stream_hoi.training.corpus import Corpus, Part
from stream_hoi.training.lexicon import Lexicon
from stream_hoi.training.metrics import Measure, Observation, measure

_THRESHOLDS = np.arange(0.1, 0.71, 0.025).round(3)
_NEARLY_AS_GOOD = 0.01


@dataclass(frozen=True)
class Validation:
    """How a head did on the held-out clips of one data set."""

    part: Part
    observations: Sequence[Observation]

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """[examples, queries]."""
        queries = len(self.part.dataset.queries)
        return np.array([seen.mean_best_scores(queries) for seen in self.observations])

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        """[examples, queries]: whether the query is among the example's labels."""
        queries = self.part.dataset.queries
        return np.array([[q in seen.example.labels for q in queries] for seen in self.observations])

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return measure(self.part.dataset, self.observations)

    def headline(self) -> str:
        first = [f", {name} {result.value:.1f}" for name, result in self.measures.items()][:1]
        return "".join([f"{self.part.dataset.name}: {len(self.observations)} examples", *first])


def validate(head: Head, corpus: Corpus, lexicon: Lexicon) -> list[Validation]:
    """Captions leave much unsaid, so they are used only if there is nothing else."""
    parts = [part for part in corpus.parts if not part.has_things]
    parts = [part for part in parts if part.clips[0].example.complete] or parts
    return [Validation(part, observe(head, part, lexicon)) for part in parts]


@torch.no_grad()
def observe(head: Head, part: Part, lexicon: Lexicon) -> list[Observation]:
    """Frames are numbered by their place among the cached ones."""
    phrases = lexicon.of(part.dataset.queries)
    vectors = head.encode(phrases)
    asked = EncodedQueries(part.dataset.queries, vectors.cpu().numpy(), phrases.nouns.cpu().numpy())
    limit = None if any(clip.example.triplets for clip in part.clips) else MAX_CANDIDATES
    observations = []
    for clip in part.clips:
        batch = collate([clip], head.design.window, vectors.device)
        outputs = detect(head, batch.regions, head.entry(batch.scenes), batch.visible, vectors)
        frames = starmap(Detections, zip(*(o.cpu().numpy() for o in outputs), strict=True))
        ranked = (rank(in_pixels(found, clip.size), asked, 0, limit) for found in frames)
        observations.append(Observation(clip.example, dict(enumerate(ranked))))
    return observations


class Scored(Protocol):
    @property
    def scores(self) -> NDArray[np.float64]: ...

    @property
    def truth(self) -> NDArray[np.bool_]: ...

    def headline(self) -> str: ...


def choose_threshold(results: Sequence[Scored], usual: float) -> float:
    """The threshold with the best mean F1. Of those about as good, the nearest to `usual`."""
    quality = np.zeros(len(_THRESHOLDS))
    for result in results:
        called = result.scores.ravel() >= _THRESHOLDS[:, None]
        hits = (called & result.truth.ravel()).sum(1)
        quality += 2 * hits / np.maximum(called.sum(1) + result.truth.sum(), 1) / len(results)
    good = _THRESHOLDS[quality >= quality.max() - _NEARLY_AS_GOOD]
    return float(good[np.abs(good - usual).argmin()])
