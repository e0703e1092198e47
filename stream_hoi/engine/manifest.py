"""How an engine is built, and the record and files that a build leaves beside it."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from stream_hoi.errors import EngineError, InputError
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import ModelConfig
from stream_hoi.settings import Settings, Versioned

MAX_BATCH_QUERIES = 2048
"""Distinct queries of all the streams in one batch."""

LOW_PRECISION_END = "encoded"
"""Up to a tensor of this name, a graph may run in bfloat16. Boxes and scores need float32."""

MANIFEST_FILE = "engine.json"
TOKENIZER_FILE = "tokenizer.json"
VOCABULARY_FILE = "vocabulary.safetensors"
VERIFIER_FILE = "verifier.safetensors"
CAPTION_TOKENIZER_FILE = "captions.model"
CAPTION_WORDS_FILE = "words.safetensors"
KNOWN_CAPTIONS_FILE = "captions.safetensors"


class Profile(Settings):
    """The settings of a build."""

    target: Literal["cpu", "tensorrt"] = "cpu"
    precision: Literal["int8", "float16", "float32"] = "int8"
    max_batch: int = Field(default=1, ge=1, le=256)
    size: int | None = None
    """The long side that frames are scaled to. Less is faster, and misses small objects."""

    @model_validator(mode="after")
    def _precision_fits_target(self) -> Self:
        if self.precision == {"cpu": "float16", "tensorrt": "int8"}[self.target]:
            raise ValueError(f"the {self.target} target does not run in {self.precision}")
        return self

    def check(self, backbone: BackboneSpec) -> None:
        largest, step = backbone.canvas, backbone.patch
        if self.size not in (None, *range(largest, largest // 2 - 1, -step)):
            raise InputError(
                f"The profile's size must be from {largest // 2} to {largest} "
                f"in steps of {step}, not {self.size}."
            )


CPU = Profile()
TENSORRT = Profile(target="tensorrt", precision="float16", max_batch=32)


class Manifest(Versioned):
    """An engine's `engine.json`: the model that it was built from, and how."""

    FORMAT: ClassVar[int] = 2

    config: ModelConfig = Field(validation_alias=AliasChoices("config", "card"))
    profile: Profile
    graphs: tuple[str, ...] = ()
    """The graphs that run on frames. Format 1 names none: see `engine.format1`."""
    entry_width: int
    kv_cache_shape: tuple[int, int, int, int] | None = Field(
        default=None, validation_alias=AliasChoices("kv_cache_shape", "kept_shape")
    )
    """The backbone's, if the detector can reuse tokens."""
    builder: str = ""
    """The library and version that compiled a plan."""
    graph_bytes: int = 0
    encoded: tuple[str, ...] = ()
    """The vocabulary that it was compiled with, if the model has been taught another since."""

    @property
    def size(self) -> int:
        """The long side that frames are scaled to."""
        return self.profile.size or self.config.backbone.canvas

    @property
    def zoom(self) -> float:
        """From fractions of the canvas to fractions of a frame's long side."""
        return self.config.backbone.canvas / self.size

    @classmethod
    def of(cls, engine: Path) -> Self:
        """Read the manifest of an engine file, and check that the file is whole."""
        if not (file := companion(engine) / MANIFEST_FILE).is_file():
            raise EngineError(
                f"{engine} needs the folder {companion(engine).name} that was built beside it. "
                f"Copy both, or {rebuild(engine)}."
            )
        manifest = cls.read(file)
        if (size := engine.stat().st_size) != manifest.graph_bytes:
            raise EngineError(
                f"{engine} has {size:,} bytes but was built with {manifest.graph_bytes:,}, so it "
                f"is cut off or was replaced. Copy it again, or {rebuild(engine)}."
            )
        return manifest


def companion(engine: Path) -> Path:
    """The folder with everything that serving needs besides the engine file."""
    return engine.with_name(f"{engine.name}.files")


def graph_file(engine: Path, graph: str) -> Path:
    """The engine file is the detector. The other graphs are beside it, in the same format."""
    return engine if graph == "detector" else companion(engine) / f"{graph}{engine.suffix}"


def text_graph_file(engine: Path, graph: str) -> Path:
    """Text is encoded seldom, so always on the CPU."""
    return companion(engine) / f"{graph}.onnx"


def rebuild(engine: Path) -> str:
    return f"run 'stream-hoi build [MODEL_DIR] --output {engine}' on this machine"
