"""The files of a folder that may be videos or images."""

from pathlib import Path

# Recorders invent endings of their own, so it is what lies beside the footage that is listed.
_NOT_MEDIA = {
    ".csv",
    ".db",
    ".ini",
    ".json",
    ".jsonl",
    ".log",
    ".md",
    ".srt",
    ".toml",
    ".txt",
    ".xml",
}


def media_files(folder: Path, pattern: str = "**/*") -> list[Path]:
    """The files under a folder, less those that are hidden or known not to be media."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.is_file()
        and path.suffix.lower() not in _NOT_MEDIA
        and all(map(is_shown, path.relative_to(folder).parts))
    )


def is_shown(name: str) -> bool:
    """Whether a name is the user's, and not left by an operating system or a file server."""
    return not name.startswith((".", "__MACOSX", "@eaDir"))
