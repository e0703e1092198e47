"""Measures of detections against annotations. All are percentages."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import enclosing, pairwise_iou
from stream_hoi.pipeline.candidates import Candidates
from stream_hoi.queries import Query
from stream_hoi.results import MAX_CANDIDATES
from stream_hoi.training.examples import Dataset, Example, Triplet

Match = Literal["phrase", "relation"]
PAPER_IOU = 0.3
PAPER_PAIRS = 10
VCOCO_IOU = 0.5


@dataclass(frozen=True)
class Observation:
    """What was detected in an example, by frame number, with its data set's queries."""

    example: Example
    frames: dict[int, Candidates]

    def mean_best_scores(self, queries: int) -> NDArray[np.float64]:
        """For each query, the mean over frames of its best score."""
        best = np.zeros((len(self.frames), queries))
        for row, found in zip(best, self.frames.values(), strict=True):
            np.maximum.at(row, found.queries, found.scores)
        return best.mean(axis=0)


@dataclass(frozen=True)
class Measure:
    value: float
    by_class: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, outcomes: Mapping[str, Sequence[float]]) -> "Measure":
        """The mean of all the outcomes, and of each class's."""
        overall = fmean(outcome for group in outcomes.values() for outcome in group)
        return cls(overall, {name: fmean(group) for name, group in sorted(outcomes.items())})


@dataclass(frozen=True)
class BoxedFrame:
    video: str
    truth: tuple[Triplet, ...]
    found: Candidates


def measure(dataset: Dataset, observations: Sequence[Observation]) -> dict[str, Measure]:
    """Every measure that the data set's annotations allow."""
    queries, results = dataset.queries, {}
    if frames := list(_boxed_frames(observations)):
        if dataset.classes_are_verbs:
            results["V-COCO mAP"] = vcoco_map(frames, queries)
        for match in ("phrase", "relation"):
            for known in (True, False):
                name = f"{match} mAP, {'known object' if known else 'default'}"
                results[name] = paper_map(frames, queries, match, known_object=known)
            results |= {f"{match} {k}": v for k, v in recalls(frames, queries, match).items()}
    elif labelled := [seen for seen in observations if seen.example.labels]:
        results["top-1"] = top1(labelled, queries)
    return results


def average_precision(scores: Sequence[float], right: Sequence[bool], positives: int) -> float:
    """The area under the monotone precision curve."""
    hits = np.asarray(right, bool)[np.argsort(-np.asarray(scores), kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return 100 * float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum()) / positives


def top1(observations: Sequence[Observation], queries: Sequence[Query]) -> Measure:
    outcomes = defaultdict(list)
    for seen in observations:
        scores = seen.mean_best_scores(len(queries))
        right = scores.any() and queries[int(scores.argmax())] in seen.example.labels
        outcomes[str(seen.example.labels[0])].append(100.0 * right)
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
            videos[frame.video, query].append(any(_matches(best, truth, match, PAPER_IOU)))
    return {
        "Recall@1": Measure(100 * fmean(hit for hits in videos.values() for hit in hits)),
        "Video One recall": Measure(100 * fmean(map(any, videos.values()))),
        "Video All recall": Measure(100 * fmean(map(all, videos.values()))),
    }


def _boxed_frames(observations: Sequence[Observation]) -> Iterable[BoxedFrame]:
    if not any(seen.example.triplets for seen in observations):
        return
    for seen in observations:
        triplets = seen.example.triplets or ()
        annotated = {triplet.frame for triplet in triplets} or seen.frames.keys()
        for number in annotated & seen.frames.keys():
            truth = tuple(triplet for triplet in triplets if triplet.frame == number)
            yield BoxedFrame(seen.example.group, truth, seen.frames[number])


def _mean_ap(
    frames: Sequence[BoxedFrame],
    queries: Sequence[Query],
    class_of: Callable[[Query], Hashable],
    match: Match,
    iou: float,
    pairs: int | None = None,
    known_object: bool = False,
) -> Measure:
    by_class = {}
    for name in sorted({str(class_of(t.query)) for frame in frames for t in frame.truth}):
        members = np.array([class_of(query) == name for query in queries])
        scores, right, positives = [], [], 0
        for frame in frames:
            truth = [triplet for triplet in frame.truth if class_of(triplet.query) == name]
            if truth or not known_object:
                found = frame.found.select(np.flatnonzero(members[frame.found.queries])[:pairs])
                scores += found.scores.tolist()
                right += _matches(found, truth, match, iou)
                positives += len(truth)
        by_class[name] = average_precision(scores, right, positives)
    return Measure(fmean(by_class.values()), by_class)


def _matches(found: Candidates, truth: Sequence[Triplet], match: Match, iou: float) -> list[bool]:
    """Whether each detection, best first, fits a triplet that no better one has taken."""
    if not truth:
        return [False] * len(found)
    people = np.array([triplet.person_box for triplet in truth])
    things = np.array([triplet.object_box for triplet in truth])
    if match == "phrase":
        union = enclosing(found.person_boxes, found.object_boxes)
        fits = pairwise_iou(union, enclosing(people, things))
    else:
        fits = np.minimum(
            pairwise_iou(found.person_boxes, people), pairwise_iou(found.object_boxes, things)
        )
    return claims(fits, iou)


def claims(fits: NDArray, iou: float) -> list[bool]:
    """Whether each row of overlaps [detections, truths] takes a truth that is still free."""
    right, fits = [], fits.copy()
    for row in fits:
        right.append(bool(row.max(initial=0) >= iou))
        if right[-1]:
            fits[:, row.argmax()] = 0
    return right
