"""Footage as an MP4 that browsers play: its own packets if they can, or else encoded small."""

import io
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import av
from av import VideoCodecContext, VideoStream
from av.container import OutputContainer

from stream_hoi.errors import InputError
from stream_hoi.video.buffer import SMALL_SIDE, Footage, Geometry
from stream_hoi.video.decoder import DECODER_OPTIONS
from stream_hoi.video.encoder import TICK, Encoder
from stream_hoi.video.frame import Frame, Orientation
from stream_hoi.video.packets import Coding
from stream_hoi.video.stills import fitted_size
from stream_hoi.video.timeline import RateLimit

_PLAYABLE_CODECS = ("h264", "vp9", "av1")
_PLAYABLE_PIXELS = ("yuv420p", "yuvj420p", "nv12")
_LONGEST_LEAD_IN = 10.0  # Seconds from the keyframe to the start, which are stored and not shown.
_ENCODED_RATE = 15.0
_MOST_CHECKED = 40  # Keyframes, in case every picture is one.

_encoding = threading.Semaphore()  # However many cameras have events, clips take one core.


def cut(footage: Footage) -> bytes:
    """An MP4 whose time 0 is the footage's `start`. Raises InputError if it has no picture."""
    if _is_playable(footage):
        with suppress(av.FFmpegError):
            return _written(_copy, footage)
    with _encoding:
        return _written(_encode, footage)


def _is_playable(footage: Footage) -> bool:
    forms = {(each.packet.coding, each.keyframe) for each in footage.packets if each.keyframe}
    coding, geometry = forms.pop()
    return (
        not forms
        and coding.codec in _PLAYABLE_CODECS
        and geometry.pixel_format in _PLAYABLE_PIXELS
        and footage.start - footage.times[0] <= _LONGEST_LEAD_IN
        and _is_intact(footage, coding)
    )


def _is_intact(footage: Footage, coding: Coding) -> bool:
    """Chromium stops at the start of an open GOP, and at damage that FFmpeg usually hides.

    Keyframes are the likeliest to have lost a part, and cheap to decode again strictly.
    """
    if any(p.is_corrupt or (p.packet.follows_damage and not p.keyframe) for p in footage.packets):
        return False
    keyframes = [each.packet for each in footage.packets if each.keyframe]
    if coding.codec != "h264":
        return True
    codec = _decoder(coding, err_detect="explode")
    try:
        for packet in keyframes[:_MOST_CHECKED]:
            codec.decode(av.Packet(packet.data))
    except av.FFmpegError:
        return False
    return all(packet.is_idr() for packet in keyframes)


def _decoder(coding: Coding, **options: str) -> VideoCodecContext:
    codec = av.CodecContext.create("libdav1d" if coding.codec == "av1" else coding.codec, "r")
    assert isinstance(codec, VideoCodecContext)
    codec.options, codec.thread_count = {**DECODER_OPTIONS, **options}, 1
    codec.extradata = coding.extradata or None
    return codec


def _written(write: Callable[[OutputContainer, Footage], None], footage: Footage) -> bytes:
    """It goes through a file, which FFmpeg needs for moving the index to the front."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "clip.mp4")
        with av.open(f"file:{file}", "w", options={"movflags": "faststart"}) as muxer:
            write(muxer, footage)
        return file.read_bytes()


def _copy(muxer: OutputContainer, footage: Footage) -> None:
    """Pictures before the start get stamps below zero, which the file's edit list hides."""
    first = footage.packets[0]
    assert first.keyframe is not None
    stream = _copied_stream(muxer, first.packet.coding, first.keyframe)
    stamps = _stamps([round((time - footage.start) / TICK) for time in footage.times])
    for each, (pts, dts, duration) in zip(footage.packets, stamps, strict=True):
        packet = av.Packet(each.packet.data)
        packet.stream, packet.time_base = stream, TICK
        packet.pts, packet.dts, packet.duration = pts, dts, duration
        packet.is_keyframe = each.keyframe is not None
        muxer.mux(packet)


def _copied_stream(muxer: OutputContainer, coding: Coding, geometry: Geometry) -> VideoStream:
    """PyAV opens an encoder for a stream, which replaces its extradata, unless it is a copy."""
    with av.open(io.BytesIO(), "w", "null") as scratch:
        template = scratch.add_stream(coding.codec)
        assert isinstance(template, VideoStream)
        stream = muxer.add_stream_from_template(template, opaque=True)
    codec = stream.codec_context
    codec.width, codec.height = geometry.size
    codec.pix_fmt, codec.extradata = "yuv420p", coding.extradata or None
    stream.time_base = TICK
    if geometry.orientation != Orientation():
        stream.set_display_matrix(geometry.orientation.matrix())
    return stream


def _stamps(ticks: list[int]) -> list[tuple[int, int, int]]:
    """For packets in decoding order: when each is shown, when it is decoded, and for how long.

    The times of decoding are those of showing, sorted, and early by as many pictures as are ever
    held back. No two are the same.
    """
    order = sorted(range(len(ticks)), key=ticks.__getitem__)
    shown = [ticks[order[0]]]
    for number in order[1:]:
        shown.append(max(ticks[number], shown[-1] + 1))
    step = min((shown[-1] - shown[0]) // (len(shown) - 1), round(1 / TICK))
    held = max(number - rank for rank, number in enumerate(order))
    decoded = [shown[0] - step * (held - n) for n in range(held)] + shown + [shown[-1] + step]
    ranks = {number: rank for rank, number in enumerate(order)}
    return [(shown[ranks[n]], decoded[n], decoded[n + 1] - decoded[n]) for n in range(len(ticks))]


def _encode(muxer: OutputContainer, footage: Footage) -> None:
    encoder, rate = Encoder(muxer, _ENCODED_RATE, threads=1), RateLimit(_ENCODED_RATE)
    has_picture = False
    for frame in _decoded(footage):
        if footage.start <= frame.time <= footage.end and rate.admits(frame.time - footage.start):
            encoder.add(frame.rgb(fitted_size(frame.size, SMALL_SIDE)), frame.time - footage.start)
            has_picture = True
    if not has_picture:
        raise InputError("None of its pictures could be decoded.")
    encoder.flush()


def _decoded(footage: Footage) -> Iterator[Frame]:
    """With a new decoder wherever the form changes. A packet's stamp is its place in the list."""
    forms, form = [], None
    for each in footage.packets:
        form = (each.packet.coding, each.keyframe) if each.keyframe else form
        forms.append(form)
    for form, numbers in groupby(range(len(forms)), forms.__getitem__):
        assert form is not None
        coding, geometry = form
        codec = _decoder(coding)
        for number in (*numbers, None):
            packet = None
            if number is not None:
                packet = av.Packet(footage.packets[number].packet.data)
                packet.pts = number
            with suppress(av.FFmpegError):
                for picture in codec.decode(packet):
                    frame = Frame(picture.pts or 0, footage.times[picture.pts or 0], picture)
                    frame.orientation = geometry.orientation
                    yield frame
