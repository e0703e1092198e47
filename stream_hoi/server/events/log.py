"""The event log: storing, searching and pruning events."""

import sqlite3
import time
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from stream_hoi.pipeline.samples import Sample
from stream_hoi.results import Clip, LoggedEvent
from stream_hoi.server.config import Retention
from stream_hoi.server.data_folder import EVENTS_FILE
from stream_hoi.server.errors import NotFound
from stream_hoi.server.events.database import LISTED, Database
from stream_hoi.server.events.history import (
    EventFilter,
    Page,
    cursor_after,
    selection,
    stored_cameras,
)
from stream_hoi.server.marks.records import StoredSample

_FIELDS = [field.name for field in fields(LoggedEvent) if field.name != "stored"]
"""Each is a column, so a new field takes a migration and nothing else."""

_SELECT = f"SELECT {', '.join(_FIELDS)} FROM events"
_ENDS = "SELECT id, start_id FROM events WHERE type = 'end'"
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_CLIP = TypeAdapter(Clip)
_PRUNED_AT_ONCE = 200
_CLIPS_PRUNED_AT_ONCE = 8
_CLIPS_SHARE = 0.5  # Of a full log. A clip takes the room of some fifty events without one.

MAX_ID = 2**62
"""Above any id, and within SQLite's integers."""


@dataclass(frozen=True)
class Attachments:
    """What an event keeps beside its rows."""

    snapshot: bytes | None = None
    sample: Sample | None = None
    clip: Clip | None = None
    """Its `start` is in seconds since 1970."""


