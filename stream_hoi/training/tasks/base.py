"""The interface of a task, through which one run, loop and validator serve every kind of head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from stream_hoi.engine.runtimes.pytorch import best_device
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.evaluation.scorer import Prediction, Scorer
from stream_hoi.training.features.cache import CachedDataset
from stream_hoi.training.loop import Criterion, fit
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.validation import Validation


class Task[H: nn.Module, D](ABC):
    """How one kind of head, H, is made, trained, validated and put into a model."""

    NEEDS_PARENT: ClassVar[bool] = False
    """Whether it always adds its head to a model, even where the recipe says `from_scratch`."""
    DETECT_OPTIONS: ClassVar[str] = ""
    """What `stream-hoi detect` needs to show this head's results."""

    def __init__(
        self, frozen: FrozenWeights, parent: Model | None, corpus: Corpus, recipe: Recipe
    ) -> None:
        """The `corpus` is all of the run's data. Methods are given the side of a split to use."""
        self.frozen, self.parent, self.corpus, self.recipe = frozen, parent, corpus, recipe
        self.device = best_device()

    def train_head(self, corpus: Corpus, checkpoint: Path, backbone: nn.Module | None) -> H:
        torch.manual_seed(self.recipe.seed)
        head = self.initial_head(corpus).to(self.device)
        criteria, regulariser = self.criteria(head, corpus), self.regulariser(head, corpus)
        fit(head, criteria, regulariser, self.recipe, checkpoint, backbone, self.pretrained(head))
        return head

    def validate(self, head: H, held_out: Corpus) -> list[Validation[D]]:
        with torch.no_grad():
            return [
                Validation(self.scorer(part.dataset), self.predict(head, part))
                for part in self.validation_sets(held_out)
            ]

    @staticmethod
    @abstractmethod
    def read(path: Path, media: Path | None) -> Dataset:
        """Read a data set with the annotations that this task learns from."""

    @abstractmethod
    def initial_head(self, corpus: Corpus) -> H:
        """A head whose weights to be trained, and only those, require gradients."""

    def pretrained(self, head: H) -> list[nn.Module]:
        """The head's layers that start from the backbone's knowledge. By default, none."""
        return []

    @abstractmethod
    def criteria(self, head: H, corpus: Corpus) -> list[Criterion[H]]:
        """One for each pass over a data set in an epoch."""

    @abstractmethod
    def regulariser(self, head: H, corpus: Corpus) -> Callable[[], Tensor]:
        """The loss that is added to every step's, whatever its batch."""

    @abstractmethod
    def validation_sets(self, held_out: Corpus) -> list[CachedDataset]:
        """Those whose labels can set a threshold."""

    @abstractmethod
    def predict(self, head: H, part: CachedDataset) -> list[Prediction[D]]:
        """Run the head on cached clips as a stream would see them."""

    @abstractmethod
    def scorer(self, dataset: Dataset) -> Scorer[D]: ...

    @property
    @abstractmethod
    def usual_threshold(self) -> float:
        """The threshold to keep unless validation finds a clearly better one."""

    @abstractmethod
    def model(self, head: H, threshold: float) -> Model:
        """The model with the trained head in it."""

    def write_report(  # noqa: B027
        self, folder: Path, results: Sequence[Validation[D]], threshold: float
    ) -> None:
        """Add a report on validation to the model's folder. By default, there is none."""
