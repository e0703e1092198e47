"""Keeps a worker in every slot of a cluster, as nodes come and go."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from stream_hoi.cluster.nodes import Slot, connected, slots
from stream_hoi.cluster.worker import WorkerHandle, WorkerLost
from stream_hoi.errors import ServerError

log = logging.getLogger(__name__)

_HEARTBEAT = 1.0
_AFTER_A_FAILED_START = 10.0
_WAIT_FOR_A_WORKER = 300.0  # Seconds that batch work waits, when no worker is left.
_ATTEMPTS = 3  # Work that takes down that many workers is the cause.


class Pool[S]:
    """The workers of a cluster, each holding the service that `make_service` returns there.

    The constructor returns once every slot has been tried.
    """

    def __init__(self, address: str, make_service: Callable[[], S]) -> None:
        self.workers: list[WorkerHandle[S]] = []
        """Replaced whole at each change, so any thread may iterate it."""
        self.failures: dict[Slot, Exception] = {}
        """Why a slot that has no worker lost it, or did not get one."""
        self._make_service = make_service
        self._supervisors: dict[Slot, threading.Thread] = {}
        self._handles: dict[Slot, WorkerHandle[S]] = {}
        self._changed, self._replacing = threading.Condition(), threading.Lock()
        self._closed = threading.Event()
        with ExitStack() as stack:
            self._ray = stack.enter_context(connected(address))
            stack.callback(self._stop)
            self._find_slots()
            self._wait_for_first_tries()
            self._monitor = threading.Thread(target=self._monitor_nodes, name="nodes", daemon=True)
            self._monitor.start()
            stack.callback(self._monitor.join)
            stack.callback(self._closed.set)
            self.close = stack.pop_all().close

    def assign(self, cost: float, timeout: float = 0) -> WorkerHandle[S]:
        """Pick the worker with the least load for its capacity, and add `cost` to its load."""
        with self._changed:
            self._changed.wait_for(lambda: self.workers or self._closed.is_set(), timeout)
            if not self.workers:
                raise WorkerLost("The cluster has no worker left.")
            worker = min(self.workers, key=lambda each: each.load / each.slot.capacity)
            self.add_load(worker, cost)
            return worker

    def add_load(self, worker: WorkerHandle[S], cost: float) -> None:
        with self._changed:
            worker.load += cost

    def run_retrying[T](self, work: Callable[[WorkerHandle[S]], T]) -> T:
        """Do work that can be begun again, on another worker if its own is lost."""
        attempts = _ATTEMPTS
        while True:
            worker = self.assign(1, _WAIT_FOR_A_WORKER)
            try:
                return work(worker)
            except WorkerLost:
                self._remove(worker)
                attempts -= 1
                if not attempts:
                    raise
                log.warning("What %s had not finished begins again elsewhere.", worker.slot)
            finally:
                self.add_load(worker, -1)

    @contextmanager
    def replacing_service(self, make_service: Callable[[], S]) -> Iterator[None]:
        """Have later workers use `make_service`, unless the block fails. None joins during it."""
        with self._replacing:
            yield
            self._make_service = make_service

    def _wait_for_first_tries(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    {*self.failures, *(w.slot for w in self.workers)} >= self._supervisors.keys()
                )
            )
            if not self.workers:
                empty = ServerError("The cluster has no node with a CPU to run a worker on.")
                raise next(iter(self.failures.values()), empty)

    def _monitor_nodes(self) -> None:
        while not self._closed.wait(2 * _HEARTBEAT):
            self._find_slots()

    def _find_slots(self) -> None:
        self._slots = set(slots(self._ray.nodes()))
        self._supervisors = {slot: k for slot, k in self._supervisors.items() if k.is_alive()}
        for slot in self._slots - self._supervisors.keys():
            supervisor = threading.Thread(
                target=self._supervise, args=[slot], name="supervise", daemon=True
            )
            self._supervisors[slot] = supervisor
            supervisor.start()

    def _supervise(self, slot: Slot) -> None:
        """Keep a worker in the slot, for as long as its node lives."""
        while slot in self._slots and not self._closed.is_set():
            self._handles[slot] = worker = WorkerHandle[S](self._ray, slot)
            pause = _AFTER_A_FAILED_START
            try:
                self._start_worker(worker)
                pause = _HEARTBEAT
                while not self._closed.wait(_HEARTBEAT):
                    worker.heartbeat()
            except Exception as error:
                if not self._closed.is_set() and str(error) != str(self.failures.get(slot)):
                    log.warning("%s", error)
                with self._changed:
                    self.failures = self.failures | {slot: error}
            worker.kill()
            self._remove(worker)
            self._closed.wait(pause)
        self._clear_failure(slot)
        self._handles.pop(slot, None)

    def _start_worker(self, worker: WorkerHandle[S]) -> None:
        """Start it and add it to the pool. It starts again if the service changed meanwhile."""
        made_by = None
        while not self._closed.is_set():
            with self._replacing, self._changed:
                if made_by is self._make_service:
                    self.workers = [*self.workers, worker]
                    self._clear_failure(worker.slot)
                    log.info("The worker %s has joined", worker.slot)
                    return
            worker.start(made_by := self._make_service)

    def _remove(self, worker: WorkerHandle[S]) -> None:
        with self._changed:
            self.workers = [other for other in self.workers if other is not worker]
            self._changed.notify_all()

    def _clear_failure(self, slot: Slot) -> None:
        with self._changed:
            self.failures = {other: e for other, e in self.failures.items() if other != slot}
            self._changed.notify_all()

    def _stop(self) -> None:
        self._closed.set()
        for supervisor in self._supervisors.values():
            while supervisor.is_alive():
                for worker in list(self._handles.values()):
                    worker.kill()
                supervisor.join(0.1)
