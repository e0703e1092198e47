"""A model folder: the card, the head, and what belongs to the frozen half."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from stream_hoi.card import CARD_FILE, FROZEN_FILE, HEAD_FILE, ActionCard, Card, Design, Sizes
from stream_hoi.errors import EngineError
from stream_hoi.model import pretrained
from stream_hoi.model.actions.head import ActionHead
from stream_hoi.model.backbone import FEATURES
from stream_hoi.model.head import Head
from stream_hoi.model.paper_head import PaperHead
from stream_hoi.model.perception import Perception
from stream_hoi.model.regions import ANCHORS, RegionFinder
from stream_hoi.model.served_head import ServedHead

_ACTIONS = "actions."


@dataclass(frozen=True)
class Frozen:
    """The backbone's companions. Retraining copies them unchanged, so cached features still fit."""

    finder: RegionFinder
    ranges: dict[str, Tensor]
    """Each encoder layer's lowest and highest inputs, for INT8."""
    tuned: dict[str, Tensor] = field(default_factory=dict)
    """The backbone's weights that a recipe has unfrozen and trained."""

    @classmethod
    def read(cls, file: Path) -> Self:
        stored = _load(file)
        finder = RegionFinder(len(stored["finder.nouns"])).requires_grad_(False)
        finder.load_state_dict(_under("finder.", stored))
        return cls(finder, _under("ranges.", stored), _under("tuned.", stored))

    def to_bytes(self) -> bytes:
        tensors = _prefixed("ranges.", self.ranges) | _prefixed("tuned.", self.tuned)
        return save(tensors | self.finder.state_dict(prefix="finder."))

    def perception(self, *, half: bool = False) -> Perception:
        tower = pretrained.load_image_tower(pretrained.checkpoint_folder())
        tower.load_state_dict(self.tuned, strict=False)
        return Perception(tower.half() if half else tower, self.finder)

    def new_head(self, design: Design, sizes: Sizes) -> Head:
        if design.score == "paper":
            return PaperHead(design, self._scene)
        return ServedHead(design, sizes, self._scene, self.finder.nouns[len(ANCHORS) :])

    def new_action_head(self, card: ActionCard) -> ActionHead:
        return ActionHead(card.design, card.labels, self._scene)

    @property
    def _scene(self) -> int:
        return 2 * FEATURES + len(self.finder.nouns)


@dataclass(frozen=True)
class Model:
    card: Card
    frozen: Frozen
    head: Head
    actions: ActionHead | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        card, frozen = Card.of(folder), Frozen.read(folder / FROZEN_FILE)
        actions = frozen.new_action_head(card.actions) if card.actions else None
        model = cls(card, frozen, frozen.new_head(card.design, card.sizes), actions)
        stored = _load(folder / HEAD_FILE)
        try:
            if actions:
                actions.eval().load_state_dict(_under(_ACTIONS, stored))
            own = {name: value for name, value in stored.items() if not name.startswith(_ACTIONS)}
            model.head.eval().load_state_dict(own)
        except RuntimeError as error:
            raise EngineError(f"{folder / HEAD_FILE} does not fit {CARD_FILE}: {error}") from error
        return model

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FROZEN_FILE).write_bytes(self.frozen.to_bytes())
        weights = self.head.state_dict() | (
            self.actions.state_dict(prefix=_ACTIONS) if self.actions else {}
        )
        (folder / HEAD_FILE).write_bytes(save({k: v.cpu().half() for k, v in weights.items()}))
        self.card.write(folder / CARD_FILE)


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _load(file: Path) -> dict[str, Tensor]:
    try:
        return load_file(file)
    except SafetensorError as error:
        raise EngineError(f"{file} is damaged ({error}). Copy or train it again.") from error


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
