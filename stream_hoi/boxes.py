"""Box arithmetic on NumPy arrays, for the code that runs without torch. Boxes are xyxy."""

import numpy as np
from numpy.typing import NDArray

from stream_hoi.results import Box

Array = NDArray[np.floating]


def pairwise_iou(first: Array, second: Array) -> Array:
    """Intersection over union [N, M] of boxes [N, 4] and [M, 4]."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    return shared / np.maximum(_area(a) + _area(b) - shared, 1e-12)


def enclosing(first: Array, second: Array) -> Array:
    """The smallest boxes [..., 4] that hold both."""
    return np.concatenate(
        [np.minimum(first[..., :2], second[..., :2]), np.maximum(first[..., 2:], second[..., 2:])],
        axis=-1,
    )


def inside(boxes: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """Boxes [..., 4] in pixels, cut to a frame of this width and height."""
    return boxes.clip(0, np.array(2 * size, np.float32))


def as_box(corners: Array) -> Box:
    """As results give it: to a tenth of a pixel."""
    x1, y1, x2, y2 = (round(value, 1) for value in corners.tolist())
    return x1, y1, x2, y2


def _area(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)
