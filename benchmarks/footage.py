"""Videos that the benchmarks make from others."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np

from stream_hoi.video.source import open_source


def panning(video: Path) -> Iterator[np.ndarray]:
    """The frames as a camera that never rests would see them, so that no token can be reused."""
    for frame in open_source(video):
        picture, turn = frame.rgb((1600, 900)), frame.index / 12
        left, top = round(160 + 160 * math.sin(turn)), round(90 + 90 * math.cos(turn))
        yield picture[top : top + 720, left : left + 1280]


def crowd(video: Path, rows: int, columns: int) -> Iterator[np.ndarray]:
    """The middle of each frame, that many times over in 720p."""
    width, height = 1280 // columns // 2 * 2, 720 // rows
    for frame in open_source(video):
        picture = frame.rgb((max(width, 16 * height // 9), height))
        left = (picture.shape[1] - width) // 2
        yield np.tile(picture[:, left : left + width], (rows, columns, 1))


def encode(pictures: Iterable[np.ndarray], file: Path, rate: int = 24) -> Path:
    with av.open(file, "w") as muxer:
        stream = muxer.add_stream("libx264", rate, {"preset": "veryfast"})
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode())
    return file


def repeated(video: Path, times: int, file: Path) -> Path:
    """The same packets, that many times over."""
    with av.open(file, "w") as muxer:
        with av.open(video) as source:
            stream = muxer.add_stream_from_template(source.streams.video[0])
            length = source.streams.video[0].duration or 0
        for turn in range(times):
            with av.open(video) as source:
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = (
                            packet.pts + turn * length,
                            packet.dts + turn * length,
                        )
                        packet.stream = stream
                        muxer.mux(packet)
    return file
