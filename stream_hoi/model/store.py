"""Reads and writes a model folder: its configuration, its heads and its frozen weights."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors.torch import save
from torch import Tensor, nn, tensor

from stream_hoi.errors import EngineError
from stream_hoi.model.backbones.base import Backbone
from stream_hoi.model.backbones.registry import load_backbone
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import (
    CONFIG_FILE,
    FROZEN_FILE,
    HEAD_FILE,
    ActionConfig,
    Design,
    ModelConfig,
    Sizes,
)
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.heads.base import Head
from stream_hoi.model.heads.paper import PaperHead
from stream_hoi.model.heads.served import ServedHead
from stream_hoi.model.regions import RegionEncoder, RegionFinder
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Verifier
from stream_hoi.model.weights import (
    ACTIONS_PREFIX,
    ANCHORS,
    VERIFIER_PREFIX,
    FrozenFile,
    HeadFile,
    Weights,
    prefixed,
)


@dataclass(frozen=True)
class FrozenWeights:
    """What a model stores for its frozen half: all that regions depend on, but the download.

    Retraining copies it unchanged, so cached features still fit.
    """

    finder: RegionFinder
    ranges: dict[str, Tensor]
    """The lowest and highest inputs [2, channels] of each layer that may run in INT8."""
    tuned: dict[str, Tensor] = field(default_factory=dict)
    """The backbone's weights that a recipe has unfrozen and trained."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Those of a model folder."""
        return cls.read(folder / FROZEN_FILE, ModelConfig.of(folder).backbone)

    @classmethod
    def read(cls, file: Path, spec: BackboneSpec) -> Self:
        stored = FrozenFile.read(file)
        finder = RegionFinder(spec, len(stored.finder["nouns"])).requires_grad_(False)
        _fill(finder, stored.finder, file)
        return cls(finder, _tensors(stored.ranges), _tensors(stored.tuned))

    def to_bytes(self) -> bytes:
        tensors = prefixed("ranges.", self.ranges) | prefixed("tuned.", self.tuned)
        return save(tensors | self.finder.state_dict(prefix="finder."))

    @property
    def spec(self) -> BackboneSpec:
        return self.finder.spec

    def backbone(self) -> Backbone:
        return load_backbone(self.spec)

    def region_encoder(self, *, half: bool = False) -> RegionEncoder:
        tower = self.backbone().image_tower()
        tower.load_state_dict(self.tuned, strict=False)
        return RegionEncoder(tower.half() if half else tower, self.finder)

    def new_head(self, design: Design, sizes: Sizes) -> Head:
        scene = self.finder.scene_width
        if design.score == "paper":
            return PaperHead(design, sizes, self.spec, scene)
        return ServedHead(design, sizes, self.spec, scene, self.finder.nouns[len(ANCHORS) :])

    def new_action_head(self, config: ActionConfig) -> ActionHead:
        return ActionHead(config.design, config.labels, self.spec, self.finder.scene_width)


@dataclass(frozen=True)
class Model:
    """The content of a model folder."""

    config: ModelConfig
    frozen: FrozenWeights
    head: Head
    actions: ActionHead | None = None
    verifier: Verifier | None = None
    taught: TaughtPhrases = field(default_factory=TaughtPhrases)

    @classmethod
    def load(cls, folder: Path) -> Self:
        config, frozen, file = (
            ModelConfig.of(folder),
            FrozenWeights.load(folder),
            folder / HEAD_FILE,
        )
        stored = HeadFile.read(file)
        head = frozen.new_head(config.design, config.sizes).eval()
        _fill(head, stored.head, file)
        actions = None
        if config.actions:
            actions = frozen.new_action_head(config.actions).eval()
            _fill(actions, stored.actions, file)
        verifier = None
        if config.verifier:
            verifier = Verifier(config.verifier.rival_queries(), stored.verifier)
        return cls(config, frozen, head, actions, verifier, TaughtPhrases.load(folder))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FROZEN_FILE).write_bytes(self.frozen.to_bytes())
        weights = self.head.state_dict() | (
            self.actions.state_dict(prefix=ACTIONS_PREFIX) if self.actions else {}
        )
        if self.verifier:
            weights |= prefixed(VERIFIER_PREFIX, _tensors(self.verifier.tensors))
        (folder / HEAD_FILE).write_bytes(save({k: v.cpu().half() for k, v in weights.items()}))
        self.taught.save(folder)
        self.config.write(folder / CONFIG_FILE)


def _fill(module: nn.Module, weights: Weights, file: Path) -> None:
    try:
        module.load_state_dict(_tensors(weights))
    except RuntimeError as error:
        raise EngineError(f"{file} does not fit {CONFIG_FILE}: {error}") from error


def _tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: tensor(values) for name, values in weights.items()}
