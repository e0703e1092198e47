"""The optimisation loop: seeded, and resumable from the last finished epoch."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import ChainedScheduler, CosineAnnealingLR, LinearLR, LRScheduler

from stream_hoi.files import staged
from stream_hoi.progress import bar, console
from stream_hoi.training import distributed
from stream_hoi.training.features.cache import Clip
from stream_hoi.training.recipe import Recipe

_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 10.0
_WARM_UP = 0.03  # As a share of the steps.
_BACKBONE_RATE = 0.003  # As a share of the head's learning rate.
_PRETRAINED_RATE = 0.03  # Likewise.
_MAX_CHECKPOINTS = 20


class Criterion[H: nn.Module](Protocol):
    """A loss on the clips of one data set."""

    @property
    def clips(self) -> Sequence[Clip]: ...

    def loss(self, head: H, picked: Tensor, progress: float) -> Tensor:
        """The loss of the clips with these indices, once that share of the steps is done."""


class TrainingStep[H: nn.Module](nn.Module):
    """All the weights being trained, with one step's loss as its forward pass, as DDP needs."""

    def __init__(
        self, head: H, regulariser: Callable[[], Tensor], backbone: nn.Module | None
    ) -> None:
        super().__init__()
        self.head, self.backbone = head, backbone
        self._regulariser = regulariser

    def forward(self, criterion: Criterion[H], picked: Tensor, progress: float) -> Tensor:
        return criterion.loss(self.head, picked, progress) + self._regulariser()


def fit[H: nn.Module](
    head: H,
    criteria: Sequence[Criterion[H]],
    regulariser: Callable[[], Tensor],
    recipe: Recipe,
    checkpoint: Path,
    backbone: nn.Module | None = None,
    pretrained: Sequence[nn.Module] = (),
) -> None:
    """Train the parameters that require gradients, of the head and of the `backbone`'s layers.

    The head's `pretrained` layers learn slowly, so that they keep what they started from.
    Under `torchrun` a step averages one batch of each process, and all keep the same weights.
    """
    batches = sum(math.ceil(len(criterion.clips) / recipe.batch) for criterion in criteria)
    steps = math.ceil(batches / distributed.world_size())
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps))
    title, trained = checkpoint.stem.capitalize(), TrainingStep(head, regulariser, backbone)
    optimizer = _optimizer(head, pretrained, backbone, recipe.learning_rate)
    scheduler = warm_up_and_cosine(optimizer, epochs * steps)
    state: dict[str, Any] = {"weights": trained, "optimizer": optimizer, "scheduler": scheduler}
    done = _resume(checkpoint, state)
    if done:
        console.print(f"{title}: resuming after epoch {done} of {epochs}")

    step = distributed.data_parallel(trained)
    head.train()
    with _flushing_denormals(), bar() as progress:
        shown = progress.add_task(title, total=epochs * steps, completed=done * steps)
        for epoch in range(done, epochs):
            torch.manual_seed(recipe.seed * 100_003 + epoch)
            total = 0.0
            for turn, (criterion, picked) in enumerate(_own_batches(criteria, recipe.batch)):
                optimizer.zero_grad()
                loss = step(criterion, picked, (epoch + turn / steps) / epochs)
                loss.backward()
                nn.utils.clip_grad_norm_(trained.parameters(), _MAX_GRADIENT_NORM)
                optimizer.step()
                scheduler.step()
                total += loss.item()
                progress.advance(shown)
            is_due = (epochs - epoch - 1) % math.ceil(epochs / _MAX_CHECKPOINTS) == 0
            if is_due and distributed.rank() == 0:
                _save(checkpoint, state, epoch + 1)
                if not console.is_terminal:
                    console.print(
                        f"{title}: epoch {epoch + 1} of {epochs}, loss {total / steps:.3f}"
                    )
    head.eval()


def warm_up_and_cosine(optimizer: Optimizer, steps: int) -> LRScheduler:
    """Half a cosine over all the steps, times a short linear warm-up."""
    warm_up = max(1, round(_WARM_UP * steps))
    rising = LinearLR(optimizer, start_factor=1 / warm_up, total_iters=max(1, warm_up - 1))
    return ChainedScheduler([rising, CosineAnnealingLR(optimizer, steps)])


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Softmax makes many, and a CPU is slow on them. The setting holds for the whole thread."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _optimizer(
    head: nn.Module, pretrained: Sequence[nn.Module], backbone: nn.Module | None, rate: float
) -> Optimizer:
    shares = dict.fromkeys(head.parameters(), 1.0)
    for layer in pretrained:
        shares |= dict.fromkeys(layer.parameters(), _PRETRAINED_RATE)
    if backbone is not None:
        shares |= dict.fromkeys(backbone.parameters(), _BACKBONE_RATE)
    groups = [
        {
            "params": [w for w in shares if shares[w] == share and w.requires_grad],
            "lr": share * rate,
        }
        for share in dict.fromkeys(shares.values())
    ]
    return AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)


def _save(checkpoint: Path, state: dict[str, Any], epochs: int) -> None:
    saved = {name: part.state_dict() for name, part in state.items()}
    with staged(checkpoint) as partial:
        torch.save(saved | {"epochs": epochs}, partial)


def _resume(checkpoint: Path, state: dict[str, Any]) -> int:
    """Restore the state from rank 0's checkpoint, if it has one, and return the epochs done."""
    own = torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else None
    if (saved := distributed.broadcast(own)) is None:
        return 0
    for name, part in state.items():
        part.load_state_dict(saved[name])
    return saved["epochs"]


def _own_batches[H: nn.Module](
    criteria: Sequence[Criterion[H]], size: int
) -> list[tuple[Criterion[H], Tensor]]:
    """This process's share of an epoch. A few are used twice, so that all shares are as long."""
    batches = [(c, rows) for c in criteria for rows in torch.randperm(len(c.clips)).split(size)]
    order = torch.randperm(len(batches)).tolist()
    rank, ranks = distributed.rank(), distributed.world_size()
    if rank:  # The order was drawn alike, but frames and dropout should not be.
        torch.manual_seed(torch.initial_seed() + (rank << 20))
    turns = range(rank, math.ceil(len(order) / ranks) * ranks, ranks)
    return [batches[order[turn % len(order)]] for turn in turns]
