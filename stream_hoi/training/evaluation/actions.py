"""The measures of Kalogeiton et al. 2017, section 4. All are percentages."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_hoi.boxes import Array, enclosing, pairwise_iou
from stream_hoi.model.config import ActionLabels
from stream_hoi.pipeline.actors import ActorDetections, relate
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.queries import Query
from stream_hoi.results import Relationship
from stream_hoi.training.data.dataset import Dataset, Example, Relation, Thing
from stream_hoi.training.evaluation.masks import MaskMetrics
from stream_hoi.training.evaluation.metrics import (
    Measure,
    Ranking,
    match_greedily,
    mean_average_precision,
)
from stream_hoi.training.evaluation.scorer import Prediction, Scorer

IOU = 0.5
_RECALLED = (50, 100)


class ActionScorer(Scorer[ActorDetections]):
    """Scores an action head's detections: relationships, or else actions, objects and masks.

    Relationships that `training` does not hold are also measured apart, as zero-shot. Masks need
    pixels, so they are measured on the frames that this scorer has decoded.
    """

    def __init__(
        self, dataset: Dataset, labels: ActionLabels, training: Dataset | None = None
    ) -> None:
        super().__init__(dataset)
        self._labels, self._training = labels, training
        self._masks = MaskMetrics(labels)

    def examples(self) -> Sequence[Example]:
        boxed = [e for e in self.dataset.examples if any(thing.box for thing in e.things or ())]
        return boxed or self.dataset.examples

    def ask(self, options: Options) -> Options:
        """Any one action makes the head score them all."""
        actor, action = self._labels.pairs[0]
        anything = Query.action(self._labels.objects[actor], self._labels.actions[action])
        return replace(options, actions=options.actions or (anything,))

    def decode(self, example: Example, state: FrameState) -> ActorDetections:
        """With the scores that were served, where a person's looks have changed the head's."""
        frame, actors = state.frame, state.actor_detections
        assert state.actions is not None
        assert actors is not None
        actors = replace(actors, actions=actors.actions.copy())
        for (actor, query), score in state.action_scores.items():
            if query in state.setup.classes and query.verb in self._labels.actions:
                column = self._labels.actions.index(query.verb)
                actors.actions[actor.row, column] = score / actor.probability
        self._masks.add(frame, actors, state.actions.person_mask, example.things_in(frame.index))
        return actors

    def measure(self, predictions: Sequence[Prediction[ActorDetections]]) -> dict[str, Measure]:
        if not any(each.example.relations for each in predictions):
            return _action_measures(predictions, self._labels) | self._masks.measures()
        known = None
        if self._training:
            known = {r.names for example in self._training.examples for r in example.relations}
        images = (
            (each.example.relations, relate(each.frames[0], self._labels, max(_RECALLED)))
            for each in predictions
        )
        return relationship_recalls(images, known)

    def class_scores(self, prediction: Prediction[ActorDetections]) -> NDArray[np.float64]:
        best = [found.pair_scores.max(0, initial=0) for found in prediction.frames.values()]
        return np.mean(best, axis=0)

    def class_truth(self, example: Example) -> list[bool]:
        done = {thing.action for thing in example.things or ()}
        return [action in done for action in self._labels.actions]


def _action_measures(
    predictions: Sequence[Prediction[ActorDetections]], labels: ActionLabels
) -> dict[str, Measure]:
    """Frame mAP where there are boxes, and top-1 where there are actions."""
    frames = [
        (things, found)
        for each in predictions
        for number, found in each.frames.items()
        if (things := [thing for thing in each.example.things_in(number) if thing.box])
    ]

    def kind(found: ActorDetections, thing: Thing) -> Array:
        return found.scores * np.array([labels.objects[k] == thing.name for k in found.kinds], bool)

    def action(found: ActorDetections, thing: Thing) -> Array:
        return found.pair_scores @ np.array([name == thing.action for name in labels.actions])

    def pair(found: ActorDetections, thing: Thing) -> Array:
        return action(found, thing) * (kind(found, thing) > 0)

    results = {
        "frame mAP": _frame_map(frames, lambda t: t.action and f"{t.name}:{t.action}", pair),
        "object mAP": _frame_map(frames, lambda thing: thing.name, kind),
        "action mAP": _frame_map(frames, lambda thing: thing.action, action),
        "action top-1": _top1(predictions, labels),
    }
    return {name: result for name, result in results.items() if result}


def _frame_map(
    frames: Sequence[tuple[list[Thing], ActorDetections]],
    class_of: Callable[[Thing], str | None],
    score: Callable[[ActorDetections, Thing], Array],
) -> Measure | None:
    classes = {name: thing for things, _ in frames for thing in things if (name := class_of(thing))}

    def rankings(name: str) -> Iterator[Ranking]:
        for things, found in frames:
            scores = score(found, classes[name])
            truth = np.array([t.box for t in things if class_of(t) == name]).reshape(-1, 4)
            order = np.argsort(-scores)[: np.count_nonzero(scores)]
            yield Ranking(scores[order], pairwise_iou(found.boxes[order], truth))

    if not classes:
        return None
    return mean_average_precision({name: rankings(name) for name in classes}, IOU)


def _top1(
    predictions: Sequence[Prediction[ActorDetections]], labels: ActionLabels
) -> Measure | None:
    """Of the data set's actions, the likeliest for the actor's best box over all frames."""
    actors = [
        (each, next((t for t in each.example.things or () if t.action), None))
        for each in predictions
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
                for top in _RECALLED:
                    count = sum(match_greedily((fits * named)[:top, members], IOU))
                    hits[f"{prefix}{match} Recall@{top}"].append((count, members.sum()))
    totals = {name: np.sum(counts, axis=0) for name, counts in hits.items()}
    return {name: Measure(float(100 * n / of)) for name, (n, of) in totals.items() if of}
