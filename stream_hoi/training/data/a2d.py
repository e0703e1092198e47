"""The Actor-Action data set (Xu et al. 2015), as it is published."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from stream_hoi.errors import InputError
from stream_hoi.training.data.dataset import Example, Thing
from stream_hoi.training.data.sheets import read_lines, read_records

ACTORS = ("adult", "baby", "ball", "bird", "car", "cat", "dog")
ACTIONS = ("climb", "crawl", "eat", "fly", "jump", "roll", "run", "walk", "none")
_COLUMNS = 9


def read_a2d(listing: Path, *, test: bool) -> list[Example]:
    """`videoset.csv` has a video in its first column, and 1 in its last if that is for testing."""
    examples = []
    for place, cells in read_records(listing, read_lines(listing), ","):
        if not any(cells):
            continue
        video, split = cells[0], cells[-1].strip()
        if len(cells) != _COLUMNS or split not in ("0", "1"):
            raise InputError(f"{place} is not A2D's {_COLUMNS} cells, of which the last is 0 or 1.")
        if (split == "1") == test:
            files = sorted((listing.parent / "Annotations/mat" / video).glob("*.mat"))
            things = tuple(thing for file in files for thing in _things(file))
            frames = tuple(int(file.stem) - 1 for file in files)
            clip = listing.parent / "clips320H" / f"{video}.mp4"
            examples += [Example(clip, (), group=video, things=things, frames=frames)] * bool(files)
    return examples


def _things(file: Path) -> Iterator[Thing]:
    """A file is named for its frame, from 1. An id is ten times the actor plus the action."""
    try:
        import h5py
    except ImportError:
        raise InputError("Reading A2D's annotations needs h5py. Run 'pip install h5py'.") from None
    try:
        with h5py.File(file) as stored:
            ids, masks = np.ravel(stored["id"]).astype(int), np.array(stored["reMask"], np.uint8)
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read {file} as an A2D annotation: {error}") from error
    for number, transposed in zip(ids, masks.reshape(-1, *masks.shape[-2:]), strict=True):
        mask = np.ascontiguousarray(transposed.T)
        x, y, width, height = cv2.boundingRect(mask)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        outline = tuple(tuple(contour.ravel().tolist()) for contour in contours)
        actor, action = ACTORS[number // 10 - 1], ACTIONS[number % 10 - 1]
        yield Thing(actor, (x, y, x + width, y + height), outline, action, int(file.stem) - 1)
