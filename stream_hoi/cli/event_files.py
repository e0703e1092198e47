"""What `detect` keeps of one source's events: their rows of a table, snapshots and clips."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from stream_hoi.event_table import EventRow
from stream_hoi.files import staged
from stream_hoi.results import Clip, FrameResult

_CLIP_WAIT = 60.0  # Seconds of a live stream after which an event's row goes without its clip.


class EventFiles:
    """Joins each event's start and end into a row, which is given out once its clip is there.

    The files go into a new folder under `parent`, so those of an earlier run are never replaced.
    """

    def __init__(
        self, source: str, live: bool, parent: Path | None, write: Callable[[EventRow], None]
    ) -> None:
        self._source, self._live, self._parent, self._write = source, live, parent, write
        self._folder: Path | None = None
        self._rows: dict[int, EventRow] = {}

    def keep(self, snapshots: Mapping[int, bytes], clips: Mapping[int, Clip]) -> None:
        for id, jpeg in snapshots.items():
            self._save(f"{id}.jpg", jpeg)
        for id, clip in clips.items():
            self._save(f"{id}.json", clip.overlay_json().encode())
            self._save(f"{id}.mp4", clip.video)

    def add(self, result: FrameResult) -> None:
        for event in result.events:
            if event.type == "start":
                facts = event.score, event.track, event.id
                row = EventRow(self._source, event.query, event.time, None, None, *facts)
            else:
                row = self._rows[event.id]
                assert isinstance(row.start, float)
                row = replace(row, end=event.time, duration=event.time - row.start)
            self._rows[event.id] = replace(row, score=event.score)
        for id, row in list(self._rows.items()):
            if isinstance(row.end, float):
                is_late = self._live and result.time > row.end + _CLIP_WAIT
                if not self._parent or is_late or self._saved(f"{id}.mp4"):
                    self._give(id)

    def close(self) -> None:
        """Events that are still open, as after an interruption, get a row with no end."""
        for id in list(self._rows):
            self._give(id)

    def _give(self, id: int) -> None:
        clip, snapshot = self._saved(f"{id}.mp4"), self._saved(f"{id}.jpg")
        self._write(replace(self._rows.pop(id), clip=clip, snapshot=snapshot))

    def _saved(self, name: str) -> str:
        return str(self._folder / name) if self._folder and (self._folder / name).exists() else ""

    def _save(self, name: str, content: bytes) -> None:
        assert self._parent is not None
        self._folder = self._folder or _new_folder(self._parent, self._source)
        with staged(self._folder / name) as file:
            file.write_bytes(content)


def _new_folder(parent: Path, source: str) -> Path:
    """`door` for `videos/door.mp4`, or `door-2` if that is taken."""
    plain = source.partition("://")[2] or Path(source).stem
    name = re.sub(r"[^\w-]+", "-", plain)[:50].strip("-") or "source"
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / (name if number == 1 else f"{name}-{number}")).mkdir()
            break
    return folder
