"""Pictures and videos for tests, made with real codecs."""

import struct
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


def number(frame):
    """Which of `blocks` a frame is."""
    return round((frame.rgb().mean() - 20) / 8)


def write_video(
    path, pictures, codec="libx264", *, container=None, options=None, stamps=None, **stream_settings
):
    with av.open(str(path), "w", container, options=options) as muxer:
        stream = muxer.add_stream(codec, RATE, _QUIET.get(codec))
        settings = stream.codec_context
        for index, picture in enumerate(pictures):
            if index == 0:
                settings.height, settings.width = picture.shape[:2]
                settings.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
                for name, value in stream_settings.items():
                    setattr(settings, name, value)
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


def write_tiled_avif(path, tile):
    """A picture of 2 by 1 tiles in the grid layout of HEIF, which phones use for HEIC too."""

    def box(kind, *parts):
        content = b"".join(parts)
        return struct.pack(">I4s", 8 + len(content), kind) + content

    height, width, _ = tile.shape
    (coded,) = packets([tile], "libsvtav1")
    plain, grid = bytes(4), struct.pack(">4B2H", 0, 0, 0, 1, 2 * width, height)
    items = {1: (b"grid", grid), 2: (b"av01", coded), 3: (b"av01", coded)}

    def header(start):
        places = b""
        for item, (_, content) in items.items():
            places += struct.pack(">3H2I", item, 0, 1, start, len(content))
            start += len(content)
        kinds = [box(b"infe", struct.pack(">B3x2H4sx", 2, n, 0, k)) for n, (k, _) in items.items()]
        properties = box(
            b"ipco",
            box(b"ispe", plain, struct.pack(">2I", 2 * width, height)),
            box(b"ispe", plain, struct.pack(">2I", width, height)),
            box(b"av1C", bytes([0x81, 0, 0x0C, 0])),
        )
        uses = struct.pack(">IH2BH3BH3B", 3, 1, 1, 1, 2, 2, 2, 3, 3, 2, 2, 3)
        return box(b"ftyp", b"avif", plain, b"mif1avifmiaf") + box(
            b"meta",
            plain,
            box(b"hdlr", plain, plain, b"pict", bytes(13)),
            box(b"pitm", plain, struct.pack(">H", 1)),
            box(b"iloc", plain, struct.pack(">2BH", 0x44, 0, 3), places),
            box(b"iinf", plain, struct.pack(">H", 3), *kinds),
            box(b"iref", plain, box(b"dimg", struct.pack(">4H", 1, 2, 2, 3))),
            box(b"iprp", properties, box(b"ipma", plain, uses)),
        )

    path.write_bytes(header(len(header(0)) + 8) + box(b"mdat", grid, coded, coded))
    return path


_QUIET = {
    "libx264": {"preset": "veryfast", "crf": "18", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:open-gop=0"},
    "mjpeg": {"qmax": "3"},
}
