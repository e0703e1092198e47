"""What is known about a model without loading its weights: `model.json`."""

from importlib.resources import files
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field

from stream_hoi.errors import EngineError
from stream_hoi.files import fingerprint
from stream_hoi.settings import Settings, Versioned

DEFAULT_MODEL = Path(str(files("stream_hoi") / "default_model"))
CARD_FILE = "model.json"
HEAD_FILE = "head.safetensors"
FROZEN_FILE = "frozen.safetensors"
MODEL_FILES = (CARD_FILE, HEAD_FILE, FROZEN_FILE)


class WindowSpec(Settings):
    """How much of the past a frame attends to."""

    entries: int = Field(default=8, ge=1)
    seconds: float = Field(default=2.0, gt=0)


class Design(Settings):
    """The choices that shape a head."""

    score: Literal["served", "paper"] = "served"
    attention: Literal["concatenate", "add"] = "concatenate"
    human_guided: bool = True
    context: bool = True
    window: WindowSpec = WindowSpec()


class Sizes(Settings):
    """How many keys each of a served head's tables has."""

    verbs: int = 0
    nouns: int = 0
    lessons: tuple[int, ...] = ()


class ActionDesign(Settings):
    """The choices that shape an action head."""

    streams: tuple[Literal["rgb", "flow"], ...] = Field(default=("rgb", "flow"), min_length=1)
    fusion: Literal["joint", "late"] = "joint"
    objective: Literal["multitask", "cartesian", "hierarchical", "separate"] = "multitask"


class ActionLabels(Settings):
    objects: tuple[str, ...]
    actions: tuple[str, ...]
    pairs: tuple[tuple[int, int], ...]
    """The objects and actions that were seen together. A multitask head is not limited to them."""
    predicates: tuple[str, ...] = ()


class ActionCard(Settings):
    design: ActionDesign
    labels: ActionLabels
    threshold: float = Field(default=0.4, gt=0, lt=1)


class Card(Versioned):
    FORMAT: ClassVar[int] = 1

    design: Design
    sizes: Sizes
    vocabulary: tuple[str, ...] = Field(min_length=1)
    threshold: float = Field(gt=0, lt=1)
    actions: ActionCard | None = None

    @classmethod
    def of(cls, model: Path) -> Self:
        if missing := [n for n in MODEL_FILES if not (model / n).is_file()]:
            raise EngineError(
                f"{model} is not a model folder: it lacks {', '.join(missing)}. "
                "Make one with 'python -m stream_hoi.training', which also resumes a stopped run."
            )
        return cls.read(model / CARD_FILE)


def model_fingerprint(model: Path) -> str:
    return fingerprint(*((model / n).read_bytes() for n in MODEL_FILES))