class EventLog:
    """The stored events: a row for each start and each end, in the order they were announced.

    It is thread-safe. Every method blocks, so keep it off the asyncio loop, and raises
    StorageError if the disk fails. A write returns only once it is on the disk.
    """

    def __init__(self, folder: Path, *, repair: bool = False) -> None:
        """`repair` is for the server that owns the folder. See `Database`."""
        self.database = Database(folder / EVENTS_FILE, repair)

    @property
    def last_id(self) -> int:
        """The highest id so far. It is kept in memory."""
        return self.database.last_id

    def add(
        self,
        event: LoggedEvent,
        attachments: Attachments | None = None,
        from_upload: bool = False,
    ) -> LoggedEvent:
        """Store a start or an end, and return it with its id."""
        row = {name: getattr(event, name) for name in _FIELDS}
        row |= {"id": None, "words": "", "from_upload": from_upload}

        def insert(db: sqlite3.Connection) -> int:
            into = f"INTO events ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            number = db.execute(f"INSERT {into}", list(row.values())).lastrowid or 0
            if event.type == "start":
                db.execute(
                    "UPDATE events SET start_id = id, seen = ? WHERE id = ?", (time.time(), number)
                )
                _attach(db, number, attachments or Attachments())
            else:
                db.execute("UPDATE events SET seen = NULL WHERE id = ?", (event.start_id,))
            return number

        number = self.database.transaction(insert)
        start_id = number if event.type == "start" else event.start_id
        return replace(event, id=number, start_id=start_id, stored=True)

    def attach(self, start_id: int, attachments: Attachments) -> None:
        """Add to an event, or replace what it has. Nothing happens if it has been pruned."""
        self.database.transaction(lambda db: _attach(db, start_id, attachments))

    def mark_seen(self, start_ids: list[int]) -> None:
        """Note that these events are still open."""
        rows = [(time.time(), number) for number in start_ids]
        self.database.transaction(
            lambda db: db.executemany("UPDATE events SET seen = ? WHERE id = ?", rows)
        )

    def unended(self) -> list[tuple[LoggedEvent, bool]]:
        """An end for each open start, timed when it was last seen, and its `from_upload`."""
        select = f"SELECT seen, from_upload, {', '.join(_FIELDS)} FROM events"
        rows = self._rows(f"{select} INDEXED BY still_open WHERE seen IS NOT NULL ORDER BY id")
        return [
            (replace(_event(row), type="end", ended=seen), bool(from_upload))
            for seen, from_upload, *row in rows
        ]

    def after(self, number: int, limit: int, uploads: bool = True) -> list[LoggedEvent]:
        """The next rows after an id, with or without those of uploaded videos."""
        where = "id > ?" if uploads else "id > ? AND NOT from_upload"
        return self._events(f"{_SELECT} WHERE {where} ORDER BY id LIMIT ?", number, limit)

    def search(
        self,
        camera: str = "",
        phrase: str = "",
        since: float | None = None,
        until: float | None = None,
        limit: int = 100,
        query: str = "",
    ) -> list[LoggedEvent]:
        """The newest events that were going on in that time: each one's end, or else its start.

        `phrase` is words that an event must all hold, and `query` is its query's exact text.
        """
        return self.listed(EventFilter(camera, phrase, since, until, query), limit)

    def page(self, wanted: EventFilter, limit: int = 100, cursor: str = "") -> Page:
        """The first page of the events that pass a filter, or the one that a cursor names."""
        found = self.listed(wanted, limit + 1, cursor)
        following = cursor_after(found[limit - 1]) if len(found) > limit else ""
        return Page(found[:limit], self.count(wanted), following)

    def listed(self, wanted: EventFilter, limit: int, cursor: str = "") -> list[LoggedEvent]:
        """A page's events, without their count."""

        def newest(db: sqlite3.Connection) -> list[Any]:
            rows, values = selection(db, wanted, cursor)
            order = "ORDER BY started DESC, start_id DESC"
            select = f"{_SELECT} WHERE id IN (SELECT id {rows} {order} LIMIT ?) {order}"
            return db.execute(select, [*values, limit]).fetchall()

        return list(map(_event, self.database.transaction(newest)))

    def count(self, wanted: EventFilter) -> int:
        def counted(db: sqlite3.Connection) -> int:
            rows, values = selection(db, wanted)
            return db.execute(f"SELECT count(*) {rows}", values).fetchone()[0]

        return self.database.transaction(counted)

    def cameras(self) -> list[str]:
        """The names of those that have stored events, removed ones too."""
        return self.database.transaction(stored_cameras)

    def event(self, number: int) -> LoggedEvent:
        """The event with this start or end: its end, or its start while it is open."""
        start = "(SELECT start_id FROM events WHERE id = ?1)"
        where = f"{LISTED} AND (id = ?1 OR start_id = nullif({start}, 0))"
        if found := self._events(f"{_SELECT} WHERE {where}", min(number, MAX_ID)):
            return found[0]
        raise NotFound(f"There is no event {number}. It may have been pruned.")

    def snapshot(self, start_id: int) -> bytes | None:
        rows = self._rows("SELECT jpeg FROM snapshots WHERE id = ?", start_id)
        return rows[0][0] if rows else None

    def sample(self, start_id: int) -> Sample | None:
        rows = self._rows("SELECT record, jpeg FROM samples WHERE id = ?", start_id)
        return StoredSample.model_validate_json(rows[0][0]).sample(rows[0][1]) if rows else None

    def clip(self, start_id: int) -> Clip | None:
        """Its `start` is in seconds since 1970."""
        rows = self._rows("SELECT record, mp4 FROM clips WHERE id = ?", start_id)
        return replace(_CLIP.validate_json(rows[0][0]), video=rows[0][1]) if rows else None

    def clip_overlay(self, start_id: int) -> Clip | None:
        """`clip`, with an empty `video`."""
        rows = self._rows("SELECT record FROM clips WHERE id = ?", start_id)
        return _CLIP.validate_json(rows[0][0]) if rows else None

    def frigate_ids(self) -> dict[int, str]:
        """Frigate's id of each event that is still open there, by our start's id."""
        return dict(self._rows("SELECT id, link FROM events WHERE link IS NOT NULL"))

    def set_frigate_id(self, start_id: int, frigate_id: str | None) -> None:
        self.database.transaction(
            lambda db: db.execute("UPDATE events SET link = ? WHERE id = ?", (frigate_id, start_id))
        )

    def end_of(self, start_id: int) -> LoggedEvent | None:
        ends = self._events(f"{_SELECT} WHERE start_id = ? AND type = 'end'", start_id)
        return ends[0] if ends else None

    def prune(self, retention: Retention) -> bool:
        """Delete one batch of ended events: the expired, or else the oldest if the log is too big.

        Old clips go before their events do. Returns whether anything was deleted. Batches are
        small, so that other calls get their turn.
        """
        cutoff = time.time() - retention.days * 86_400

        def delete(db: sqlite3.Connection, condition: str, *values: float) -> int:
            pairs = db.execute(f"{_ENDS} {condition}", values).fetchall()
            db.executemany("DELETE FROM events WHERE id IN (?, ?)", pairs)
            return len(pairs)

        def batch(db: sqlite3.Connection) -> bool:
            count = delete(db, "AND started < ?1 AND ended < ?1 LIMIT ?2", cutoff, _PRUNED_AT_ONCE)
            if _prune_clips(db, retention.megabytes * 1e6):
                return True
            while count < _PRUNED_AT_ONCE:
                if db.execute(_BYTES_IN_USE).fetchone()[0] <= retention.megabytes * 1e6:
                    break
                if not (deleted := delete(db, "ORDER BY id LIMIT 4")):
                    break
                count += deleted
            return count > 0

        return self.database.transaction(batch)

    def close(self) -> None:
        self.database.close()

    def _rows(self, select: str, *values: object) -> list[Any]:
        return self.database.transaction(lambda db: db.execute(select, values).fetchall())

    def _events(self, select: str, *values: object) -> list[LoggedEvent]:
        return [_event(row) for row in self._rows(select, *values)]


def _attach(db: sqlite3.Connection, start_id: int, new: Attachments) -> None:
    def put(table: str, *values: object) -> None:
        row = f"SELECT id, {', '.join('?' * len(values))} FROM events WHERE id = ?"
        db.execute(f"INSERT OR REPLACE INTO {table} {row}", (*values, start_id))

    if new.snapshot:
        put("snapshots", new.snapshot)
    if new.sample:
        put("samples", StoredSample.of(new.sample).model_dump_json(), new.sample.picture)
    if new.clip:
        put("clips", _CLIP.dump_json(replace(new.clip, video=b"")).decode(), new.clip.video)


def _prune_clips(db: sqlite3.Connection, limit: float) -> bool:
    """Delete some of the oldest clips, if the log is too big and they take over their share."""
    if (excess := db.execute(_BYTES_IN_USE).fetchone()[0] - limit) <= 0:
        return False
    sizes = db.execute("SELECT id, length(mp4) FROM clips ORDER BY id").fetchall()
    excess = min(excess, sum(size for _, size in sizes) - _CLIPS_SHARE * limit)
    has_excess = excess > 0
    for number, size in sizes[:_CLIPS_PRUNED_AT_ONCE]:
        if excess > 0:
            db.execute("DELETE FROM clips WHERE id = ?", (number,))
        excess -= size
    return has_excess


def _event(row: Any) -> LoggedEvent:
    return LoggedEvent(**dict(zip(_FIELDS, row, strict=True)))
