"""The measures of Kalogeiton et al. 2017, section 4. All are percentages."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import Array, enclosing, pairwise_iou
from stream_hoi.model.config import ActionLabels
from stream_hoi.pipeline.actors import Sightings
from stream_hoi.results import Relationship
from stream_hoi.training.examples import Example, Relation, Thing
from stream_hoi.training.metrics import Measure, average_precision, claims

IOU = 0.5


@dataclass(frozen=True)
class Seen:
    """What was sighted in an example, by frame number."""

    example: Example
    frames: dict[int, Sightings]


def measure_actions(seen: Sequence[Seen], labels: ActionLabels) -> dict[str, Measure]:
    """Frame mAP where there are boxes, and top-1 where there are actions."""
    frames = [
        (things, found)
        for each in seen
        for number, found in each.frames.items()
        if (things := [thing for thing in each.example.things_in(number) if thing.box])
    ]

    def kind(found: Sightings, thing: Thing) -> Array:
        return found.scores * np.array([labels.objects[k] == thing.name for k in found.kinds], bool)

    def action(found: Sightings, thing: Thing) -> Array:
        return found.pair_scores @ np.array([name == thing.action for name in labels.actions])

    def pair(found: Sightings, thing: Thing) -> Array:
        return action(found, thing) * (kind(found, thing) > 0)

    results = {
        "frame mAP": _frame_map(frames, lambda t: t.action and f"{t.name}:{t.action}", pair),
        "object mAP": _frame_map(frames, lambda thing: thing.name, kind),
        "action mAP": _frame_map(frames, lambda thing: thing.action, action),
        "action top-1": _top1(seen, labels),
    }
    return {name: result for name, result in results.items() if result}


def _frame_map(
    frames: Sequence[tuple[list[Thing], Sightings]],
    class_of: Callable[[Thing], str | None],
    score: Callable[[Sightings, Thing], Array],
) -> Measure | None:
    classes = {name: thing for things, _ in frames for thing in things if (name := class_of(thing))}
    by_class = {}
    for name, sample in sorted(classes.items()):
        scores, right, positives = [], [], 0
        for things, found in frames:
            own, truth = score(found, sample), [t.box for t in things if class_of(t) == name]
            order = np.argsort(-own)[: np.count_nonzero(own)]
            scores += own[order].tolist()
            right += claims(pairwise_iou(found.boxes[order], np.array(truth).reshape(-1, 4)), IOU)
            positives += len(truth)
        by_class[name] = average_precision(scores, right, positives)
    return Measure(fmean(by_class.values()), by_class) if by_class else None


def _top1(seen: Sequence[Seen], labels: ActionLabels) -> Measure | None:
    """Of the data set's actions, the likeliest for the actor's best box over all frames."""
    actors = [
        (each, next((t for t in each.example.things or () if t.action), None)) for each in seen
    ]
    choices = np.isin(labels.actions, [thing.action or "" for _, thing in actors if thing])
    outcomes = defaultdict(list)
    for each, thing in ((each, thing) for each, thing in actors if thing):
        total = np.zeros(len(labels.actions))
        for found in each.frames.values():
            own = (
                row for row, kind in enumerate(found.kinds) if labels.objects[kind] == thing.name
            )
            if (best := next(own, None)) is not None:
                total += found.actions[best] * choices
        right = total.any() and labels.actions[total.argmax()] == thing.action
        outcomes[f"{thing.name}:{thing.action}"].append(100.0 * right)
    return Measure.of(outcomes) if outcomes else None


def segmentation(confusion: NDArray[np.integer]) -> dict[str, Measure]:
    """From pixel counts [true label, label given], the background among the labels."""
    right, true, given = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    occurs = true > 0
    return {
        "class-average accuracy": Measure(100 * fmean(right[occurs] / true[occurs])),
        "global accuracy": Measure(float(100 * right.sum() / true.sum())),
        "mean IoU": Measure(100 * fmean(right[occurs] / (true + given - right)[occurs])),
    }


def relationship_recalls(
    images: Iterable[tuple[Sequence[Relation], Sequence[Relationship]]],
    known: Container[tuple[str, str, str]] | None = None,
) -> dict[str, Measure]:
    """Recall@50 and @100 of detections, best first. Triplets that are not `known` are zero-shot."""
    hits = defaultdict(list)
    for truth, found in ((truth, found) for truth, found in images if truth):
        true_boxes = np.array([(r.subject.box, r.object.box) for r in truth]).swapaxes(0, 1)
        pairs = np.reshape([(r.subject_box, r.object_box) for r in found], (-1, 2, 4))
        boxes = pairs.swapaxes(0, 1)
        named = np.reshape(
            [[(f.subject, f.predicate, f.object) == r.names for r in truth] for f in found],
            (-1, len(truth)),
        )
        overlaps = {
            "phrase": pairwise_iou(enclosing(*boxes), enclosing(*true_boxes)),
            "relationship": np.minimum(*map(pairwise_iou, boxes, true_boxes)),
        }
        groups = {"": np.ones(len(truth), bool)}
        if known is not None:
            groups["zero-shot "] = np.array([relation.names not in known for relation in truth])
        for prefix, members in groups.items():
            for match, fits in overlaps.items():
                for top in (50, 100):
                    count = sum(claims((fits * named)[:top, members], IOU))
                    hits[f"{prefix}{match} Recall@{top}"].append((count, members.sum()))
    totals = {name: np.sum(counts, axis=0) for name, counts in hits.items()}
    return {name: Measure(float(100 * n / of)) for name, (n, of) in totals.items() if of}
