"""Events as a CSV file, one row each, that a spreadsheet opens safely."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from functools import lru_cache
from pathlib import Path

# Where a cell may begin: some spreadsheets split at semicolons or tabs, whatever the quotes say.
_FORMULA = re.compile(r"""(^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


@dataclass(frozen=True)
class EventRow:
    """One event. Its times are seconds into a recording, or dates from a server's log."""

    source: str
    query: str
    start: float | datetime
    end: float | datetime | None
    """None while it goes on."""
    duration: float | None
    score: float
    track: int
    id: int
    clip: str = ""
    snapshot: str = ""
    """This and `clip` are the paths of files, if any were written."""
    mark: str = ""


class EventTable:
    """A writer of such rows. Each is on disk once it has been added.

    The file is UTF-8 with a byte order mark, without which Excel assumes a local code page. Text
    that a spreadsheet would run as a formula gets an apostrophe in front.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("w", encoding="utf-8-sig", errors="replace", newline="")
        self._writer = csv.writer(self._file)
        self._writer.writerow(column.name for column in fields(EventRow))
        self._file.flush()

    def add(self, rows: Iterable[EventRow]) -> None:
        self._writer.writerows(map(cell, vars(row).values()) for row in rows)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def cell(value: object) -> object:
    """A value as a spreadsheet shows it, and never runs it."""
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str):
        return _as_text(value)
    return value


@lru_cache(maxsize=1024)
def _as_text(value: str) -> str:
    return _FORMULA.sub("'", value)
