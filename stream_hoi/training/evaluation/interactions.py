"""The measures of interactions: those of Li et al. 2021, V-COCO's mAP and top-1."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import enclosing, pairwise_iou
from stream_hoi.pipeline.candidates import Candidates, rank
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.queries import Query
from stream_hoi.results import MAX_CANDIDATES
from stream_hoi.training.data.dataset import Example, Triplet
from stream_hoi.training.evaluation.metrics import (
    Measure,
    Ranking,
    match_greedily,
    mean_average_precision,
)
from stream_hoi.training.evaluation.scorer import Prediction, Scorer
from stream_hoi.training.evaluation.truth import Meaning, is_plain, meaning

Match = Literal["phrase", "relation"]
PAPER_IOU = 0.3
PAPER_PAIRS = 10
VCOCO_IOU = 0.5


@dataclass(frozen=True)
class BoxedFrame:
    """An annotated frame's triplets, and what was detected in it."""

    video: str
    truth: tuple[Triplet, ...]
    found: Candidates


class InteractionScorer(Scorer[Candidates]):
    """Scores ranked triplets: by mAP and recall where there are boxes, and else by top-1."""

    HEADLINES = 1

    def examples(self) -> Sequence[Example]:
        boxed = any(example.triplets for example in self.dataset.examples)
        return [example for example in self.dataset.examples if boxed or example.labels]

    def decode(self, example: Example, state: FrameState) -> Candidates:
        """Only the data set's own queries, numbered as it numbers them."""
        asked = state.setup.queries
        found = rank(state.detections, asked, floor=0, limit=None)
        columns = np.array([self._column(query) for query in asked.queries])[found.queries]
        return replace(found, queries=columns).select(columns >= 0)

    def _column(self, query: Query) -> int:
        if query in self._columns:
            return self._columns[query]
        return self._columns.get(meaning(query), -1) if is_plain(query) else -1

    @cached_property
    def _columns(self) -> dict[Query | Meaning, int]:
        """By the query itself and, for a phrase that is asked in its place, by its meaning."""
        numbered = reversed(list(enumerate(self.dataset.queries)))  # Of two alike, the first.
        return {key: column for column, query in numbered for key in (query, meaning(query))}

    def measure(self, predictions: Sequence[Prediction[Candidates]]) -> dict[str, Measure]:
        queries, results = self.dataset.queries, {}
        if frames := list(_boxed_frames(predictions)):
            if self.dataset.classes_are_verbs:
                results["V-COCO mAP"] = vcoco_map(frames, queries)
            for match in ("phrase", "relation"):
                for known in (True, False):
                    name = f"{match} mAP, {'known object' if known else 'default'}"
                    results[name] = paper_map(frames, queries, match, known_object=known)
                results |= {f"{match} {k}": v for k, v in recalls(frames, queries, match).items()}
        elif labelled := [each for each in predictions if each.example.labels]:
            results["top-1"] = self._top1(labelled)
        return results

    def class_scores(self, prediction: Prediction[Candidates]) -> NDArray[np.float64]:
        best = np.zeros((len(prediction.frames), len(self.dataset.queries)))
        for row, found in zip(best, prediction.frames.values(), strict=True):
            np.maximum.at(row, found.queries, found.scores)
        return best.sum(axis=0) / max(len(best), 1)  # A low rate can skip a short stretch.

    def class_truth(self, example: Example) -> list[bool]:
        return [query in example.labels for query in self.dataset.queries]

    def _top1(self, predictions: Sequence[Prediction[Candidates]]) -> Measure:
        outcomes = defaultdict(list)
        for prediction in predictions:
            scores, labels = self.class_scores(prediction), prediction.example.labels
            right = scores.any() and self.dataset.queries[int(scores.argmax())] in labels
            outcomes[str(labels[0])].append(100.0 * right)
        return Measure.of(outcomes)


def vcoco_map(frames: Sequence[BoxedFrame], queries: Sequence[Query]) -> Measure:
    """By verb, whatever the object is called, on what `detect --threshold 0` prints."""
    cut = [BoxedFrame(f.video, f.truth, f.found.select(slice(MAX_CANDIDATES))) for f in frames]
    return _mean_ap(cut, queries, lambda query: query.verb, "relation", VCOCO_IOU)


def paper_map(
    frames: Sequence[BoxedFrame], queries: Sequence[Query], match: Match, *, known_object: bool
) -> Measure:
    """Li et al., section 5.1. With `known_object`, a class is scored only where it occurs."""
    return _mean_ap(frames, queries, str, match, PAPER_IOU, PAPER_PAIRS, known_object)


def recalls(
    frames: Sequence[BoxedFrame], queries: Sequence[Query], match: Match
) -> dict[str, Measure]:
    """Whether the best pair for the true label is right: in a frame, one of a video's, or all."""
    videos = defaultdict(list)
    for frame in frames:
        for query in dict.fromkeys(triplet.query for triplet in frame.truth):
            best = frame.found.select(frame.found.queries == queries.index(query)).select(slice(1))
            truth = [triplet for triplet in frame.truth if triplet.query == query]
            videos[frame.video, query].append(
                any(match_greedily(_overlaps(best, truth, match), PAPER_IOU))
            )
    return {
        "Recall@1": Measure(100 * fmean(hit for hits in videos.values() for hit in hits)),
        "Video One recall": Measure(100 * fmean(map(any, videos.values()))),
        "Video All recall": Measure(100 * fmean(map(all, videos.values()))),
    }


def _boxed_frames(predictions: Sequence[Prediction[Candidates]]) -> Iterable[BoxedFrame]:
    if not any(each.example.triplets for each in predictions):
        return
    for each in predictions:
        triplets = each.example.triplets or ()
        annotated = {triplet.frame for triplet in triplets} or each.frames.keys()
        for number in annotated & each.frames.keys():
            truth = tuple(triplet for triplet in triplets if triplet.frame == number)
            yield BoxedFrame(each.example.group, truth, each.frames[number])


def _mean_ap(
    frames: Sequence[BoxedFrame],
    queries: Sequence[Query],
    class_of: Callable[[Query], str],
    match: Match,
    iou: float,
    pairs: int | None = None,
    known_object: bool = False,
) -> Measure:
    def rankings(name: str) -> Iterator[Ranking]:
        members = np.array([class_of(query) == name for query in queries])
        for frame in frames:
            truth = [triplet for triplet in frame.truth if class_of(triplet.query) == name]
            if truth or not known_object:
                found = frame.found.select(np.flatnonzero(members[frame.found.queries])[:pairs])
                yield Ranking(found.scores, _overlaps(found, truth, match))

    names = {class_of(triplet.query) for frame in frames for triplet in frame.truth}
    return mean_average_precision({name: rankings(name) for name in names}, iou)


def _overlaps(found: Candidates, truth: Sequence[Triplet], match: Match) -> NDArray:
    """[detections, truths]: the IoU of the enclosing boxes, or the lesser of the two boxes'."""
    if not truth:
        return np.zeros((len(found), 0))
    people = np.array([triplet.person_box for triplet in truth])
    things = np.array([triplet.object_box for triplet in truth])
    if match == "phrase":
        union = enclosing(found.person_boxes, found.object_boxes)
        return pairwise_iou(union, enclosing(people, things))
    return np.minimum(
        pairwise_iou(found.person_boxes, people), pairwise_iou(found.object_boxes, things)
    )
