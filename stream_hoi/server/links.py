"""Links that open one event's snapshot and clip, without the server's token."""

import hmac
import json
import secrets
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from stream_hoi.files import staged
from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import Retention
from stream_hoi.server.data_folder import LINK_KEY_FILE

PREFIX = "/shared"

_KEY_BYTES = 32


class Links:
    """Signs and checks them, with a key of the data folder's. A new key voids all earlier links."""

    def __init__(self, folder: Path, retention: Retention) -> None:
        self.base = str(retention.link_base or "").rstrip("/")
        """The page's address. Unless it is configured, it is set once the page is served."""
        self._has_clips = retention.clips
        self._key = _key(folder / LINK_KEY_FILE)

    def payload(self, event: LoggedEvent) -> str:
        """The JSON that an output sends: the event, and its links or null."""
        links: dict[str, str | None] = {"snapshot_url": None, "clip_url": None}
        if event.start_id:
            url = f"{self.base}{PREFIX}/{event.start_id}/{self._signature(event)}"
            links["snapshot_url"] = f"{url}/snapshot.jpg"
            links["clip_url"] = f"{url}/clip.mp4" if self._has_clips else None
        return json.dumps(asdict(event) | links)

    def admits(self, event: LoggedEvent, signature: str) -> bool:
        return hmac.compare_digest(signature.encode(), self._signature(event).encode())

    def _signature(self, event: LoggedEvent) -> str:
        """Its time is signed too, since ids begin again if the log is deleted."""
        signed = f"{event.start_id} {event.started:.3f}".encode()
        return hmac.digest(self._key, signed, "sha256")[:16].hex()


def _key(file: Path) -> bytes:
    """On a full disk a new one is not kept, and its links last until the server stops."""
    if file.exists() and len(key := file.read_bytes()) == _KEY_BYTES:
        return key
    key = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError), staged(file) as new:
        new.touch(0o600)
        new.write_bytes(key)
    return key
