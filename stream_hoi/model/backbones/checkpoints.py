"""Finds a published checkpoint, in a named folder or on the hub, and reads its weights."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import snapshot_download, try_to_load_from_cache
from safetensors import safe_open
from torch import Tensor, nn

from stream_hoi.errors import EngineError
from stream_hoi.model.backbones.spec import BackboneSpec, SiglipSpec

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


def read_weights(folder: Path, names: dict[str, str], tower: nn.Module) -> dict[str, Tensor]:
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
