"""`cameras.json`: the cameras that were added to a running server, and the changes to others."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from stream_hoi.errors import InputError
from stream_hoi.files import staged
from stream_hoi.pipeline.options import Options
from stream_hoi.server.cameras.merge import merge
from stream_hoi.server.config import CameraSettings, Name
from stream_hoi.server.data_folder import CAMERAS_FILE, set_aside
from stream_hoi.settings import NewerFormat, Settings, Versioned


class Change(Settings):
    """What a user made of a configured camera."""

    base: CameraSettings
    """As it was configured at the time."""
    settings: CameraSettings | None
    """None if it was removed."""


class StoredCameras(Versioned):
    """The content of the file. Format 1 had no `changes`."""

    FORMAT: ClassVar[int] = 2

    cameras: dict[Name, CameraSettings]
    changes: dict[Name, Change] = Field(default_factory=dict)

    def resolve(
        self, configured: Mapping[str, CameraSettings], defaults: Options
    ) -> dict[str, "Resolved"]:
        """The cameras to watch. Changes to one that is no longer configured wait for its return."""
        cameras = {name: Resolved(settings) for name, settings in self.cameras.items()}
        for name, settings in configured.items():
            change = self.changes.get(name)
            if not change and name in self.cameras:
                change = Change(base=CameraSettings(), settings=self.cameras[name])
            if change and change.settings:
                theirs = _comparable(settings, change.settings, defaults)
                merged, overridden = merge(change.base, change.settings, theirs)
                cameras[name] = Resolved(merged, tuple(overridden))
            elif not change or change.base.url != settings.url:
                cameras[name] = Resolved(settings)
        return cameras


@dataclass(frozen=True)
class Resolved:
    """A camera's settings, and the names of those where the configuration overrode a change."""

    settings: CameraSettings
    overridden: tuple[str, ...] = ()


class CameraStore:
    """The file, and a copy in memory. A damaged file is set aside, and its intact cameras kept."""

    def __init__(
        self, folder: Path, configured: Mapping[str, CameraSettings], defaults: Options
    ) -> None:
        self.content = StoredCameras(cameras={})
        self._file, self._configured, self._defaults = folder / CAMERAS_FILE, configured, defaults
        if not self._file.exists():
            return
        text = self._file.read_bytes()
        try:
            self.content = StoredCameras.read(self._file)
        except NewerFormat:
            raise
        except InputError as error:
            set_aside(self._file, error)
            self._write(_intact(text))

    def set(self, name: str, settings: CameraSettings | None) -> None:
        """Keep a camera's settings or, with None, its removal."""
        kept, configured = self._without(name), self._configured.get(name)
        if configured is None and settings:
            kept = kept.model_copy(update={"cameras": self.content.cameras | {name: settings}})
        elif configured and settings != configured:
            base = _comparable(configured, settings or configured, self._defaults)
            kept.changes[name] = Change(base=base, settings=settings)
        self._write(kept)

    def _without(self, name: str) -> StoredCameras:
        cameras = {other: each for other, each in self.content.cameras.items() if other != name}
        changes = {other: each for other, each in self.content.changes.items() if other != name}
        return StoredCameras.model_construct(cameras=cameras, changes=changes)

    def _write(self, content: StoredCameras) -> None:
        if (content.cameras, content.changes) == (self.content.cameras, self.content.changes):
            return
        with staged(self._file) as file:
            file.touch(0o600)  # URLs hold passwords.
            content.write(file)
            with file.open("r+b") as written:  # Or a power cut could leave it empty.
                os.fsync(written)
        self.content = content


def _comparable(
    configured: CameraSettings, changed: CameraSettings, defaults: Options
) -> CameraSettings:
    """Once a camera has phrases of its own, the server's `--query` counts as its configuration."""
    return configured if changed.uses_defaults else configured.with_defaults(defaults)


def _intact(text: bytes) -> StoredCameras:
    intact = StoredCameras(cameras={})
    for section in StoredCameras.model_fields:
        for name, entry in _entries(text, section):
            with suppress(InputError):
                one = StoredCameras.checked({"cameras": {}, section: {name: entry}}, CAMERAS_FILE)
                getattr(intact, section).update(getattr(one, section))
    return intact


def _entries(text: bytes, section: str) -> list[tuple[str, Any]]:
    try:
        return list(json.loads(text)[section].items())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []
