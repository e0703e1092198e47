"""A model folder: the card, the head, and what belongs to the frozen half."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from stream_hoi.card import CARD_FILE, FROZEN_FILE, HEAD_FILE, Card, Design, Sizes
from stream_hoi.errors import EngineError
from stream_hoi.model.backbone import FEATURES
from stream_hoi.model.head import Head
from stream_hoi.model.paper_head import PaperHead
from stream_hoi.model.regions import ANCHORS, RegionFinder
from stream_hoi.model.served_head import ServedHead


@dataclass(frozen=True)
class Frozen:
    """The backbone's companions. Retraining copies them unchanged, so cached features still fit."""

    finder: RegionFinder
    ranges: dict[str, Tensor]
    """Each encoder layer's lowest and highest inputs, for INT8."""

    @classmethod
    def read(cls, file: Path) -> Self:
        stored = _load(file)
        finder = RegionFinder(len(stored["finder.nouns"])).requires_grad_(False)
        finder.load_state_dict(_under("finder.", stored))
        return cls(finder, _under("ranges.", stored))

    def to_bytes(self) -> bytes:
        tensors = {f"ranges.{name}": tensor for name, tensor in self.ranges.items()}
        return save(tensors | self.finder.state_dict(prefix="finder."))

    def new_head(self, design: Design, sizes: Sizes) -> Head:
        scene = 2 * FEATURES + len(self.finder.nouns)
        if design.score == "paper":
            return PaperHead(design, scene)
        return ServedHead(design, sizes, scene, self.finder.nouns[len(ANCHORS) :])


@dataclass(frozen=True)
class Model:
    card: Card
    frozen: Frozen
    head: Head

    @classmethod
    def load(cls, folder: Path) -> Self:
        card, frozen = Card.of(folder), Frozen.read(folder / FROZEN_FILE)
        head = frozen.new_head(card.design, card.sizes)
        try:
            head.load_state_dict(_load(folder / HEAD_FILE))
        except RuntimeError as error:
            raise EngineError(f"{folder / HEAD_FILE} does not fit {CARD_FILE}: {error}") from error
        return cls(card, frozen, head.eval())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FROZEN_FILE).write_bytes(self.frozen.to_bytes())
        weights = {name: value.cpu().half() for name, value in self.head.state_dict().items()}
        (folder / HEAD_FILE).write_bytes(save(weights))
        self.card.write(folder / CARD_FILE)


def _load(file: Path) -> dict[str, Tensor]:
    try:
        return load_file(file)
    except SafetensorError as error:
        raise EngineError(f"{file} is damaged ({error}). Copy or train it again.") from error


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
