"""FFmpeg's errors, put into words that name the source, the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import av

from stream_hoi.errors import InputError
from stream_hoi.video import tls
from stream_hoi.video.hls import HlsClient
from stream_hoi.video.location import Url


@contextmanager
def naming_errors(
    name: str, url: Url | None = None, hls: HlsClient | None = None
) -> Iterator[None]:
    """Raise what goes wrong in reading a source as an InputError that names it.

    FFmpeg's own messages hold the URL with its password, so they are not chained.
    """
    try:
        yield
    except (av.FFmpegError, InputError) as error:
        cause = hls.failure if hls and hls.failure else _cause(name, error, url)
        raise InputError(f"Cannot read {name}: {cause.rstrip('.')}.") from None


def _cause(name: str, error: av.FFmpegError | InputError, url: Url | None) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, av.error.ExitError):
        return "it sent nothing in time"
    if isinstance(error, av.error.HTTPUnauthorizedError):
        cause = "it refused the login. Check the user name and the password"
        if url and not url.login:
            return f"{cause}, which go in the URL as {url.scheme}://user:password@host"
        return cause
    if isinstance(error, av.error.InvalidDataError):
        if url and url.scheme in ("rtsp", "rtsps"):  # FFmpeg has one error for both.
            return "it sent nothing in time, or nothing that is RTSP video"
        cause = "it is not a video or image, or is damaged"
        if name.startswith(("http:", "https:")):
            return f"{cause}. An MP4 with its index at the end needs a server that sends ranges"
        return cause
    if url and error.errno == errno.EIO and (problem := tls.certificate_problem(url)):
        return problem
    return str(error.strerror)
