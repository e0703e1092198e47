"""`stream-hoi events`."""

import re
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError
from stream_hoi.event_table import EventRow, EventTable
from stream_hoi.progress import console
from stream_hoi.results import LoggedEvent, label

if TYPE_CHECKING:
    from stream_hoi import Client
    from stream_hoi.server.events.log import EventLog

WHEN = "A local time such as '2027-03-01 14:00', 14:00 or yesterday, or how long ago: 90s, 2h, 7d."

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_SHOWN, _MOST = 100, 1_000_000


def events(
    camera: Annotated[str, Option(help="Only this camera's.")] = "",
    phrase: Annotated[str, Option("--phrase", "-q", help="Words that it must hold.")] = "",
    query: Annotated[str, Option(help="Only those of the query with exactly this text.")] = "",
    since: Annotated[str | None, Option(metavar="WHEN", help=WHEN)] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="A day stands for its start.")] = None,
    limit: Annotated[
        int | None,
        Option(min=1, max=_MOST, metavar="N", help=f"By default {_SHOWN}, or all with --output."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv or a .jsonl.")
    ] = None,
    snapshots: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save their pictures here.")
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save their clips here, each with its boxes.")
    ] = None,
    data: common.DataOption = None,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Ask a server instead of reading its folder.")
    ] = None,
) -> None:
    """Search the event log, newest first. Prints JSON Lines unless on a terminal."""
    from stream_hoi.files import data_folder
    from stream_hoi.server.config import DEFAULT_PORT
    from stream_hoi.server.events.history import EventFilter
    from stream_hoi.settings import shown

    if output and output.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell what to write to {output}. End its name in .csv or .jsonl.")
    wanted = EventFilter(camera, phrase, read_time(since), read_time(until), query)
    data, limit = data or data_folder(DEFAULT_PORT), limit or (_MOST if output else _SHOWN)
    with closing(_open(data, server)) as log:
        found = log.search(camera, phrase, wanted.since, wanted.until, limit, query)
        pictures = _save_snapshots(log, found, snapshots) if snapshots else {}
        videos = _save_clips(log, found, clips) if clips else {}
        if output and output.suffix.lower() == ".csv":
            _write_table(output, found, videos, pictures, _verdicts(log, data))
        elif output:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text("".join(f"{event.to_json()}\n" for event in found), "utf-8")
        else:
            for event in found:
                print(_line(event) if sys.stdout.isatty() else event.to_json())
        if len(found) == limit and (total := log.page(wanted, 1).total) > limit:
            console.print(f"These are the newest {limit:,} of {total:,}. Raise --limit for more.")
        if camera and not found and not log.page(EventFilter(camera), 1).total:
            console.print(f"The log has no event at all from a camera named {shown(camera)!r}.")
    if clips and len(videos) < len(found):
        console.print(f"{len(found) - len(videos):,} of these {len(found):,} have no clip.")
    if not found and sys.stdout.isatty():
        print("No events.")


def read_time(text: str | None) -> float | None:
    """Seconds since 1970."""
    if text is None:
        return None
    plain = text.strip().lower()
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])(?: ago)?", plain):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    if clock := re.fullmatch(r"(\d\d?)(:\d\d(?::\d\d)?)", plain):
        plain = f"today {clock[1]:0>2}{clock[2]}"
    for word, days in _DAYS_AGO.items():
        plain = plain.replace(word, str(date.today() - timedelta(days)))
    try:
        return datetime.fromisoformat(plain.upper()).timestamp()
    except ValueError:
        raise InputError(f"Cannot read {text!r} as a time. {WHEN}") from None


def _open(data: Path, server: str | None) -> "Client | EventLog":
    from stream_hoi import Client
    from stream_hoi.server.data_folder import EVENTS_FILE
    from stream_hoi.server.events.log import EventLog

    if server:
        return Client(server)
    if not (data / EVENTS_FILE).exists():
        raise InputError(
            f"{data} has no event log. Give the server's --data, or its --server address."
        )
    return EventLog(data)


def _save_snapshots(
    log: "Client | EventLog", found: Iterable[LoggedEvent], folder: Path
) -> dict[int, str]:
    """The files, by each event's start's id."""
    folder.mkdir(parents=True, exist_ok=True)
    saved = {}
    for event in found:
        with suppress(InputError):  # A server's way to say that there is none.
            if jpeg := log.snapshot(event.start_id):
                (file := folder / f"{event.start_id}.jpg").write_bytes(jpeg)
                saved[event.start_id] = str(file)
    return saved


def _save_clips(
    log: "Client | EventLog", found: Iterable[LoggedEvent], folder: Path
) -> dict[int, str]:
    folder.mkdir(parents=True, exist_ok=True)
    saved = {}
    for event in found:
        with suppress(InputError):
            if clip := log.clip(event.start_id):
                (file := folder / f"{event.start_id}.mp4").write_bytes(clip.video)
                file.with_suffix(".json").write_text(clip.overlay_json(), "utf-8")
                saved[event.start_id] = str(file)
    return saved


def _verdicts(log: "Client | EventLog", data: Path) -> dict[int, str]:
    from stream_hoi import Client
    from stream_hoi.server.marks.store import MarkStore

    if isinstance(log, Client):
        return {mark.event: mark.verdict for mark in log.marks() if mark.event}
    return {mark.event: mark.verdict for mark in MarkStore(data).marks.values() if mark.event}


def _write_table(
    file: Path,
    found: Iterable[LoggedEvent],
    clips: dict[int, str],
    snapshots: dict[int, str],
    verdicts: dict[int, str],
) -> None:
    def row(event: LoggedEvent) -> EventRow:
        number, start = event.start_id, datetime.fromtimestamp(event.started)
        end = None if event.ended is None else datetime.fromtimestamp(event.ended)
        facts = event.camera, event.query, start, end, event.duration, event.score, event.track
        kept = (each.get(number, "") for each in (clips, snapshots, verdicts))
        return EventRow(*facts, number, *kept)

    with closing(EventTable(file)) as table:
        table.add(map(row, found))


def _line(event: LoggedEvent) -> str:
    lasted = "going on" if event.duration is None else f"{event.duration:.1f} s"
    began = datetime.fromtimestamp(event.started)
    facts = (
        f"{began:%Y-%m-%d %H:%M:%S}",
        event.camera,
        label(event.query),
        f"{event.score:.2f}",
        lasted,
    )
    return "  ".join([f"{event.start_id:>6}", *facts])
