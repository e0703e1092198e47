"""Joins a Ray cluster, or starts one on this machine."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any

from stream_hoi.errors import InputError, ServerError

LOCAL = "local"

# Ray reads these as it is imported, and its own processes inherit them.
_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this binds Ray to loopback.
    "RAY_AUTH_MODE": "token",  # Or any user of this machine could run code in it.
}
_OBJECT_STORE_BYTES = 2 << 30


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module. `address` is `local`, `auto`, or the head's `HOST:PORT`."""
    if not find_spec("ray"):
        raise ServerError("--ray needs Ray. Run 'pip install ray'.")
    if address not in (LOCAL, "auto"):
        _knock(address)
    os.environ.update(_ALWAYS | (LOOPBACK if address == LOCAL else {}))
    import ray

    own: dict[str, Any] = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
    try:
        ray.init(
            address,
            logging_level=logging.ERROR,
            log_to_driver=False,
            **own if address == LOCAL else {},
        )
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ServerError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its news of nodes, where results may go.
            yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"--ray takes local, auto or the head's HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise ServerError(
            f"No Ray cluster answers at {address} ({error}). Start one with 'ray start --head'."
        ) from None
