"""Where frames come from: files, URLs, webcams and streams of container bytes."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import av
from av import VideoStream
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition

from stream_hoi.errors import InputError
from stream_hoi.video import tls
from stream_hoi.video.decoder import DECODER_OPTIONS, Decoder
from stream_hoi.video.failures import naming_errors
from stream_hoi.video.frame import Frame
from stream_hoi.video.hardware import nvdec
from stream_hoi.video.hls import HLS_OPTIONS, HlsClient
from stream_hoi.video.location import (
    NETWORK_SCHEMES,
    Url,
    check_location,
    is_url,
    is_webcam,
    without_secrets,
)
from stream_hoi.video.timeline import DEFAULT_STEP, stamped_on_arrival

_TIMEOUT = (8.0, 4.0)  # To open and to read. A read gives up after about twice its time.
_CARRIERS = ("tcp", "tls", "udp", "rtp", "crypto")
_ALL_BUT_HLS = ",".join(sorted(av.formats_available - {"hls"}))

# Packets that are read to guess a rate come out in a burst, and a slow camera times out first.
_BRIEF_PROBE = {"fpsprobesize": "0", "max_ts_probe": "1"}

# Tags need not be UTF-8. PyAV 18 has to be told so; 19 knows it, and has no such argument.
_ANY_METADATA: dict[str, Any] = {}
if av.__version__.startswith("18."):
    _ANY_METADATA["metadata_errors"] = "replace"

# Pushed bytes must not be a playlist, which would make FFmpeg open the files or URLs it lists.
_SELF_CONTAINED = {
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,nut,ivf,yuv4mpegpipe,dhav,mxf,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,gif,apng,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,"
    "tiff_pipe",
}


class Source(Protocol):
    """An ordered supply of frames.

    Iterating blocks, and raises InputError if they cannot be read. A source that reconnects
    yields None where it lost its picture.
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

    def request_rate(self, fps: float | None) -> None:
        """Say how many frames a second are wanted, for a source that has to ask for each one."""

    def __iter__(self) -> Iterator[Frame | None]: ...


class Container:
    """The video of anything that FFmpeg can demultiplex. It can be iterated once."""

    def __init__(
        self,
        name: str,
        demuxer: InputContainer,
        live: bool | None,
        *,
        file: Path | None = None,
        hls: HlsClient | None = None,
    ) -> None:
        """If `live` is None, the content decides."""
        self.name, self.demuxer, self.file = name, demuxer, file
        self._hls = hls
        with self._naming_errors(), ExitStack() as unless_readable:
            unless_readable.callback(demuxer.close)
            self.stream = _video_stream(demuxer)
            for other in demuxer.streams if hls else ():  # Or every variant is downloaded.
                if other is not self.stream:
                    other.discard = Discard.all
            self._packets: Iterator[av.Packet] = demuxer.demux(self.stream)
            self.duration = demuxer.duration / av.time_base if demuxer.duration else None
            kind = demuxer.format.name.replace("image2", "jpeg_pipe").split(",")[0]
            self.is_self_contained = kind in _SELF_CONTAINED["format_whitelist"].split(",")
            self._has_times = not (
                kind.endswith("_pipe") or demuxer.format.flags & Flags.no_timestamps.value
            )
            self.live = self._is_endless(kind) if live is None else live
            unless_readable.pop_all()
        self.rate = _frame_rate(self.stream)
        self._decoder = Decoder(1 / self.rate)

    def _is_endless(self, kind: str) -> bool:
        """Whether what a web server sends is a live stream, as opposed to a file."""
        if self._has_times or kind == "mpjpeg":
            return self.duration is None
        if (self.demuxer.size or 0) > 0:
            return False
        if not kind.endswith("_pipe"):
            return True
        # Only a second picture tells a run of images from one image of unstated length.
        self._packets = _until_closed(self._packets)
        first = list(islice(self._packets, 2))
        self._packets = chain(first, self._packets)
        return sum(packet.size > 0 for packet in first) == 2

    @property
    def damaged(self) -> int:
        return self._decoder.damaged

    def hurry(self, on: bool) -> None:
        self._decoder.hurry(on)

    def request_rate(self, fps: float | None) -> None:
        pass

    def resume(self, previous: "Container") -> None:
        """Leave out what an earlier connection to the same live playlist has played."""
        if self._hls and previous._hls and previous.live:
            if not self.live:
                self.demuxer.close()
                raise InputError("The stream ended.")
            self._hls.played = previous._hls.played

    def packets(self) -> Iterator[av.Packet]:
        """The compressed video. A live stream's comes at its own pace, with true stamps."""
        with self.demuxer, self._naming_errors():
            yield from self._timed_packets()

    def __iter__(self) -> Iterator[Frame]:
        with self.demuxer, self._naming_errors():
            yield from self._decoder.frames(self.stream.codec_context, self._timed_packets())

    def _timed_packets(self) -> Iterator[av.Packet]:
        if self._hls:
            return self._hls.play(self._packets, self.live)
        if self.live and not self._has_times:
            return stamped_on_arrival(self._packets)
        return self._packets

    def between(self, start: float, end: float | None) -> Iterator[Frame]:
        """The frames of a file from `start` to `end` seconds, without decoding all before them."""
        if start > 0 and self.stream.time_base:
            origin, tick = self.stream.start_time or 0, self.stream.time_base
            with self._naming_errors():
                self.demuxer.seek(origin + int(start / tick), stream=self.stream)
            self._decoder = Decoder(1 / self.rate, float(origin * tick))
        for frame in self:
            if end is not None and frame.time > end:
                return
            if frame.time >= start:
                yield frame

    def _naming_errors(self) -> AbstractContextManager[None]:
        return naming_errors(self.name, hls=self._hls)


