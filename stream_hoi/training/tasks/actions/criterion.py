"""Learning who does what from boxes, or from labels and the detector's own best box."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stream_hoi.model import geometry
from stream_hoi.model.config import ActionLabels
from stream_hoi.model.heads.actions.head import ActionHead, ClassifierOutput, NetworkOutput, Roles
from stream_hoi.model.heads.actions.proposals import Proposals
from stream_hoi.model.regions import take
from stream_hoi.model.transformer import MASKED
from stream_hoi.training.data.dataset import Dataset, Relation, Thing, long_side
from stream_hoi.training.features.batches import ClipBatch, collate
from stream_hoi.training.features.cache import CachedDataset
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.actions import losses
from stream_hoi.training.tasks.actions.losses import UNKNOWN

_SAME, _APART = 0.5, 0.3
_UNSURE = 0.2  # The weight of a negative anchor in a frame where not everything is boxed.
_ROLES_A_STEP = 256


class Truth(NamedTuple):
    """Up to G things in each of T frames. The padding has no area, so it matches nothing."""

    boxes: Tensor  # [T, G, 4]
    objects: Tensor  # [T, G]
    actions: Tensor  # [T, G], or UNKNOWN


class ActionCriterion:
    """The loss of an action head on one data set: proposals, classes, boxes and roles."""

    def __init__(self, part: CachedDataset, labels: ActionLabels, recipe: Recipe) -> None:
        self.clips = part.clips
        self._labels, self._recipe = labels, recipe
        self._complete = part.clips[0].example.complete
        # A region that matches no box is the background, or anything that the data set leaves out.
        boxed = {thing.name for clip in part.clips for thing in clip.example.things or ()}
        self._left_out = torch.tensor([*(name not in boxed for name in labels.objects), True])

    def loss(self, head: ActionHead, picked: Tensor, progress: float) -> Tensor:
        clips = [self.clips[i] for i in picked]
        batch = collate(clips, None, head.names.device, self._recipe.frames)
        flow, numbers = batch.motion()
        if torch.rand(()) < 0.5:  # The same motion the other way is the same action.
            flow[:, 0] *= -1
        truth, passes = self._truth(batch, numbers, head), head.run_networks(batch.regions, flow)
        has_input = [
            1.0 if s == "rgb" else flow.flatten(1).any(1)[:, None] for s in head.design.streams
        ]

        total = self._roles(head.roles, passes[0], batch)
        for index, done in enumerate(passes):
            for proposals, counts in zip(done.proposals, has_input, strict=True):
                total = total + (self._proposals(proposals, truth) * counts).sum()
            for output in done.classified:
                objects, actions, boxes = self._regions(output, done.boxes, truth, alone=index > 0)
                both = (objects + actions,) if len(passes) == 1 else (objects, actions)
                total = total + both[index] + boxes
        return total / len(flow)

    def _truth(self, batch: ClipBatch, numbers: Sequence[int], head: ActionHead) -> Truth:
        labels, frames = self._labels, []
        for row, (owner, number) in enumerate(zip(batch.owners.tolist(), numbers, strict=True)):
            clip, things = batch.clips[owner], [head.names.new_tensor([9, 9, 9, 9, 0, UNKNOWN])]
            for thing in clip.example.things_in(number):
                kind = labels.objects.index(thing.name)
                if thing.box:
                    box = head.names.new_tensor(thing.box) / clip.long_side
                else:  # Model-labelled: the actor is the region that fits its name best.
                    fits = (
                        batch.regions.embeddings[row] @ head.names[kind]
                        + batch.regions.offsets[row]
                    )
                    box = batch.regions.boxes[row, fits.argmax()].detach()
                action = labels.actions.index(thing.action) if thing.action else UNKNOWN
                things.append(torch.cat([box, box.new_tensor([kind, action])]))
            frames.append(torch.stack(things))
        rows = pad_sequence(frames, batch_first=True, padding_value=-1)
        return Truth(rows[..., :4], rows[..., 4].long().clamp(min=0), rows[..., 5].long())

    def _proposals(self, proposals: Proposals, truth: Truth) -> Tensor:
        """An anchor is positive if it fits a box, or is about the best that the box has."""
        overlaps = geometry.iou(proposals.anchors[:, :, None], truth.boxes[:, None]).detach()
        best, which = overlaps.max(-1)
        bar = (0.9 * overlaps.amax(1)).clamp(0.05, _SAME).gather(1, which)
        positive = best >= bar
        negative = (~positive & (best < _APART)) * (1.0 if self._complete else _UNSURE)
        weights = positive / positive.sum(1, keepdim=True).clamp(min=1) + negative / 16
        return losses.proposal(proposals, take(truth.boxes, which), positive) * weights

    def _regions(
        self, output: ClassifierOutput, boxes: Tensor, truth: Truth, *, alone: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The object, action and regression losses. `alone` is a network that sees no objects."""
        best, which = geometry.iou(boxes[:, :, None], truth.boxes[:, None]).max(-1)
        objects, actions = truth.objects.gather(1, which), truth.actions.gather(1, which)
        positive, log_probs = best >= _SAME, output.log_probs
        share = positive / positive.sum(1, keepdim=True).clamp(min=1).sqrt()

        unboxed = log_probs.objects.masked_fill(~self._left_out.to(boxes.device), MASKED)
        by_object = torch.where(
            positive, losses.object_loss(log_probs, objects), -unboxed.logsumexp(-1)
        )
        # An object without a box may be doing anything, so only sure background does nothing.
        nothing = -log_probs.actions[..., -1, -1] * (
            1 if alone else log_probs.objects[..., -1].exp().detach()
        )
        by_action = (
            share * losses.action_loss(log_probs, objects, actions) + ~positive * nothing / 16
        )
        moved = losses.regression(output.offsets, boxes, take(truth.boxes, which), objects)
        return by_object.sum() / 4, by_action.sum(), 4 * (share * moved).sum()

    def _roles(self, roles: Roles, done: NetworkOutput, batch: ClipBatch) -> Tensor:
        total = done.boxes.new_zeros(())
        for row, owner in enumerate(batch.owners.tolist()):
            if relations := (clip := batch.clips[owner]).example.relations:
                kinds, boxes, parts = (
                    _parts(relations, self._labels, clip.long_side)
                    .to(total.device)
                    .split([1, 4, 1], 1)
                )
                overlap, region = geometry.iou(boxes[:, None], done.boxes[row]).max(1)
                said = roles(
                    _one_hot(kinds, self._labels), boxes, done.classified[0].fused[row, region]
                )
                total = total - (said.gather(1, parts.long())[:, 0] * (overlap >= _SAME)).mean()
        return total


