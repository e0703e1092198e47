"""Token reuse: a fixed camera's patches are encoded again only when their pixels change."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.records import Kept
from stream_hoi.grid import NO_PATCH, PATCH
from stream_hoi.video.frame import Patches

CHANGE = 8
"""Levels of 255 by which a cell's brightness must move for its patch to count as changed."""

TURNOVER = 16
"""Every patch is encoded at least once in this many frames, since its surroundings change too."""

MOSTLY = 0.7
"""With more than this share of the patches to encode, a full pass costs no more."""

_RESTS = 3  # Still frames in a row that are not run at all.
_CELLS = 4  # Along a patch's side. Sensor noise averages out over a cell, and a finger does not.

# Engines take 10 MB of kernels for each number of tokens they meet, the scene token included.
_LENGTHS = (32, 48, 64, 80, 96, 128, 160, 192, 224, 288, 384)


class TokenMemory:
    """For each frame call `split`, and `add` what the engine made of the patches it returned.

    A patch is compared with what it looked like when last encoded, so a slow drift adds up.
    """

    def __init__(self) -> None:
        self._kept: Kept | None = None
        self._looks = np.empty((0, 0), np.int16)
        self._ages = np.empty(0, np.int32)
        self._rows = np.empty(0, np.intp)

    def split(
        self, patches: Patches, *, may_rest: bool = False
    ) -> tuple[Patches, Kept | None] | None:
        """The patches to encode, and what stands in for the others.

        If it `may_rest` and nothing has changed it mostly gives None, and the last result stands.
        """
        looks, count = _cell_means(patches), len(patches.positions)
        if self._kept and np.array_equal(self._kept.positions, patches.positions):
            self._ages += 1
            differences = _differences(looks - self._looks)
            if may_rest and differences.max() < CHANGE and self._ages.min() <= _RESTS:
                return None
            self._rows = rows = self._most_stale(differences)
            if len(rows) <= MOSTLY * count:
                self._looks[rows], self._ages[rows] = looks[rows], 0
                positions = patches.positions.copy()
                positions[rows] = NO_PATCH
                changed = Patches(patches.pixels[rows], patches.positions[rows])
                return changed, self._kept._replace(positions=positions)
        self._kept, self._looks, self._ages = None, looks, np.zeros(count, np.int32)
        return patches, None

    def add(self, fresh: Kept) -> None:
        if self._kept is None:
            self._kept = fresh
        else:
            self._kept.attention[:, self._rows] = fresh.attention
            self._kept.tokens[self._rows] = fresh.tokens

    def _most_stale(self, differences: NDArray[np.int16]) -> NDArray[np.intp]:
        """The changed patches, then the oldest. Of those as old, the ones that differ most."""
        changed = differences >= CHANGE
        least = changed.sum() + np.ceil((~changed).sum() * self._ages.min() / TURNOVER)
        count = next((length - 1 for length in _LENGTHS if length > least), len(differences))
        return np.lexsort((differences, self._ages, changed))[-count:]


def _differences(changes: NDArray[np.int16]) -> NDArray[np.int16]:
    """Each patch's largest change. One colour alone counts a third, as cameras' colour is noisy."""
    red, green, blue = (changes[:, channel::3] for channel in range(3))
    return np.maximum(np.abs(red + green + blue).max(axis=1), np.abs(changes).max(axis=1)) // 3


def _cell_means(patches: Patches) -> NDArray[np.int16]:
    """[N, cells * 3]."""
    column = patches.pixels.reshape(-1, PATCH, 3)
    cells = cv2.resize(
        column, (_CELLS, len(column) * _CELLS // PATCH), interpolation=cv2.INTER_AREA
    )
    return cells.reshape(len(patches.pixels), -1).astype(np.int16)
