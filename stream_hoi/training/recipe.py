"""A recipe: everything that decides a training run. The defaults are for a user's own clips."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from stream_hoi.model.config import ActionDesign, Design, VerifierConfig
from stream_hoi.settings import Settings, Versioned


class DatasetConfig(Settings):
    """One data set of a recipe. Paths are relative to `--data`."""

    path: Path
    media: Path | None = None
    repeat: int = Field(default=1, ge=1)
    """Passes over it in each epoch."""
    step: int = Field(default=1, ge=1)
    """Every how many examples one is used."""
    boxes: bool = True
    """Whether to learn from its interaction boxes, if it has any."""


class LossWeights(Settings):
    """How much each loss counts. The first four are equation 6 of Li et al."""

    language: float = Field(default=0.1, ge=0)
    temporal: float = Field(default=0.1, ge=0)
    sparsity: float = Field(default=0.1, ge=0)
    classification: float = Field(default=0.0, ge=0)
    presence: float = Field(default=1.0, ge=0)
    """Classification against every query known to be absent, which calibrates the score."""
    ranking: float = Field(default=1.0, ge=0)
    """The label against the other queries, within a clip."""
    triplets: float = Field(default=1.0, ge=0)
    """Interaction boxes, where an image has them."""
    scenery: float = Field(default=0.0, ge=0)
    """Against judging by the surroundings. Raise it for a model that will meet other places."""
    appearance: float = Field(default=0.0, ge=0)
    """Against judging by how people and objects look, instead of by what and where they are."""
    temperature: float = Field(default=1.0, gt=0)
    """Divides the cosines of the language and temporal losses. Lowering it makes them stronger."""
    sparsity_ramp: float = Field(default=0.0, ge=0, le=1)
    """The share of the steps over which sparsity's weight rises from zero."""


class Pictures(Settings):
    """Labelled images or clips for a verifier. A clip gives its middle frame."""

    path: Path
    media: Path | None = None
    step: int = Field(default=1, ge=1)
    """Every how many examples one is used."""
    degrade: bool = False
    """Show every other one as a poor camera would."""


class Cameras(Settings):
    """A folder of unlabelled videos, in which most phrases never happen."""

    path: Path
    fps: float = Field(default=1.0, gt=0)


class VerifierRecipe(VerifierConfig):
    """What a verifier is trained from."""

    pictures: tuple[Pictures, ...] = Field(min_length=1)
    cameras: tuple[Cameras, ...] = Field(min_length=1)
    on_cameras: tuple[str, ...] = ()
    """A phrase with one of these words may be true on the cameras. Every other is false there."""
    rare: tuple[str, ...] = ()
    """Phrases that are false of every picture and camera."""
    wrong_verbs: tuple[str, ...] = ()
    """Each is false of an object that is labelled with another verb."""
    implied: tuple[str, ...] = ()
    """Actions with no object, each true wherever a label has its verb."""
    false_rate: float = Field(default=3e-4, gt=0, lt=1)
    """The share of the cameras' false phrases that one look may pass. Raising it finds more."""


class Recipe(Versioned):
    """The settings of a training run, as read from TOML."""

    FORMAT: ClassVar[int] = 1

    seed: int = 0
    epochs: int = Field(default=8, ge=1)
    min_steps: int = Field(default=400, ge=1)
    """A small data set gets more epochs, until it makes this many steps."""
    batch: int = Field(default=16, ge=1)
    frames: int = Field(default=3, ge=1)
    """Frames of a clip that are scored in one step. The context sees the rest too."""
    negatives: int = Field(default=64, ge=1)
    """Queries that are drawn in each step as counterexamples."""
    learning_rate: float = Field(default=3e-3, gt=0)
    validation: float = Field(default=0.2, ge=0, lt=1)
    """The share that is held out to set the threshold."""
    refit: bool = True
    """Train again on everything once validation has set the threshold."""
    whole_clip: bool = False
    """Let a frame attend to all of its clip in training, not only to what a stream has seen."""
    from_scratch: bool = False
    """Keep nothing of the parent that was trained on data."""
    aligned_start: bool = False
    """Start a new head's object and noun projections from the backbone's aligned embeddings."""
    design: Design = Design()
    loss: LossWeights = LossWeights()
    actions: ActionDesign | None = None
    """Train a new action head instead. The model keeps the interaction head it starts from."""
    verifier: VerifierRecipe | None = None
    """Train a new verifier instead, from data of its own. The model keeps its heads."""
    action_classes: bool = False
    """Teach the labels as the action head's classes of people, and not as phrases."""
    unfreeze: int = Field(default=0, ge=0)
    """How many of the backbone's last layers are trained too. It takes a GPU."""
    then: Path | None = None
    """A recipe to follow this one, on the same data and from its model. It is not inherited."""

    sources: tuple[DatasetConfig, ...] = ()
    """With none, `--data` is itself the data set."""
    layouts: tuple[DatasetConfig, ...] = ()
    """Interaction boxes without images."""
    calibration: DatasetConfig | None = None
    """COCO images for new INT8 ranges and a new mask head, in place of the default model's."""
    exclude: tuple[str, ...] = ()
    """Examples whose labels or captions hold one of these words are left out."""
    vocabulary: tuple[str, ...] = ()
    """What the model looks for when given no query. By default, what it was trained on."""

    @property
    def is_for_a_head(self) -> bool:
        """Whether it makes a new head, where any other teaches phrases to a model's verifier."""
        shapes_one = (
            self.sources or self.layouts or self.calibration or self.design.score == "paper"
        )
        return bool(self.actions or (self.from_scratch and shapes_one))

    @classmethod
    def checked(cls, data: Any, origin: str) -> Self:
        """`extends = "other.toml"` starts from that recipe, table by table."""
        if "then" in data:
            data["then"] = Path(origin).parent / str(data["then"])
        if parent := data.pop("extends", None):
            inherited = cls.read(Path(origin).parent / parent).model_dump(exclude={"then"})
            for key, value in data.items():
                is_table = isinstance(value, dict) and isinstance(inherited.get(key), dict)
                inherited[key] = inherited[key] | value if is_table else value
            data = inherited
        return super().checked(data, origin)
