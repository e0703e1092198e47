"""Fingerprints of our own source, for the keys of whatever it computes and keeps."""

from pathlib import Path

from stream_hoi.files import fingerprint

PACKAGE = Path(__file__).parents[1]


def code_fingerprint(*folders: str) -> str:
    """Changes whenever a Python file in these folders of the package does."""
    files = (file for folder in folders for file in sorted((PACKAGE / folder).rglob("*.py")))
    return fingerprint(*(file.read_bytes() for file in files))
