"""Everything that a running server is, apart from how it is reached."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout

from stream_hoi.errors import ServerError
from stream_hoi.files import data_folder
from stream_hoi.pipeline.options import Options
from stream_hoi.server.config import Config
from stream_hoi.server.crew import Crew
from stream_hoi.server.eventlog import EventLog
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs import start_outputs


class Station:
    def __init__(self, config: Config, defaults: Options, hire: Callable[[], Crew]) -> None:
        self.config, self.defaults = config, defaults
        with ExitStack() as stack:
            self.folder = _claim_folder(config, stack)
            events = stack.enter_context(closing(EventLog(self.folder)))
            self.crew = stack.enter_context(closing(hire()))
            self.journal = Journal(events, config.events)
            outputs = stack.enter_context(ExitStack())  # They close last, to pass on the last ends.
            stack.callback(self.journal.close)
            self.fleet = Fleet(config.all_cameras(), defaults, self.crew, self.journal, self.folder)
            stack.callback(self.fleet.stop)
            started = start_outputs(config, self.journal, self.fleet)
            self.outputs = [outputs.enter_context(closing(output)) for output in started]
            self.close = stack.pop_all().close

    def problems(self) -> list[str]:
        """What is wrong, apart from single cameras."""
        others = (part.problem for part in (self.journal, *self.outputs))
        return [*self.crew.problems, *filter(None, others)]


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
