"""The optimisation loop: seeded, and resumable from the last finished epoch."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from stream_hoi.files import staged
from stream_hoi.progress import bar, console
from stream_hoi.training import team
from stream_hoi.training.features import Clip
from stream_hoi.training.recipe import Recipe

_WEIGHT_DECAY = 0.05
_BACKBONE_PACE = 0.003  # Its share of the learning rate.
_MAX_EPOCHS_SAVED = 20

H = TypeVar("H", bound=nn.Module, contravariant=True)


class Task(Protocol[H]):
    @property
    def clips(self) -> Sequence[Clip]: ...

    def loss(self, head: H, picked: Tensor) -> Tensor:
        """The loss of the clips with these indices."""


def fit(
    head: H,
    tasks: Sequence[Task[H]],
    prior: Callable[[], Tensor],
    recipe: Recipe,
    checkpoint: Path,
    backbone: nn.Module | None = None,
) -> None:
    """Train the parameters that require gradients. `prior` is added to every step's loss.

    Under `torchrun` a step averages one batch of each process, and all keep the same weights.
    """
    batches = sum(math.ceil(len(task.clips) / recipe.batch) for task in tasks)
    steps = math.ceil(batches / team.size())
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps))
    title, trained = checkpoint.stem.capitalize(), nn.ModuleList(filter(None, [head, backbone]))
    groups = [[weight for weight in part.parameters() if weight.requires_grad] for part in trained]
    optimizer = torch.optim.AdamW(
        [{"params": g} for g in groups], weight_decay=_WEIGHT_DECAY, fused=True
    )
    done = 0
    trained.load_state_dict(team.from_leader({k: v.cpu() for k, v in trained.state_dict().items()}))
    if saved := team.from_leader(_saved(checkpoint)):
        trained.load_state_dict(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epochs"]
        console.print(f"{title}: resuming after epoch {done} of {epochs}")

    head.train()
    torch.set_flush_denormal(True)  # Softmax makes many, and a CPU is slow on them.
    with bar() as progress:
        shown = progress.add_task(title, total=epochs * steps, completed=done * steps)
        for epoch in range(done, epochs):
            torch.manual_seed(recipe.seed * 100_003 + epoch)
            total = 0.0
            for step, (task, picked) in enumerate(_own_batches(tasks, recipe.batch), epoch * steps):
                for group, share in zip(optimizer.param_groups, (1, _BACKBONE_PACE), strict=False):
                    group["lr"] = share * recipe.learning_rate * _pace(step, epochs * steps)
                loss = task.loss(head, picked) + prior()
                optimizer.zero_grad()
                loss.backward()
                team.average_gradients(weights := [*chain(*groups)])
                torch.nn.utils.clip_grad_norm_(weights, 10.0)
                optimizer.step()
                total += loss.item()
                progress.advance(shown)
            if (
                not team.rank()
                and (epochs - epoch - 1) % math.ceil(epochs / _MAX_EPOCHS_SAVED) == 0
            ):
                state = {"weights": trained.state_dict(), "optimizer": optimizer.state_dict()}
                with staged(checkpoint) as partial:
                    torch.save(state | {"epochs": epoch + 1}, partial)
                if not console.is_terminal:
                    console.print(
                        f"{title}: epoch {epoch + 1} of {epochs}, loss {total / steps:.3f}"
                    )
    head.eval()


def _saved(checkpoint: Path) -> dict[str, Any] | None:
    return torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else None


def _own_batches(tasks: Sequence[Task[H]], size: int) -> list[tuple[Task[H], Tensor]]:
    """This process's share of an epoch. A few are used twice, so that all shares are as long."""
    batches = [(t, rows) for t in tasks for rows in torch.randperm(len(t.clips)).split(size)]
    order = torch.randperm(len(batches)).tolist()
    if team.rank():  # The order was drawn alike, but frames and dropout should not be.
        torch.manual_seed(torch.initial_seed() + (team.rank() << 20))
    turns = range(team.rank(), math.ceil(len(order) / team.size()) * team.size(), team.size())
    return [batches[order[turn % len(order)]] for turn in turns]


def _pace(step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return min(1, (step + 1) / (0.03 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
