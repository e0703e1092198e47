"""Decoding of packets into frames, skipping what is damaged."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av import Packet, VideoCodecContext, VideoFrame

from stream_hoi.errors import InputError
from stream_hoi.video.frame import Frame
from stream_hoi.video.packets import MOST_REORDERED, PacketLog
from stream_hoi.video.timeline import DEFAULT_STEP, Timeline

MAX_PIXELS = 8192 * 8192
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_MAX_BARREN_PACKETS = 1000  # More than any camera puts between keyframes.


class Decoder:
    """The decoder of one stream. It numbers and times frames, and counts damaged packets."""

    def __init__(self, step: float = DEFAULT_STEP, origin: float | None = None) -> None:
        self.damaged = 0
        self._hurry = False
        self._skippable: deque[int] = deque(maxlen=MOST_REORDERED)
        self._count = 0
        self._last: Frame | None = None
        self._barren = 0
        self._timeline = Timeline(step, origin)
        self._time_base = Fraction(1)

    def hurry(self, on: bool) -> None:
        """Leave out the pictures that no other depends on. The rest keep their numbers."""
        self._hurry = on

    def frames(self, codec: VideoCodecContext, packets: Iterable[Packet]) -> Iterator[Frame]:
        """Decode to the end. Raises InputError if the packets hold no picture."""
        # H.265's decoder skips a damaged packet either way, but says so only when asked.
        strict = {"err_detect": "explode"} if codec.name == "hevc" else {}
        codec.options = {**DECODER_OPTIONS, **strict}
        log = PacketLog(codec)
        for packet in packets:
            if packet.size:
                yield from self._decode(codec, packet, log)
        yield from self._decode(codec, None, log)
        if not self._count:
            raise _no_picture(codec)

    def frame(self, picture: VideoFrame, stamp: float | None) -> Frame:
        """Number and time the stream's next picture."""
        index, time = self._count, round(self._timeline.place(stamp), 6)
        before, self._last, self._count = self._last, Frame(index, time, picture), index + 1
        return Frame(index, time, picture, before=before)

    def _decode(
        self, codec: VideoCodecContext, packet: Packet | None, log: PacketLog
    ) -> Iterator[Frame]:
        may_skip = packet.pts if self._hurry and packet is not None else None
        codec.skip_frame = "DEFAULT" if may_skip is None else "NONREF"
        if may_skip is not None:
            self._skippable.append(may_skip)
        if packet is not None:
            log.add(packet)
        try:
            pictures = codec.decode(packet)
        except av.FFmpegError:
            self.damaged += 1
            log.reject()
            pictures = []
        self._barren = 0 if pictures else self._barren + 1
        if self._barren > _MAX_BARREN_PACKETS:
            raise _no_picture(codec)
        if packet is not None and packet.time_base:
            self._time_base = Fraction(packet.time_base.numerator, packet.time_base.denominator)
        for picture in pictures:
            if picture.pts is not None:
                self._count += self._skipped_before(picture.pts)
            stamp = picture.best_effort_timestamp
            frame = self.frame(picture, None if stamp is None else float(stamp * self._time_base))
            frame.packet, frame.packets = log.source_of(picture), log.take()
            yield frame

    def _skipped_before(self, stamp: int) -> int:
        """How many earlier pictures were left out. They come in order, so these never will."""
        passed = [other for other in self._skippable if other <= stamp]
        for other in passed:
            self._skippable.remove(other)
        return sum(other < stamp for other in passed)


def _no_picture(codec: VideoCodecContext) -> InputError:
    lacks = "lacks a keyframe or parameter sets, " if codec.name in ("h264", "hevc") else ""
    return InputError(
        f"No {codec.name} picture could be decoded: the data is damaged, {lacks}"
        f"or is larger than {MAX_PIXELS:,} pixels."
    )
