"""Fits phrases' window weights to bags, with Li et al.'s losses and a Gaussian prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stream_hoi.engine.graphs import stack
from stream_hoi.model.heads.track_attention import PhraseWeights, attend, project
from stream_hoi.model.taught import VERIFIER_CUE
from stream_hoi.model.verifier import Floats
from stream_hoi.training.tasks.interactions import losses
from stream_hoi.training.tasks.teaching.bags import FALSE, TRUE, UNKNOWN, Bag

_ITERATIONS = 40
_BATCH_WINDOWS = 2048  # Bounds the memory. Every step still sees every bag.
_LANGUAGE, _TEMPORAL, _SPARSITY = 1.0, 0.1, 0.1
_SOFTNESS = 2.0  # In logits: how much of a track has to fit a label, beside its best window.

# The prior's means: the phrase's caption, the verifier's logit, and each head's liking for AGES.
_CAPTION, _VERIFIER = 60.0, 0.7
_ONGOING, _RECENT, _EARLIER = (0, -0.5, -1, -3, -7), (0, -1.5, -4, -8, -12), (-4, -1, 0, 0, -2)

# Its standard deviations, for a key, a level and a change.
_LOOKS, _CUES = (2.0, 10.0, 18.0), (0.3, 0.5, 1.5)
_AGES, _LIKENESS, _BIAS = 0.5, 3.0, 10.0


@dataclass(frozen=True)
class Batch:
    """E bags' B windows, of at most K entries each, on T tracks."""

    looks: Tensor  # [N, W], each distinct one once
    entries: Tensor  # [B, K], rows of `looks`
    likeness: Tensor  # [B, K]
    ages: Tensor  # [B, K]
    visible: Tensor  # [B, K]
    cues: Tensor  # [B, K, L, CUES]
    tracks: Tensor  # [B], each window's
    bags: Tensor  # [T], each track's
    truth: Tensor  # [E, L]

    @classmethod
    def of(cls, bags: Sequence[Bag]) -> Self:
        tracks = [track for bag in bags for track in bag.tracks]
        windows = [window for track in tracks for window in track]
        rows: dict[bytes, int] = {}
        entries = [
            np.array([rows.setdefault(look.tobytes(), len(rows)) for look in window.looks])
            for window in windows
        ]
        arrays = (
            np.array([np.frombuffer(look, np.float32) for look in rows]),
            stack(entries),
            stack([window.looks @ window.looks[0] for window in windows]),
            stack([window.ages for window in windows]),
            stack([np.ones_like(window.ages) for window in windows]),
            stack([window.cues for window in windows]),
            np.repeat(range(len(tracks)), [len(track) for track in tracks]),
            np.repeat(range(len(bags)), [len(bag.tracks) for bag in bags]),
            np.array([bag.truth for bag in bags]),
        )
        return cls(*map(torch.tensor, arrays))

    def parts(self, weights: PhraseWeights) -> Tensor:
        """Each window's level and change [B, L, 2], as the graph computes them."""
        values = project(self.looks, weights.looks)[self.entries]
        values = values + torch.einsum("bklc,lvc->bklv", self.cues, weights.cues)
        return attend(values, self.likeness, self.ages, self.visible, weights)


def batches(bags: Sequence[Bag]) -> Iterator[tuple[list[int], Batch]]:
    """Bags whose windows are about as long go together. Each batch comes with its bags' numbers."""
    lengths = [[len(window.ages) for track in bag.tracks for window in track] for bag in bags]
    chosen, count = [], 0
    for left, number in enumerate(order := np.argsort(list(map(max, lengths)), kind="stable")):
        chosen.append(int(number))
        count += len(lengths[number])
        if count >= _BATCH_WINDOWS or left == len(order) - 1:
            yield chosen, Batch.of([bags[each] for each in chosen])
            chosen, count = [], 0


