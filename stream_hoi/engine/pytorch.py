"""Runs the model's own definition. The reference for the other runtimes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import nn

from stream_hoi.model import pretrained
from stream_hoi.model.network import FrameNetwork, QueryNetwork
from stream_hoi.model.perception import Perception
from stream_hoi.model.store import Model


@dataclass(frozen=True)
class Assembly:
    """A model joined with its backbone."""

    model: Model
    frames: FrameNetwork
    queries: QueryNetwork
    tokenizer: Tokenizer

    @property
    def entry_width(self) -> int:
        head = self.model.head
        return head.entry(head.scene_norm.mean[None]).shape[-1]


def assemble(folder: Path, *, half: bool) -> Assembly:
    model, checkpoint = Model.load(folder), pretrained.checkpoint_folder()
    tower = pretrained.load_image_tower(checkpoint)
    perception = Perception(tower.half() if half else tower, model.frozen.finder)
    return Assembly(
        model,
        FrameNetwork(perception, model.head),
        QueryNetwork(pretrained.load_text_tower(checkpoint), model.head),
        pretrained.load_tokenizer(checkpoint),
    )


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TorchRuntime:
    def __init__(self, module: nn.Module, device: torch.device | None = None) -> None:
        self._device = device or torch.device("cpu")
        self._module = module.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, inputs: Mapping[str, NDArray]) -> list[NDArray]:
        tensors = {name: torch.as_tensor(v, device=self._device) for name, v in inputs.items()}
        return [output.cpu().numpy() for output in self._module(**tensors)]
