"""What a backbone has to provide: an image tower, a text tower and a tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.patches import NO_PATCH
from stream_hoi.model.transformer import MASKED
from stream_hoi.model.weights import Weights


class Tokens(NamedTuple):
    """An image tower's outputs for N patches. F and E are its feature and embedding widths."""

    scene: Tensor  # [B, F], the whole frame
    features: Tensor  # [B, N, F]
    boxes: Tensor  # [B, N, 4], xyxy in fractions of the canvas
    embeddings: Tensor  # [B, N, E], times a text embedding gives a logit...
    offsets: Tensor  # [B, N], ...once this is added

    def rows(self) -> Tensor:
        """Each patch's outputs side by side: [B, N, token_width]."""
        return torch.cat([self.features, self.boxes, self.embeddings, self.offsets[..., None]], -1)

    @classmethod
    def from_rows(cls, spec: BackboneSpec, scene: Tensor, rows: Tensor) -> "Tokens":
        widths = [spec.feature_width, 4, spec.embedding_width, 1]
        features, boxes, embeddings, offsets = rows.split(widths, dim=-1)
        return cls(scene, features, boxes, embeddings, offsets[..., 0])


class KVCache(NamedTuple):
    """The keys, values and outputs of M patches that have not changed since they were encoded."""

    attention: Sequence[Tensor]  # Each layer's keys, then its values: [B, heads, M, width]
    tokens: Tensor  # [B, M, token_width]
    positions: Tensor  # [B, M], NO_PATCH for a row that is out of date


def padding_mask(positions: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to a logit so that it is ignored where there is no patch."""
    return (positions == NO_PATCH).to(dtype) * MASKED


class ImageTower(nn.Module, ABC):
    """Encodes a set of patches with their positions, so one graph serves every aspect ratio."""

    layers: nn.ModuleList
    """The `spec.depth` attention layers. A recipe's `unfreeze` trains the last of them."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def forward(
        self, patches: Tensor, positions: Tensor, cache: KVCache | None = None
    ) -> tuple[Tokens, list[Tensor]]:
        """Encode RGB patches, uint8 [B, N, patch_bytes], at row-major grid positions [B, N].

        They also attend to the cached patches, if any. Besides the tokens, it returns each layer's
        keys and values [B, heads, 1 + N, width], the scene token's first.
        """

    def encode(
        self, tokens: Tensor, positions: Tensor, cache: KVCache | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Run the layers on the scene token and N patches, and collect their keys and values."""
        seen = torch.cat([positions, cache.positions], dim=1) if cache else positions
        mask = nn.functional.pad(padding_mask(seen, tokens.dtype), (1, 0))[:, None, None]
        cached = cache.attention if cache else ()
        attention: list[Tensor] = []
        for depth, layer in enumerate(self.layers):
            tokens, own = layer(tokens, mask, cached[2 * depth : 2 * depth + 2])
            attention += own
        return tokens, attention

    def quantized_layers(self) -> dict[str, nn.Linear]:
        """The linear layers that may run in INT8, by name."""
        return {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, nn.Linear) and self.spec.quantizes(name)
        }


class TextTower(nn.Module, ABC):
    """Embeds texts in the space of the image tower's embeddings."""

    words: nn.Embedding
    """A vector of the embedding width for each token. Verbs are read from it."""

    @abstractmethod
    def forward(self, ids: Tensor) -> Tensor:
        """Map zero-padded token ids [T, L] to unit embeddings [T, embedding_width]."""


def pretrained[Tower: nn.Module](tower: Tower, weights: Weights) -> Tower:
    """The tower with these weights, frozen and in evaluation mode."""
    tower.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
    return tower.requires_grad_(False).eval()


class Backbone(ABC):
    """Loads one pretrained backbone's parts. The towers come frozen and in evaluation mode."""

    spec: ClassVar[BackboneSpec]

    @abstractmethod
    def image_tower(self) -> ImageTower: ...

    @abstractmethod
    def text_tower(self) -> TextTower: ...

    @abstractmethod
    def tokenizer(self) -> Tokenizer:
        """It pads a batch with the id 0."""
