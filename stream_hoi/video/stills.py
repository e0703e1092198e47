"""Single pictures, for snapshots, the page and reports."""

import cv2

from stream_hoi.video.drawing import Pixels
from stream_hoi.video.frame import scaled


def encode_image(rgb: Pixels, suffix: str = ".jpg") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def fitted_size(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    """The size itself, or a smaller one of the same shape."""
    return scaled(size, min(long_side, max(size)))


def fitted(rgb: Pixels, long_side: int) -> Pixels:
    size = fitted_size((rgb.shape[1], rgb.shape[0]), long_side)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA).view(rgb.dtype)
