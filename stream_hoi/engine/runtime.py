"""The one interface that TensorRT, OpenVINO and PyTorch are used through."""

from collections.abc import Mapping
from typing import Protocol

from numpy.typing import NDArray


class Runtime(Protocol):
    def __call__(self, inputs: Mapping[str, NDArray], count: int | None = None) -> list[NDArray]:
        """Run the graph on named inputs and return its first `count` outputs. Thread-safe.

        The items of an input that is a list are named `name.0`, `name.1` and so on.
        """
