"""The losses of Kalogeiton et al. 2017, by equation. Each gives one value for each region."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from stream_hoi.model.heads.actions.objectives import LogProbabilities
from stream_hoi.model.heads.actions.proposals import Proposals, offsets_to

UNKNOWN = -1


def object_loss(log_probs: LogProbabilities, objects: Tensor) -> Tensor:
    """-log p(o)."""
    return -log_probs.objects.gather(-1, objects[..., None])[..., 0]


def action_loss(log_probs: LogProbabilities, objects: Tensor, actions: Tensor) -> Tensor:
    """-log p(a | o), which with `object_loss` makes equations 2, 3 and 4.

    It is zero where the action is UNKNOWN, which makes equation 7.
    """
    kinds, width = log_probs.actions.shape[-2:]
    cells = objects.clamp(max=kinds - 1) * width + actions.clamp(min=0)
    return -log_probs.actions.flatten(-2).gather(-1, cells[..., None])[..., 0] * (
        actions != UNKNOWN
    )


def regression(offsets: Tensor, boxes: Tensor, truth: Tensor, objects: Tensor) -> Tensor:
    """Equations 5 and 6, on the true object's row of offsets [..., O, 4]."""
    own = offsets.take_along_dim(objects[..., None, None], dim=-2)[..., 0, :]
    return smooth_l1_loss(own, offsets_to(boxes, truth), reduction="none").sum(-1)


def proposal(proposals: Proposals, truth: Tensor, positive: Tensor) -> Tensor:
    """One stream's term of equation 1: is the anchor on an object and, if so, where is that."""
    entropy = binary_cross_entropy_with_logits(proposals.logits, positive.float(), reduction="none")
    target = offsets_to(proposals.anchors, truth)
    return entropy + positive * smooth_l1_loss(proposals.offsets, target, reduction="none").sum(-1)