class RolePrior:
    """The loss of a head's `roles` on annotated relationships that have no images."""

    def __init__(self, datasets: Sequence[Dataset], labels: ActionLabels) -> None:
        self._labels = labels
        self._parts = torch.cat(
            [
                _parts(
                    example.relations,
                    labels,
                    long_side(t.box for t in example.things or () if t.box),
                )
                for dataset in datasets
                for example in dataset.examples
                if example.relations
            ]
        )

    def loss(self, head: ActionHead) -> Tensor:
        picked = self._parts[torch.randint(len(self._parts), (_ROLES_A_STEP,))]
        kinds, boxes, parts = picked.to(head.names.device).split([1, 4, 1], 1)
        return (
            -head.roles(_one_hot(kinds, self._labels), boxes, None).gather(1, parts.long()).mean()
        )


def _parts(relations: Sequence[Relation], labels: ActionLabels, side: float) -> Tensor:
    """Section 4.4: each triplet as two rows of object, box and role, one active and one passive."""

    def row(thing: Thing, role: int) -> list[float]:
        return [
            labels.objects.index(thing.name),
            *(value / side for value in thing.box or ()),
            role,
        ]

    rows = []
    for relation in relations:
        active = labels.predicates.index(relation.predicate)
        rows += [
            row(relation.subject, active),
            row(relation.object, active + len(labels.predicates)),
        ]
    return torch.tensor(rows)


def _one_hot(kinds: Tensor, labels: ActionLabels) -> Tensor:
    return torch.nn.functional.one_hot(kinds[:, 0].long(), len(labels.objects)).float()
