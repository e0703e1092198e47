"""Events on disk, in SQLite."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

from stream_hoi import english
from stream_hoi.errors import ServerError
from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import Retention

FILE = "events.sqlite"
FORMAT = 1

_COLUMNS = ", ".join(field.name for field in fields(LoggedEvent) if field.name != "stored")
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    start_id INTEGER NOT NULL,
    camera TEXT NOT NULL, actor TEXT NOT NULL, verb TEXT NOT NULL, object TEXT NOT NULL,
    track INTEGER NOT NULL,
    score REAL NOT NULL,
    started REAL NOT NULL,
    ended REAL,
    words TEXT NOT NULL,  -- what a search matches
    seen REAL,            -- while a start is open: when the server last knew it to be
    link TEXT             -- the same event's id in Frigate, until it is ended there
);
CREATE TABLE snapshots (id INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE, jpeg BLOB);
CREATE INDEX by_start ON events (start_id);
CREATE INDEX by_time ON events (started);
CREATE INDEX still_open ON events (seen) WHERE seen IS NOT NULL;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


class EventLog:
    """A row for each start and each end, in the order they were announced. Thread-safe.

    Writing raises sqlite3.Error if the disk is full, and returns only once the row is on it.
    """

    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(folder / FILE, check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise ServerError(f"{folder / FILE} is in format {found}. Upgrade stream-hoi.")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
            self._db.executescript("" if found else _SCHEMA)
        except sqlite3.Error as error:
            raise ServerError(f"Cannot open {folder / FILE}: {error}.") from error

    def add(self, event: LoggedEvent, snapshot: bytes | None = None) -> LoggedEvent:
        """Store a start or an end, and return it with its id."""
        words = _words(f"{event.actor} {event.verb} {event.object}")
        values = None, *astuple(event)[1:-1], f" {' '.join(words)} "
        with self._transaction() as db:
            insert = (
                f"INSERT INTO events ({_COLUMNS}, words) VALUES ({','.join('?' * len(values))})"
            )
            number = db.execute(insert, values).lastrowid or 0
            if event.type == "start":
                db.execute(
                    "UPDATE events SET start_id = id, seen = ? WHERE id = ?", (time.time(), number)
                )
                db.execute("INSERT INTO snapshots VALUES (?, ?)", (number, snapshot))
            else:
                db.execute("UPDATE events SET seen = NULL WHERE id = ?", (event.start_id,))
        start = number if event.type == "start" else event.start_id
        return replace(event, id=number, start_id=start, stored=True)

    def mark_seen(self, start_ids: list[int]) -> None:
        with self._transaction() as db:
            db.executemany(
                "UPDATE events SET seen = ? WHERE id = ?", ((time.time(), i) for i in start_ids)
            )

    def unended(self) -> list[LoggedEvent]:
        """The ends that a server which was killed did not get to store."""
        columns = _COLUMNS.replace("ended", "seen").replace("type", "'end'")
        return self._events(f"SELECT {columns} FROM events WHERE seen IS NOT NULL ORDER BY id")

    def last_id(self) -> int:
        return self._rows("SELECT coalesce(max(id), 0) FROM events")[0][0]

    def after(self, number: int, limit: int) -> list[LoggedEvent]:
        return self._events(
            f"SELECT {_COLUMNS} FROM events WHERE id > ? ORDER BY id LIMIT ?", number, limit
        )

    def search(
        self,
        camera: str = "",
        phrase: str = "",
        since: float | None = None,
        until: float | None = None,
        limit: int = 100,
    ) -> list[LoggedEvent]:
        """The newest events that were going on in that time: each one's end, or else its start."""
        tests: dict[str, object] = {
            "camera = ?": camera or None,
            "started <= ?": until,
            "coalesce(ended, 1e99) >= ?": since,
        }
        given = [(test, value) for test, value in tests.items() if value is not None]
        given += [("instr(words, ?)", f" {word} ") for word in _words(phrase)]
        where = " AND ".join(["(type = 'end' OR seen IS NOT NULL)", *(test for test, _ in given)])
        select = f"SELECT {_COLUMNS} FROM events WHERE {where} ORDER BY started DESC LIMIT ?"
        return self._events(select, *(value for _, value in given), limit)

    def snapshot(self, start_id: int) -> bytes | None:
        rows = self._rows("SELECT jpeg FROM snapshots WHERE id = ?", start_id)
        return rows[0][0] if rows else None

    def link(self, start_id: int) -> str | None:
        rows = self._rows("SELECT link FROM events WHERE id = ?", start_id)
        return rows[0][0] if rows else None

    def set_link(self, start_id: int, link: str | None) -> None:
        with self._transaction() as db:
            db.execute("UPDATE events SET link = ? WHERE id = ?", (link, start_id))

    def prune(self, retention: Retention) -> None:
        """Delete ended events that are too old, and then the oldest until the log fits its size."""
        ends = "SELECT id, start_id FROM events WHERE type = 'end'"
        cutoff = time.time() - retention.days * 86_400
        self._delete(self._rows(f"{ends} AND started < ? AND ended < ?", cutoff, cutoff))
        while self._rows(_BYTES_IN_USE)[0][0] > retention.megabytes * 1e6:
            if not (oldest := self._rows(f"{ends} ORDER BY id LIMIT 4")):
                break
            self._delete(oldest)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _delete(self, pairs: list[Any]) -> None:
        with self._transaction() as db:
            db.executemany("DELETE FROM events WHERE id IN (?, ?)", pairs)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def _rows(self, select: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(select, values).fetchall()

    def _events(self, select: str, *values: object) -> list[LoggedEvent]:
        return [LoggedEvent(*row) for row in self._rows(select, *values)]


def _words(phrase: str) -> list[str]:
    """`A man riding bikes` and `person ride bike` give the same."""
    words = set(english.words_of(phrase)) - english.DETERMINERS - english.AUXILIARIES
    plain = (english.singular(english.infinitive(word)) for word in words)
    return sorted("person" if word in english.PEOPLE else word for word in plain)
