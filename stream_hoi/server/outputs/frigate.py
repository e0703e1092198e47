"""Opens and closes Frigate's manual events, so that it keeps the recording of each of ours."""

import json
import re
import sqlite3
from contextlib import suppress
from urllib.parse import quote

from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import FrigateSettings
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs.relay import Relay, send


class Frigate(Relay):
    """Frigate's id of an open event is kept in the log too, so it can be ended after a crash."""

    def __init__(self, settings: FrigateSettings, journal: Journal, fleet: Fleet) -> None:
        self._api = f"{str(settings.url).rstrip('/')}/api/events"
        self._cameras, self._log = settings.cameras, journal.log
        self._links: dict[tuple[str, str, int, float], str] = {}
        super().__init__("Frigate", journal, fleet)

    def deliver(self, event: LoggedEvent) -> None:
        if event.camera not in self._cameras:
            return
        key = event.camera, event.phrase, event.track, event.started
        if event.type == "start":
            label = re.sub(r"\W+", "_", event.phrase)
            url = f"{self._api}/{quote(event.camera, safe='')}/{quote(label)}/create"
            body = json.dumps({"duration": None, "score": event.score})
            self._links[key] = json.loads(send("POST", url, body))["event_id"]
            self._keep(event, self._links[key])
        elif link := self._links.pop(key, None) or self._log.link(event.start_id):
            send("PUT", f"{self._api}/{quote(link, safe='')}/end", json.dumps({"end_time": None}))
            self._keep(event, None)
        self.report("")

    def _keep(self, event: LoggedEvent, link: str | None) -> None:
        with suppress(sqlite3.Error):  # The journal reports a full disk.
            self._log.set_link(event.start_id, link)
