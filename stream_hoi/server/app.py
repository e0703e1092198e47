"""A server's parts, put together."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from stream_hoi.pipeline.options import Options
from stream_hoi.server.backends.base import Backend
from stream_hoi.server.cameras.manager import CameraManager
from stream_hoi.server.config import Config
from stream_hoi.server.data_folder import damaged_files, locked_folder
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.server.events.log import EventLog
from stream_hoi.server.links import Links
from stream_hoi.server.marks.manager import MarkManager
from stream_hoi.server.outputs.base import Output
from stream_hoi.server.outputs.frigate import Frigate
from stream_hoi.server.outputs.mqtt import Mqtt
from stream_hoi.server.outputs.webhook import Webhook


class App:
    """A running server without its ports: its backend, event log, marks, cameras and outputs."""

    def __init__(
        self, config: Config, defaults: Options, make_backend: Callable[[], Backend]
    ) -> None:
        self.config, self.defaults = config, defaults
        with ExitStack() as stack:
            self.folder = stack.enter_context(locked_folder(config.data, config.port))
            self.event_log = stack.enter_context(closing(EventLog(self.folder, repair=True)))
            self.backend = stack.enter_context(closing(make_backend()))
            self.dispatcher = EventDispatcher(self.event_log, config.events)
            self.marks = MarkManager(self.folder, self.backend, self.event_log)
            stack.callback(self.marks.close)
            self.links = Links(self.folder, config.events)
            outputs = stack.enter_context(ExitStack())  # They close last, to pass on the last ends.
            stack.callback(self.dispatcher.close)
            self.cameras = CameraManager(
                config.all_cameras(), defaults, self.backend, self.dispatcher, self.folder
            )
            stack.callback(self.cameras.stop)
            self.outputs = [outputs.enter_context(closing(each)) for each in self._start_outputs()]
            self.dispatcher.start_maintenance()
            self.close = stack.pop_all().close

    def problems(self) -> list[str]:
        """What is wrong, apart from the connections of single cameras. It reads the disk."""
        return [
            *self.backend.problems,
            *filter(None, [self.dispatcher.problem, *(each.problem for each in self.outputs)]),
            *damaged_files(self.folder),
            *self.cameras.problems,
            *self.marks.problems,
        ]

    def _start_outputs(self) -> Iterator[Output]:
        if self.config.mqtt:
            yield Mqtt(self.config.mqtt, self.dispatcher, self.cameras, self.links)
        if self.config.frigate:
            yield Frigate(self.config.frigate, self.dispatcher)
        for settings in self.config.webhooks:
            yield Webhook(settings, self.dispatcher, self.links)
