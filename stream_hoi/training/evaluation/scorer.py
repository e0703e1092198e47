"""The interface through which evaluation and validation measure any kind of detection."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.evaluation.metrics import Measure


@dataclass(frozen=True)
class Prediction[D]:
    """What was detected in an example, by frame number."""

    example: Example
    frames: dict[int, D]


class Scorer[D](ABC):
    """Holds one task's predictions against one data set's annotations, whatever made them."""

    HEADLINES: ClassVar[int | None] = None
    """How many of its measures a one-line summary gives. None for all."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    @abstractmethod
    def examples(self) -> Sequence[Example]:
        """Those that count in its measures."""

    def ask(self, options: Options) -> Options:
        """The options, with whatever else an engine has to answer for this task."""
        return options

    @abstractmethod
    def decode(self, example: Example, state: FrameState) -> D:
        """An engine's outputs for a frame, in the form that is measured."""

    @abstractmethod
    def measure(self, predictions: Sequence[Prediction[D]]) -> dict[str, Measure]:
        """Every measure that the annotations allow, the main one first."""

    @abstractmethod
    def class_scores(self, prediction: Prediction[D]) -> NDArray[np.float64]:
        """For each class, the mean over frames of its best score."""

    @abstractmethod
    def class_truth(self, example: Example) -> list[bool]:
        """For each class, whether the example shows it."""