def fit(bags: Sequence[Bag], captions: Floats) -> PhraseWeights:
    """The most probable weights. `captions` [L, W] are the directions that they start from."""
    data = [batch for _, batch in batches(bags)]
    (mean, spread), width = _prior(torch.tensor(captions)), captions.shape[1]
    truth = torch.cat([batch.truth for batch in data])
    rarity = ((truth == FALSE).sum(0) / (truth == TRUE).sum(0).clamp(min=1)).clamp(min=1).sqrt()
    usual_look = torch.cat([batch.looks for batch in data]).mean(0)
    usual_cues = torch.cat([batch.cues[:, 0] for batch in data]).mean(0)

    def weights_at(offsets: Tensor) -> PhraseWeights:
        """The bias is that of the usual entry, which keeps it apart from the other weights."""
        weights = PhraseWeights.of_rows(mean + spread * offsets, width)
        usual = weights.looks[:, 1] @ usual_look + (weights.cues[:, 1] * usual_cues).sum(-1)
        return weights._replace(bias=weights.bias - usual)

    offsets = torch.zeros_like(mean, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [offsets], max_iter=_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        offsets.grad = offsets.detach().clone()
        total = offsets.detach().square().sum() / 2
        for batch in data:
            (loss := bag_loss(batch, batch.parts(weights_at(offsets)), rarity)).backward()
            total += loss.detach()
        return total

    optimizer.step(objective)
    return weights_at(offsets.detach())


def bag_loss(batch: Batch, parts: Tensor, rarity: Tensor) -> Tensor:
    """Equation 6, with tracks for regions, and equation 8 on the track that is attended."""
    logits, count = parts.sum(-1), len(batch.truth)
    lengths = batch.tracks.bincount()[:, None]
    of_tracks = _SOFTNESS * (_logsumexp(logits / _SOFTNESS, batch.tracks) - lengths.log())
    of_bags = _logsumexp(of_tracks, batch.bags)
    is_true, is_known = batch.truth == TRUE, batch.truth != UNKNOWN

    # What is false is false in every window, so its best one counts.
    judged = torch.where(is_true, of_bags, _logsumexp(logits, batch.bags[batch.tracks]))
    costs = is_known * torch.where(is_true, rarity, 1)
    loss = (costs * losses.classification(judged, is_true.float())).sum()

    rivals = of_bags.masked_fill(batch.truth != FALSE, -1e4).logsumexp(1, keepdim=True)
    language = (torch.logaddexp(of_bags, rivals) - of_bags)[is_true].sum()
    attention = (of_tracks - of_bags[batch.bags]).exp()
    sparsity = -_total(attention.square(), batch.bags, count).log()[is_true].sum() / 2
    temporal = _temporal_contrast(batch, parts, (attention * is_true[batch.bags]).sum(1))
    return loss + _LANGUAGE * language + _SPARSITY * sparsity + _TEMPORAL * temporal


def _temporal_contrast(batch: Batch, parts: Tensor, attention: Tensor) -> Tensor:
    """Equation 4: a window of an attended track [T] resembles its next one more than other tracks'.

    Those are the windows that lie evenly through the batch, so that every step has the same.
    """
    features, count = parts.flatten(1), len(parts)
    anchors = torch.nonzero(batch.tracks[:-1] == batch.tracks[1:])[:, 0]
    steps = torch.linspace(0, count, losses.NEGATIVE_REGIONS + 2)[1:-1].long()
    others = features[(anchors[:, None] + steps) % count]
    contrast = losses.contrastive(features[anchors], features[anchors + 1], others)
    shares = attention.detach() / batch.tracks.bincount()
    return contrast @ shares[batch.tracks[anchors]]


@torch.no_grad()
def event_logits(bags: Sequence[Bag], weights: PhraseWeights) -> Floats:
    """[E, L]: the best mean of two looks in a row, which is about what starts an event."""
    found = np.empty((len(bags), len(weights.bias)), np.float32)
    for numbers, batch in batches(bags):
        logits = batch.parts(weights).sum(-1)
        goes_on = (batch.tracks == batch.tracks.roll(1))[:, None]
        goes_on[0] = False
        is_alone = (batch.tracks.bincount() == 1)[batch.tracks, None]
        held = torch.where(goes_on, (logits + logits.roll(1, 0)) / 2, -torch.inf)
        found[numbers] = _highest(torch.where(is_alone, logits, held), batch.bags[batch.tracks])
    return found


def _prior(captions: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation of each phrase's row of weights."""
    count, width = captions.shape
    mean, spread = (
        PhraseWeights(*(torch.zeros(count, *shape) for shape in PhraseWeights.shapes(width)))
        for _ in range(2)
    )
    mean.looks[:, 1], mean.cues[:, 1, VERIFIER_CUE] = _CAPTION * captions, _VERIFIER
    mean.ages[:] = torch.tensor([_ONGOING, _RECENT, _EARLIER])
    spread.looks[:], spread.cues[:] = (torch.tensor(each)[:, None] for each in (_LOOKS, _CUES))
    spread.ages[:], spread.likeness[:], spread.bias[:] = _AGES, _LIKENESS, _BIAS
    return mean.rows(), spread.rows()


def _highest(values: Tensor, groups: Tensor) -> Tensor:
    """[groups, L], from values [N, L] and their groups [N], which count up from 0."""
    empty = values.new_empty(int(groups[-1]) + 1, values.shape[1])
    index = groups[:, None].expand_as(values)
    return empty.scatter_reduce(0, index, values, "amax", include_self=False)


def _total(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, values.shape[1]).index_add(0, groups, values)


def _logsumexp(values: Tensor, groups: Tensor) -> Tensor:
    highest = _highest(values.detach(), groups)
    return highest + _total((values - highest[groups]).exp(), groups, len(highest)).log()
