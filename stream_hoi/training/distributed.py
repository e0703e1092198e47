"""The processes that `torchrun` starts. Without it, a process is rank 0 of a world of one."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from stream_hoi.progress import console

_TIMEOUT = timedelta(days=1)  # A machine may have far more features to compute than another.


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if there are any. Only rank 0 shows its progress."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    console.quiet = rank() > 0
    try:
        yield
    finally:
        console.quiet = False
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def print_notice(notice: str) -> None:
    """Show what only this process knows, whatever its rank."""
    if console.quiet:
        print(notice, file=sys.stderr)
    console.print(notice)


@contextmanager
def local_shard[T](work: Sequence[T]) -> Iterator[Sequence[T]]:
    """This process's part of work that fills the machine's cache. The block ends once all is."""
    if world_size() == 1:
        yield work
        return
    distributed.barrier()  # Everyone has now seen the cache in the same state.
    yield work[int(os.environ["LOCAL_RANK"]) :: int(os.environ["LOCAL_WORLD_SIZE"])]
    distributed.barrier()


def broadcast[T](value: T) -> T:
    """Rank 0's value."""
    values = [value]
    if world_size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def data_parallel(module: nn.Module) -> nn.Module:
    """The module with rank 0's weights, and with gradients that are averaged over all ranks."""
    if world_size() == 1:
        return module
    # Each criterion reaches other weights, and the ranks draw different criteria in one step.
    return DistributedDataParallel(module, find_unused_parameters=True)
