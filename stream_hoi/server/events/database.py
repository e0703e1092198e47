"""The event log's SQLite file: its schema, its migrations, and recovery from damage."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from stream_hoi.errors import ServerError
from stream_hoi.server.data_folder import set_aside

LISTED = "(type = 'end' OR seen IS NOT NULL)"
"""The one row that stands for each event: its end, or its start while it is open."""

_FILL_QUERY = """UPDATE events
SET query = CASE object WHEN '' THEN actor || ':' || verb ELSE verb || ':' || object END"""

MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            type TEXT NOT NULL,
            start_id INTEGER NOT NULL,
            camera TEXT NOT NULL, actor TEXT NOT NULL, verb TEXT NOT NULL, object TEXT NOT NULL,
            track INTEGER NOT NULL,
            score REAL NOT NULL,
            started REAL NOT NULL,
            ended REAL,
            words TEXT NOT NULL,  -- unused from format 4 on
            seen REAL,            -- while a start is open: when the server last knew it to be
            link TEXT             -- the same event's id in Frigate, until it is ended there
        )""",
        """CREATE TABLE snapshots (
            id INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE, jpeg BLOB
        )""",
        "CREATE INDEX by_start ON events (start_id)",
        "CREATE INDEX by_time ON events (started)",
        "CREATE INDEX still_open ON events (seen) WHERE seen IS NOT NULL",
    ),
    (
        "ALTER TABLE events ADD COLUMN from_upload INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX open_in_frigate ON events (id) WHERE link IS NOT NULL",
    ),
    ("ALTER TABLE events ADD COLUMN query TEXT NOT NULL DEFAULT ''",),
    (
        f"{_FILL_QUERY} WHERE query = ''",
        f"""CREATE TRIGGER salvaged_query AFTER INSERT ON events WHEN new.query = ''
            BEGIN {_FILL_QUERY} WHERE id = new.id; END""",
        f"""CREATE INDEX listed_by_time
            ON events (started, start_id, ended, type, seen) WHERE {LISTED}""",
        f"""CREATE INDEX listed_by_query
            ON events (camera, query, started, start_id, ended, type, seen) WHERE {LISTED}""",
        "CREATE INDEX by_duration ON events (ended - started) WHERE type = 'end'",
    ),
    (
        """CREATE TABLE samples (
            id INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
            record TEXT NOT NULL, jpeg BLOB NOT NULL
        )""",
        """CREATE TABLE clips (
            id INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
            record TEXT NOT NULL, mp4 BLOB NOT NULL
        )""",
    ),
]
"""Entry n takes a file from format n to n + 1, and a new file is in format 0. Only append.

A new column needs a default, which also serves for rows copied out of an older, damaged file.
"""

_ATTACHMENTS = ("snapshots", "samples", "clips")  # Tables with a row for an event's start.
_COPIED_AT_ONCE = 50
_PROBES = 1000  # Ids tried one by one past a damaged page, before the steps begin to double.
_HAS_END = """
EXISTS (SELECT 1 FROM events AS other WHERE other.start_id = events.id AND other.type = 'end')
"""


class StorageError(ServerError):
    """The event log cannot be read or written, as on a full disk."""


