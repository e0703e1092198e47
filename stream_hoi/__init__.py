"""Finds who does what to which object in camera video, by phrase.

from stream_hoi import Detector

for result in Detector().detect("door.mp4", ["person carrying a package"]):
    print(result.time, result.interactions, result.events)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_hoi.errors import EngineError, InputError, ServerError, StreamHoiError
from stream_hoi.results import (
    Action,
    Event,
    FrameResult,
    Interaction,
    LoggedEvent,
    Mark,
    Mask,
    Relationship,
)

if TYPE_CHECKING:
    from stream_hoi.pipeline.detector import Detector
    from stream_hoi.queries import Query
    from stream_hoi.server.events.history import EventFilter
    from stream_hoi.server.rpc.client import Client
    from stream_hoi.video.feed import Chunk, Coded, Raw

__all__ = [
    "Action",
    "Chunk",
    "Client",
    "Coded",
    "Detector",
    "EngineError",
    "Event",
    "EventFilter",
    "FrameResult",
    "InputError",
    "Interaction",
    "LoggedEvent",
    "Mark",
    "Mask",
    "Query",
    "Raw",
    "Relationship",
    "ServerError",
    "StreamHoiError",
]

# Imported on first use, so that a client loads no engine and `--help` loads nothing.
_HOMES = {
    "Detector": "pipeline.detector",
    "Client": "server.rpc.client",
    "EventFilter": "server.events.history",
    "Query": "queries",
    **dict.fromkeys(("Chunk", "Coded", "Raw"), "video.feed"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
