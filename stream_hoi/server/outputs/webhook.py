"""The webhook output."""

from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import WebhookSettings
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.server.links import Links
from stream_hoi.server.outputs.base import ATTEMPTS, Output, request


class Webhook(Output):
    """Posts each event to a URL as JSON."""

    def __init__(
        self, settings: WebhookSettings, dispatcher: EventDispatcher, links: Links
    ) -> None:
        self._url, self._links = str(settings.url), links
        self._headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        super().__init__(f"Webhook at {settings.url.host}", dispatcher)

    def deliver(self, event: LoggedEvent) -> None:
        request("POST", self._url, self._links.payload(event), self._headers, ATTEMPTS)
        self.set_problem("")
