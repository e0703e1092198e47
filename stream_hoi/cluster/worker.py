"""One worker process: the Ray actor, and the handle through which it is called."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate

from stream_hoi.cluster.nodes import Slot
from stream_hoi.errors import ServerError

HEARTBEAT_TIMEOUT = 6.0
"""Seconds without a heartbeat after which a worker is given up. Ray takes up to a minute."""

_SCHEDULING_TIMEOUT = 45.0
_MAX_CALLS = 1024


class WorkerLost(ServerError):
    """A worker died, stopped answering or was stopped."""


def installed_version() -> str:
    return version("stream-hoi")


class WorkerHandle[S]:
    """The caller's side of one worker, on which it runs the methods of a service `S`."""

    def __init__(self, ray: Any, slot: Slot) -> None:
        self.slot = slot
        self.load = 0.0
        """The cost of the work that it has been given. See `Pool.assign`."""
        self._ray = ray
        self._lost: Future[str] = Future()
        strategies = ray.util.scheduling_strategies
        remote = ray.remote(
            num_cpus=slot.cores,
            num_gpus=slot.gpus,
            max_concurrency=_MAX_CALLS,
            scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(slot.node, soft=False),
        )
        self._process = remote(WorkerProcess).remote(slot)

    def start(self, make_service: Callable[[], S]) -> None:
        """Check the worker's version, and have it make its service."""
        found = self._wait(
            self._process.version.remote,
            timeout=_SCHEDULING_TIMEOUT,
            if_late="did not start. Is another job using the node's cores or GPUs?",
            if_dead="did not start. Is stream-hoi installed on its node? Ray says: {error}",
        )
        if found != installed_version():
            raise ServerError(
                f"{self.slot.host} has stream-hoi {found}, not {installed_version()}."
            )
        self._wait(partial(self._process.start.remote, make_service))

    def run[**P, T](
        self, method: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a method of the service and wait. Raises what the method does, or WorkerLost."""
        return self._wait(partial(self._process.run.remote, method, args, kwargs))

    def submit[**P](
        self, method: Callable[Concatenate[S, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Call a method of the service without waiting. Errors are ignored."""
        if not self._lost.done():
            self._process.run.remote(method, args, kwargs)

    def heartbeat(self) -> None:
        """Raise WorkerLost unless it answers in time, and log here what it has logged there."""
        ask = self._process.heartbeat.remote
        for record in self._wait(ask, timeout=HEARTBEAT_TIMEOUT, if_late="stopped answering."):
            logging.getLogger(record.name).handle(record)

    def kill(self, why: str = "was stopped.") -> None:
        """Stop the worker. Every waiting call ends, even if the node cannot be reached."""
        with suppress(InvalidStateError):
            self._lost.set_result(f"The worker {self.slot} {why}")
            self._ray.kill(self._process)

    def _wait(
        self,
        send: Callable[[], Any],
        timeout: float | None = None,
        if_late: str = "",
        if_dead: str = "died.",
    ) -> Any:
        if not self._lost.done():
            answer = send()
            wait([answer.future(), self._lost], timeout, FIRST_COMPLETED)
            try:
                if not self._lost.done():  # The future lags if it is this process that is busy.
                    return self._ray.get(answer, timeout=0)
            except self._ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except TimeoutError:
                self.kill(if_late)
            except self._ray.exceptions.RayError as error:
                self.kill(if_dead.format(error=error))
        raise WorkerLost(self._lost.result())


class WorkerProcess:
    """The Ray actor. It holds a service, and runs each call on a thread of its own."""

    def __init__(self, slot: Slot) -> None:
        if slot.slots_on_node > 1 and not slot.gpus:
            _pin_to_cores(slot)
        self._threads = ThreadPoolExecutor(_MAX_CALLS, "call")
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        log = logging.getLogger("stream_hoi")
        log.addHandler(QueueHandler(self._records))
        log.setLevel(logging.INFO)

    async def version(self) -> str:
        return installed_version()

    async def start(self, make_service: Callable[[], object]) -> None:
        self._service = await asyncio.wrap_future(self._threads.submit(make_service))

    async def run[T](
        self, method: Callable[..., T], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> T:
        running = self._threads.submit(method, self._service, *args, **kwargs)
        return await asyncio.wrap_future(running)

    async def heartbeat(self) -> list[logging.LogRecord]:
        """What has been logged since the last one."""
        return [self._records.get() for _ in range(self._records.qsize())]


def _pin_to_cores(slot: Slot) -> None:
    """Keep this process to its slot's cores. Ray only counts them, and a runtime takes them all."""
    if hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        own = allowed[slot.index :: slot.slots_on_node] or allowed
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), own)
