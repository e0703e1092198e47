"""Looking through the event log: filters, pages and counts."""

import json
import math
import sqlite3
from dataclasses import dataclass

from stream_hoi.errors import InputError
from stream_hoi.results import LoggedEvent
from stream_hoi.server.events.database import LISTED
from stream_hoi.server.events.search import SearchText

# Each of these steps through an index from one value to the next, and reads no other row.
_CAMERAS = f"""
WITH RECURSIVE each (name) AS (
    SELECT min(camera) FROM events WHERE {LISTED}
    UNION ALL
    SELECT (SELECT min(camera) FROM events WHERE {LISTED} AND camera > name)
    FROM each WHERE name IS NOT NULL
)
SELECT name FROM each WHERE name IS NOT NULL
"""
_QUERIES = f"""
WITH RECURSIVE each (text) AS (
    SELECT min(query) FROM events WHERE {LISTED} AND camera = ?1
    UNION ALL
    SELECT (SELECT min(query) FROM events WHERE {LISTED} AND camera = ?1 AND query > text)
    FROM each WHERE text IS NOT NULL
)
SELECT query, actor, verb, object FROM each JOIN events ON id = (
    SELECT id FROM events WHERE {LISTED} AND camera = ?1 AND query = text
)
"""
_LONGEST = "SELECT max(ended - started) FROM events WHERE type = 'end'"
_OLDEST_OPEN = "SELECT min(started) FROM events INDEXED BY still_open WHERE seen IS NOT NULL"
_AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class EventFilter:
    """Which events are wanted. What is left empty admits all."""

    camera: str = ""
    phrase: str = ""
    """Words to look for. See `SearchText`."""
    since: float | None = None
    """An event is in the range if it was going on at any time in it. Seconds since 1970."""
    until: float | None = None
    query: str = ""
    """The exact text of the event's query."""

    def __post_init__(self) -> None:
        if any(time is not None and math.isnan(time) for time in (self.since, self.until)):
            raise InputError("A time is a number of seconds since 1970, and cannot be NaN.")
        if self.since is not None and self.until is not None and self.until < self.since:
            raise InputError("The range ends before it begins. Swap its two times.")


@dataclass(frozen=True)
class Page:
    """Some of the events that pass a filter, the latest start first."""

    events: list[LoggedEvent]
    """Each one's end, or its start while it is open."""
    total: int
    """How many pass the filter, on all pages."""
    next: str
    """The cursor of the page that follows. Empty on the last page."""


def cursor_after(event: LoggedEvent) -> str:
    """It stays good as events come, end and are pruned."""
    return f"{event.started!r}_{event.start_id}"


def stored_cameras(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute(_CAMERAS)]


def selection(db: sqlite3.Connection, wanted: EventFilter, cursor: str = "") -> tuple[str, list]:
    """The FROM and WHERE clauses of a filter, and their values. An index answers them alone."""
    index, tests = "listed_by_time", [LISTED]
    values: list[object] = []
    if wanted.camera or wanted.phrase or wanted.query:
        cameras = [wanted.camera] if wanted.camera else stored_cameras(db)
        index = "listed_by_query"
        tests += [f"camera {_AMONG}", f"query {_AMONG}"]
        values += [json.dumps(cameras), json.dumps(_queries(db, cameras, wanted))]
    latest = math.inf if wanted.until is None else wanted.until
    if cursor:
        started, start_id = _read_cursor(cursor)
        latest = min(latest, started)
        tests.append("(started < ? OR start_id < ?)")
        values += [started, start_id]
    tests.append("started <= ?")
    values.append(latest)
    if wanted.since is not None:
        tests += ["started >= ?", "coalesce(ended, 1e999) >= ?"]
        values += [_earliest_start(db, wanted.since), wanted.since]
    return f"FROM events INDEXED BY {index} WHERE {' AND '.join(tests)}", values


def _queries(db: sqlite3.Connection, cameras: list[str], wanted: EventFilter) -> list[str]:
    """Words are matched against the few distinct queries, and not against every event."""
    stored = {row for camera in cameras for row in db.execute(_QUERIES, [camera])}
    typed = SearchText(wanted.phrase)
    return [row[0] for row in stored if wanted.query in ("", row[0]) and typed.finds(*row)]


def _earliest_start(db: sqlite3.Connection, since: float) -> float:
    """No event that began before this can have been going on at `since`."""
    (longest,), (oldest_open,) = (db.execute(each).fetchone() for each in (_LONGEST, _OLDEST_OPEN))
    earliest = since - (longest or 0) - 1
    return earliest if oldest_open is None else min(earliest, oldest_open)


def _read_cursor(cursor: str) -> tuple[float, int]:
    started, _, start_id = cursor.partition("_")
    try:
        return float(started), int(start_id[:18])
    except ValueError:
        raise InputError(f"{cursor[:40]!r} is not the cursor of a page.") from None
