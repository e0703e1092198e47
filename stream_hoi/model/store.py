"""Reads and writes a model folder: its configuration, its heads and its frozen weights."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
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
from stream_hoi.model.regions import ANCHORS, RegionEncoder, RegionFinder
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.model.verifier import Verifier

_ACTIONS, _VERIFIER = "actions.", "verifier."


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
        stored = _load(file)
        finder = RegionFinder(spec, len(stored["finder.nouns"])).requires_grad_(False)
        _fill(finder, _under("finder.", stored), file)
        return cls(finder, _under("ranges.", stored), _under("tuned.", stored))

    def to_bytes(self) -> bytes:
        tensors = _prefixed("ranges.", self.ranges) | _prefixed("tuned.", self.tuned)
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
        stored = {_current_name(name): value for name, value in _load(file).items()}
        head = frozen.new_head(config.design, config.sizes).eval()
        _fill(
            head, {k: v for k, v in stored.items() if not k.startswith((_ACTIONS, _VERIFIER))}, file
        )
        actions = None
        if config.actions:
            actions = frozen.new_action_head(config.actions).eval()
            _fill(actions, _under(_ACTIONS, stored), file)
        verifier = None
        if config.verifier:
            tensors = {k: v.float().numpy() for k, v in _under(_VERIFIER, stored).items()}
            verifier = Verifier(config.verifier.rival_queries(), tensors)
        return cls(config, frozen, head, actions, verifier, TaughtPhrases.load(folder))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FROZEN_FILE).write_bytes(self.frozen.to_bytes())
        weights = self.head.state_dict() | (
            self.actions.state_dict(prefix=_ACTIONS) if self.actions else {}
        )
        if self.verifier:
            weights |= {_VERIFIER + k: tensor(v) for k, v in self.verifier.tensors.items()}
        (folder / HEAD_FILE).write_bytes(save({k: v.cpu().half() for k, v in weights.items()}))
        self.taught.save(folder)
        self.config.write(folder / CONFIG_FILE)


def _current_name(stored: str) -> str:
    """Format 1 calls the adapters lessons."""
    return re.sub(r"^lessons\.", "adapters.", stored)


def _fill(module: nn.Module, weights: dict[str, Tensor], file: Path) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise EngineError(f"{file} does not fit {CONFIG_FILE}: {error}") from error


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _load(file: Path) -> dict[str, Tensor]:
    try:
        return load_file(file)
    except SafetensorError as error:
        raise EngineError(f"{file} is damaged ({error}). Copy or train it again.") from error


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
