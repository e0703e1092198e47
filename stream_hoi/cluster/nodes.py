"""Joining a Ray cluster, and dividing its nodes into slots for workers."""

import logging
import math
import os
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from stream_hoi.errors import InputError, ServerError

LOCAL = "local"

# Ray reads these as it is imported, and its own processes inherit them.
_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this binds Ray to loopback.
    "RAY_AUTH_MODE": "token",  # Or any user of this machine could run code in it.
}
_OBJECT_STORE_BYTES = 2 << 30

CORES_PER_WORKER = 8
"""About what one Python process keeps busy."""

_GPU_AS_CORES = 64  # A guess. It only matters in a cluster that has both kinds of node.


@dataclass(frozen=True)
class Slot:
    """The share of a node that one worker gets: a GPU or, without any, a group of cores."""

    node: str
    host: str
    index: int
    slots_on_node: int
    cores: int
    gpus: int

    @property
    def capacity(self) -> int:
        """How much it can do, in cores."""
        return _GPU_AS_CORES if self.gpus else self.cores

    def __str__(self) -> str:
        return f"{self.host}/{self.node[:6]}/{self.index}"


def slots(nodes: Iterable[Mapping[str, Any]]) -> Iterator[Slot]:
    """The slots of `ray.nodes()`. A node that was started with `--num-cpus 0` has none."""
    for node in nodes:
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        if not node["Alive"] or not cores:
            continue
        count = gpus or math.ceil(cores / CORES_PER_WORKER)
        for index in range(count):
            where = node["NodeID"], node["NodeManagerAddress"], index, count
            yield Slot(*where, cores // count, min(gpus, 1))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Join `auto` or a head's `HOST:PORT`, or start a `local` cluster. Yields the `ray` module."""
    if not find_spec("ray"):
        raise ServerError("--ray needs Ray. Run 'pip install ray'.")
    if address not in (LOCAL, "auto"):
        _check_reachable(address)
    os.environ.update(_ALWAYS | (LOOPBACK if address == LOCAL else {}))
    import ray

    own: dict[str, Any] = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
    try:
        ray.init(
            address,
            logging_level=logging.ERROR,
            log_to_driver=False,
            **own if address == LOCAL else {},
        )
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ServerError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        with redirect_stdout(sys.stderr):  # Ray prints messages about nodes, where results may go.
            yield ray
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens there. Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"--ray takes local, auto or the head's HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise ServerError(
            f"No Ray cluster answers at {address} ({error}). Start one with 'ray start --head'."
        ) from None
