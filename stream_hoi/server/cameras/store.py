"""`cameras.json`: the cameras that were added to a running server."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from stream_hoi.errors import InputError
from stream_hoi.files import staged
from stream_hoi.server.config import CameraSettings, Name
from stream_hoi.server.data_folder import CAMERAS_FILE, set_aside
from stream_hoi.settings import NewerFormat, Versioned


class StoredCameras(Versioned):
    """The content of the file."""

    FORMAT: ClassVar[int] = 1

    cameras: dict[Name, CameraSettings]


class CameraStore:
    """The file, and a copy in memory. A damaged file is set aside, and its intact cameras kept."""

    def __init__(self, folder: Path) -> None:
        self.cameras: dict[str, CameraSettings] = {}
        self._file = folder / CAMERAS_FILE
        if not self._file.exists():
            return
        content = self._file.read_bytes()
        try:
            self.cameras = StoredCameras.read(self._file).cameras
        except NewerFormat:
            raise
        except InputError as error:
            set_aside(self._file, error)
            self._write(_intact_cameras(content))

    def set(self, name: str, settings: CameraSettings) -> None:
        self._write(self.cameras | {name: settings})

    def remove(self, name: str) -> None:
        self._write({other: kept for other, kept in self.cameras.items() if other != name})

    def _write(self, cameras: dict[str, CameraSettings]) -> None:
        if cameras == self.cameras:
            return
        with staged(self._file) as file:
            file.touch(0o600)  # URLs hold passwords.
            StoredCameras(cameras=cameras).write(file)
            with file.open("r+b") as written:  # Or a power cut could leave it empty.
                os.fsync(written)
        self.cameras = cameras


def _intact_cameras(content: bytes) -> dict[str, CameraSettings]:
    try:
        entries = json.loads(content)["cameras"].items()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    cameras: dict[str, CameraSettings] = {}
    for name, entry in entries:
        with suppress(InputError):
            cameras |= StoredCameras.checked({"cameras": {name: entry}}, CAMERAS_FILE).cameras
    return cameras
