"""The one interface that TensorRT, OpenVINO, ONNX Runtime and PyTorch are used through."""

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

Tensors = dict[str, NDArray]
"""A graph's inputs or outputs, by name."""

CPU_DEVICE = "CPU"
"""OpenVINO's name for the processor."""

MAX_CPU_LANES = 4
GPU_LANES = 2
"""While one batch runs, the next is copied in and queued, so the GPU does not wait for Python."""


class Runtime(ABC):
    """One graph, loaded in one inference library. Any number of threads may call it."""

    lanes = 1
    """How many batches it can usefully be given at once."""

    @property
    def live_lanes(self) -> int:
        """The same when each batch's delay matters more than their total time."""
        return self.lanes

    @abstractmethod
    def __call__(self, inputs: Mapping[str, NDArray], outputs: Sequence[str]) -> Tensors:
        """Run the graph, and return the outputs of these names."""

    @property
    @abstractmethod
    def output_names(self) -> tuple[str, ...]:
        """In the graph's own order."""

    def compile(self) -> None:  # noqa: B027
        """Do now what the first call would otherwise wait for."""

    def expect_streams(self, count: int) -> None:  # noqa: B027
        """Be told how many streams are open. A CPU gives one all its cores, and several a share."""


def trim_heap() -> None:
    """Return freed memory to the system. glibc would keep all that compiling frees."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
