"""`stream-hoi events`."""

import re
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError
from stream_hoi.results import LoggedEvent, label

if TYPE_CHECKING:
    from stream_hoi import Client
    from stream_hoi.server.events.log import EventLog

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_WHEN = "A local time such as '2027-03-01 14:00', or how long ago: 90s, 15m, 2h, 7d."


def events(
    camera: Annotated[str, Option(help="Only this camera's.")] = "",
    phrase: Annotated[str, Option("--phrase", "-q", help="Words that it must hold.")] = "",
    query: Annotated[str, Option(help="Only those of the query with exactly this text.")] = "",
    since: Annotated[str | None, Option(help=_WHEN)] = None,
    until: Annotated[str | None, Option(help=_WHEN)] = None,
    limit: Annotated[int, Option(min=1, max=1_000_000, help="The most to show.")] = 100,
    snapshots: Annotated[Path | None, Option(help="Save their pictures in this folder.")] = None,
    data: common.DataOption = None,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Ask a server instead of reading its folder.")
    ] = None,
) -> None:
    """Search the event log, newest first. Prints JSON Lines unless on a terminal."""
    span = _moment(since), _moment(until)
    with closing(_open(data, server)) as log:
        found = log.search(camera, phrase, *span, limit, query)
        for event in found:
            print(_line(event) if sys.stdout.isatty() else event.to_json())
        if snapshots:
            _save(log, found, snapshots)
    if not found and sys.stdout.isatty():
        print("No events.")


def _open(data: Path | None, server: str | None) -> "Client | EventLog":
    from stream_hoi import Client
    from stream_hoi.files import data_folder
    from stream_hoi.server.config import DEFAULT_PORT
    from stream_hoi.server.data_folder import EVENTS_FILE
    from stream_hoi.server.events.log import EventLog

    if server:
        return Client(server)
    if not ((folder := data or data_folder(DEFAULT_PORT)) / EVENTS_FILE).exists():
        raise InputError(
            f"{folder} has no event log. Give the server's --data, or its --server address."
        )
    return EventLog(folder)


def _save(log: "Client | EventLog", found: Iterable[LoggedEvent], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in (event.start_id for event in found if event.start_id):
        (folder / f"{number}.jpg").write_bytes(log.snapshot(number) or b"")


def _moment(text: str | None) -> float | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text.strip().lower()):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        raise InputError(f"Cannot read {text!r} as a time. {_WHEN}") from None


def _line(event: LoggedEvent) -> str:
    lasted = "going on" if event.ended is None else f"{event.ended - event.started:.1f} s"
    began = datetime.fromtimestamp(event.started)
    facts = (
        f"{began:%Y-%m-%d %H:%M:%S}",
        event.camera,
        label(event.query),
        f"{event.score:.2f}",
        lasted,
    )
    return "  ".join([f"{event.start_id:>6}", *facts])
