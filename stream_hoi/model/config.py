"""What is known about a model without loading its weights: `model.json`."""

from importlib.resources import files
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import AliasChoices, Field

from stream_hoi.errors import EngineError
from stream_hoi.files import fingerprint
from stream_hoi.model.backbones.spec import OWLVIT, SIGLIP, BackboneSpec, SiglipSpec
from stream_hoi.queries import Query
from stream_hoi.settings import Settings, Versioned

DEFAULT_MODEL = Path(str(files("stream_hoi") / "default_model"))
CONFIG_FILE = "model.json"
HEAD_FILE = "head.safetensors"
FROZEN_FILE = "frozen.safetensors"
MODEL_FILES = (CONFIG_FILE, HEAD_FILE, FROZEN_FILE)

VERIFIED_THRESHOLD = 0.5
"""Training shifts a verifier's logits until this threshold gives the rate of errors it aims at."""


class WindowSpec(Settings):
    """How much of the past a frame attends to."""

    entries: int = Field(default=8, ge=1)
    seconds: float = Field(default=2.0, gt=0)


class Design(Settings):
    """The choices that shape an interaction head."""

    score: Literal["served", "paper"] = "served"
    attention: Literal["concatenate", "add"] = "concatenate"
    human_guided: bool = True
    context: bool = True
    noun_match: bool = False
    """A `paper` head's classifier also sees how well the attended object matches the noun."""
    only_likely_people: bool = False
    """A `paper` head scores no pair for a person whom its attention leaves out."""
    window: WindowSpec = WindowSpec()
    novelty_bias: float = 1.5
    """Logits that are added for a phrase and object that were never trained on, which lack the
    evidence of one that was. A model with a verifier has no need of it."""


class Sizes(Settings):
    """How many keys each of a served head's tables has."""

    verbs: int = 0
    nouns: int = 0
    adapters: tuple[int, ...] = Field(
        default=(), validation_alias=AliasChoices("adapters", "lessons")
    )
    """One table of phrases for each training run. Format 1 calls them lessons."""


class ActionDesign(Settings):
    """The choices that shape an action head."""

    streams: tuple[Literal["rgb", "flow"], ...] = Field(default=("rgb", "flow"), min_length=1)
    fusion: Literal["joint", "late"] = "joint"
    objective: Literal["multitask", "cartesian", "hierarchical", "separate"] = "multitask"


class ActionLabels(Settings):
    """The classes of an action head."""

    objects: tuple[str, ...]
    actions: tuple[str, ...]
    pairs: tuple[tuple[int, int], ...]
    """The objects and actions that were seen together. A multitask head is not limited to them."""
    predicates: tuple[str, ...] = ()


class ActionConfig(Settings):
    """The part of a model's configuration that describes its action head."""

    design: ActionDesign
    labels: ActionLabels
    threshold: float = Field(default=0.4, gt=0, lt=1)


class VerifierConfig(Settings):
    """The part of a model's configuration that describes its verifier."""

    encoder: SiglipSpec = SIGLIP
    rivals: tuple[str, ...] = Field(min_length=2)
    """What every phrase is compared with, as `verb:object` or as `verb:`."""

    def rival_queries(self) -> list[Query]:
        pairs = (text.split(":") for text in self.rivals)
        return [Query.label(v, noun) if noun else Query.action("person", v) for v, noun in pairs]


class ModelConfig(Versioned):
    """A model's `model.json`: its backbone, the shape of its heads, and its defaults."""

    FORMAT: ClassVar[int] = 2

    backbone: BackboneSpec = OWLVIT
    """Format 1 names none."""
    design: Design
    sizes: Sizes
    vocabulary: tuple[str, ...] = Field(min_length=1)
    threshold: float = Field(gt=0, lt=1)
    """For the first stage's scores."""
    actions: ActionConfig | None = None
    verifier: VerifierConfig | None = None

    @classmethod
    def of(cls, model: Path) -> Self:
        if missing := [n for n in MODEL_FILES if not (model / n).is_file()]:
            raise EngineError(
                f"{model} is not a model folder: it lacks {', '.join(missing)}. "
                "Make one with 'python -m stream_hoi.training', which also resumes a stopped run."
            )
        return cls.read(model / CONFIG_FILE)


def model_fingerprint(model: Path) -> str:
    """Of all that its graphs depend on. Teaching changes the vocabulary, and so not this."""
    config = ModelConfig.of(model).model_dump_json(exclude={"vocabulary"})
    return fingerprint(config, *((model / n).read_bytes() for n in (HEAD_FILE, FROZEN_FILE)))
