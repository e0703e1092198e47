"""A decoded frame, and its conversion to what the model reads."""

import struct
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from stream_hoi.video.packets import CodedPacket


class _Scalers(threading.local):
    """Each thread's scalers. One costs more to set up than to use, and cannot be shared."""

    def __init__(self) -> None:
        self.scalers: dict[str, VideoReformatter] = defaultdict(VideoReformatter)


_scalers = _Scalers()


def scaled(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    """A width and height of the same shape, with that long side."""
    width, height = (max(1, round(side * (long_side / max(size)))) for side in size)
    return width, height


@dataclass(frozen=True)
class Orientation:
    """One of the eight ways to show a stored picture: transposed or not, and then flipped."""

    transposed: bool = False
    flipped_across: bool = False
    flipped_down: bool = False

    @classmethod
    def of(cls, picture: VideoFrame) -> "Orientation":
        """Read it from the display matrix, in which FFmpeg also gives an image's EXIF tag."""
        # `picture.side_data` would make a cycle, which keeps the pixels until a collection.
        matrix = SideDataContainer(picture).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
        if matrix is None:
            return cls()
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if abs(b) > abs(a):
            return cls(True, c < 0, b < 0)
        return cls(False, a < 0, d < 0)

    def matrix(self) -> list[int]:
        """The display matrix that `of` reads."""
        across, down = (
            -1 << 16 if f else 1 << 16 for f in (self.flipped_across, self.flipped_down)
        )
        a, b, c, d = (0, down, across, 0) if self.transposed else (across, 0, 0, down)
        return [a, b, 0, c, d, 0, 0, 0, 1 << 30]

    def upright(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self.transposed:
            pixels = pixels.swapaxes(0, 1)
        if self.flipped_across:
            pixels = pixels[:, ::-1]
        if self.flipped_down:
            pixels = pixels[::-1]
        return pixels


@dataclass
class Frame:
    """A decoded picture with its number and time in the stream.

    Pixels stay as the decoder left them until asked for, so a skipped frame costs nothing.
    """

    index: int
    time: float
    picture: VideoFrame
    arrived: float = field(default_factory=monotonic)
    before: "Frame | None" = None
    """The frame that was decoded just before. It has no `before` of its own."""
    packet: CodedPacket | None = None
    """The one that it was decoded from, if a clip can be cut from such packets."""
    packets: tuple[CodedPacket, ...] = ()
    """All that the decoder took since the frame before, which with B-frames are others."""
    _scaled: dict[int, NDArray[np.uint8]] = field(default_factory=dict, init=False)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height when upright."""
        return self._turned(self.picture.width, self.picture.height)

    def rgb(self, size: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        """Upright pixels [height, width, 3], scaled and converted from any format in one step."""
        return self._converted(size or self.size, "rgb24", "BICUBIC")

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        """`rgb` at full size, converted once."""
        return self.rgb()

    def grey(self, size: tuple[int, int]) -> NDArray[np.uint8]:
        return np.ascontiguousarray(self._converted(size, "gray", "AREA"))

    def _converted(self, size: tuple[int, int], layout: str, how: str) -> NDArray[np.uint8]:
        converted = _scalers.scalers[layout].reformat(
            self.picture,
            *self._turned(*size),
            layout,
            interpolation=how,
            src_color_range=self.picture.color_range,
            threads=1,
        )
        return self.orientation.upright(converted.to_ndarray().view(np.uint8))

    def scaled(self, long_side: int) -> NDArray[np.uint8]:
        """`rgb` with that long side. It is kept, so one thread can scale it ahead for another."""
        if long_side not in self._scaled:
            self._scaled[long_side] = self.rgb(scaled(self.size, long_side))
        return self._scaled[long_side]

    @cached_property
    def orientation(self) -> Orientation:
        return Orientation.of(self.picture)

    def _turned(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.orientation.transposed else (width, height)
