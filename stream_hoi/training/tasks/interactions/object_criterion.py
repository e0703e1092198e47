"""Learning from plain object boxes how far to trust the backbone, and how to correct its boxes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import box_iou, generalized_box_iou_loss

from stream_hoi.model.heads.base import Head
from stream_hoi.model.regions import PEOPLE
from stream_hoi.queries import Query
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.features.batches import collate
from stream_hoi.training.features.cache import Clip
from stream_hoi.training.tasks.lexicon import ANY_VERB, Lexicon

_BOX_WEIGHT = 2.0


def object_queries(dataset: Dataset) -> list[Query]:
    names = {thing.name for example in dataset.examples for thing in example.things or ()}
    return [Query(ANY_VERB, name) for name in sorted(names)]


def missing_objects(corpus: Corpus) -> dict[Path, list[Query]]:
    """For each image whose objects are all boxed, the kinds of object that it does not hold."""
    missing = {}
    for part in corpus.parts:
        kinds = object_queries(part.dataset)
        for example in part.dataset.examples if kinds else ():
            held = {thing.name for thing in example.things or ()}
            missing[example.path] = [query for query in kinds if query.object not in held]
    return missing


class ObjectCriterion:
    """The detection loss of a head's `recognition` on one data set's object boxes."""

    def __init__(self, dataset: Dataset, clips: Sequence[Clip], lexicon: Lexicon) -> None:
        self.clips = clips
        queries = object_queries(dataset)
        self._names = [query.object for query in queries]
        self._phrases = lexicon.of(queries)

    def loss(self, head: Head, picked: Tensor, progress: float) -> Tensor:
        assert head.recognition is not None
        batch = collate([self.clips[i] for i in picked], None, self._phrases.nouns.device)
        features = head.object_norm(batch.regions.features)
        names = head.recognition.encode(self._phrases)
        people, objects, boxes = head.recognition(batch.regions, features, names)

        total = people.new_zeros(())
        for i, clip in enumerate(batch.clips):
            things = clip.example.things or ()
            truth = boxes.new_tensor([t.box for t in things]).reshape(-1, 4) / clip.long_side
            kinds = picked.new_tensor([self._names.index(t.name) for t in things]).to(truth.device)
            persons = truth[[thing.name == "person" for thing in things]]
            only = kinds.new_zeros(len(persons))
            total = total + _matched(people[i, :, None], boxes[i, :PEOPLE], persons, only)
            total = total + _matched(objects[i], boxes[i, PEOPLE:], truth, kinds)
        return total / len(picked) / 4


def _matched(logits: Tensor, boxes: Tensor, truth: Tensor, kinds: Tensor) -> Tensor:
    """Each true box [G, 4] claims the surest region that fits it. All else is background."""
    overlaps = box_iou(truth, boxes.detach())  # [G, R]
    merit = logits.detach().T[kinds].sigmoid() * overlaps**2 * (overlaps >= 0.35)
    best, region = merit.max(1)
    claimed = (best > 0).nonzero()[:, 0]
    region, targets = region[claimed], torch.zeros_like(logits)
    targets[region, kinds[claimed]] = (overlaps[claimed, region] >= 0.5).float()
    misplaced = generalized_box_iou_loss(boxes[region], truth[claimed], "sum")
    return (
        binary_cross_entropy_with_logits(logits, targets, reduction="sum") + _BOX_WEIGHT * misplaced
    )
