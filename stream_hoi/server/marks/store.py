"""The `marks` folder: a JSON file and a JPEG for each mark, so damage costs one mark at most."""

import os
from collections.abc import Callable
from pathlib import Path

from stream_hoi.errors import InputError
from stream_hoi.files import staged
from stream_hoi.server.data_folder import MARKS_FOLDER
from stream_hoi.server.marks.records import StoredMark
from stream_hoi.settings import NewerFormat


class MarkStore:
    """The files, and a copy of the marks in memory. Opening it writes nothing."""

    def __init__(self, data: Path) -> None:
        self.marks: dict[int, StoredMark] = {}
        """By id, the oldest first. Replaced whole at each change, so any thread may iterate it."""
        self._folder = data / MARKS_FOLDER
        self._damaged: dict[Path, str] = {}
        numbered = [file for file in self._folder.glob("*.*") if file.stem.isdecimal()]
        self._last_id = max((int(file.stem) for file in numbered), default=0)
        for file in sorted(numbered, key=lambda file: int(file.stem)):
            if file.suffix == ".json":
                self._read(file)

    @property
    def problems(self) -> list[str]:
        return [problem for file, problem in self._damaged.items() if file.exists()]

    def add(self, mark: StoredMark, picture: bytes) -> int:
        self._last_id = number = self._last_id + 1
        _write(self._file(number, ".jpg"), lambda file: file.write_bytes(picture))
        self.replace(number, mark)
        return number

    def replace(self, number: int, mark: StoredMark) -> None:
        _write(self._file(number, ".json"), mark.write)
        self.marks = self.marks | {number: mark}

    def remove(self, number: int) -> None:
        """An empty file stays, so that the id is never given to another mark."""
        (undone := self._file(number, ".undone")).touch()
        self._file(number, ".json").unlink(missing_ok=True)
        self._file(number, ".jpg").unlink(missing_ok=True)
        self.marks = {other: mark for other, mark in self.marks.items() if other != number}
        if number < self._last_id:
            undone.unlink()

    def picture(self, number: int) -> bytes:
        return self._file(number, ".jpg").read_bytes()

    def _read(self, file: Path) -> None:
        try:
            self.marks[int(file.stem)] = StoredMark.read(file)
        except NewerFormat:
            raise
        except InputError as error:
            self._damaged[file] = f"A mark is left out. {error} Delete it, or mend it and restart."

    def _file(self, number: int, suffix: str) -> Path:
        return self._folder / f"{number}{suffix}"


def _write(target: Path, write: Callable[[Path], object]) -> None:
    with staged(target) as file:
        write(file)
        with file.open("r+b") as written:  # Or a power cut could leave it empty.
            os.fsync(written)
