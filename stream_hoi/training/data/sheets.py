"""Rows of a CSV file, however a spreadsheet or a person saved it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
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

# What people, spreadsheets and data frames write for a missing value, and cells with no letter.
_PLACEHOLDER = re.compile(
    r"\W*(n\W*a|nan|nat|null|nil|tb[acd]|to\W*do|unknown|undefined|missing|empty|blank|"
    r"not\W+(applicable|available|sure))\W*|#[\w/]+[!?]|err:\d+|\\n|[\W\d_]+",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r".*\S\.[a-z][a-z\d]{1,3}", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """One line of a table, by column. The cells that a short line leaves off are absent."""

    place: str
    """The file and line, for messages."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def text(self, column: str) -> str:
        """A label or a caption. It may be empty, but neither left off nor a placeholder."""
        if column not in self.cells:
            raise InputError(
                f"{self.place} has fewer cells than the header, and none for {column}. "
                "Give each column a cell, even an empty one."
            )
        if _PLACEHOLDER.fullmatch(text := self[column]):
            raise InputError(
                f"{self.place}: {column} is {text!r}, which does not say what happens. "
                "Fill it in, write 'none' if nothing happens, or delete the row."
            )
        return text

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
    lines = read_lines(path)
    separator, columns, header_end = _find_header(path, lines, key)
    if twice := {name for name in columns if name and columns.count(name) > 1}:
        raise InputError(f"{path} has two columns named {twice.pop()}.")
    rows = []
    for place, cells in read_records(path, lines, separator, skip=header_end):
        if any(_holds_a_row(cell, separator, columns.index(key)) for cell in cells):
            raise InputError(
                f"{place}: a quoted cell runs over the rows below it. Close its quote on this line."
            )
        rows.append(_row(place, columns, cells))
    return columns, [row for row in rows if _holds_data(row, key)]


def read_lines(path: Path) -> list[str]:
    try:
        return io.StringIO(path.read_text("utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def read_records(
    path: Path, lines: Sequence[str], separator: str, skip: int = 0
) -> Iterator[tuple[str, list[str]]]:
    """Each record after the first `skip` lines: where it begins, and its cells."""
    padding = re.compile(f'(?<=") +(?={re.escape(separator)}|$)')  # Strict mode allows none.
    unpadded = (padding.sub("", line) for line in lines[skip:])
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    place = f"{path}, line {skip + 1}"
    try:
        for cells in reader:
            yield place, cells
            place = f"{path}, line {skip + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f"{place}: a quote is not closed at the end of its cell ({error}). "
            'Close it, and write a quote inside a quoted cell as "".'
        ) from error


def _find_header(path: Path, lines: Sequence[str], key: str) -> tuple[str, list[str], int]:
    """The separator, the column names and the header's last line. A title above it is free text."""
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # A wrong separator can make one huge cell.
            for cells in reader:
                columns = _column_names(cells)
                if key in columns and len(set(columns) - {""}) > 1:
                    return separator, columns, reader.line_num
    raise InputError(f"{path} has no header row such as 'file,verb,object' or 'file,caption'.")


def _holds_a_row(cell: str, separator: str, file_column: int) -> bool:
    """Whether a cell of several lines has taken in a row, as two stray quotes make it do."""
    for line in cell.split("\n")[1:]:
        cells = line.split(separator)
        if len(cells) > max(file_column, 1) and _FILE_NAME.fullmatch(cells[file_column].strip()):
            return True
    return False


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
