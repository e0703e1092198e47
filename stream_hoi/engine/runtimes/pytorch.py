"""Runs a network's own definition. It is the reference for the other runtimes."""

from collections.abc import Mapping, Sequence

import torch
from numpy.typing import NDArray

from stream_hoi.engine.runtimes.base import GPU_LANES, Runtime, Tensors
from stream_hoi.engine.runtimes.compatibility import can_use_torch_cuda
from stream_hoi.model.networks import Network


def best_device() -> torch.device:
    return torch.device("cuda" if can_use_torch_cuda() else "cpu")


class TorchRuntime(Runtime):
    """A network in eager PyTorch, by default on the CPU."""

    def __init__(self, network: Network, device: torch.device | None = None) -> None:
        self._device = device or torch.device("cpu")
        self._network = network.to(self._device).eval()
        self.lanes = GPU_LANES if self._device.type == "cuda" else 1

    @torch.inference_mode()
    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        tensors = {name: torch.as_tensor(x, device=self._device) for name, x in inputs.items()}
        results = self._network(tensors)
        return {name: results[name].cpu().numpy() for name in outputs}

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._network.output_names
