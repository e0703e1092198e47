"""Token reuse: a fixed camera's patches are encoded again only when their pixels change."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.graphs import Detections, KVCache
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.patches import NO_PATCH, Patches

CHANGE = 8
"""Levels of 255 by which a cell's brightness must move for its patch to count as changed."""

TURNOVER = 16
"""Every patch is encoded at least once in this many frames, since its surroundings change too."""

MOSTLY = 0.7
"""With more than this share of the patches to encode, a full pass costs no more."""

_SURE, _LOST = 0.4, 0.5  # A score, and the share of it below which its object has vanished.
_SKIPS = 3  # Still frames in a row that are not run at all.
_CELLS = 4  # Along a patch's side. Sensor noise averages out over a cell, and a finger does not.

# Engines take 10 MB of kernels for each number of tokens they meet, the scene token included.
_LENGTHS = (32, 48, 64, 80, 96, 128, 160, 192, 224, 288, 384)


Parts = tuple[Patches, KVCache | None]
"""The patches to encode, and what stands in for the others."""


class TokenCache:
    """One stream's encoded patches, and the choice of which to encode again.

    For each frame call `split`, and `add` what the engine made of any parts that it was given.
    A patch is compared with what it looked like when last encoded, so a slow drift adds up.
    """

    def __init__(self, backbone: BackboneSpec) -> None:
        self._grid, self._patch = backbone.grid, backbone.patch
        self._cache: KVCache | None = None
        self._encoded = self._differences = np.empty(0, np.int16)
        self._ages = np.empty(0, np.int32)
        self._rows = np.empty(0, np.intp)

    def split(self, patches: Patches, *, may_skip: bool = False) -> Parts | None:
        """If it `may_skip` and nothing has changed it mostly gives None: the last result stands."""
        self._patches, self._now = patches, _cell_means(patches, self._patch)
        if not (self._cache and np.array_equal(self._cache.positions, patches.positions)):
            return self._everything()
        self._ages += 1
        self._differences = _differences(self._now - self._encoded)
        changed = self._differences >= CHANGE
        if may_skip and not changed.any() and self._ages.min() <= _SKIPS:
            return None
        return self._at_least(changed)

    def recheck(self, boxes: Floats) -> Parts | None:
        """The same frame's patches inside some boxes on the canvas, if any of them is stale."""
        inside = patches_inside(boxes, self._patches, self._grid)
        return self._at_least(inside) if self._ages[inside].any() else None

    def without(self, hidden: NDArray[np.bool_]) -> Parts:
        """The same frame less some patches, at the least cost. Its answer is not to be added."""
        assert self._cache is not None
        positions = np.where(hidden, NO_PATCH, self._patches.positions)
        rows = np.argsort(hidden, kind="stable")[: _LENGTHS[0] - 1]
        patches = Patches(self._patches.pixels[rows], positions[rows])
        positions[rows] = NO_PATCH
        return patches, self._cache._replace(positions=positions)

    def add(self, fresh: KVCache) -> None:
        if self._cache is None:
            self._cache = fresh
        else:
            self._cache.attention[:, :, self._rows] = fresh.attention
            self._cache.tokens[self._rows] = fresh.tokens

    def _at_least(self, needed: NDArray[np.bool_]) -> Parts:
        """Those patches, then the oldest. Of those as old, the ones that differ most."""
        least = needed.sum() + np.ceil((~needed).sum() * self._ages.min() / TURNOVER)
        count = next((length - 1 for length in _LENGTHS if length > least), len(needed))
        if self._cache is None or count > MOSTLY * len(needed):
            return self._everything()
        self._rows = rows = np.lexsort((self._differences, self._ages, needed))[-count:]
        self._encoded[rows], self._ages[rows] = self._now[rows], 0
        patches, others = self._patches, self._patches.positions.copy()
        others[rows] = NO_PATCH
        return Patches(patches.pixels[rows], patches.positions[rows]), self._cache._replace(
            positions=others
        )

    def _everything(self) -> Parts:
        self._cache, self._encoded, self._ages = None, self._now, np.zeros(len(self._now), np.int32)
        return self._patches, None


def patches_inside(boxes: Floats, patches: Patches, grid: int) -> NDArray[np.bool_]:
    """Whether each patch has its centre in any of some boxes on the canvas."""
    rows, columns = np.divmod(patches.positions, grid)
    centres = (np.stack([columns, rows], axis=1)[:, None] + 0.5) / grid
    return ((centres >= boxes[:, :2]) & (centres <= boxes[:, 2:])).all(axis=2).any(axis=1)


def vanished(before: Detections, now: Detections) -> Floats:
    """The boxes of the objects that a query was sure of, and no longer is.

    One patch speaks for a large object, and that role moves among neighbours. If the old one has
    been encoded again and the new one has not, the object is lost though nothing has changed.
    """
    best = before.scores.max(axis=(0, 2), keepdims=True)
    lost = (best >= _SURE) & (now.scores.max(axis=(0, 2), keepdims=True) < _LOST * best)
    return before.object_boxes[before.objects[lost & (before.scores == best)]]


def _differences(changes: NDArray[np.int16]) -> NDArray[np.int16]:
    """Each patch's largest change. One colour alone counts a third, as cameras' colour is noisy."""
    red, green, blue = (changes[:, channel::3] for channel in range(3))
    return np.maximum(np.abs(red + green + blue).max(axis=1), np.abs(changes).max(axis=1)) // 3


def _cell_means(patches: Patches, side: int) -> NDArray[np.int16]:
    """[N, cells * 3]."""
    column = patches.pixels.reshape(-1, side, 3)
    cells = cv2.resize(column, (_CELLS, len(column) * _CELLS // side), interpolation=cv2.INTER_AREA)
    return cells.reshape(len(patches.pixels), -1).astype(np.int16)
