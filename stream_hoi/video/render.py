"""Writers of annotated frames, as a video or an image."""

from pathlib import Path

import av

from stream_hoi.errors import InputError
from stream_hoi.results import FrameResult
from stream_hoi.video.drawing import annotate
from stream_hoi.video.encoder import Encoder
from stream_hoi.video.frame import Frame
from stream_hoi.video.stills import encode_image

IMAGES = (".jpg", ".jpeg", ".png", ".webp")
VIDEOS = (".mp4", ".mkv", ".mov")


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
        self._encoder = Encoder(self._muxer, rate)

    def add(self, frame: Frame, result: FrameResult) -> None:
        self._encoder.add(annotate(frame.pixels, result.interactions, result.actions), result.time)

    def close(self) -> None:
        with self._muxer:
            self._encoder.flush()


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
