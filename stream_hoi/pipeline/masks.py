"""A mask for a detected box."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.results import Mask

_SIDE = 64  # Of the crop that is segmented.
_MARGIN = 0.12
_OVAL = np.array([0.5, 0.25])  # How fast belief falls towards the sides, and the top and bottom.
_TRUST = 0.6  # In the map of people.
_USUAL = 0.63
_LEVELS = (0.35, 0.5, 0.7)  # Of belief, between these four:
_LABELS = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)


def segment(picture: NDArray[np.uint8], box: NDArray, people: NDArray | None) -> Mask:
    """GrabCut in the box, starting from an oval and the backbone's coarse map of `people`."""
    size, margin = np.array(picture.shape[1::-1]), _MARGIN * (box[2:] - box[:2]) + 1
    left, top = (box[:2] - margin).clip(0, size - 1).astype(int)
    right, bottom = np.ceil(box[2:] + margin).clip(1, size).astype(int)
    steps = (np.arange(_SIDE) + 0.5) / _SIDE
    points = np.dstack(np.meshgrid(left + steps * (right - left), top + steps * (bottom - top)))

    labels = _LABELS[np.digitize(_belief(points, box, people, size.max()), _LEVELS)]
    if 5 < np.count_nonzero(labels & 1) < labels.size - 5:  # It needs samples of both sides.
        crop = cv2.resize(
            picture[top:bottom, left:right], (_SIDE, _SIDE), None, 0, 0, cv2.INTER_AREA
        )
        cv2.setRNGSeed(0)
        cv2.grabCut(crop, labels, None, None, None, 1, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    inside = cv2.resize((labels & 1).astype(np.float32), (right - left, bottom - top)) > 0.5
    return Mask.encode(np.pad(inside, ((top, size[1] - bottom), (left, size[0] - right))))


def _belief(points: NDArray, box: NDArray, people: NDArray | None, long_side: int) -> NDArray:
    """How likely each of the points [..., 2] is to lie on the box's object, around 0.6.

    Only differences within the box count, since the map is faint on a small person.
    """
    from_centre = (2 * points - box[:2] - box[2:]) / np.maximum(box[2:] - box[:2], 1)
    if not (inside := np.abs(from_centre).max(-1) <= 1).any():
        return np.zeros(inside.shape)
    evidence = -(from_centre**2) @ _OVAL
    if people is not None:
        x, y = np.moveaxis(points * len(people) / long_side - 0.5, -1, 0).astype(np.float32)
        coarse = cv2.remap(people, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        evidence += _TRUST * coarse / (coarse[inside].std() + 0.2)
    return (_USUAL + evidence - evidence[inside].mean()) * inside
