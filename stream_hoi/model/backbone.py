"""OWL-ViT's two towers: patches to boxes and embeddings, and words to the same embedding space."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, normalize
from torchvision.ops import box_convert

from stream_hoi.grid import GRID, NO_PATCH, PATCH_BYTES
from stream_hoi.model.transformer import MASKED, Layer

FEATURES = 768
HEADS = 12
EMBEDDING = 512
TOKEN = FEATURES + 4 + EMBEDDING + 1


class Tokens(NamedTuple):
    """What a backbone says about each of N patches. Another backbone has to fill only this."""

    scene: Tensor  # [B, FEATURES], the whole frame
    features: Tensor  # [B, N, FEATURES]
    boxes: Tensor  # [B, N, 4], xyxy in fractions of the canvas
    embeddings: Tensor  # [B, N, EMBEDDING], times a text embedding gives a logit...
    offsets: Tensor  # [B, N], ...once this is added

    def rows(self) -> Tensor:
        """All that is said of each patch, side by side: [B, N, TOKEN]."""
        return torch.cat([self.features, self.boxes, self.embeddings, self.offsets[..., None]], -1)

    @classmethod
    def from_rows(cls, scene: Tensor, rows: Tensor) -> "Tokens":
        features, boxes, embeddings, offsets = rows.split([FEATURES, 4, EMBEDDING, 1], dim=-1)
        return cls(scene, features, boxes, embeddings, offsets[..., 0])


class Kept(NamedTuple):
    """What earlier passes found out about M patches that have not changed since."""

    attention: Sequence[Tensor]  # Each layer's keys, then its values: [B, HEADS, M, width]
    tokens: Tensor  # [B, M, TOKEN]
    positions: Tensor  # [B, M], NO_PATCH for a row that is out of date


def absence(positions: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to a logit so that it is ignored where there is no patch."""
    return (positions == NO_PATCH).to(dtype) * MASKED


class ImageTower(nn.Module):
    """Takes a set of patches with their positions, so one graph serves every aspect ratio."""

    def __init__(self, depth: int = 12) -> None:
        super().__init__()
        self.embed = nn.Linear(PATCH_BYTES, FEATURES)
        self.scene_token = nn.Parameter(torch.randn(FEATURES))
        self.positions = nn.Embedding(GRID * GRID, FEATURES)
        self.input_norm = nn.LayerNorm(FEATURES)
        self.layers = nn.ModuleList(Layer(FEATURES, HEADS) for _ in range(depth))
        self.output_norm = nn.LayerNorm(FEATURES)
        self.merge_norm = nn.LayerNorm(FEATURES)
        self.box = nn.Sequential(
            nn.Linear(FEATURES, FEATURES),
            nn.GELU(),
            nn.Linear(FEATURES, FEATURES),
            nn.GELU(),
            nn.Linear(FEATURES, 4),
        )
        self.embedding = nn.Linear(FEATURES, EMBEDDING)
        self.shift = nn.Linear(FEATURES, 1)
        self.scale = nn.Linear(FEATURES, 1)
        self.box_priors = nn.Buffer(_box_priors(), persistent=False)

    def forward(
        self, patches: Tensor, positions: Tensor, kept: Kept | None = None
    ) -> tuple[Tokens, list[Tensor]]:
        """Encode RGB patches, uint8 [B, N, PATCH_BYTES], at row-major grid positions [B, N].

        A full pass is the case where nothing is kept. Besides the tokens, it returns each layer's
        keys and values [B, HEADS, 1 + N, width], the scene token's first.
        """
        dtype = self.scene_token.dtype
        cells = positions.clamp(min=0)
        seen = torch.cat([positions, kept.positions], dim=1) if kept else positions
        mask = nn.functional.pad(absence(seen, dtype), (1, 0))[:, None, None]
        before = kept.attention if kept else ()

        tokens = self.embed(patches.to(dtype) / 255) + self.positions(cells)
        scene = self.scene_token.expand(tokens.shape[0], 1, -1)
        tokens = self.input_norm(torch.cat([scene, tokens], dim=1))
        attention: list[Tensor] = []
        for depth, layer in enumerate(self.layers):
            tokens, own = layer(tokens, mask, before[2 * depth : 2 * depth + 2])
            attention += own
        tokens = self.output_norm(tokens)

        features = self.merge_norm(tokens[:, 1:] * tokens[:, :1])
        boxes = torch.sigmoid(self.box(features) + self.box_priors[cells])
        scale = elu(self.scale(features)) + 1
        return Tokens(
            scene=tokens[:, 0],
            features=features,
            boxes=box_convert(boxes, "cxcywh", "xyxy"),
            embeddings=normalize(self.embedding(features), dim=-1) * scale,
            offsets=(self.shift(features) * scale).squeeze(-1),
        ), attention


class TextTower(nn.Module):
    def __init__(self, depth: int = 12, words: int = 49408, length: int = 16) -> None:
        super().__init__()
        self.words = nn.Embedding(words, EMBEDDING)
        self.positions = nn.Parameter(torch.randn(length, EMBEDDING))
        self.layers = nn.ModuleList(Layer(EMBEDDING, heads=8) for _ in range(depth))
        self.output_norm = nn.LayerNorm(EMBEDDING)
        self.project = nn.Linear(EMBEDDING, EMBEDDING, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        """Map zero-padded token ids [T, L] to unit embeddings [T, EMBEDDING]."""
        order = torch.arange(ids.shape[1], device=ids.device)
        tokens = self.words(ids) + self.positions[order]
        causal = (order[None] > order[:, None]).to(tokens.dtype) * MASKED
        for layer in self.layers:
            tokens, _ = layer(tokens, causal)
        is_end = (ids == self.words.num_embeddings - 1).to(tokens.dtype)
        summary = (tokens * is_end[..., None]).sum(dim=1)
        return normalize(self.project(self.output_norm(summary)), dim=-1)


def _box_priors() -> Tensor:
    """Logits [GRID * GRID, 4] of the patch-sized cxcywh box that each position starts from."""
    corners = torch.arange(1, GRID + 1) / GRID
    y, x = torch.cartesian_prod(corners, corners).T
    size = torch.full_like(x, 1 / GRID)
    boxes = torch.stack([x, y, size, size], dim=-1)
    return torch.log(boxes + 1e-4) - torch.log1p(1e-4 - boxes)
