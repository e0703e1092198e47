"""A stream's compressed pictures, in a form that outlasts the connection that they came by."""

import re
from collections import deque
from dataclasses import dataclass

from av import Packet, VideoCodecContext, VideoFrame

MOST_REORDERED = 32
"""The most packets that a decoder takes after one, before it gives that one's picture."""

# These can be decoded from their packets and extradata alone, with no more from a container.
_KEPT = ("h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mpeg2video", "mpeg1video", "mjpeg")

_START_CODE = b"\0\0\1"
_HEAD = 2048  # Bytes. Parameter sets come before a packet's picture.
_IDR = re.compile(rb"\0\0\x01[\x25\x45\x65]")
_PARAMETER_SETS = {  # The first byte of such a NAL unit: H.264's SPS and PPS, and H.265's VPS too.
    "h264": re.compile(rb"\0\0\x01([\x27\x28\x47\x48\x67\x68].*?)(?=\0{2,}\x01|\Z)", re.DOTALL),
    "hevc": re.compile(rb"\0\0\x01([\x40\x42\x44].*?)(?=\0{2,}\x01|\Z)", re.DOTALL),
}


@dataclass(frozen=True)
class Coding:
    """What a new decoder has to be told before a keyframe."""

    codec: str
    extradata: bytes = b""


@dataclass(frozen=True, eq=False)
class CodedPacket:
    """One packet that a decoder took."""

    data: bytes
    coding: Coding
    stamp: float | None = None
    """When to show it, in seconds by the sender's clock."""
    follows_damage: bool = False
    """Whether the decoder refused the packet before it."""

    def is_idr(self) -> bool:
        """Whether an H.264 packet is a keyframe that nothing after it reaches back past."""
        data, extradata = self.data, self.coding.extradata
        if not extradata.startswith(b"\1"):
            return _IDR.search(data) is not None
        prefix, at = (extradata[4] & 3) + 1, 0  # In MP4's form, each NAL unit follows its length.
        while at + prefix < len(data):
            if data[at + prefix] & 0x1F == 5:
                return True
            at += prefix + int.from_bytes(data[at : at + prefix])
        return False


class PacketLog:
    """The packets that one decoder has taken of late, and which picture came from which.

    Stamps cannot tell that, since they may be missing or repeat. A decoder copies a packet's
    duration to its picture and has no other use for it, so a serial number travels there.
    """

    def __init__(self, codec: VideoCodecContext) -> None:
        self._codec = codec.codec.canonical_name
        self._coding = Coding(self._codec, codec.extradata or b"")
        self._parameter_sets: dict[int, bytes] = {}
        self._serial, self._is_damaged = 0, False
        self._recent: deque[tuple[int, CodedPacket]] = deque(maxlen=MOST_REORDERED)
        self._new: deque[CodedPacket] = deque(maxlen=MOST_REORDERED)

    def add(self, packet: Packet) -> None:
        """Note a packet, before the decoder takes it."""
        if self._codec not in _KEPT:
            return
        data, stamp = bytes(packet), None
        if packet.has_sidedata("new_extradata"):
            self._coding = Coding(self._codec, bytes(packet.get_sidedata("new_extradata")))
        if self._codec in _PARAMETER_SETS and not self._coding.extradata.startswith(b"\1"):
            self._read_parameter_sets(data)
        if packet.pts is not None and packet.time_base:
            stamp = packet.pts * float(packet.time_base)
        packet.duration = self._serial = self._serial + 1
        self._new.append(CodedPacket(data, self._coding, stamp, self._is_damaged))
        self._is_damaged = False
        self._recent.append((self._serial, self._new[-1]))

    def reject(self) -> None:
        """Forget the last packet, which the decoder refused. A browser would stop at it."""
        if self._new:  # Parameter sets that are sent with no picture are refused, but not damaged.
            data, pattern = self._new.pop().data, _PARAMETER_SETS.get(self._codec)
            self._is_damaged = not (pattern and len(data) < _HEAD and pattern.search(data))

    def take(self) -> tuple[CodedPacket, ...]:
        """The packets since the last call, in decoding order."""
        packets = tuple(self._new)
        self._new.clear()
        return packets

    def source_of(self, picture: VideoFrame) -> CodedPacket | None:
        serial = picture.duration
        return next((packet for number, packet in reversed(self._recent) if number == serial), None)

    def _read_parameter_sets(self, data: bytes) -> None:
        """Annex B has them among the pictures, where they may change, or come only once."""
        pattern = _PARAMETER_SETS[self._codec]
        if not pattern.search(data, 0, _HEAD):
            return
        known = self._parameter_sets or _by_kind(pattern.findall(self._coding.extradata))
        self._parameter_sets = known | _by_kind(pattern.findall(data, 0, _HEAD))
        units = (self._parameter_sets[kind] for kind in sorted(self._parameter_sets))
        self._coding = Coding(self._codec, b"".join(units))


def _by_kind(units: list[bytes]) -> dict[int, bytes]:
    """Parameter sets with their start codes, under keys that sort as a decoder needs them."""
    joined: dict[int, bytes] = {}
    for unit in units:
        kind = unit[0] & 0x1F
        joined[kind] = joined.get(kind, b"") + b"\0" + _START_CODE + unit
    return joined
