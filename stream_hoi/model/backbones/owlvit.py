"""OWL-ViT (Minderer et al. 2022): its two towers."""

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import elu, normalize
from torchvision.ops import box_convert

from stream_hoi.model.backbones.base import (
    Backbone,
    ImageTower,
    KVCache,
    TextTower,
    Tokens,
    pretrained,
)
from stream_hoi.model.backbones.checkpoints import OwlVitCheckpoint
from stream_hoi.model.backbones.spec import OWLVIT
from stream_hoi.model.transformer import MASKED, Layer

_FEATURES, _EMBEDDING, _GRID = OWLVIT.feature_width, OWLVIT.embedding_width, OWLVIT.grid


class OwlVit(Backbone):
    """The default backbone."""

    spec = OWLVIT

    def image_tower(self) -> ImageTower:
        return pretrained(OwlVitImageTower(), OwlVitCheckpoint().image_weights())

    def text_tower(self) -> TextTower:
        return pretrained(OwlVitTextTower(), OwlVitCheckpoint().text_weights())

    def tokenizer(self) -> Tokenizer:
        return OwlVitCheckpoint().tokenizer()


class OwlVitImageTower(ImageTower):
    """A ViT-B/32 with a box head and a class head on every patch."""

    def __init__(self) -> None:
        super().__init__(OWLVIT)
        self.embed = nn.Linear(OWLVIT.patch_bytes, _FEATURES)
        self.scene_token = nn.Parameter(torch.randn(_FEATURES))
        self.positions = nn.Embedding(_GRID * _GRID, _FEATURES)
        self.input_norm = nn.LayerNorm(_FEATURES)
        self.layers = nn.ModuleList(Layer(_FEATURES, OWLVIT.heads) for _ in range(OWLVIT.depth))
        self.output_norm = nn.LayerNorm(_FEATURES)
        self.merge_norm = nn.LayerNorm(_FEATURES)
        self.box = nn.Sequential(
            nn.Linear(_FEATURES, _FEATURES),
            nn.GELU(),
            nn.Linear(_FEATURES, _FEATURES),
            nn.GELU(),
            nn.Linear(_FEATURES, 4),
        )
        self.embedding = nn.Linear(_FEATURES, _EMBEDDING)
        self.shift = nn.Linear(_FEATURES, 1)
        self.scale = nn.Linear(_FEATURES, 1)
        self.box_priors = nn.Buffer(_box_priors(), persistent=False)

    def forward(
        self, patches: Tensor, positions: Tensor, cache: KVCache | None = None
    ) -> tuple[Tokens, list[Tensor]]:
        cells = positions.clamp(min=0)
        tokens = self.embed(patches.to(self.scene_token.dtype) / 255) + self.positions(cells)
        scene = self.scene_token.expand(tokens.shape[0], 1, -1)
        tokens = self.input_norm(torch.cat([scene, tokens], dim=1))
        tokens, attention = self.encode(tokens, positions, cache)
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


class OwlVitTextTower(TextTower):
    """CLIP's causal text transformer, read at the end-of-text token."""

    def __init__(self, depth: int = 12, words: int = 49408, length: int = 16) -> None:
        super().__init__()
        self.words = nn.Embedding(words, _EMBEDDING)
        self.positions = nn.Parameter(torch.randn(length, _EMBEDDING))
        self.layers = nn.ModuleList(Layer(_EMBEDDING, heads=8) for _ in range(depth))
        self.output_norm = nn.LayerNorm(_EMBEDDING)
        self.project = nn.Linear(_EMBEDDING, _EMBEDDING, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        order = torch.arange(ids.shape[1], device=ids.device)
        tokens = self.words(ids) + self.positions[order]
        causal = (order[None] > order[:, None]).to(tokens.dtype) * MASKED
        for layer in self.layers:
            tokens, _ = layer(tokens, causal)
        is_end = (ids == self.words.num_embeddings - 1).to(tokens.dtype)
        summary = (tokens * is_end[..., None]).sum(dim=1)
        return normalize(self.project(self.output_norm(summary)), dim=-1)


def _box_priors() -> Tensor:
    """Logits [grid * grid, 4] of the patch-sized cxcywh box that each position starts from."""
    corners = torch.arange(1, _GRID + 1) / _GRID
    y, x = torch.cartesian_prod(corners, corners).T
    size = torch.full_like(x, 1 / _GRID)
    boxes = torch.stack([x, y, size, size], dim=-1)
    return torch.log(boxes + 1e-4) - torch.log1p(1e-4 - boxes)
