"""Where we keep files, and how they appear whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path, user_data_path


def cache_folder() -> Path:
    """Engines and features. Everything in it can be made again."""
    return Path(os.environ.get("STREAM_HOI_CACHE") or user_cache_path("stream-hoi"))


def engine_cache() -> Path:
    return cache_folder() / "engines"


def data_folder(port: int) -> Path:
    """Where the server on a port keeps its events and cameras, unless it is told another place."""
    return user_data_path("stream-hoi") / str(port)


def fingerprint(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:20]


def stamp(path: Path) -> str:
    """Changes whenever the file does."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write `target` at. It and its neighbours move into place on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        yield Path(folder, target.name)
        for written in sorted(Path(folder).iterdir(), key=lambda path: path.name == target.name):
            if (final := target.with_name(written.name)).is_dir() and written.is_dir():
                shutil.rmtree(final)
            written.replace(final)
