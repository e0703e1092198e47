"""Workers that make results up, so that two cores can load a front end as a large cluster would."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from stream_hoi import Event, FrameResult, Interaction
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.pipeline.marks import ModelIdentity
from stream_hoi.pipeline.options import Options
from stream_hoi.server.backends.base import ConnectionStatus, EngineInfo, JobResult
from stream_hoi.server.backends.ray.backend import ModelBundle, RayBackend
from stream_hoi.server.backends.ray.worker import JobService

SECONDS_AN_EVENT = 60
SNAPSHOT = os.urandom(80_000)


class ReplayBackend(RayBackend):
    """The real front end of the Ray backend, with workers that analyse nothing."""

    def __init__(self, address: str) -> None:
        super().__init__(address, partial(ModelBundle.of, None, None), Options())

    def _service_factory(self, bundle: ModelBundle) -> Callable[[], JobService]:
        return partial(JobService, _ReplayingBackend)


class _ReplayingBackend:
    engine = EngineInfo("Replay", ModelConfig.of(DEFAULT_MODEL), 1, ModelIdentity("", ""))
    problems = ()

    def check(self, _: Options) -> None:
        """Any phrase can be replayed."""

    def set_marks(self, _: object) -> None:
        """They change nothing here."""

    def open_camera(self, name: str, _: str, options: Options, *__: object) -> "_ReplayingJob":
        return _ReplayingJob(name, options.fps)


class _ReplayingJob:
    """Two interactions in every frame, and an event that lasts half of each minute."""

    status = ConnectionStatus("")

    def __init__(self, name: str, fps: float) -> None:
        self._name, self._fps, self._stopped = name, fps, threading.Event()
        self.stop = self.cancel = self._stopped.set

    def __iter__(self) -> Iterator[JobResult]:
        origin, half = time.time(), round(SECONDS_AN_EVENT * self._fps / 2)
        phase = random.Random(self._name).randrange(2 * half)
        for frame in count():
            if self._stopped.wait(origin + (at := frame / self._fps) - time.time()):
                return
            boxes = [[(at, n, 300.0, 400.0), (n, at, 100.0, 200.0)] for n in (1.0, 2.0)]
            found = tuple(Interaction("carry", "box", 0.8, *pair, 1, 2) for pair in boxes)
            turn, rest = divmod(frame + phase, half)
            kind, number = ("start", "end")[turn % 2], 1 + turn // 2
            events = () if rest else (Event(kind, number, "carry", "box", at, 1, 0.8),)
            snapshots = {event.id: SNAPSHOT for event in events if event.type == "start"}
            yield JobResult(
                FrameResult(self._name, frame, at, 1280, 720, found, events=events),
                origin,
                snapshots,
            )
