"""The ways of classifying a region as an object and an action (section 3.2 and Table 1).

Each turns its outputs into log p(o) and log p(a | o), so one loss serves them all. The last object
is the background.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from stream_hoi.model.config import ActionLabels
from stream_hoi.model.transformer import MASKED


class LogProbabilities(NamedTuple):
    """log p(o) and log p(a | o) of each region."""

    objects: Tensor  # [..., O + 1]
    actions: Tensor  # [..., 1 or O + 1, A + 1]. With 1, it is the same for every object.


class Objective(nn.Module, ABC):
    """Turns a classifier's logits into probabilities of objects and of their actions."""

    outputs: int

    def __init__(self, labels: ActionLabels) -> None:
        super().__init__()
        self.objects, self.actions, self.pairs = map(
            len, (labels.objects, labels.actions, labels.pairs)
        )
        cells = torch.full((self.objects + 1, self.actions + 1), self.pairs + 1)
        for index, (thing, action) in enumerate([*labels.pairs, (-1, -1)]):
            cells[thing, action] = index
        self.cells = nn.Buffer(cells, persistent=False)

    @abstractmethod
    def forward(self, logits: Tensor, prior: Tensor) -> LogProbabilities:
        """From logits [..., outputs], and the backbone's own logits [..., O + 1] of the objects."""

    def table(self, logits: Tensor) -> Tensor:
        """Lay the valid pairs' and the background's logits out as [..., O + 1, A + 1]."""
        return pad(logits, (0, 1), value=MASKED)[..., self.cells]


class Multitask(Objective):
    """Equation 2: the action is classified whichever object does it."""

    def __init__(self, labels: ActionLabels) -> None:
        super().__init__(labels)
        self.outputs = self.objects + self.actions + 2

    def forward(self, logits: Tensor, prior: Tensor) -> LogProbabilities:
        objects, actions = logits.split([self.objects + 1, self.actions + 1], dim=-1)
        return LogProbabilities(
            (objects + prior).log_softmax(-1), actions.log_softmax(-1)[..., None, :]
        )


class Cartesian(Objective):
    """Equation 3: each valid pair is a class of its own."""

    def __init__(self, labels: ActionLabels) -> None:
        super().__init__(labels)
        self.outputs = self.pairs + 1

    def forward(self, logits: Tensor, prior: Tensor) -> LogProbabilities:
        table = self.table(logits)
        return LogProbabilities(
            (table.logsumexp(-1) + prior).log_softmax(-1), table.log_softmax(-1)
        )


class Hierarchical(Objective):
    """Equation 4: the object, and then one of that object's actions."""

    def __init__(self, labels: ActionLabels) -> None:
        super().__init__(labels)
        self.outputs = self.objects + self.pairs + 1

    def forward(self, logits: Tensor, prior: Tensor) -> LogProbabilities:
        objects, pairs = logits.split([self.objects + 1, self.pairs], dim=-1)
        return LogProbabilities(
            (objects + prior).log_softmax(-1), self.table(pad(pairs, (0, 1))).log_softmax(-1)
        )


OBJECTIVES: dict[str, type[Objective]] = {
    "multitask": Multitask,
    "cartesian": Cartesian,
    "hierarchical": Hierarchical,
}
