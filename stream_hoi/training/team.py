"""The processes that `torchrun` starts, as one trainer. Alone, a process is a team of one."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

from stream_hoi.progress import console

T = TypeVar("T")

_PATIENCE = timedelta(days=1)  # A machine may have far more features to compute than another.


@contextmanager
def joined() -> Iterator[None]:
    """Only the leader, which is rank 0, shows its progress."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    console.quiet = rank() > 0
    try:
        yield
    finally:
        console.quiet = False
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def tell(notice: str) -> None:
    """Show what only this process knows."""
    if console.quiet:
        print(notice, file=sys.stderr)
    console.print(notice)


@contextmanager
def shared_on_this_machine(work: Sequence[T]) -> Iterator[Sequence[T]]:
    """This process's part of work that fills the machine's cache. The block ends once all is."""
    if size() == 1:
        yield work
        return
    distributed.barrier()  # Everyone has now seen the cache in the same state.
    yield work[int(os.environ["LOCAL_RANK"]) :: int(os.environ["LOCAL_WORLD_SIZE"])]
    distributed.barrier()


def from_leader(value: T) -> T:
    values = [value]
    if size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def average_gradients(weights: Sequence[nn.Parameter]) -> None:
    """In one message. A weight that nobody's batch reached keeps no gradient, as it does alone."""
    if size() == 1:
        return
    parts: list[Tensor] = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    reached = parts[0].new_tensor([weight.grad is not None for weight in weights])
    total = torch.cat([reached, *(part.flatten() for part in parts)])
    distributed.all_reduce(total)
    reached, *sums = total.split([len(weights), *(weight.numel() for weight in weights)])
    for weight, summed, count in zip(weights, sums, reached.tolist(), strict=True):
        weight.grad = (summed / size()).view_as(weight) if count else None
