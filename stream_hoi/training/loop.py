"""The optimisation loop: seeded, and resumable from the last finished epoch."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from stream_hoi.files import staged
from stream_hoi.model.head import Head
from stream_hoi.progress import bar, console
from stream_hoi.training.features import Clip
from stream_hoi.training.recipe import Recipe

_WEIGHT_DECAY = 0.05
_MAX_EPOCHS_SAVED = 20


class Task(Protocol):
    @property
    def clips(self) -> Sequence[Clip]: ...

    def loss(self, head: Head, picked: Tensor) -> Tensor:
        """The loss of the clips with these indices."""


def fit(
    head: Head,
    tasks: Sequence[Task],
    prior: Callable[[], Tensor],
    recipe: Recipe,
    checkpoint: Path,
    title: str,
) -> None:
    """Train the parameters that require gradients. `prior` is added to every step's loss."""
    steps = sum(math.ceil(len(task.clips) / recipe.batch) for task in tasks)
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps))
    parameters = [parameter for parameter in head.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        head.load_state_dict(saved["head"])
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
            for step, (task, picked) in enumerate(_shuffled(tasks, recipe.batch), epoch * steps):
                optimizer.param_groups[0]["lr"] = recipe.learning_rate * _pace(step, epochs * steps)
                loss = task.loss(head, picked) + prior()
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(parameters, 10.0)
                optimizer.step()
                total += loss.item()
                progress.advance(shown)
            if (epochs - epoch - 1) % math.ceil(epochs / _MAX_EPOCHS_SAVED) == 0:
                state = {"head": head.state_dict(), "optimizer": optimizer.state_dict()}
                with staged(checkpoint) as partial:
                    torch.save(state | {"epochs": epoch + 1}, partial)
                if not console.is_terminal:
                    console.print(
                        f"{title}: epoch {epoch + 1} of {epochs}, loss {total / steps:.3f}"
                    )
    head.eval()


def _shuffled(tasks: Sequence[Task], size: int) -> list[tuple[Task, Tensor]]:
    batches = [(t, rows) for t in tasks for rows in torch.randperm(len(t.clips)).split(size)]
    return [batches[i] for i in torch.randperm(len(batches))]


def _pace(step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return min(1, (step + 1) / (0.03 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
