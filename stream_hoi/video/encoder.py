"""Encoding of pictures as H.264."""

from fractions import Fraction

import av
import cv2
from av.container import OutputContainer

from stream_hoi.video.drawing import Pixels

TICK = Fraction(1, 90_000)


class Encoder:
    """A muxer's H.264 stream, with the pictures' own timing and at the size of the first."""

    def __init__(self, muxer: OutputContainer, rate: float, threads: int = 0) -> None:
        """With no number of `threads`, it uses every core."""
        self._muxer = muxer
        self._stream = muxer.add_stream("libx264", Fraction(rate).limit_denominator(1001))
        codec = self._stream.codec_context
        self._stream.time_base = codec.time_base = TICK
        codec.max_b_frames, codec.thread_count = 0, threads
        self._stamp = -1

    def add(self, rgb: Pixels, time: float) -> None:
        codec, size = self._stream.codec_context, (rgb.shape[1], rgb.shape[0])
        if self._stamp < 0:
            codec.width, codec.height = (side + side % 2 for side in size)
            codec.options = {"preset": "superfast" if min(size) <= 1080 else "ultrafast"}
        if size != (codec.width, codec.height):
            rgb = cv2.resize(rgb, (codec.width, codec.height)).view(rgb.dtype)
        planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)  # Five times as fast as FFmpeg's.
        picture = av.VideoFrame.from_numpy_buffer(planes.view(rgb.dtype), "yuv420p")
        self._stamp = max(self._stamp + 1, round(time / TICK))
        picture.pts, picture.time_base = self._stamp, TICK
        self._muxer.mux(self._stream.encode(picture))

    def flush(self) -> None:
        if self._stamp >= 0:
            self._muxer.mux(self._stream.encode())
