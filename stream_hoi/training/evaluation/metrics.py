"""Average precision, and the matching of detections to truths that every task shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Measure:
    """A percentage, overall and for each class."""

    value: float
    by_class: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, outcomes: Mapping[str, Sequence[float]]) -> "Measure":
        """The mean of all the outcomes, and of each class's."""
        overall = fmean(outcome for group in outcomes.values() for outcome in group)
        return cls(overall, {name: fmean(group) for name, group in sorted(outcomes.items())})


class Ranking(NamedTuple):
    """One frame's D detections of one class, best first, against its G truths of that class."""

    scores: NDArray  # [D]
    overlaps: NDArray  # [D, G]


def mean_average_precision(rankings: Mapping[str, Iterable[Ranking]], iou: float) -> Measure:
    """From each class's frames. Every class must have a truth in one of them."""
    by_class = {}
    for name in sorted(rankings):
        scores, right, positives = [], [], 0
        for frame in rankings[name]:
            scores += frame.scores.tolist()
            right += match_greedily(frame.overlaps, iou)
            positives += frame.overlaps.shape[1]
        by_class[name] = average_precision(scores, right, positives)
    return Measure(fmean(by_class.values()), by_class)


def average_precision(scores: Sequence[float], right: Sequence[bool], positives: int) -> float:
    """The area under the monotone precision curve."""
    hits = np.asarray(right, bool)[np.argsort(-np.asarray(scores), kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return 100 * float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum()) / positives


def match_greedily(fits: NDArray, iou: float) -> list[bool]:
    """Whether each row of overlaps [detections, truths] takes a truth that is still free."""
    right, fits = [], fits.copy()
    for row in fits:
        right.append(bool(row.max(initial=0) >= iou))
        if right[-1]:
            fits[:, row.argmax()] = 0
    return right
