"""OWL-ViT (Minderer et al. 2022): its two towers, and how its published checkpoint fills them."""

from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn
from torch.nn.functional import elu, normalize
from torchvision.ops import box_convert

from stream_hoi.model.backbones.base import Backbone, ImageTower, KVCache, TextTower, Tokens
from stream_hoi.model.backbones.checkpoints import checkpoint_folder, read_weights
from stream_hoi.model.backbones.spec import BACKBONE_VARIABLE, OWLVIT
from stream_hoi.model.transformer import MASKED, Layer

FILES = ("model.safetensors", "vocab.json", "merges.txt")

_FEATURES, _EMBEDDING, _GRID = OWLVIT.feature_width, OWLVIT.embedding_width, OWLVIT.grid

_PIXEL_MEAN = torch.tensor([0.48145466, 0.4578275, 0.40821073])
_PIXEL_STD = torch.tensor([0.26862954, 0.26130258, 0.27577711])

_IMAGE_NAMES = {
    "owlvit.vision_model.": "",
    "embeddings.patch_embedding": "embed",
    "embeddings.class_embedding": "scene_token",
    "embeddings.position_embedding": "positions",
    "pre_layernorm": "input_norm",
    "post_layernorm": "output_norm",
    r"^layer_norm\.": "merge_norm.",
    "box_head.dense0": "box.0",
    "box_head.dense1": "box.2",
    "box_head.dense2": "box.4",
    "class_head.dense0": "embedding",
    "class_head.logit_": "",
}
_TEXT_NAMES = {
    "owlvit.text_model.": "",
    "embeddings.token_embedding": "words",
    "embeddings.position_embedding.weight": "positions",
    "final_layer_norm": "output_norm",
    "owlvit.text_projection": "project",
}


class OwlVit(Backbone):
    """The default backbone."""

    spec = OWLVIT

    def image_tower(self) -> ImageTower:
        tower = OwlVitImageTower()
        weights = read_weights(self._folder(), _IMAGE_NAMES, tower)
        # The checkpoint's strided convolution and its pixel normalisation are one linear map.
        kernel = weights["embed.weight"].permute(0, 2, 3, 1) / _PIXEL_STD
        weights["embed.weight"] = kernel.flatten(1)
        weights["embed.bias"] = -(kernel * _PIXEL_MEAN).sum(dim=(1, 2, 3))
        positions = weights["positions.weight"]
        weights["scene_token"] = weights["scene_token"] + positions[0]
        weights["positions.weight"] = positions[1:]
        tower.load_state_dict(weights)
        return tower.requires_grad_(False).eval()

    def text_tower(self) -> TextTower:
        tower = OwlVitTextTower()
        tower.load_state_dict(read_weights(self._folder(), _TEXT_NAMES, tower))
        return tower.requires_grad_(False).eval()

    def tokenizer(self) -> Tokenizer:
        """CLIP's byte-pair tokenizer, cutting at the text tower's 16 tokens."""
        folder = self._folder()
        tokenizer = Tokenizer(
            models.BPE.from_file(
                str(folder / "vocab.json"), str(folder / "merges.txt"), end_of_word_suffix="</w>"
            )
        )
        words = Regex(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+")
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(words, behavior="removed", invert=True),
                pre_tokenizers.ByteLevel(add_prefix_space=False),
            ]
        )
        marks = [
            (mark, tokenizer.token_to_id(mark)) for mark in ("<|startoftext|>", "<|endoftext|>")
        ]
        tokenizer.post_processor = processors.TemplateProcessing(
            "<|startoftext|> $A <|endoftext|>", special_tokens=marks
        )
        tokenizer.enable_truncation(16)
        tokenizer.enable_padding(pad_id=0, pad_token="!")
        return tokenizer

    def _folder(self) -> Path:
        return checkpoint_folder(self.spec, FILES, BACKBONE_VARIABLE)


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
