"""Where workers go: one on each GPU and, on a node without any, one on each group of cores."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

GROUP = 8
"""Cores that one Python process keeps busy."""

_GPU_AS_CORES = 64  # A guess. It only matters in a cluster that has both kinds of node.


@dataclass(frozen=True)
class Place:
    node: str
    host: str
    index: int
    of: int
    """How many places the node has."""
    cores: int
    gpus: int

    @property
    def strength(self) -> int:
        return _GPU_AS_CORES if self.gpus else self.cores

    def __str__(self) -> str:
        return f"{self.host}/{self.node[:6]}/{self.index}"


def places(nodes: Iterable[Mapping[str, Any]]) -> Iterator[Place]:
    """From `ray.nodes()`. A node that was started with `--num-cpus 0` gets no worker."""
    for node in nodes:
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        count = (gpus or -(-cores // GROUP)) if node["Alive"] and cores else 0
        for index in range(count):
            where = node["NodeID"], node["NodeManagerAddress"], index, count
            yield Place(*where, cores // count, min(gpus, 1))
