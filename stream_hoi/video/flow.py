"""Optical flow, as the motion stream takes it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stream_hoi.video.frame import Frame, scaled

FLOW = 128
"""Side of the canvas that optical flow is laid on, in pixels."""

_DETAIL = 2  # Flow is computed at this many times the size, and averaged down.
_LEAST_SIDE = 32
_LONGEST_STEP = 0.5  # Seconds. Frames further apart than this do not show motion.
_SLOW = 0.05  # Long sides a second. Faster motion is compressed.


def optical_flow(frame: Frame) -> NDArray[np.float32]:
    """[3, FLOW, FLOW]: x, y and magnitude on the canvas, less the camera's own motion.

    It is taken against the frame decoded just before, analysed or not. With none it is zero.
    """
    canvas = np.zeros((3, FLOW, FLOW), np.float32)
    before = frame.before
    if (
        before is None
        or before.size != frame.size
        or not 0 < frame.time - before.time <= _LONGEST_STEP
    ):
        return canvas
    width, height = scaled(frame.size, FLOW)
    size = max(_DETAIL * width, _LEAST_SIDE), max(_DETAIL * height, _LEAST_SIDE)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    backwards = estimator.calc(frame.grey(size), before.grey(size), None)  # type: ignore[call-overload]
    backwards = cv2.resize(backwards, (width, height), interpolation=cv2.INTER_AREA)
    camera = np.median(backwards[::4, ::4], axis=(0, 1))
    speed = (camera - backwards) / (max(size) * (frame.time - before.time))
    channels = [speed[..., 0], speed[..., 1], np.hypot(speed[..., 0], speed[..., 1])]
    canvas[:, :height, :width] = np.arcsinh(np.stack(channels) / _SLOW)
    return canvas
