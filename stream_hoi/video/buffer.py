"""The last seconds of a stream, still compressed."""

import math
import threading
from collections import deque
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from stream_hoi.video.frame import Frame, Orientation
from stream_hoi.video.packets import MOST_REORDERED, CodedPacket, Coding
from stream_hoi.video.stills import encode_image, fitted_size
from stream_hoi.video.timeline import RateLimit

SMALL_SIDE = 640
"""The long side of a clip that has to be encoded, in pixels."""

_MOST_PACKETS = 4096
_JPEG = Coding("mjpeg")
_JPEG_RATE, _STILL_RATE = 10.0, 5.0  # Pictures kept a second: a camera's own JPEGs, and ours.
_FURTHEST_REORDERED = 2.0  # Seconds.


@dataclass(frozen=True)
class Geometry:
    """How the pictures that follow a keyframe are stored."""

    size: tuple[int, int]
    orientation: Orientation
    pixel_format: str


@dataclass(slots=True)
class TimedPacket:
    """A packet on the stream's own clock."""

    packet: CodedPacket
    time: float | None = None
    """None until its picture has been decoded, and for good if the decoder left that out."""
    keyframe: Geometry | None = None
    """None unless decoding can begin here."""
    is_corrupt: bool = False
    """Whether the decoder had to make up a part of its picture."""


@dataclass(frozen=True)
class Footage:
    """The pictures from `start` to `end`, with the earlier ones that they depend on."""

    packets: tuple[TimedPacket, ...]
    """In decoding order, from a keyframe."""
    times: tuple[float, ...]
    """Of each packet's picture."""
    start: float
    end: float


class PacketBuffer:
    """A stream's packets from a keyframe on. One thread adds to it and another reads.

    It drops what `keep_from` no longer asks for, and beyond its capacity the oldest. While it has
    no keyframe, as with raw frames, it keeps a few small JPEGs a second in place of packets.
    """

    def __init__(self, capacity: int) -> None:
        """`capacity` is in bytes. A small packet counts for more, which bounds their number."""
        self.capacity = capacity
        self.keep_from = -math.inf
        """The earliest time that may yet be asked for."""
        self._packets: deque[TimedPacket] = deque()
        self._keyframes: deque[TimedPacket] = deque()
        self._stills: deque[TimedPacket] = deque()
        self._size = 0
        self._last: bytes | None = None
        self._jpeg_rate, self._still_rate = RateLimit(_JPEG_RATE), RateLimit(_STILL_RATE)
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._size

    def add(self, frame: Frame) -> None:
        """Take each decoded frame, analysed or not."""
        if frame.before is None and self._repeats(frame):
            return
        with self._lock:
            self._add_packets(frame)
            self._trim()
        if not self._keyframes and self._still_rate.admits(frame.time):
            still = _still(frame)
            with self._lock:
                self._stills.append(still)
                self._size += self._cost(still)
                self._trim()

    def earliest(self) -> float:
        """The time of the oldest picture."""
        with self._lock:
            oldest = self._stills or self._keyframes
            return oldest[0].time or 0.0 if oldest else math.inf

    def size_between(self, start: float, end: float) -> int:
        """How much of the capacity the footage of that span takes."""
        with self._lock:
            return sum(map(self._cost, self._span(start, end)))

    def footage(self, start: float, end: float) -> Footage | None:
        """What it has of that span. None if that is less than two pictures."""
        with self._lock:
            packets = tuple(replace(each) for each in self._span(start, end))
        times = _times(packets)
        shown = [time for time in times if start <= time <= end]
        return Footage(packets, times, min(shown), max(shown)) if len(shown) > 1 else None

    def _repeats(self, frame: Frame) -> bool:
        """Whether a connection begins as the last one did, with no other picture since."""
        data = frame.packet.data if frame.packet else _still(frame).packet.data
        previous, self._last = self._last, data
        return data == previous

    def _add_packets(self, frame: Frame) -> None:
        own, packets = frame.packet, frame.packets
        is_keyframe = own is not None and frame.picture.key_frame
        if frame.before is not None:
            self._last = None
        elif is_keyframe:  # What a new connection sent before its first keyframe is of no use.
            packets = tuple(dropwhile(lambda packet: packet is not own, packets))
        else:
            self._drop_packets(keep=0)
        if own and own.coding.codec == "mjpeg" and not self._jpeg_rate.admits(frame.time):
            return
        for packet in packets:
            self._packets.append(TimedPacket(packet))
            self._size += self._cost(self._packets[-1])
        for each in islice(reversed(self._packets), MOST_REORDERED):
            if each.packet is own:
                each.time, each.is_corrupt = frame.time, frame.picture.is_corrupt
                if is_keyframe:
                    size, layout = (frame.picture.width, frame.picture.height), frame.picture.format
                    each.keyframe = Geometry(size, frame.orientation, layout.name)
                    self._keyframes.append(each)
                return

    def _trim(self) -> None:
        stills, keyframes = self._stills, self._keyframes
        while stills and (self._size > self.capacity or (stills[0].time or 0) < self.keep_from):
            self._size -= self._cost(stills.popleft())
        while len(keyframes) > 1 and (keyframes[1].time or 0) <= self.keep_from:
            keyframes.popleft()
        while keyframes:
            while self._packets[0] is not keyframes[0]:
                self._size -= self._cost(self._packets.popleft())
            if self._size <= self.capacity:
                return
            keyframes.popleft()
        self._drop_packets(keep=MOST_REORDERED)  # One of these may turn out to be a keyframe.

    def _drop_packets(self, keep: int) -> None:
        self._keyframes.clear()
        while self._packets and (len(self._packets) > keep or self._size > self.capacity // 2):
            self._size -= self._cost(self._packets.popleft())

    def _span(self, start: float, end: float) -> list[TimedPacket]:
        packets = [*self._stills, *(self._packets if self._keyframes else ())]
        first = last = 0
        for number, each in enumerate(packets):
            if each.time is not None and each.time <= end:
                last = number + 1
                if each.keyframe and each.time <= start:
                    first = number
        span = packets[first:last]
        # In an open GOP, pictures that are shown before their keyframe need the GOP before.
        return [each for each in span if each.time is None or each.time >= (span[0].time or 0)]

    def _cost(self, timed: TimedPacket) -> int:
        return max(len(timed.packet.data), self.capacity // _MOST_PACKETS)


def _still(frame: Frame) -> TimedPacket:
    size = fitted_size(frame.size, SMALL_SIDE)
    return TimedPacket(
        CodedPacket(encode_image(frame.rgb(size)), _JPEG),
        frame.time,
        Geometry(size, Orientation(), "yuvj420p"),
    )


def _times(packets: tuple[TimedPacket, ...]) -> tuple[float, ...]:
    """Each packet's time. One that has none is placed by its stamp, from the last that has."""
    times, known = [], None
    for each in packets:
        if each.time is not None or known is None:
            known, step = each, 0.0
        elif each.packet.stamp is None or known.packet.stamp is None:
            step = 0.0
        else:
            step = each.packet.stamp - known.packet.stamp
        times.append((known.time or 0.0) + (step if abs(step) <= _FURTHEST_REORDERED else 0.0))
    return tuple(times)
