"""Reads pickles without letting them run code."""

import io
import pickle
from typing import Any

_ALLOWED = {
    "builtins": {"list", "dict", "set", "frozenset", "tuple", "bytearray"},
    "collections": {"OrderedDict", "defaultdict"},
    "_codecs": {"encode"},  # How protocol 2 spells bytes.
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if name not in _ALLOWED.get(module, ()):
            raise ValueError(f"it holds a {module}.{name}, and only plain data is allowed")
        return super().find_class(module, name)


def load_plain(content: bytes) -> Any:
    """Containers, numbers, text and NumPy arrays. Anything else raises ValueError."""
    try:
        return _PlainUnpickler(io.BytesIO(content), encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError("it is neither JSON nor a pickle") from error
