"""The published checkpoints: where they are, and their weights under our towers' names.

It imports no torch, since the graphs that ship with the package are filled from here too.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download, try_to_load_from_cache
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from stream_hoi.errors import EngineError
from stream_hoi.model.backbones.spec import (
    BACKBONE_VARIABLE,
    OWLVIT,
    SIGLIP_VARIABLE,
    BackboneSpec,
    SiglipSpec,
)
from stream_hoi.model.weights import Weights, reading

_WEIGHTS_FILE = "model.safetensors"
OWLVIT_FILES = (_WEIGHTS_FILE, "vocab.json", "merges.txt")
SIGLIP_FILES = (_WEIGHTS_FILE, "tokenizer.model")

_PIXEL_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32)
_PIXEL_STD = np.array([0.26862954, 0.26130258, 0.27577711], np.float32)

_WORD_TABLE = "text_model.embeddings.token_embedding.weight"
_WORDS_AT_ONCE = 4096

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
_OWLVIT_IMAGE_NAMES = {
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
_OWLVIT_TEXT_NAMES = {
    "owlvit.text_model.": "",
    "embeddings.token_embedding": "words",
    "embeddings.position_embedding.weight": "positions",
    "final_layer_norm": "output_norm",
    "owlvit.text_projection": "project",
}
_SIGLIP_IMAGE_NAMES = {
    "vision_model.": "",
    "embeddings.patch_embedding": "embed",
    "embeddings.position_embedding.weight": "positions",
    "post_layernorm": "output_norm",
    r"head\.attention\.in_proj_": "pool.project.",
    r"head\.attention\.out_proj": "pool.merge",
    r"head\.layernorm": "pool.mlp_norm",
    r"^head\.": "pool.",
}
_SIGLIP_TEXT_NAMES = {
    "text_model.": "",
    "embeddings.position_embedding.weight": "positions",
    "final_layer_norm": "output_norm",
    r"^head\.": "project.",
}


class OwlVitCheckpoint:
    """OWL-ViT's files, which are downloaded if they are not here."""

    def __init__(self) -> None:
        self._folder = checkpoint_folder(OWLVIT, OWLVIT_FILES, BACKBONE_VARIABLE)

    def image_weights(self) -> Weights:
        parts = r"owlvit\.vision_model|layer_norm|box_head|class_head"
        weights = _read(self._folder, parts, _OWLVIT_IMAGE_NAMES)
        # The checkpoint's strided convolution and its pixel normalisation are one linear map.
        kernel = weights["embed.weight"].transpose(0, 2, 3, 1) / _PIXEL_STD
        weights["embed.weight"] = kernel.reshape(len(kernel), -1)
        # Summed in PyTorch's order, as stored models expect: INT8 magnifies even a last bit.
        terms = (kernel * _PIXEL_MEAN).transpose(0, 3, 1, 2).copy().reshape(-1, 6, 16, 4, 8)
        weights["embed.bias"] = -terms.sum(2).sum(1).sum(1).cumsum(1)[:, -1]
        positions = weights["positions.weight"]
        weights["scene_token"] = weights["scene_token"] + positions[0]
        weights["positions.weight"] = positions[1:]
        return weights

    def text_weights(self) -> Weights:
        return _read(self._folder, r"owlvit\.text_", _OWLVIT_TEXT_NAMES)

    def tokenizer(self) -> Tokenizer:
        """CLIP's byte-pair tokenizer, cutting at the text tower's 16 tokens."""
        tokenizer = Tokenizer(
            models.BPE.from_file(
                str(self._folder / "vocab.json"),
                str(self._folder / "merges.txt"),
                end_of_word_suffix="</w>",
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


class SiglipCheckpoint:
    """SigLIP's files, which are downloaded if they are not here."""

    def __init__(self, spec: SiglipSpec) -> None:
        self._folder = checkpoint_folder(spec, SIGLIP_FILES, SIGLIP_VARIABLE)
        self.tokenizer_file = self._folder / "tokenizer.model"

    def image_weights(self) -> Weights:
        weights = _read(self._folder, "vision_model", _SIGLIP_IMAGE_NAMES)
        kernel = weights["embed.weight"].transpose(0, 2, 3, 1)
        return weights | {"embed.weight": kernel.reshape(len(kernel), -1)}

    def text_weights(self) -> Weights:
        """Without the word table, which is half of the checkpoint."""
        return _read(self._folder, f"(?!{_WORD_TABLE})text_model", _SIGLIP_TEXT_NAMES)

    def word_vectors(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """[tokens, width]."""
        with safe_open(self._folder / _WEIGHTS_FILE, "numpy") as checkpoint:
            table = checkpoint.get_slice(_WORD_TABLE)
            return np.concatenate([table[n : n + 1] for n in ids], dtype=np.float32)

    def word_table(self) -> Iterator[NDArray[np.float32]]:
        """All the word vectors, some rows at a time."""
        with safe_open(file := self._folder / _WEIGHTS_FILE, "numpy") as checkpoint:
            count = checkpoint.get_slice(_WORD_TABLE).get_shape()[0]
        for first in range(0, count, _WORDS_AT_ONCE):
            with safe_open(file, "numpy") as checkpoint:  # Closing it frees the pages it has read.
                rows = checkpoint.get_slice(_WORD_TABLE)[first : min(first + _WORDS_AT_ONCE, count)]
            yield rows.astype(np.float32, copy=False)


def checkpoint_folder(spec: BackboneSpec | SiglipSpec, files: Sequence[str], variable: str) -> Path:
    """The folder that an environment variable names, or else the pinned revision."""
    if Path(spec.repository).is_absolute():
        return Path(spec.repository)
    if named := os.environ.get(variable):
        if missing := [name for name in files if not Path(named, name).is_file()]:
            raise EngineError(
                f"{variable} names {named}, which lacks {', '.join(missing)}. "
                f"Copy them from https://huggingface.co/{spec.repository}/tree/{spec.revision}."
            )
        return Path(named)
    cached = [try_to_load_from_cache(spec.repository, n, revision=spec.revision) for n in files]
    if all(isinstance(file, str) for file in cached):  # The hub is not contacted again.
        return Path(str(cached[0])).parent
    try:
        return Path(
            snapshot_download(spec.repository, revision=spec.revision, allow_patterns=list(files))
        )
    except OSError as error:
        raise EngineError(
            f"Cannot download the backbone {spec.repository}: {error} "
            f"To work offline, set {variable} to a folder with {', '.join(files)}."
        ) from error


def _read(folder: Path, start: str, names: dict[str, str]) -> Weights:
    """The tensors whose stored names start with a pattern, in float32 and renamed."""
    weights = {}
    with reading(folder / _WEIGHTS_FILE, "Delete it, and download it again.") as checkpoint:
        for stored in checkpoint.offset_keys():
            if re.match(start, stored) and not stored.endswith("position_ids"):
                name = stored
                for pattern, replacement in (names | _LAYER_NAMES).items():
                    name = re.sub(pattern, replacement, name)
                weights[name] = checkpoint.get_tensor(stored).astype(np.float32, copy=False)
    return weights
