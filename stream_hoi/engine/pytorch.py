"""Runs the model's own definition. The reference for the other runtimes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import nn

from stream_hoi.engine.compatibility import can_use_torch_cuda
from stream_hoi.engine.manifest import Manifest, Profile
from stream_hoi.model.network import ActionNetwork, FrameNetwork, QueryNetwork, ReusingNetwork
from stream_hoi.model.store import Model


@dataclass(frozen=True)
class Assembly:
    """A model joined with its backbone."""

    model: Model
    frames: FrameNetwork | ReusingNetwork
    actions: ActionNetwork | None
    queries: QueryNetwork
    tokenizer: Tokenizer
    manifest: Manifest


def assemble(folder: Path, profile: Profile) -> Assembly:
    """Only a CPU reuses tokens. A GPU would be sent 12 MB of them to spare it 1 MB of pixels."""
    model = Model.load(folder)
    backbone = model.frozen.backbone()
    perception, head = model.frozen.region_encoder(half=profile.precision == "float16"), model.head
    frames = FrameNetwork(perception, head, shares=model.actions is not None)
    reuses = profile.target == "cpu"
    kept = backbone.spec.kv_cache_shape
    return Assembly(
        model,
        ReusingNetwork(frames) if reuses else frames,
        ActionNetwork(model.actions) if model.actions else None,
        QueryNetwork(backbone.text_tower(), head),
        backbone.tokenizer(),
        Manifest(
            card=model.config,
            profile=profile,
            entry_width=head.entry(head.scene_norm.mean[None]).shape[-1],
            kept_shape=kept if reuses else None,
        ),
    )


def best_device() -> torch.device:
    return torch.device("cuda" if can_use_torch_cuda() else "cpu")


class TorchRuntime:
    def __init__(self, module: nn.Module, device: torch.device | None = None) -> None:
        self._device = device or torch.device("cpu")
        self._module = module.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, inputs: Mapping[str, NDArray], count: int | None = None) -> list[NDArray]:
        tensors: dict[str, Any] = {}
        for name, values in inputs.items():
            tensor, (argument, is_item, _) = (
                torch.as_tensor(values, device=self._device),
                name.partition("."),
            )
            tensors[argument] = [*tensors.get(argument, ()), tensor] if is_item else tensor
        return [output.cpu().numpy() for output in self._module(**tensors)[:count]]
