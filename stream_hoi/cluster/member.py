"""One actor, as its callers see it."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from typing import Any

from stream_hoi.cluster.actor import MAX_CALLS, Actor, release
from stream_hoi.cluster.places import Place
from stream_hoi.errors import ServerError

SILENCE = 6.0
"""Seconds without a heartbeat after which a worker is given up. Ray takes up to a minute."""

_SCHEDULING = 45.0


class WorkerLost(ServerError):
    pass


class Member:
    def __init__(self, ray: Any, place: Place) -> None:
        self.place = place
        self.load = 0.0
        """What it has been given to do. See `Pool.assign`."""
        self._ray = ray
        self._lost: Future[str] = Future()
        strategies = ray.util.scheduling_strategies
        actor = ray.remote(
            num_cpus=place.cores,
            num_gpus=place.gpus,
            max_concurrency=MAX_CALLS,
            scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(place.node, soft=False),
        )
        self._actor = actor(Actor).remote(place)

    def start(self, make: Callable[[], object]) -> None:
        busy = "did not start. Is another job using the node's cores or GPUs?"
        if (found := self._ask("release", timeout=_SCHEDULING, late=busy)) != release():
            raise ServerError(f"{self.place.host} has stream-hoi {found}, not {release()}.")
        self._ask("start", make)

    def call(self, method: str, *arguments: object) -> Any:
        """Raises what the held object's method does, or WorkerLost."""
        return self._ask("call", method, *arguments)

    def tell(self, method: str, *arguments: object) -> None:
        """Call without waiting."""
        if not self._lost.done():
            self._actor.call.remote(method, *arguments)

    def beat(self) -> None:
        for record in self._ask("beat", timeout=SILENCE, late="stopped answering."):
            logging.getLogger(record.name).handle(record)

    def dismiss(self, why: str = "was stopped.") -> None:
        """Ends every call that is waiting, even if the node cannot be reached."""
        with suppress(InvalidStateError):
            self._lost.set_result(f"The worker {self.place} {why}")
            self._ray.kill(self._actor)

    def _ask(
        self, method: str, *arguments: object, timeout: float | None = None, late: str = ""
    ) -> Any:
        if not self._lost.done():
            answer = getattr(self._actor, method).remote(*arguments)
            wait([answer.future(), self._lost], timeout, FIRST_COMPLETED)
            try:
                if not self._lost.done():  # The future lags if it is this process that is busy.
                    return self._ray.get(answer, timeout=0)
            except self._ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except TimeoutError:
                self.dismiss(late)
            except self._ray.exceptions.RayError as error:
                lacking = re.search(r"No module named \S+", str(error))
                self.dismiss(f"lacks a package: {lacking[0]}." if lacking else "died.")
        raise WorkerLost(self._lost.result())
