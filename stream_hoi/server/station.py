"""Everything that a running server is, apart from how it is reached."""

import logging
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from stream_hoi.engine.engine import Engine
from stream_hoi.errors import EngineError, ServerError
from stream_hoi.files import data_folder
from stream_hoi.pipeline.analyser import Analyser, run_together
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.server.config import Config
from stream_hoi.server.eventlog import EventLog
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs import start_outputs
from stream_hoi.video.feed import Raw
from stream_hoi.video.frame import Frame

log = logging.getLogger(__name__)


class Station:
    def __init__(self, config: Config, defaults: Options, load: Callable[[], Engine]) -> None:
        self.config, self.defaults = config, defaults
        self._load = load
        self._reloading = threading.Lock()
        with ExitStack() as stack:
            self.folder = _claim_folder(config, stack)
            events = stack.enter_context(closing(EventLog(self.folder)))
            self.scheduler = stack.enter_context(closing(Scheduler(self._tried_engine())))
            self.journal = Journal(events, config.events)
            outputs = stack.enter_context(ExitStack())  # They close last, to pass on the last ends.
            stack.callback(self.journal.close)
            cameras = config.all_cameras()
            self.fleet = Fleet(cameras, defaults, self.scheduler, self.journal, self.folder)
            stack.callback(self.fleet.stop)
            started = start_outputs(config, self.journal, self.fleet)
            self.outputs = [outputs.enter_context(closing(output)) for output in started]
            self.close = stack.pop_all().close

    def problems(self) -> list[str]:
        """What is wrong, apart from single cameras."""
        own = self.scheduler.problem, self.journal.problem
        return [*filter(None, [*own, *(output.problem for output in self.outputs)])]

    def reload(self) -> None:
        """Load the model again and move every stream to it. A bad one leaves the old one going."""
        with self._reloading:
            self.scheduler.swap(self._tried_engine())

    def _tried_engine(self) -> Engine:
        engine = self._load()
        engine.encoder.warm_up()
        blank = Frame(0, 0, Raw("gray", 640, 360, bytes(640 * 360)).picture())
        (found,) = run_together(
            engine, [Analyser().analyse(blank, Brief.of(engine, self.defaults))]
        )
        if not np.isfinite(found.scores).all():
            raise EngineError("The model's scores are not numbers. Train it again.")
        log.info("Engine: %s", engine.description)
        return engine


def _claim_folder(config: Config, stack: ExitStack) -> Path:
    """A server on any free port has no name to keep its data under, so that is temporary."""
    if not config.data and not config.port:
        return Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder = config.data or data_folder(config.port)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / "lock", timeout=0, thread_local=False))
    except Timeout:
        raise ServerError(
            f"Another server is using {folder}. Give another --port or --data."
        ) from None
    return folder
