"""What the text that names a source is: a file, a URL or a webcam. And what of it is secret."""

import re
from pathlib import Path
from urllib.parse import quote

_WEBCAM = re.compile(r"(/dev/video)?\d+")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_LOGIN = re.compile(r"(?P<before>\w+://[^:/]*:)(?!\d+/)(?P<password>.*)(?P<after>@[^@]*)")

NETWORK_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def is_file(location: str) -> bool:
    """Whether `open_source` takes this for a file."""
    return not is_url(location) and not is_webcam(location)


def is_webcam(location: str) -> bool:
    return bool(_WEBCAM.fullmatch(location)) and not Path(location).is_file()


def is_network(location: str) -> bool:
    return location.lower().startswith(tuple(f"{scheme}://" for scheme in NETWORK_SCHEMES))


def without_secrets(location: str) -> str:
    """A URL without its user, password and query string. Anything else is returned as it is."""
    if scheme := _URL.match(location):
        public = location[scheme.end() :].rpartition("@")[2].partition("?")[0]
        return scheme[0] + re.sub(r"(?i)(pass(word)?|pwd)=[^&/]*", r"\1=", public)
    return location


def escaped(url: str) -> str:
    """The URL with its password percent-encoded, if it was typed as it is."""
    if not (parts := _LOGIN.fullmatch(url)):
        return url
    is_encoded = re.fullmatch(r"([^%@/#?]|%[0-9a-fA-F]{2})*", parts["password"])
    password = parts["password"] if is_encoded else quote(parts["password"], safe="")
    return f"{parts['before']}{password}{parts['after']}"
