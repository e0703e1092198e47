"""Rows of a CSV file, however a spreadsheet or a person saved it."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from stream_hoi.errors import InputError

_ALIASES = {
    "file": ("filename", "file_name", "path", "video", "image", "clip"),
    "start": ("start_time", "start_s"),
    "end": ("end_time", "end_s"),
    "source_video": ("source", "group"),
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float | None:
        """A number with a point or a comma, or a time such as 1:02.5. None if the cell is empty."""
        if not (text := self[column]):
            return None
        signed = column not in ("start", "end") and text.startswith("-")
        if not re.fullmatch(r"(\d+:){0,2}(\d+([.,]\d*)?|[.,]\d+)", text[signed:]):
            raise InputError(f"{self.place}: {column} is {text!r}. Write it like 12.5 or 1:02.5.")
        parts = reversed(text.replace(",", ".").split(":"))
        return sum(float(part) * 60**power for power, part in enumerate(parts))


def read_sheet(path: Path, key: str = "file") -> tuple[list[str], list[Row]]:
    """The column names and the rows below the first line that names the column `key`."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                columns = _column_names(cells)
                if key in columns and len(set(columns) - {""}) > 1:
                    if twice := {name for name in columns if name and columns.count(name) > 1}:
                        raise InputError(f"{path} has two columns named {twice.pop()}.")
                    lines = ((f"{path}, line {reader.line_num}", cells) for cells in reader)
                    rows = [_row(place, columns, cells) for place, cells in lines]
                    return columns, [row for row in rows if _holds_data(row, key)]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    raise InputError(f"{path} has no header row such as 'file,verb,object' or 'file,caption'.")


def _column_names(cells: list[str]) -> list[str]:
    names = ["_".join(re.findall(r"\w+", cell.lower())) for cell in cells]
    return [name if _NAMES.get(name) in names else _NAMES.get(name, name) for name in names]


def _row(place: str, columns: list[str], cells: list[str]) -> Row:
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise InputError(f"{place} has more cells than the header. Quote text with a separator.")
    return Row(place, {name: cell.strip() for name, cell in zip(columns, cells, strict=False)})


def _holds_data(row: Row, key: str) -> bool:
    """False for an empty row, a comment, and the header again where two files were joined."""
    others = any(cell for name, cell in row.cells.items() if name != key)
    comment = row[key].startswith(("#", "```")) and not others
    return any(row.cells.values()) and not comment and _column_names([row[key]]) != [key]
