"""Learning from what happens in a clip and, where an image has them, from interaction boxes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torchvision.ops import box_iou

from stream_hoi.model.heads.base import Head, Scores
from stream_hoi.model.transformer import MASKED
from stream_hoi.queries import Query
from stream_hoi.training.features.batches import ClipBatch, collate
from stream_hoi.training.features.cache import CachedDataset, Clip
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.interactions import losses
from stream_hoi.training.tasks.lexicon import ABSENT, PRESENT, UNKNOWN, Lexicon


class LabelCriterion:
    """The loss of an interaction head on one data set's labels and interaction boxes."""

    def __init__(
        self,
        part: CachedDataset,
        lacking: Mapping[Path, Sequence[Query]],
        lexicon: Lexicon,
        recipe: Recipe,
    ) -> None:
        self.clips, dataset = part.clips, part.dataset
        self._lexicon = lexicon
        self._recipe = recipe
        examples = (clip.example for clip in part.clips)
        self._truth = torch.stack(
            [lexicon.truth(e, dataset, lacking.get(e.path, ())) for e in examples]
        )
        self._own = torch.zeros(len(lexicon.queries), dtype=torch.bool)
        self._own[lexicon.rows(dataset.queries)] = True

    def loss(self, head: Head, picked: Tensor, progress: float) -> Tensor:
        recipe, weights = self._recipe, self._recipe.loss
        device = self._lexicon.phrases.nouns.device
        window = None if recipe.whole_clip else head.design.window
        batch = collate([self.clips[i] for i in picked], window, device, recipe.frames)
        rows = self._draw_queries(self._truth[picked])
        truth, rows = self._truth[picked][:, rows].to(device), rows.to(device)
        scores = batch.scores(head, head.encode(self._lexicon.phrases.select(rows)))

        logits = _clip_logits(scores.presence, batch.membership)
        total = weights.presence * presence(logits, truth)
        total = total + weights.ranking * ranking(logits, truth)
        total = total + self._paper_losses(head, scores, batch, truth[batch.owners], rows, progress)
        for frame, owner in enumerate(batch.owners.tolist()):
            if batch.clips[owner].example.triplets and len(batch.clips[owner].times) == 1:
                boxed = self._triplets(scores, frame, batch.clips[owner], rows, truth[owner])
                total = total + weights.triplets * boxed / len(picked)
        return total

    def _draw_queries(self, truth: Tensor) -> Tensor:
        """The labels, the queries about the same objects, and a sample of the rest."""
        _, nouns = self._lexicon.nouns
        chosen = (truth == PRESENT).any(0)
        chosen |= self._own & torch.isin(nouns, nouns[chosen]).cpu() & (truth == ABSENT).any(0)
        foreign = self._recipe.negatives // 4
        for pool, count in ((self._own, self._recipe.negatives - foreign), (~self._own, foreign)):
            rows = (pool & (truth == ABSENT).any(0)).nonzero()[:, 0]
            chosen[rows[torch.randperm(len(rows))[:count]]] = True
        chosen[0] |= not chosen.any()
        return chosen.nonzero()[:, 0]

    def _paper_losses(
        self,
        head: Head,
        scores: Scores,
        batch: ClipBatch,
        truth: Tensor,
        rows: Tensor,
        progress: float,
    ) -> Tensor:
        """Equation 6. What depends on attention is taken for one label of each clip."""
        weights = self._recipe.loss
        total = weights.classification * balanced_classification(scores.presence, truth)
        lots = torch.rand(len(batch.clips), len(rows), device=rows.device)[batch.owners] + 1
        drawn, label = (lots * (truth == PRESENT)).max(1)
        if not len(frames := drawn.nonzero()[:, 0]):
            return total

        label, owners = label[frames], batch.owners[frames]
        people, objects = scores.person_features[frames], scores.object_features[frames]
        on_people = scores.person_attention[frames, :, label]
        on_objects = scores.object_attention[frames, :, label]
        words = head.words(self._lexicon.phrases)
        sides = (
            (losses.attended(on_people, people), words[0], self._lexicon.verbs),
            (losses.attended(on_objects, objects), words[1], self._lexicon.nouns),
        )
        for feature, embedded, (distinct, which) in sides:
            aligned = losses.alignment(
                feature, embedded[distinct], which[rows[label]], weights.temperature
            )
            total = total + weights.language * aligned.mean()
        ramp = progress / weights.sparsity_ramp if progress < weights.sparsity_ramp else 1.0
        total = total + ramp * weights.sparsity * losses.sparsity(on_people, on_objects).mean()

        partners = (owners[:, None] == owners).float().fill_diagonal_(0)
        if (moving := partners.any(1)).any():
            partner = (partners * (torch.rand_like(partners) + 1)).argmax(1)
            steady = losses.temporal(objects, on_objects, partner, weights.temperature)[moving]
            total = total + weights.temporal * losses.mean_of_best(steady)
        return total

    def _triplets(
        self, scores: Scores, frame: int, clip: Clip, rows: Tensor, truth: Tensor
    ) -> Tensor:
        """Cross-entropy of one image's triplets. Of those that fit a true one, the best counts."""
        triplets = clip.example.triplets or ()
        boxes = torch.tensor([(t.person_box, t.object_box) for t in triplets], device=rows.device)
        people = box_iou(boxes[:, 0] / clip.long_side, scores.person_boxes[frame].detach())
        things = box_iou(boxes[:, 1] / clip.long_side, scores.object_boxes[frame].detach())
        fits = torch.minimum(people[:, :, None], things[:, None]) >= 0.5  # [triplets, P, O]
        labels = rows.new_tensor(self._lexicon.rows([triplet.query for triplet in triplets]))
        logs = scores.triplets[frame]  # [P, O, Q]

        own = logs.permute(2, 0, 1)[(labels[:, None] == rows).int().argmax(1)]
        found = own.masked_fill(~fits, MASKED).amax((1, 2))[fits.flatten(1).any(1)]
        _, verbs = self._lexicon.verbs
        same_verb = (verbs[labels][:, None] == verbs[rows]).float()
        wrong = (torch.einsum("tpo,tq->poq", fits.float(), same_verb) == 0) & (truth != UNKNOWN)
        return -found.sum() - (torch.log1p(-logs.exp().clamp(max=1 - 1e-4)) * wrong).sum()


