"""The folder where a server keeps its events and cameras, and the damaged files in it."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from stream_hoi.errors import ServerError
from stream_hoi.files import data_folder

log = logging.getLogger(__name__)

EVENTS_FILE, CAMERAS_FILE = "events.sqlite", "cameras.json"
MARKS_FOLDER, LINK_KEY_FILE = "marks", "links.key"

_REMEDIES = {
    EVENTS_FILE: "Its readable events are copied to a new log. SQLite's .recover may find more",
    CAMERAS_FILE: "Add any missing camera again, or mend the file and put it back",
}


@contextmanager
def locked_folder(folder: Path | None, port: int) -> Iterator[Path]:
    """The data folder, for this server alone. With neither a folder nor a port it is temporary."""
    if not folder and not port:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    folder = folder or data_folder(port)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "lock", timeout=0, thread_local=False).acquire()
    except Timeout:
        raise ServerError(
            f"Another server is using {folder}. Give another --port or --data."
        ) from None
    with held:
        yield folder


def set_aside(file: Path, cause: object) -> Path:
    """Rename a damaged file, along with SQLite's write-ahead log, and return its new path."""
    kept = file.with_name(f"{file.name}.damaged-{datetime.now():%Y%m%d-%H%M%S-%f}")
    for suffix in ("-wal", "-shm", ""):
        if (part := Path(f"{file}{suffix}")).exists():
            part.rename(f"{kept}{suffix}")
    log.error("%s (%s)", _problem(file.name, kept), cause)
    return kept


def damaged_files(folder: Path) -> list[str]:
    """A problem, with its remedy, for each file that was set aside and is still there."""
    return [
        _problem(name, kept)
        for name in _REMEDIES
        for kept in sorted(folder.glob(f"{name}.damaged-*[0-9]"))
    ]


def _problem(name: str, kept: Path) -> str:
    return (
        f"{name} was damaged, and is kept as {kept}. {_REMEDIES[name]}. "
        "Check the disk, and move or delete that file to clear this message."
    )
