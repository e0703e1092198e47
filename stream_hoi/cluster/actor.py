"""The Ray actor. It holds any object, and runs each call of its methods on a thread."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from stream_hoi.cluster.places import Place

MAX_CALLS = 1024


def release() -> str:
    return version("stream-hoi")


class Actor:
    def __init__(self, place: Place) -> None:
        if place.of > 1 and not place.gpus:
            _confine(place)
        self._threads = ThreadPoolExecutor(MAX_CALLS, "call")
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        log = logging.getLogger("stream_hoi")
        log.addHandler(QueueHandler(self._records))
        log.setLevel(logging.INFO)

    async def release(self) -> str:
        return release()

    async def start(self, make: Callable[[], object]) -> None:
        self._held = await asyncio.wrap_future(self._threads.submit(make))

    async def call(self, method: str, *arguments: object) -> Any:
        running = self._threads.submit(getattr(self._held, method), *arguments)
        return await asyncio.wrap_future(running)

    async def beat(self) -> list[logging.LogRecord]:
        """What has been logged since the last beat."""
        return [self._records.get() for _ in range(self._records.qsize())]


def _confine(place: Place) -> None:
    """Ray only counts cores, and OpenVINO takes all that it may use."""
    if hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        own = allowed[place.index :: place.of] or allowed
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), own)
