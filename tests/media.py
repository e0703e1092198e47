"""Pictures and videos for tests, made with real codecs."""

from fractions import Fraction

import av
import cv2
import numpy as np
from skimage import data

RATE = 10
PHOTOGRAPHING = "hold:camera"


def photograph(size=(480, 270)):
    """A man behind a camera on a tripod (scikit-image's sample, CC0), on a lawn."""
    wide = np.pad(data.camera()[40:], ((0, 0), (160, 167)), mode="edge")
    return np.repeat(cv2.resize(wide, size, interpolation=cv2.INTER_AREA)[..., None], 3, axis=2)


def scene(count, size=(480, 270)):
    """The photograph, with a red square that crosses its top right corner."""
    background, side = photograph(size), max(size) // 20
    for index in range(count):
        picture, left = background.copy(), size[0] * 3 // 4 + index * 5 % (size[0] // 6)
        picture[side : 2 * side, left : left + side] = (220, 30, 30)
        yield picture


def blocks(count, size=(96, 64)):
    """Frames whose brightness tells their number: 20 + 8 * (n % 25)."""
    return (np.full((*size[::-1], 3), 20 + 8 * (n % 25), np.uint8) for n in range(count))


def write_video(
    path, pictures, codec="libx264", *, container=None, options=None, stamps=None, **stream_settings
):
    with av.open(str(path), "w", container, options=options) as muxer:
        stream = muxer.add_stream(codec, RATE, _QUIET.get(codec))
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
                stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
                for name, value in stream_settings.items():
                    setattr(stream.codec_context, name, value)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = stamps[index] if stamps else index, Fraction(1, RATE)
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode())
    return path


def packets(pictures, codec="libx264", gop=5):
    """Each picture's compressed bytes as a camera sends them: Annex B, with no B-frames."""
    encoder, encoded = av.CodecContext.create(codec, "w"), []
    encoder.options = _QUIET.get(codec, {})
    encoder.time_base, encoder.gop_size, encoder.max_b_frames = Fraction(1, RATE), gop, 0
    encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    for index, picture in enumerate(pictures):
        if index == 0:
            encoder.height, encoder.width = picture.shape[:2]
        frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format=encoder.pix_fmt)
        frame.pts = index
        encoded += encoder.encode(frame)
    return [bytes(packet) for packet in encoded + encoder.encode()]


def write_image(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, picture[..., ::-1])[1].tobytes())
    return path


_QUIET = {
    "libx264": {"preset": "veryfast", "crf": "18", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:open-gop=0"},
    "mjpeg": {"qmax": "3"},
}
