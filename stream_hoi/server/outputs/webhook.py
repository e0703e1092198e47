"""Posts each event as JSON."""

from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import WebhookSettings
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs.relay import Relay, send


class Webhook(Relay):
    def __init__(self, settings: WebhookSettings, journal: Journal, fleet: Fleet) -> None:
        self._url = str(settings.url)
        self._headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        super().__init__(f"Webhook at {settings.url.host}", journal, fleet)

    def deliver(self, event: LoggedEvent) -> None:
        send("POST", self._url, event.to_json(), self._headers)
        self.report("")
