"""Readers: each turns one format on disk into a Dataset."""

from pathlib import Path

from stream_hoi.errors import InputError
from stream_hoi.training.data.annotations import read_annotations
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.data.folders import read_folders
from stream_hoi.training.data.tables import read_table


def read_dataset(path: Path, media: Path | None = None) -> Dataset:
    """Read a folder of folders, a CSV or an annotation file. `media` is where its files are."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        dataset = read_folders(path)
    elif path.suffix.lower() in (".json", ".pkl"):
        dataset = read_annotations(path, media)
    else:
        dataset = read_table(path, media or path.parent)
    if not dataset.examples:
        raise InputError(" ".join([f"{path} holds no examples.", *dataset.notes[:5]]))
    return dataset
