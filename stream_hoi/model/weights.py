"""The tensors in a model folder's files, as NumPy's arrays. It imports no torch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from stream_hoi.errors import EngineError

Weights = dict[str, NDArray]
"""A module's tensors, by their names in its `state_dict`."""

ANCHORS = ("person", "object", "thing")
"""The first nouns of every finder. The rest are everyday objects."""

ACTIONS_PREFIX, VERIFIER_PREFIX = "actions.", "verifier."


class HeadFile(NamedTuple):
    """What `head.safetensors` holds, in float32. A part that the model lacks is empty."""

    head: Weights
    actions: Weights
    verifier: Weights

    @classmethod
    def read(cls, file: Path) -> Self:
        stored = {_current_name(k): v.astype(np.float32) for k, v in _load(file).items()}
        others = ACTIONS_PREFIX, VERIFIER_PREFIX
        head = {name: values for name, values in stored.items() if not name.startswith(others)}
        return cls(head, *(under(prefix, stored) for prefix in others))


class FrozenFile(NamedTuple):
    """What `frozen.safetensors` holds: the fields of `store.FrozenWeights`."""

    finder: Weights
    ranges: Weights
    tuned: Weights

    @classmethod
    def read(cls, file: Path) -> Self:
        stored = _load(file)
        return cls(*(under(f"{part}.", stored) for part in cls._fields))


@contextmanager
def reading(file: Path, remedy: str) -> Iterator[Any]:
    """An open safetensors file. If it is damaged, the error ends with the `remedy`."""
    try:
        with safe_open(file, "numpy") as stored:
            yield stored
    except SafetensorError as error:
        raise EngineError(f"{file} is damaged ({error}). {remedy}") from error


def prefixed[T](prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under[T](prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _load(file: Path) -> Weights:
    with reading(file, "Copy or train it again.") as stored:
        return stored.get_tensors()


def _current_name(stored: str) -> str:
    """Format 1 calls the adapters lessons."""
    return re.sub(r"^lessons\.", "adapters.", stored)
