"""Where frames come from: files, URLs, webcams and streams of container bytes."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import av
from av import VideoStream
from av.container import InputContainer

from stream_hoi.errors import InputError
from stream_hoi.video.decoder import DECODER_OPTIONS, Decoder
from stream_hoi.video.frame import Frame
from stream_hoi.video.hardware import nvdec
from stream_hoi.video.location import (
    NETWORK_SCHEMES,
    escaped,
    is_network,
    is_url,
    is_webcam,
    without_secrets,
)
from stream_hoi.video.timeline import DEFAULT_STEP

_TIMEOUT = (8.0, 4.0)  # To open and to read. A read gives up after about twice its time.
_CARRIERS = ("tcp", "tls", "udp", "rtp", "crypto")

# Pushed bytes must not be a playlist, which would make FFmpeg open the files or URLs it lists.
_SELF_CONTAINED = {
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,nut,ivf,yuv4mpegpipe,dhav,mxf,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,gif,apng,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,"
    "tiff_pipe",
}


class Source(Protocol):
    """Frames in order. Iterating blocks, and raises InputError if they cannot be read.

    A source that mends itself yields None where it lost its picture.
    """

    @property
    def name(self) -> str: ...

    @property
    def live(self) -> bool:
        """Whether frames come at their own pace, so that late ones are better dropped."""

    @property
    def damaged(self) -> int: ...

    def hurry(self, on: bool) -> None:
        """Whether frames may be left out to spare decoding them. Call it between two frames."""

    def __iter__(self) -> Iterator[Frame | None]: ...


class Container:
    """The video of anything that FFmpeg can demultiplex. It can be iterated once."""

    def __init__(self, name: str, target: str | io.IOBase, live: bool | None, **how: Any) -> None:
        self.name = name
        with self._naming_errors():
            options = DECODER_OPTIONS | how.pop("options", {})
            self.demuxer: InputContainer = av.open(
                target,
                "r",
                options=options,
                metadata_errors="replace",
                hwaccel=nvdec() if live else None,
                **how,
            )
        stream = self.demuxer.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            self.demuxer.close()
            raise InputError(f"Cannot read {name}: it holds no video in a known codec.")
        self.stream = stream
        self.duration = self.demuxer.duration / av.time_base if self.demuxer.duration else None
        self.is_image = self.demuxer.format.name.endswith(("_pipe", "image2"))
        self.live = self.duration is None and not self.is_image if live is None else live
        local = isinstance(target, str) and target.startswith("file:")
        self.file = Path(str(target).removeprefix("file:")) if local else None
        formats = self.demuxer.format.name.replace("image2", "jpeg_pipe").split(",")
        self.is_self_contained = formats[0] in _SELF_CONTAINED["format_whitelist"].split(",")
        self.rate = float(stream.guessed_rate or 1 / DEFAULT_STEP)
        self._decoder = Decoder(1 / self.rate)

    @property
    def damaged(self) -> int:
        return self._decoder.damaged

    def hurry(self, on: bool) -> None:
        self._decoder.hurry(on)

    def packets(self) -> Iterator[av.Packet]:
        with self.demuxer, self._naming_errors():
            yield from self.demuxer.demux(self.stream)

    def __iter__(self) -> Iterator[Frame]:
        with self.demuxer, self._naming_errors():
            packets = self.demuxer.demux(self.stream)
            yield from self._decoder.frames(self.stream.codec_context, packets)

    def between(self, start: float, end: float | None) -> Iterator[Frame]:
        """The frames of a file from `start` to `end` seconds, without decoding all before them."""
        if start > 0 and self.stream.time_base:
            origin = self.stream.start_time or 0
            with self._naming_errors():
                self.demuxer.seek(origin + int(start / self.stream.time_base), stream=self.stream)
            self._decoder = Decoder(1 / self.rate, float(origin * self.stream.time_base))
        for frame in self:
            if end is not None and frame.time > end:
                return
            if frame.time >= start:
                yield frame

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        # FFmpeg's own messages hold the URL with its password, so they are not chained.
        began = time.monotonic()
        try:
            yield
        except av.error.ExitError:
            raise InputError(f"Cannot read {self.name}: it sent nothing in time.") from None
        except av.error.InvalidDataError:
            # This is also how RTSP fails when the camera never answers.
            silent = not hasattr(self, "demuxer") and time.monotonic() - began >= _TIMEOUT[0]
            cause = (
                "it sent nothing in time" if silent else "it is not a video or image, or is damaged"
            )
            raise InputError(f"Cannot read {self.name}: {cause}.") from None
        except av.error.HTTPUnauthorizedError:
            hint = "In the URL, write a password's % as %25 and its / as %2F"
            raise InputError(f"Cannot read {self.name}: it refused the login. {hint}.") from None
        except av.FFmpegError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
        except InputError as error:
            raise InputError(f"Cannot read {self.name}: {str(error).rstrip('.')}.") from None


def open_source(location: str | os.PathLike[str], name: str | None = None) -> Container:
    """Open a video or image file, a URL, or a webcam given as `0` or `/dev/video0`."""
    location = os.fspath(location)
    name = name or without_secrets(location)
    if is_url(location):
        is_web = location.lower().startswith(("http:", "https:", "file:"))
        options = {} if is_web else {"rtsp_transport": "tcp", "analyzeduration": "500000"}
        if is_network(location):  # What it sends must not lead FFmpeg to this machine's files.
            options["protocol_whitelist"] = ",".join([*NETWORK_SCHEMES, *_CARRIERS])
        live = None if is_web else True
        return Container(name, escaped(location), live, options=options, timeout=_TIMEOUT)
    if is_webcam(location):
        number = location.removeprefix("/dev/video")
        if sys.platform == "darwin":
            return Container(name, number, True, format="avfoundation")
        return Container(f"webcam {number}", f"/dev/video{number}", True, format="v4l2")
    return Container(name, f"file:{location}", False, options={"pattern_type": "none"})


def open_bytes(name: str, reader: io.IOBase, live: bool) -> Container:
    """Open container bytes from someone who may not read this machine's files."""
    quick = {"analyzeduration": "100000", "fpsprobesize": "0"} if live else {}
    return Container(name, reader, live, options=_SELF_CONTAINED | quick)


def open_untrusted(path: Path, name: str) -> Container:
    """Open a file that somebody sent, as `open_bytes` would."""
    try:
        return open_bytes(name, path.open("rb"), live=False)
    except OSError as error:
        raise InputError(f"Cannot read the video of {name}: {error.strerror}.") from None
