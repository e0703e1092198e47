"""SigLIP 2 (Tschannen et al. 2025): its two towers, which embed a crop and a caption alike."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from stream_hoi.model.backbones.base import pretrained
from stream_hoi.model.backbones.checkpoints import SiglipCheckpoint
from stream_hoi.model.backbones.spec import SiglipSpec
from stream_hoi.model.transformer import Layer

_EPSILON = 1e-6
_gelu = partial(gelu, approximate="tanh")


class Siglip:
    """Loads a published checkpoint's towers, frozen and in evaluation mode."""

    def __init__(self, spec: SiglipSpec) -> None:
        self.spec, self._checkpoint = spec, SiglipCheckpoint(spec)

    def image_tower(self) -> "SiglipImageTower":
        return pretrained(SiglipImageTower(self.spec), self._checkpoint.image_weights())

    def text_tower(self) -> "SiglipTextTower":
        return pretrained(SiglipTextTower(self.spec), self._checkpoint.text_weights())


class SiglipImageTower(nn.Module):
    """A vision transformer with attention pooling."""

    def __init__(self, spec: SiglipSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embed = nn.Linear(spec.patch * spec.patch * 3, spec.width)
        self.positions = nn.Parameter(torch.zeros((spec.side // spec.patch) ** 2, spec.width))
        self.layers = _layers(spec)
        self.output_norm = nn.LayerNorm(spec.width, _EPSILON)
        self.pool = AttentionPool(spec)

    def forward(self, crops: Tensor) -> Tensor:
        """Map RGB pictures, uint8 [B, side, side, 3], to unit embeddings [B, width]."""
        patch, grid = self.spec.patch, self.spec.side // self.spec.patch
        pixels = crops.to(self.positions.dtype) / 127.5 - 1
        patches = pixels.reshape(-1, grid, patch, grid, patch * 3).transpose(2, 3)
        tokens = self.embed(patches.reshape(-1, grid * grid, patch * patch * 3)) + self.positions
        for layer in self.layers:
            tokens, _ = layer(tokens)
        return normalize(self.pool(self.output_norm(tokens)).float(), dim=-1)


class AttentionPool(nn.Module):
    """One learned query attends to all the tokens."""

    def __init__(self, spec: SiglipSpec) -> None:
        super().__init__()
        self.heads = spec.heads
        self.probe = nn.Parameter(torch.zeros(1, 1, spec.width))
        self.project = nn.Linear(spec.width, 3 * spec.width)
        self.merge = nn.Linear(spec.width, spec.width)
        self.mlp_norm = nn.LayerNorm(spec.width, _EPSILON)
        self.expand = nn.Linear(spec.width, 4 * spec.width)
        self.contract = nn.Linear(4 * spec.width, spec.width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, N, width] to [B, width].

        With one query, it is far less work to carry it back through the keys' projection, and to
        project the values after they are pooled, than to project every token.
        """
        weights = self.project.weight.unflatten(0, (3, self.heads, -1))
        biases = self.project.bias.unflatten(0, (3, self.heads, -1))
        query = (weights[0] * self.probe).sum(-1) + biases[0]  # [heads, width / heads]
        asked = (query[..., None] * weights[1]).sum(1) / query.shape[-1] ** 0.5  # [heads, width]
        pooled = (tokens @ asked.T).softmax(1).transpose(1, 2) @ tokens  # [B, heads, width]
        values = (pooled.transpose(0, 1) @ weights[2].mT).transpose(0, 1) + biases[2]
        summary = self.merge(values.flatten(1))
        return summary + self.contract(_gelu(self.expand(self.mlp_norm(summary))))


class SiglipTextTower(nn.Module):
    """A text transformer that is read at the last of its padded tokens."""

    def __init__(self, spec: SiglipSpec) -> None:
        super().__init__()
        self.spec = spec
        self.positions = nn.Parameter(torch.zeros(spec.text_length, spec.width))
        self.layers = _layers(spec)
        self.output_norm = nn.LayerNorm(spec.width, _EPSILON)
        self.project = nn.Linear(spec.width, spec.width)

    def forward(self, words: Tensor) -> Tensor:
        """Map word vectors [T, text_length, width] to unit embeddings [T, width]."""
        tokens = words + self.positions
        for layer in self.layers:
            tokens, _ = layer(tokens)
        return normalize(self.project(self.output_norm(tokens[:, -1])), dim=-1)


def _layers(spec: SiglipSpec) -> nn.ModuleList:
    return nn.ModuleList(Layer(spec.width, spec.heads, _gelu, _EPSILON) for _ in range(spec.depth))
