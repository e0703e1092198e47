"""Cuts an actor out of a frame, as SigLIP is shown them. It imports no torch."""

import cv2
import numpy as np
from numpy.typing import NDArray

_MARGIN = 1.1

# Someone upright fills a third of their square, and what is at their mouth only a patch or two.
_UPRIGHT, _TALL = 1.8, 160  # Height over width, and in pixels.
_UPPER_BODY = 0.6


def square_around(box: NDArray, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The square around a box, a tenth larger, cut at the edges of a frame of this size."""
    centre, half = (box[:2] + box[2:]) / 2, _MARGIN * max(box[2:] - box[:2]) / 2
    left, top = (centre - half).clip(0, np.subtract(size, 1)).astype(int).tolist()
    right, bottom = np.ceil(centre + half).clip((left + 1, top + 1), size).astype(int).tolist()
    return left, top, right, bottom


def upper_body(box: NDArray) -> NDArray | None:
    """The box for a close-up of someone who stands, if there are the pixels for one."""
    width, height = box[2:] - box[:2]
    if height < max(_UPRIGHT * width, _TALL):
        return None
    middle, side = (box[0] + box[2]) / 2, _UPPER_BODY * height
    return np.array([middle - side / 2, box[1], middle + side / 2, box[1] + side])


def crop(picture: NDArray[np.uint8], box: NDArray, side: int) -> NDArray[np.uint8]:
    """RGB [side, side, 3]. A square that the frame cuts is stretched, as SigLIP's inputs were."""
    left, top, right, bottom = square_around(box, (picture.shape[1], picture.shape[0]))
    how = cv2.INTER_AREA if min(right - left, bottom - top) > side else cv2.INTER_CUBIC
    scaled = cv2.resize(picture[top:bottom, left:right], (side, side), interpolation=how)
    return scaled.view(np.uint8)
