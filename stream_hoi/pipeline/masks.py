"""A mask for a detected box."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.results import Mask

_SIDE = 64  # Of the crop that is segmented.
_MARGIN = 0.12


def segment(picture: NDArray[np.uint8], box: NDArray, people: NDArray | None) -> Mask:
    """GrabCut inside the box, from the backbone's coarse map of `people`, or else from an oval."""
    height, width = picture.shape[:2]
    margin = _MARGIN * (box[2:] - box[:2]) + 1
    left, top = np.maximum(box[:2] - margin, 0).astype(int).clip(max=(width - 1, height - 1))
    right, bottom = np.ceil(np.minimum(box[2:] + margin, (width, height))).astype(int)
    x, y = np.meshgrid(
        *(
            a + (np.arange(_SIDE, dtype=np.float32) + 0.5) * np.float32((b - a) / _SIDE)
            for a, b in ((left, right), (top, bottom))
        )
    )
    across, down = (
        (2 * at - box[i] - box[i + 2]) / max(box[i + 2] - box[i], 1) for i, at in enumerate((x, y))
    )
    inside = np.maximum(abs(across), abs(down)) <= 1
    belief = 1.05 - 0.6 * (across**2 + down**2)
    if people is not None:
        scale = np.float32(len(people) / max(width, height))
        coarse = cv2.remap(
            people,
            (x * scale - 0.5).astype(np.float32),
            (y * scale - 0.5).astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        belief = MIX * coarse + (1 - MIX) * belief
    levels = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    labels = levels[np.digitize(belief * inside, LEVELS)]
    if CUT and 5 < np.count_nonzero(labels & 1) < labels.size - 5:
        crop = cv2.resize(
            picture[top:bottom, left:right], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
        )
        cv2.setRNGSeed(0)
        cv2.grabCut(crop, labels, None, None, None, 1, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    whole = np.zeros((height, width), bool)
    whole[top:bottom, left:right] = (
        cv2.resize((labels & 1) * np.uint8(255), (right - left, bottom - top)) > 127
    )
    return Mask.encode(whole)


MIX, LEVELS, CUT = 0.7, (0.2, 0.5, 0.8), True
