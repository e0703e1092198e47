"""Other programs that are told about events."""

from collections.abc import Iterator
from typing import Protocol

from stream_hoi.server.config import Config
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs.frigate import Frigate
from stream_hoi.server.outputs.mqtt import Mqtt
from stream_hoi.server.outputs.webhook import Webhook


class Output(Protocol):
    problem: str

    def close(self) -> None:
        """Called once the journal is closed. It takes a moment at most."""


def start_outputs(config: Config, journal: Journal, fleet: Fleet) -> Iterator[Output]:
    if config.mqtt:
        yield Mqtt(config.mqtt, journal, fleet)
    if config.frigate:
        yield Frigate(config.frigate, journal, fleet)
    yield from (Webhook(settings, journal, fleet) for settings in config.webhooks)
