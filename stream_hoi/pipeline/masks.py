"""A mask for a detected box."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.results import Mask

_SIDE = 64  # Of the crop that is segmented.
_MARGIN = 0.12
_TRUST = 0.6  # In the map of people, against the oval.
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
    """From 0 to 1: how likely each of the points [..., 2] is to lie on the box's object."""
    from_centre = (2 * points - box[:2] - box[2:]) / np.maximum(box[2:] - box[:2], 1)
    belief = 1.05 - 0.6 * (from_centre**2).sum(-1)
    if people is not None:
        cells = (points * len(people) / long_side - 0.5).astype(np.float32)
        coarse = cv2.remap(
            people, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        belief = _TRUST * coarse + (1 - _TRUST) * belief
    return belief * (np.abs(from_centre).max(-1) <= 1)