class Database:
    """A thread-safe connection to the file, which is migrated as it is opened.

    With `repair`, which is for the file's owner, a damaged file is set aside whenever that is
    noticed. A new one takes its place at once, with ids that go on rising, and `salvage` copies
    the readable rows over.
    """

    def __init__(self, file: Path, repair: bool) -> None:
        self.last_id = 0
        """The highest id that has been given out."""
        self._file, self._repair = file, repair
        self._lock = threading.RLock()
        self._copying: list[Iterator[bool]] = []
        try:
            self._db = _connect(file)
        except sqlite3.Error as error:
            raise StorageError(f"Cannot open {file}: {error}.") from error
        try:
            self._guarded(self._open)
        except BaseException:
            self._db.close()
            raise

    def transaction[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` and commit it. It is run again on the new file if it meets damage."""

        def attempt() -> T:
            with self._db:
                result = work(self._db)
                last_id = _last_id(self._db) if self._db.in_transaction else self.last_id
            self.last_id = last_id
            return result

        return self._guarded(attempt)

    def verify(self, stopped: threading.Event) -> None:
        """Look for damage in every page, which takes long. Other calls go on meanwhile."""
        checked = self._db
        try:
            with closing(_connect(self._file)) as db:
                db.set_progress_handler(stopped.is_set, 1000)
                (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error) if _is_damage(error) else "ok"
        with self._lock:
            if verdict != "ok" and checked is self._db:
                self._guarded(partial(self._replace, " ".join(verdict.split())))

    def salvage(self) -> bool:
        """Copy a few more rows out of a damaged file. Returns False if none is being copied."""
        if not self._copying:
            return False
        if not next(self._copying[0], False):
            del self._copying[0]
        return True

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _guarded[T](self, attempt: Callable[[], T]) -> T:
        with self._lock:
            try:
                try:
                    return attempt()
                except sqlite3.Error as error:
                    if not (self._repair and _is_damage(error)):
                        raise
                    self._replace(str(error))
                    return attempt()
            except (sqlite3.Error, OSError) as error:
                remedy = ""
                if _is_damage(error):
                    remedy = " Run 'stream-hoi serve' on its folder to save what is readable."
                raise StorageError(f"Cannot use {self._file}: {error}.{remedy}") from error

    def _open(self) -> None:
        _migrate(self._db, self._file)
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
        self.last_id = max(self.last_id, _last_id(self._db))

    def _replace(self, cause: str) -> None:
        last_id = self.last_id or _last_id_despite_damage(self._db)
        self._db.close()
        try:
            kept = set_aside(self._file, cause)
        finally:
            self._db = _connect(self._file)
        self.last_id = last_id
        self._open()
        with self._db:
            self._db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (last_id,))
        self._copying.append(self._copy_from(kept, last_id))

    def _copy_from(self, kept: Path, last_id: int) -> Iterator[bool]:
        with (
            suppress(sqlite3.Error),
            closing(_connect(f"{kept.resolve().as_uri()}?mode=ro")) as old,
        ):
            old.row_factory = sqlite3.Row
            old.execute("PRAGMA writable_schema = ON")  # Or a file that was cut short is refused.
            for rows in _readable_events(old, last_id):
                self.transaction(partial(_copy_events, old, rows))
                yield True
        self.transaction(_delete_orphaned_starts)


def _connect(target: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(target, check_same_thread=False, uri=isinstance(target, str))


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _migrate(db: sqlite3.Connection, file: Path) -> None:
    """Bring the file up to the current format: wholly, or else not at all."""

    def found() -> int:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise ServerError(f"{file} is in format {version}. Upgrade stream-hoi.")
        return version

    if found() == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[found() :]:  # Another process may have been first.
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _last_id(db: sqlite3.Connection) -> int:
    return db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]


def _last_id_despite_damage(db: sqlite3.Connection) -> int:
    """If it cannot be read, the time in milliseconds, which is above any id so far."""
    try:
        db.execute("PRAGMA writable_schema = ON")
        return _last_id(db)
    except sqlite3.Error:
        return int(1000 * time.time())


def _readable_events(old: sqlite3.Connection, last_id: int) -> Iterator[list[sqlite3.Row]]:
    """The rows in small batches, stepping over those on damaged pages."""
    after, failures = 0, 0
    while after < last_id:
        select = "SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?"
        try:
            rows = old.execute(select, (after, 1 if failures else _COPIED_AT_ONCE)).fetchall()
        except sqlite3.Error:
            if failures:
                after += 2 ** max(0, failures - _PROBES)
            failures += 1
            continue
        if not rows:
            return
        yield rows
        after, failures = max(after + 1, rows[-1]["id"]), 0


def _copy_events(old: sqlite3.Connection, rows: list[sqlite3.Row], db: sqlite3.Connection) -> None:
    columns = rows[0].keys()
    insert = f"INTO events ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    for row in rows:
        if not db.execute(f"INSERT OR IGNORE {insert}", tuple(row)).rowcount:
            continue
        for table in _ATTACHMENTS:
            try:
                found = old.execute(f"SELECT * FROM {table} WHERE id = ?", (row["id"],)).fetchone()
            except sqlite3.Error:  # It is damaged, or of a format without that table.
                continue
            if found:
                places = ", ".join("?" * len(found))
                db.execute(f"INSERT INTO {table} VALUES ({places})", tuple(found))
        if row["seen"] is not None:  # It may have ended since the file was set aside.
            db.execute(f"UPDATE events SET seen = NULL WHERE id = ? AND {_HAS_END}", (row["id"],))


def _delete_orphaned_starts(db: sqlite3.Connection) -> None:
    """Delete starts whose ends were lost. No search shows them, and nothing would prune them."""
    db.execute(f"DELETE FROM events WHERE type = 'start' AND seen IS NULL AND NOT {_HAS_END}")
