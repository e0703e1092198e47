"""Measures masks against outlines (section 4.3 of Kalogeiton et al. 2017)."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import pairwise_iou
from stream_hoi.model.config import ActionLabels
from stream_hoi.pipeline.actors import ActorDetections
from stream_hoi.pipeline.masks import segment
from stream_hoi.training.data.dataset import Thing
from stream_hoi.training.evaluation.metrics import Measure
from stream_hoi.video.frame import Frame

_MATCHED_IOU = 0.5

SEGMENTED = 0.5
"""The score from which a detection is painted into a segmentation."""


class MaskMetrics:
    """Accumulates segmentation measures over the frames whose things all have outlines."""

    def __init__(self, labels: ActionLabels) -> None:
        self._labels = labels
        self._pixels = Counter[tuple[tuple[str, str], tuple[str, str]]]()
        self._kinds: set[str] = set()
        self._overlaps: list[tuple[float, float]] = []

    def add(
        self, frame: Frame, found: ActorDetections, people: NDArray, things: Sequence[Thing]
    ) -> None:
        if not things or not all(thing.outline for thing in things):
            return
        self._kinds |= {thing.name for thing in things}
        acting, picture = any(thing.action for thing in things), frame.rgb()
        names = [self._labels.objects[kind] for kind in found.kinds]
        scores = found.pair_scores.max(1, initial=0) if acting else found.scores

        def mask(row: int) -> NDArray[np.bool_]:
            return segment(
                picture, found.boxes[row], people if names[row] == "person" else None
            ).decode()

        painted, truth = np.zeros((2, *picture.shape[:2]), int)
        given, true = [("", "")], [("", "")]
        for row in np.flatnonzero(scores > SEGMENTED)[::-1].tolist():
            painted[mask(row)] = len(given)
            given.append((names[row], self._labels.actions[found.actions[row].argmax()] * acting))
        for thing in things:
            truth[own := thing.mask(frame.size)] = len(true)
            true.append((thing.name, thing.action or ""))
            fits = pairwise_iou(found.boxes, np.array([thing.box]))[:, 0] >= _MATCHED_IOU
            if rows := [row for row in np.flatnonzero(fits).tolist() if names[row] == thing.name]:
                filled = np.zeros_like(own)
                x1, y1, x2, y2 = found.boxes[rows[0]].round().astype(int)
                filled[y1:y2, x1:x2] = True
                self._overlaps.append((_iou(mask(rows[0]), own), _iou(filled, own)))
            else:
                self._overlaps.append((0, 0))
        for cell, count in enumerate(np.bincount((truth * len(given) + painted).ravel())):
            self._pixels[true[cell // len(given)], given[cell % len(given)]] += int(count)

    def measures(self) -> dict[str, Measure]:
        if not self._overlaps:
            return {}
        detected = [pair for pair in self._overlaps if any(pair)] or [(0.0, 0.0)]
        results = {
            f"{name} IoU, {among}": Measure(100 * fmean(pair[column] for pair in pairs))
            for among, pairs in {"of those detected": detected, "of all": self._overlaps}.items()
            for column, name in enumerate(("mask", "filled box"))
        }
        outputs = {"object": slice(1), "action": slice(1, 2), "pair": slice(2)}
        acting = any(action for (_, action), _ in self._pixels)
        for output in outputs if acting else ["object"]:
            results |= {
                f"{output} {k}": v
                for k, v in segmentation(self._confusion(outputs[output])).items()
            }
        return results

    def _confusion(self, output: slice) -> NDArray[np.integer]:
        """An object of a kind that the data set does not outline counts as background."""
        cells = Counter[tuple[str, str]]()
        for (true, given), count in self._pixels.items():
            shown = given if given[0] in self._kinds else ("", "")
            cells[":".join(true[output]), ":".join(shown[output])] += count
        names = sorted({name for cell in cells for name in cell})
        return np.array([[cells[row, column] for column in names] for row in names])


def segmentation(confusion: NDArray[np.integer]) -> dict[str, Measure]:
    """From pixel counts [true label, label given], the background among the labels."""
    right, true, given = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    occurs = true > 0
    return {
        "class-average accuracy": Measure(100 * fmean(right[occurs] / true[occurs])),
        "global accuracy": Measure(float(100 * right.sum() / true.sum())),
        "mean IoU": Measure(100 * fmean(right[occurs] / (true + given - right)[occurs])),
    }


def _iou(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    return int((first & second).sum()) / max(int((first | second).sum()), 1)
