"""Finds the published OWL-ViT checkpoint and reads it into our towers and tokenizer."""

import os
import re
from pathlib import Path

import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from safetensors import safe_open
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from stream_hoi.errors import EngineError
from stream_hoi.model.backbone import ImageTower, TextTower

REPOSITORY = "google/owlvit-base-patch32"
FOLDER_VARIABLE = "STREAM_HOI_BACKBONE"
_FILES = ["model.safetensors", "vocab.json", "merges.txt"]

_PIXEL_MEAN = torch.tensor([0.48145466, 0.4578275, 0.40821073])
_PIXEL_STD = torch.tensor([0.26862954, 0.26130258, 0.27577711])

_LAYER_NAMES = {
    r"encoder\.layers": "layers",
    "layer_norm1": "attention_norm",
    "layer_norm2": "mlp_norm",
    "self_attn.q_proj": "query",
    "self_attn.k_proj": "key",
    "self_attn.v_proj": "value",
    "self_attn.out_proj": "merge",
    "mlp.fc1": "expand",
    "mlp.fc2": "contract",
}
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


def checkpoint_folder() -> Path:
    """The folder named by STREAM_HOI_BACKBONE, or else the hub's copy, downloaded on first use."""
    if named := os.environ.get(FOLDER_VARIABLE):
        if missing := [name for name in _FILES if not Path(named, name).is_file()]:
            raise EngineError(
                f"{FOLDER_VARIABLE} names {named}, which lacks {', '.join(missing)}. "
                f"Copy them from https://huggingface.co/{REPOSITORY}."
            )
        return Path(named)
    cached = [try_to_load_from_cache(REPOSITORY, name) for name in _FILES]
    if all(isinstance(file, str) for file in cached):  # The hub is not contacted again.
        return Path(str(cached[0])).parent
    try:
        return Path(snapshot_download(REPOSITORY, allow_patterns=_FILES))
    except OSError as error:
        raise EngineError(
            f"Cannot download the backbone {REPOSITORY}: {error} "
            f"To work offline, set {FOLDER_VARIABLE} to a folder with {', '.join(_FILES)}."
        ) from error


def load_image_tower(folder: Path) -> ImageTower:
    tower = ImageTower()
    weights = _read(folder, _IMAGE_NAMES, tower)
    # The checkpoint's strided convolution and its pixel normalisation are one linear map.
    kernel = weights["embed.weight"].permute(0, 2, 3, 1) / _PIXEL_STD
    weights["embed.weight"] = kernel.flatten(1)
    weights["embed.bias"] = -(kernel * _PIXEL_MEAN).sum(dim=(1, 2, 3))
    positions = weights["positions.weight"]
    weights["scene_token"] = weights["scene_token"] + positions[0]
    weights["positions.weight"] = positions[1:]
    tower.load_state_dict(weights)
    return tower.requires_grad_(False).eval()


def load_text_tower(folder: Path) -> TextTower:
    tower = TextTower()
    tower.load_state_dict(_read(folder, _TEXT_NAMES, tower))
    return tower.requires_grad_(False).eval()


def load_tokenizer(folder: Path) -> Tokenizer:
    """CLIP's byte-pair tokenizer, cutting at the text tower's 16 tokens."""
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
    marks = [(mark, tokenizer.token_to_id(mark)) for mark in ("<|startoftext|>", "<|endoftext|>")]
    tokenizer.post_processor = processors.TemplateProcessing(
        "<|startoftext|> $A <|endoftext|>", special_tokens=marks
    )
    tokenizer.enable_truncation(16)
    tokenizer.enable_padding(pad_id=0, pad_token="!")
    return tokenizer


def _read(folder: Path, names: dict[str, str], tower: torch.nn.Module) -> dict[str, Tensor]:
    """The checkpoint's tensors that belong to a tower, under the tower's own names."""
    wanted = tower.state_dict().keys()
    weights = {}
    with safe_open(folder / "model.safetensors", "pt") as checkpoint:
        for stored in checkpoint.offset_keys():
            name = stored
            for pattern, replacement in (names | _LAYER_NAMES).items():
                name = re.sub(pattern, replacement, name)
            if name in wanted:
                weights[name] = checkpoint.get_tensor(stored)
    return weights
