"""The OpenVINO library, imported so that it sends nothing."""

import sys
from functools import cache

# Importing OpenVINO reports usage to its makers, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

__all__ = ["core", "ov"]


@cache
def core() -> ov.Core:
    return ov.Core()
