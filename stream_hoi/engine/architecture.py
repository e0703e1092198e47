"""Tells whether the graphs that ship with the package fit a model, or it has to be exported."""

import json
from pathlib import Path

from stream_hoi.engine.manifest import Profile
from stream_hoi.files import fingerprint
from stream_hoi.model.config import DEFAULT_MODEL, FROZEN_FILE, HEAD_FILE, ModelConfig
from stream_hoi.model.weights import FrozenFile, HeadFile
from stream_hoi.settings import Settings

SHIPPED_GRAPHS = DEFAULT_MODEL / "graphs"
INDEX_FILE = "index.json"


class Index(Settings):
    """What is known of the shipped graphs without opening them."""

    architecture: str
    graphs: tuple[str, ...]
    """Those that run on frames."""
    entry_width: int

    @classmethod
    def shipped(cls) -> "Index":
        return cls.model_validate_json((SHIPPED_GRAPHS / INDEX_FILE).read_bytes())


def architecture(model: Path) -> str:
    """A fingerprint of all that shapes a model's graphs, other than the values of its weights."""
    config = ModelConfig.of(model).model_dump_json(
        exclude={
            "vocabulary": True,
            "threshold": True,
            "actions": {"threshold"},
            "verifier": {"rivals"},
        }
    )
    stored, frozen = HeadFile.read(model / HEAD_FILE), FrozenFile.read(model / FROZEN_FILE)
    modules = stored.head, stored.actions, frozen.finder
    shapes = [{name: values.shape for name, values in each.items()} for each in modules]
    return fingerprint(config, json.dumps(shapes, sort_keys=True))


def fits_shipped_graphs(model: Path, profile: Profile) -> bool:
    """They are a CPU's. A GPU's are in float16 and reuse no tokens."""
    return profile.target == "cpu" and architecture(model) == Index.shipped().architecture
