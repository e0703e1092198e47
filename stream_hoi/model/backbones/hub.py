"""Finds a backbone's published files: in a named folder, in the hub's cache or on the hub."""

import os
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import snapshot_download, try_to_load_from_cache

from stream_hoi.errors import EngineError
from stream_hoi.model.backbones.spec import BackboneSpec

FOLDER_VARIABLE = "STREAM_HOI_BACKBONE"


def checkpoint_folder(spec: BackboneSpec, files: Sequence[str]) -> Path:
    """The folder named by STREAM_HOI_BACKBONE, or else the pinned revision, downloaded once."""
    if named := os.environ.get(FOLDER_VARIABLE):
        if missing := [name for name in files if not Path(named, name).is_file()]:
            raise EngineError(
                f"{FOLDER_VARIABLE} names {named}, which lacks {', '.join(missing)}. "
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
            f"To work offline, set {FOLDER_VARIABLE} to a folder with {', '.join(files)}."
        ) from error
