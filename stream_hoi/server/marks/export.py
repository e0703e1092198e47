"""Marks as a folder of pictures, with a table that training reads."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

from stream_hoi import english
from stream_hoi.errors import InputError
from stream_hoi.event_table import cell
from stream_hoi.files import staged
from stream_hoi.paraphrases import meaning
from stream_hoi.results import Mark
from stream_hoi.server.marks.records import marked_query

TABLE, LEFT_OUT = "marks.csv", "left_out.csv"

_COLUMNS = ("file", "verb", "object", "verdict", "query", "camera")
_BOX_COLUMNS = ("left", "top", "right", "bottom")


def export(marks: Iterable[Mark], picture: Callable[[int], bytes], folder: Path) -> tuple[int, int]:
    """Write a new folder, wholly or not at all. Returns how many rows each of its tables has.

    A row has only a verb and an object. The marks that this would misstate go into a second table.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already there. Give a new folder or an empty one.")
    tables: dict[str, list[tuple]] = {TABLE: [], LEFT_OUT: []}
    with staged(folder.resolve()) as new:
        (new / "pictures").mkdir(parents=True)
        for mark in marks:
            file, label = f"pictures/{mark.id}.jpg", _label(mark)
            (new / file).write_bytes(picture(mark.id))
            row = file, *(label or ("", "")), mark.verdict, mark.query, mark.camera, *mark.box
            tables[TABLE if label else LEFT_OUT].append(row)
        for name, rows in tables.items():
            if rows or name == TABLE:
                with (new / name).open("w", encoding="utf-8-sig", newline="") as table:
                    header = *_COLUMNS, *_BOX_COLUMNS
                    csv.writer(table).writerows(map(cell, row) for row in (header, *rows))
    return len(tables[TABLE]), len(tables[LEFT_OUT])


def _label(mark: Mark) -> tuple[str, str] | None:
    """Its verb and object. None if it is not about a person, or turns on more than those."""
    try:
        query = marked_query(mark.query)
    except InputError:
        return None
    usual = query.canonical()
    if usual.actor != "person" or query.absent:
        return None
    if mark.verdict != "wrong":
        return usual.verb, usual.object
    plain = f"person {english.gerund(usual.verb)}" if query.is_action else usual.text
    try:
        is_plain = meaning(marked_query(plain)) == meaning(query)
    except InputError:
        return None
    return (usual.verb, usual.object) if is_plain else None