def balanced_classification(logits: Tensor, truth: Tensor) -> Tensor:
    """Equation 8 for one label and one absent query of frames [T, Q], averaged over that draw."""
    entropy = losses.classification(logits, (truth == PRESENT).float())
    sides = torch.stack([truth == PRESENT, truth == ABSENT])
    return ((entropy * sides).sum(-1) / sides.sum(-1).clamp(min=1)).sum() / len(logits)


def presence(logits: Tensor, truth: Tensor) -> Tensor:
    """Equation 8 summed over every query whose truth is known, for clips [C, Q]."""
    entropy = losses.classification(logits, (truth == PRESENT).float())
    return (entropy * (truth != UNKNOWN)).sum() / len(logits)


def ranking(logits: Tensor, truth: Tensor) -> Tensor:
    """Softmax cross-entropy of each label against the queries that are absent from its clip."""
    rivals = logits.masked_fill(truth != ABSENT, MASKED).logsumexp(1, keepdim=True)
    return -(logsigmoid(logits - rivals) * (truth == PRESENT)).sum() / len(logits)


def _clip_logits(frame_logits: Tensor, membership: Tensor) -> Tensor:
    """The logit [C, Q] of the mean of each clip's frame probabilities [T, Q]."""
    outside = (~membership * MASKED)[..., None]
    present, absent = (
        (logsigmoid(x) + outside).logsumexp(1) for x in (frame_logits, -frame_logits)
    )
    return present - absent
