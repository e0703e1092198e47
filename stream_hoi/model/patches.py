"""Lays a picture on a backbone's grid of patches. It imports no torch.

A frame is scaled until its long side fills the canvas and sits in the top-left corner. Only the
patches it covers are computed, so a 16:9 frame costs OWL-ViT 336 tokens instead of 576. Inside the
model, boxes are fractions of the canvas.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_hoi.model.backbones.spec import BackboneSpec

MIN_ROWS = 4
"""A thinner frame is padded to this many rows or columns, so there are always enough regions."""

NO_PATCH = -1
"""The position of a patch that only pads a batch."""

_GREY = 128  # What the backbone's training images were padded with.


@dataclass(frozen=True)
class Patches:
    """N of a picture's patches."""

    pixels: NDArray[np.uint8]  # [N, patch_bytes], each patch's RGB rows
    positions: NDArray[np.int32]  # [N], row-major on the canvas

    @classmethod
    def of(cls, rgb: NDArray, spec: BackboneSpec) -> Self:
        """All the patches of a picture that fits the canvas."""
        height, width, _ = rgb.shape
        patch, grid = spec.patch, spec.grid
        rows, columns = (max(MIN_ROWS, -(-side // patch)) for side in (height, width))
        canvas = np.full((rows * patch, columns * patch, 3), _GREY, np.uint8)
        canvas[:height, :width] = rgb
        return cls(
            canvas.reshape(rows, patch, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1),
            np.arange(grid * grid, dtype=np.int32).reshape(grid, grid)[:rows, :columns].ravel(),
        )

    @classmethod
    def blank(cls, spec: BackboneSpec) -> Self:
        """Those of a black 16:9 frame."""
        return cls.of(np.zeros((spec.canvas * 9 // 16, spec.canvas, 3), np.uint8), spec)
