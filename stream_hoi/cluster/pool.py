"""Keeps a worker in every place of a cluster, as nodes come and go."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from stream_hoi.cluster.connection import connected
from stream_hoi.cluster.member import Member, WorkerLost
from stream_hoi.cluster.places import Place, places
from stream_hoi.errors import ServerError

log = logging.getLogger(__name__)
T = TypeVar("T")

_BEAT = 1.0
_AFTER_A_FAILED_START = 10.0
_PATIENCE = 300.0  # Seconds that batch work waits for a worker, when none is left.
_ATTEMPTS = 3  # Work that takes down that many workers is the cause.


class Pool:
    """Each worker holds what `make` returns there. It is ready once every place has been tried."""

    def __init__(self, address: str, make: Callable[[], object]) -> None:
        self.members: list[Member] = []
        """Replaced whole at each change, so any thread may iterate it."""
        self.failures: dict[Place, Exception] = {}
        """Why a place that has no worker lost it, or did not get one."""
        self._make = make
        self._keepers: dict[Place, threading.Thread] = {}
        self._actors: dict[Place, Member] = {}
        self._changed, self._remaking = threading.Condition(), threading.Lock()
        self._closed = threading.Event()
        with ExitStack() as stack:
            self._ray = stack.enter_context(connected(address))
            stack.callback(self._stop)
            self._survey()
            self._wait_for_first_tries()
            self._surveyor = threading.Thread(target=self._watch, name="survey", daemon=True)
            self._surveyor.start()
            stack.callback(self._surveyor.join)
            stack.callback(self._closed.set)
            self.close = stack.pop_all().close

    def assign(self, cost: float, patience: float = 0) -> Member:
        """The worker with the least load for its strength, which now has `cost` more."""
        with self._changed:
            self._changed.wait_for(lambda: self.members or self._closed.is_set(), patience)
            if not self.members:
                raise WorkerLost("The cluster has no worker left.")
            member = min(self.members, key=lambda each: each.load / each.place.strength)
            self.charge(member, cost)
            return member

    def charge(self, member: Member, cost: float) -> None:
        with self._changed:
            member.load += cost

    def persist(self, work: Callable[[Member], T]) -> T:
        """Do work that can be begun again, on another worker if its own is lost."""
        attempts = _ATTEMPTS
        while True:
            member = self.assign(1, _PATIENCE)
            try:
                return work(member)
            except WorkerLost:
                self._remove(member)
                if not (attempts := attempts - 1):
                    raise
                log.warning("What %s had not finished begins again elsewhere.", member.place)
            finally:
                self.charge(member, -1)

    @contextmanager
    def remaking(self, make: Callable[[], object]) -> Iterator[None]:
        """No worker joins during the block. Unless it fails, later ones are made by `make`."""
        with self._remaking:
            yield
            self._make = make

    def _wait_for_first_tries(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: {*self.failures, *(m.place for m in self.members)} >= self._keepers.keys()
            )
            if not self.members:
                empty = ServerError("The cluster has no node with a CPU to run a worker on.")
                raise next(iter(self.failures.values()), empty)

    def _watch(self) -> None:
        while not self._closed.wait(2 * _BEAT):
            self._survey()

    def _survey(self) -> None:
        self._places = set(places(self._ray.nodes()))
        self._keepers = {place: k for place, k in self._keepers.items() if k.is_alive()}
        for place in self._places - self._keepers.keys():
            keeper = threading.Thread(target=self._keep, args=[place], name="keep", daemon=True)
            self._keepers[place] = keeper
            keeper.start()

    def _keep(self, place: Place) -> None:
        while place in self._places and not self._closed.is_set():
            self._actors[place] = member = Member(self._ray, place)
            pause = _AFTER_A_FAILED_START
            try:
                self._admit(member)
                pause = _BEAT
                while not self._closed.wait(_BEAT):
                    member.beat()
            except Exception as error:
                if not self._closed.is_set() and str(error) != str(self.failures.get(place)):
                    log.warning("%s", error)
                with self._changed:
                    self.failures = self.failures | {place: error}
            member.dismiss()
            self._remove(member)
            self._closed.wait(pause)
        self._forgive(place)
        self._actors.pop(place, None)

    def _admit(self, member: Member) -> None:
        made_by = None
        while not self._closed.is_set():
            with self._remaking, self._changed:
                if made_by is self._make:
                    self.members = [*self.members, member]
                    self._forgive(member.place)
                    log.info("The worker %s has joined", member.place)
                    return
            member.start(made_by := self._make)

    def _remove(self, member: Member) -> None:
        with self._changed:
            self.members = [other for other in self.members if other is not member]
            self._changed.notify_all()

    def _forgive(self, place: Place) -> None:
        with self._changed:
            self.failures = {other: e for other, e in self.failures.items() if other != place}
            self._changed.notify_all()

    def _stop(self) -> None:
        self._closed.set()
        for keeper in self._keepers.values():
            while keeper.is_alive():
                for member in list(self._actors.values()):
                    member.dismiss()
                keeper.join(0.1)
