"""Writers of annotated frames, as a video or an image."""

from fractions import Fraction
from pathlib import Path

import av
import cv2

from stream_hoi.errors import InputError
from stream_hoi.results import FrameResult
from stream_hoi.video.drawing import annotate
from stream_hoi.video.frame import Frame
from stream_hoi.video.stills import encode_image

IMAGES = (".jpg", ".jpeg", ".png", ".webp")
VIDEOS = (".mp4", ".mkv", ".mov")
_TICK = Fraction(1, 90_000)


def open_renderer(path: Path, rate: float) -> "VideoRenderer | ImageRenderer":
    check_render_path(path)
    return ImageRenderer(path) if path.suffix.lower() in IMAGES else VideoRenderer(path, rate)


def check_render_path(path: Path) -> None:
    if path.suffix.lower() not in IMAGES + VIDEOS:
        raise InputError(f"Cannot render to {path}: end it in {', '.join(VIDEOS + IMAGES)}.")


class VideoRenderer:
    """A writer of H.264 with the source's own timing, at the size of the first frame."""

    def __init__(self, path: Path, rate: float) -> None:
        self._muxer = av.open(f"file:{path}", "w")
        rounded = Fraction(rate).limit_denominator(1001)
        self._stream = self._muxer.add_stream("libx264", rounded)
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._stream.codec_context.max_b_frames = 0
        self._stamp = -1

    def add(self, frame: Frame, result: FrameResult) -> None:
        codec = self._stream.codec_context
        if self._stamp < 0:
            codec.width, codec.height = (side + side % 2 for side in frame.size)
            codec.options = {"preset": "superfast" if min(frame.size) <= 1080 else "ultrafast"}
        rgb = annotate(frame.pixels, result.interactions, result.actions)
        if frame.size != (size := (codec.width, codec.height)):
            rgb = cv2.resize(rgb, size).view(rgb.dtype)
        planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)  # Five times as fast as FFmpeg's.
        picture = av.VideoFrame.from_numpy_buffer(planes.view(rgb.dtype), "yuv420p")
        self._stamp = max(self._stamp + 1, round(result.time / _TICK))
        picture.pts, picture.time_base = self._stamp, _TICK
        self._muxer.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._muxer:
            if self._stamp >= 0:
                self._muxer.mux(self._stream.encode())


class ImageRenderer:
    """A writer of one image: of several frames, the one with the best detection."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._best: tuple[float, Frame, FrameResult] | None = None

    def add(self, frame: Frame, result: FrameResult) -> None:
        score = max(
            [0.0, *(i.score for i in result.interactions), *(a.score for a in result.actions)]
        )
        if self._best is None or score > self._best[0]:
            self._best = score, frame, result

    def close(self) -> None:
        if self._best:
            _, frame, result = self._best
            picture = annotate(frame.rgb(), result.interactions, result.actions)
            self._path.write_bytes(encode_image(picture, self._path.suffix))
