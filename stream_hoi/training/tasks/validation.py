"""How a head did on held-out clips, and the threshold that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stream_hoi.training.evaluation.scorer import Prediction, Scorer

_THRESHOLDS = np.arange(0.1, 0.71, 0.025).round(3)
_NEARLY_AS_GOOD = 0.01


@dataclass(frozen=True)
class Validation[D]:
    """A head's predictions on the held-out clips of one data set."""

    scorer: Scorer[D]
    predictions: Sequence[Prediction[D]]

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """[examples, classes]."""
        return np.array([self.scorer.class_scores(each) for each in self.predictions])

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        """[examples, classes]."""
        return np.array([self.scorer.class_truth(each.example) for each in self.predictions])

    def headline(self) -> str:
        measures = list(self.scorer.measure(self.predictions).items())[: self.scorer.HEADLINES]
        figures = "".join(f", {name} {result.value:.1f}" for name, result in measures)
        return f"{self.scorer.dataset.name}: {len(self.predictions)} examples{figures}"


def choose_threshold[D](results: Sequence[Validation[D]], usual: float) -> float:
    """The threshold with the best mean F1. Of those about as good, the nearest to `usual`."""
    quality = np.zeros(len(_THRESHOLDS))
    for result in results:
        called = result.scores.ravel() >= _THRESHOLDS[:, None]
        hits = (called & result.truth.ravel()).sum(1)
        quality += 2 * hits / np.maximum(called.sum(1) + result.truth.sum(), 1) / len(results)
    good = _THRESHOLDS[quality >= quality.max() - _NEARLY_AS_GOOD]
    return float(good[np.abs(good - usual).argmin()])