def _frame_rate(stream: VideoStream) -> float:
    # With too few packets for an average, FFmpeg's guess for H.264 is the rate of its fields.
    if not stream.average_rate and stream.codec_context.framerate:
        return float(stream.codec_context.framerate)
    return float(stream.guessed_rate or 1 / DEFAULT_STEP)


def _until_closed(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """The packets of an HTTP body that ends with its connection, which FFmpeg calls an error."""
    try:
        yield from packets
    except av.FFmpegError as error:
        if error.errno != errno.EIO:
            raise


def _video_stream(demuxer: InputContainer) -> VideoStream:
    stream = demuxer.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise InputError("it holds no video in a known codec")
    # FFmpeg gives each tile as a stream, and PyAV does not say how they are laid out.
    tiles = [s for s in demuxer.streams.video if s.disposition & Disposition.dependent]
    if len(tiles) > 1 and "mif1" in demuxer.metadata.get("compatible_brands", ""):
        raise InputError(
            f"it is a HEIC or AVIF picture stored as {len(tiles)} tiles, which cannot be put "
            "together here. Export it as JPEG or PNG"
        )
    return stream


def open_source(location: str | os.PathLike[str], name: str | None = None) -> Container:
    """Open a video or image file, a URL, or a webcam given as `0` or `/dev/video0`."""
    location = os.fspath(location)
    check_location(location)
    name = name or without_secrets(location)
    if is_url(location):
        return _open_url(name, Url.parse(location))
    if is_webcam(location):
        return _open_webcam(name, location.removeprefix("/dev/video"))
    with naming_errors(name):
        demuxer = _demuxer(f"file:{location}", {"pattern_type": "none"}, live=False)
    return Container(name, demuxer, live=False, file=Path(location))


def _open_webcam(name: str, number: str) -> Container:
    if sys.platform == "darwin":
        device, driver = number, "avfoundation"
    else:
        name, device, driver = f"webcam {number}", f"/dev/video{number}", "v4l2"
    with naming_errors(name):
        demuxer = _demuxer(device, {}, live=True, format=driver)
    return Container(name, demuxer, live=True)


def _open_url(name: str, url: Url) -> Container:
    if url.scheme in ("http", "https"):
        return _open_web(name, url)
    if url.scheme == "file":
        return open_source(Path(url.address + url.resource), name)
    with naming_errors(name, url):
        options = _network_options(url) | {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
        demuxer = _demuxer(url.with_login, options, live=True, timeout=_TIMEOUT)
    return Container(name, demuxer, live=True)


def _open_web(name: str, url: Url) -> Container:
    with naming_errors(name, url):
        options = _network_options(url) | _BRIEF_PROBE
        options |= {"format_whitelist": _ALL_BUT_HLS, "formatprobesize": "32768"}
        try:
            demuxer = _demuxer(url.with_login, options, live=False, timeout=_TIMEOUT)
        except av.error.ArgumentError:  # How FFmpeg refuses a format that is not listed.
            demuxer = None
    if demuxer:
        return Container(name, demuxer, live=None)
    hls = HlsClient(url)
    with naming_errors(name, url, hls):
        demuxer = _demuxer(url.without_login, HLS_OPTIONS, live=False, io_open=hls.open)
    return Container(name, demuxer, live=None, hls=hls)


def _network_options(url: Url) -> dict[str, str]:
    options = tls.ffmpeg_options(url)
    if url.scheme in NETWORK_SCHEMES:  # What it sends must not lead to this machine's files.
        options["protocol_whitelist"] = ",".join([*NETWORK_SCHEMES, *_CARRIERS])
    return options


def _demuxer(
    target: str | io.IOBase, options: dict[str, str], live: bool, **how: Any
) -> InputContainer:
    hwaccel = nvdec() if live else None
    demuxer = av.open(
        target, "r", options=DECODER_OPTIONS | options, hwaccel=hwaccel, **_ANY_METADATA, **how
    )
    assert isinstance(demuxer, InputContainer)
    return demuxer


def open_bytes(name: str, reader: io.IOBase, live: bool, form: str | None = None) -> Container:
    """Open container bytes from someone who may not read this machine's files.

    `form` is FFmpeg's name for their format, if that is known.
    """
    quick = _BRIEF_PROBE | {"analyzeduration": "100000"} if live else {}
    with naming_errors(name):
        demuxer = _demuxer(reader, _SELF_CONTAINED | quick, live, format=form)
    return Container(name, demuxer, live)


def open_untrusted(path: Path, name: str) -> Container:
    """Open a file that somebody sent, as `open_bytes` would."""
    try:
        return open_bytes(name, path.open("rb"), live=False)
    except OSError as error:
        raise InputError(f"Cannot read the video of {name}: {error.strerror}.") from None
