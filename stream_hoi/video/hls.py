"""HTTP Live Streaming: FFmpeg follows the playlist, and this fetches and paces what it lists.

FFmpeg's own fetching would not apply a camera's TLS settings to its segments.
"""

import io
import re
import tempfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urljoin

import av

from stream_hoi.errors import InputError
from stream_hoi.video import tls
from stream_hoi.video.location import Url
from stream_hoi.video.timeline import paced

HLS_OPTIONS = {
    "format_whitelist": "hls,mpegts,mov,h264,hevc,aac,ac3,eac3,mp3,webvtt",
    "protocol_whitelist": "none",
    "http_persistent": "0",  # These two need FFmpeg's own connections.
    "http_multiple": "0",
    "live_start_index": "-2",  # One segment in hand, and clear of the one about to expire.
    "m3u8_hold_counters": "6",  # Give up after about three segments' time with no new one.
    "analyzeduration": "500000",
}
MAX_SEGMENT_MIB = 256
_TIMEOUT = 8.0
_PACKETS_REMEMBERED = 4096  # Over two minutes at 30 frames a second.
_REFERENCE = re.compile(rb'^[^#\s][^\r\n]*|(?<=URI=")[^"]*', re.MULTILINE)


class HlsClient:
    """The HTTP side of one connection to a playlist."""

    def __init__(self, url: Url) -> None:
        self.failure: str | None = None
        """Why a request failed. An exception cannot pass through FFmpeg, so it is kept here."""
        self.played: deque[tuple[int | None, int]] = deque(maxlen=_PACKETS_REMEMBERED)
        """The stamp and checksum of each recent packet."""
        self._url = url
        self._is_live = False
        self._playlists: set[str] = set()
        self._opener: request.OpenerDirector | None = None

    def open(self, address: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        """PyAV's `io_open`: a playlist, key or segment, which is empty if it cannot be had."""
        if self.failure:
            return io.BytesIO()
        try:
            return io.BytesIO(self._fetch(address, options))
        except HTTPError as error:
            error.close()
            is_segment = address not in self._playlists
            has_expired = self._is_live and is_segment and error.code in (404, 410)
            if not has_expired:
                self.failure = f"the server answered {error.code} for a part of its playlist"
        except InputError as error:
            self.failure = str(error)
        except (OSError, HTTPException, ValueError, av.FFmpegError) as error:
            self.failure = _cause(error)
        return io.BytesIO()

    def play(self, packets: Iterable[av.Packet], live: bool) -> Iterator[av.Packet]:
        """The playlist's packets. A live one's come at their own pace, and none comes twice."""
        yield from paced(self._new(packets)) if live else packets
        if self.failure:
            raise InputError(self.failure)

    def _new(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        earlier, is_stale = set(self.played), True
        for packet in packets:
            mark = packet.pts, zlib.crc32(bytes(packet))
            if packet.size and mark not in earlier:
                self.played.append(mark)
                is_stale = False
                yield packet
        if is_stale:
            raise InputError("its playlist has no new segment")

    def _fetch(self, address: str, options: dict[str, str]) -> bytes:
        if address.startswith(("crypto+", "crypto:")):
            return _decrypted(self._fetch(address[len("crypto+") :], options), options)
        if not address.lower().startswith(("http://", "https://")):
            raise InputError("its playlist lists something that is not an HTTP URL")
        self._opener = self._opener or tls.http_client(self._url)
        headers = {"User-Agent": "stream-hoi"}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        asked = request.Request(quote(address, safe="%/:?#[]@!$&'()*+,;="), headers=headers)
        with self._opener.open(asked, timeout=_TIMEOUT) as answer:
            content = b"".join(islice(iter(lambda: answer.read(1 << 20), b""), MAX_SEGMENT_MIB + 1))
        if len(content) > MAX_SEGMENT_MIB << 20:
            raise InputError(f"a segment is larger than {MAX_SEGMENT_MIB} MiB")
        if content.startswith(b"#EXTM3U"):  # FFmpeg cannot see where a redirect led.
            self._playlists.add(address)
            self._is_live = b"#EXTINF" in content and b"#EXT-X-ENDLIST" not in content
            return _REFERENCE.sub(lambda found: _resolved(found[0], answer.url), content)
        return content


def _resolved(reference: bytes, base: str) -> bytes:
    return urljoin(base, reference.decode("latin-1").strip()).encode("latin-1")


def _decrypted(segment: bytes, options: dict[str, str]) -> bytes:
    """An AES-128 segment in the clear, by way of FFmpeg's `crypto` protocol."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "segment")).write_bytes(segment)
        secret = {"key": options["key"], "iv": options["iv"]}
        with av.open(f"crypto:{file}", "r", "data", options=secret) as clear:
            return b"".join(bytes(packet) for packet in clear.demux())


def _cause(error: Exception) -> str:
    """Why a request failed, without the exception's text, which may hold the URL."""
    if refusal := tls.untrusted(error):
        return refusal
    if isinstance(error, URLError) and isinstance(error.reason, OSError):
        error = error.reason
    if isinstance(error, TimeoutError):
        return "it sent nothing in time"
    return getattr(error, "strerror", None) or "a part of its playlist could not be fetched"
