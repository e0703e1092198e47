"""How an engine is built, and the record that a build leaves beside it."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from stream_hoi.errors import EngineError
from stream_hoi.grid import CANVAS, PATCH
from stream_hoi.model.config import ModelConfig
from stream_hoi.settings import Settings, Versioned

MAX_BATCH_QUERIES = 2048
"""Distinct queries of all the streams in one batch."""

MANIFEST_FILE = "engine.json"
TOKENIZER_FILE = "tokenizer.json"
QUERY_GRAPH_FILE = "queries.xml"
VOCABULARY_FILE = "vocabulary.safetensors"
RANGES_FILE = "ranges.safetensors"


class Profile(Settings):
    target: Literal["cpu", "tensorrt"] = "cpu"
    precision: Literal["int8", "float16", "float32"] = "int8"
    max_batch: int = Field(default=1, ge=1, le=256)
    size: int = Field(default=CANVAS, ge=CANVAS // 2, le=CANVAS, multiple_of=PATCH)
    """The long side that frames are scaled to. Less is faster, and misses small objects."""

    @model_validator(mode="after")
    def _precision_fits_target(self) -> Self:
        if self.precision == {"cpu": "float16", "tensorrt": "int8"}[self.target]:
            raise ValueError(f"the {self.target} target does not run in {self.precision}")
        return self


CPU = Profile()
TENSORRT = Profile(target="tensorrt", precision="float16", max_batch=32)


class Manifest(Versioned):
    FORMAT: ClassVar[int] = 2

    card: ModelConfig
    profile: Profile
    entry_width: int
    kept_shape: tuple[int, int, int, int] | None = None
    """The planes, heads, width and token of `Kept`, if the graph can reuse tokens."""
    builder: str = ""
    """The library and version that compiled a plan."""
    graph_bytes: int = 0

    @classmethod
    def of(cls, graph: Path) -> Self:
        """Read the manifest of an engine file, and check that the file is whole."""
        if not (file := companion(graph) / MANIFEST_FILE).is_file():
            raise EngineError(
                f"{graph} needs the folder {companion(graph).name} that was built beside it. "
                f"Copy both, or {rebuild(graph)}."
            )
        manifest = cls.read(file)
        if (size := graph.stat().st_size) != manifest.graph_bytes:
            raise EngineError(
                f"{graph} has {size:,} bytes but was built with {manifest.graph_bytes:,}, so it "
                f"is cut off or was replaced. Copy it again, or {rebuild(graph)}."
            )
        return manifest


def companion(graph: Path) -> Path:
    """The folder with everything that serving needs besides the graph."""
    return graph.with_name(f"{graph.name}.files")


def action_graph(graph: Path) -> Path:
    """The second graph of a model with an action head, in the same format as the first."""
    return companion(graph) / f"actions{graph.suffix}"


def rebuild(graph: Path) -> str:
    return f"run 'stream-hoi build [MODEL_DIR] --output {graph}' on this machine"
