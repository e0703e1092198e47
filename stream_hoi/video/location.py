"""The text that names a source: whether it is a file, a URL or a webcam, and what may be shown."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote

from stream_hoi.errors import InputError

NETWORK_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
INSECURE = "#insecure"
"""Ends the URL of a camera whose certificate is accepted unverified."""

_HIDDEN = "(address hidden)"
_WEBCAM = re.compile(r"(/dev/video)?\d+")
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_HOST = re.compile(
    r"(?P<host>\[[0-9a-f:.]+(%\w+)?\]|[\w.-]+)(:(?P<port>[0-9]{0,5}))?", re.IGNORECASE
)
_SECRET_WORD = r"pass|pwd|token|key|secret|auth"
_CREDENTIAL_PARAMETER = re.compile(rf"[/?&;]\w*(user|usr|login|{_SECRET_WORD})\w*=", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Url:
    """A URL as people type it, which may be with a password that is not percent-encoded."""

    scheme: str
    login: str  # user:password, percent-encoded, or empty
    address: str  # host:port
    resource: str  # The path and the query
    verify: bool

    @classmethod
    def parse(cls, location: str) -> "Url":
        scheme, _, rest = location.strip().partition("://")
        verify = not rest.lower().endswith(INSECURE)
        if not verify:
            rest = rest[: -len(INSECURE)]
        login, rest = _split_login(rest)
        address = re.split(r"[/?#]", rest)[0]
        return cls(scheme.lower(), _encoded(login), address, rest[len(address) :], verify)

    @property
    def host(self) -> str | None:
        """None unless the address is a well-formed host, with or without a port."""
        parts = _HOST.fullmatch(self.address)
        if not parts or int(parts["port"] or 0) > 65535:
            return None
        return parts["host"].strip("[]")

    @property
    def port(self) -> int | None:
        parts = _HOST.fullmatch(self.address)
        return int(parts["port"]) if parts and parts["port"] else None

    @property
    def with_login(self) -> str:
        login = f"{self.login}@" if self.login else ""
        return f"{self.scheme}://{login}{self.address}{self.resource}"

    @property
    def without_login(self) -> str:
        """It still has its query, so it is not for showing."""
        return f"{self.scheme}://{self.address}{self.resource}"


def _split_login(rest: str) -> tuple[str, str]:
    """Split what follows `://` at the `@` that ends its login, if it has one."""
    authority = re.split(r"[/?#]", rest)[0]
    if "@" not in authority and re.match(r"(\[.*?\]|[^:/]*)(:\d+)?(/|$)", rest):
        return "", rest
    # A password may hold any character, but an @ in `?password=a@b` belongs to the query.
    parameter = _CREDENTIAL_PARAMETER.search(rest, max(rest.find("@"), 0))
    login, at, _ = rest[: parameter.start() if parameter else None].rpartition("@")
    return login, rest[len(login + at) :]


def _encoded(login: str) -> str:
    user, colon, password = login.partition(":")
    if not re.fullmatch(r"([^%@/#?]|%[0-9a-fA-F]{2})*", password):
        password = quote(password, safe="")
    return user + colon + password


def is_url(location: str) -> bool:
    return bool(_SCHEME.match(location))


def is_file(location: str) -> bool:
    """Whether `open_source` takes this for a file."""
    return not is_url(location) and not is_webcam(location)


def is_webcam(location: str) -> bool:
    return bool(_WEBCAM.fullmatch(location)) and not os.path.isfile(location)  # noqa: PTH113


def is_network(location: str) -> bool:
    """Whether this is a well-formed URL of a kind that cannot name this machine's files."""
    if not is_url(location):
        return False
    url = Url.parse(location)
    return url.scheme in NETWORK_SCHEMES and url.host is not None


def check_location(location: str) -> None:
    """Refuse a mistyped URL, without repeating it."""
    if is_url(location):
        if Url.parse(location).scheme not in NETWORK_SCHEMES or is_network(location):
            return
        cause = "it names no host, or lacks the @ after its password"
    elif _is_path(location):
        return
    else:
        cause = "there is no such file, and it does not begin as a URL does"
    raise InputError(
        f"Cannot read {without_secrets(location)}: {cause}. "
        "Write a URL as rtsp://user:password@host:port/path."
    )


def without_secrets(location: str) -> str:
    """The parts of a location that are known not to be secret, however it was mistyped.

    Those are a file's path, or a URL's scheme, host, port and the plain start of its path.
    """
    if not is_url(location):
        return location if _is_path(location) else _HIDDEN
    url = Url.parse(location)
    if url.address and not _is_surely_host(url):
        return f"{url.scheme}://{_HIDDEN}"
    before, at, _ = url.resource.partition("@")
    if at and url.port is not None and not _CREDENTIAL_PARAMETER.search(before):
        return f"{url.scheme}://{url.host}"  # The port may be the start of a password.
    if not url.address and url.scheme != "file":
        return f"{url.scheme}://"
    return f"{url.scheme}://{url.address}{_plain_path(url.resource)}"


def _is_surely_host(url: Url) -> bool:
    """False where the address may as well be the end of a password."""
    if url.host is None or url.address.endswith(":"):
        return False
    if re.search(r"\.\d+$", url.host) and not re.fullmatch(r"[\d.:a-fA-F]+", url.host):
        return False  # Something has run into an IP address.
    if url.login and "@" in url.resource:
        return bool(re.match(r"/[\w./-]*[?/]?\w+=", url.resource)) and "%40" not in url.login
    return not re.search(r"%40.*%(2F|3F).*%3D", url.login)  # It may hold a path and a query.


def _plain_path(resource: str) -> str:
    """The path up to its first segment that is more than a name, or that announces a secret."""
    plain = []
    for segment in resource.partition("?")[0].split("/"):
        if not re.fullmatch(r"([\w.~ -]|%20)*", segment):
            break
        if re.match(rf"({_SECRET_WORD})(word)?(\b|_)", segment, re.IGNORECASE):
            break
        plain.append(segment)
    return "/".join(plain)


def _is_path(location: str) -> bool:
    """Whether this names a file, there or not, rather than being a URL that lost its scheme."""
    path = re.sub(r"^([A-Za-z]:(?=[\\/])|upload:(?=[^:@]*$))", "", location)
    if not re.search(r"[:@=]", path):
        return True
    folder = os.path.dirname(location).rstrip("/")  # noqa: PTH120
    # Unlike Path's methods, these do not raise for a name that is too long.
    return os.path.exists(location) or os.path.isdir(folder)  # noqa: PTH110, PTH112
