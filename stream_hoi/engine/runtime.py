"""The one interface that TensorRT, OpenVINO and PyTorch are used through."""

from collections.abc import Mapping
from typing import Protocol

from numpy.typing import NDArray


class Runtime(Protocol):
    def __call__(self, inputs: Mapping[str, NDArray]) -> list[NDArray]:
        """Run the graph on named inputs and return its outputs in order. Thread-safe."""
