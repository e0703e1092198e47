"""The CUDA driver. The only module that touches pycuda, which cannot be imported without one."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_hoi.errors import EngineError

_ON_THE_CPU = "To run on the CPU, give --engine a model folder, or leave it out."
_CAPABILITY_ATTRIBUTES = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING

Capability = tuple[int, int]
"""A GPU's compute capability, major and minor."""


@cache
def _first_gpu() -> tuple[str, Capability] | None:
    """Asks the driver itself, which takes no package."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    if driver.cuDeviceGetName(name, len(name), device):
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    for part, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        if driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device):
            return None
    return name.value.decode(), (major.value, minor.value)


def gpu_name() -> str | None:
    """The first GPU's name, or None."""
    return gpu[0] if (gpu := _first_gpu()) else None


def compute_capability() -> Capability | None:
    """The first GPU's, or None."""
    return gpu[1] if (gpu := _first_gpu()) else None


def is_installed() -> bool:
    return find_spec("pycuda") is not None


def require_gpu(what: str) -> None:
    if gpu_name() is None:
        raise EngineError(f"{what} needs an NVIDIA GPU and driver, and none is here. {_ON_THE_CPU}")
    if not is_installed():
        raise EngineError(f"{what} needs pycuda. Run 'pip install pycuda' with the CUDA toolkit.")


class Device:
    """The first GPU's primary context, which is the one that TensorRT uses."""

    def __init__(self) -> None:
        self.driver: Any = import_module("pycuda.driver")
        self.driver.init()
        self._context = self.driver.Device(0).retain_primary_context()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Each thread has its own stack of contexts, so every use goes through here."""
        self._context.push()
        try:
            yield
        except self.driver.Error as error:
            raise EngineError(f"CUDA failed: {error}") from error
        finally:
            self._context.pop()

    def stream(self) -> Any:
        """A new stream that does not wait for the legacy default one, on which FFmpeg copies.

        A blocking one would stall behind every decoded frame, and fail while capturing a graph.
        """
        return self.driver.Stream(_NON_BLOCKING)


class Buffer:
    """Pinned host memory and device memory of the same size, which grow to the largest use."""

    def __init__(self, device: Device, stream: Any, dtype: DTypeLike) -> None:
        self._driver, self._stream = device.driver, stream
        self._pinned: NDArray = np.empty(0, dtype)
        self._allocation: Any = None
        self.host = self._pinned

    def resize(self, shape: tuple[int, ...]) -> int:
        """Shape `host`, and return the device address. Allocations are 256-byte aligned."""
        size = prod(shape)
        if size > self._pinned.size:
            room = max(size, 2 * self._pinned.size)
            pinned = self._driver.pagelocked_empty(room, self._pinned.dtype)
            # Both or neither, since the device may be out of memory.
            self._pinned, self._allocation = pinned, self._driver.mem_alloc(pinned.nbytes)
        self.host = self._pinned[:size].reshape(shape)
        return int(self._allocation)

    def upload(self, values: NDArray) -> None:
        self.host[...] = values
        self._driver.memcpy_htod_async(self._allocation, self.host, self._stream)

    def download(self) -> None:
        """`host` holds the result once the stream has been synchronised."""
        self._driver.memcpy_dtoh_async(self.host, self._allocation, self._stream)

    def free(self) -> None:
        """Needs the device to be current. Otherwise pycuda leaks what another thread drops."""
        self.host = self._pinned = np.empty(0, self._pinned.dtype)
        self._allocation = self._stream = None
