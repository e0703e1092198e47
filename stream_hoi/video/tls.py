"""Verification of a camera's certificate, the same whichever PyAV is installed.

Left alone, PyAV 18 verifies nothing, and 19 looks for roots at a path that few systems have.
"""

import os
import socket
import ssl
from http.client import HTTPException
from urllib import request
from urllib.error import URLError
from urllib.parse import unquote

import certifi

from stream_hoi.errors import InputError
from stream_hoi.video.location import INSECURE, Url

_PORTS = {"rtsps": 322, "rtmps": 443}
_TIMEOUT = 4.0


def ffmpeg_options(url: Url) -> dict[str, str]:
    """The options for opening any URL, since a plain one may redirect to TLS."""
    if not url.verify:
        return {"tls_verify": "0"}
    return {"tls_verify": "1", "ca_file": _roots()}


def _context(url: Url) -> ssl.SSLContext:
    """The same rules, for Python's own connections."""
    rules = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not url.verify:
        rules.check_hostname, rules.verify_mode = False, ssl.CERT_NONE
        return rules
    try:
        rules.load_verify_locations(_roots())
    except OSError:
        raise InputError("SSL_CERT_FILE does not name a file of PEM certificates") from None
    return rules


def http_client(url: Url) -> request.OpenerDirector:
    """A client of HTTP alone, which keeps cookies and gives the login only to the URL's host."""
    logins = request.HTTPPasswordMgrWithDefaultRealm()
    if url.login:
        user, _, password = url.login.partition(":")
        logins.add_password(None, f"{url.scheme}://{url.address}", unquote(user), unquote(password))
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.UnknownHandler(),
        request.HTTPHandler(),
        request.HTTPSHandler(context=_context(url)),
        request.HTTPCookieProcessor(),
        request.HTTPDigestAuthHandler(logins),
        request.HTTPBasicAuthHandler(logins),
        request.HTTPRedirectHandler(),
        request.HTTPDefaultErrorHandler(),
        request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    return opener


def certificate_problem(url: Url) -> str | None:
    """Why the server's certificate is refused, if it is. FFmpeg does not say, so this connects."""
    if not url.verify:
        return None
    try:
        if url.scheme in ("http", "https"):  # It may be one that the first redirects to.
            http_client(url).open(url.without_login, timeout=_TIMEOUT).close()
        elif url.scheme in _PORTS:
            address = url.host, url.port or _PORTS[url.scheme]
            with socket.create_connection(address, _TIMEOUT) as connection:
                _context(url).wrap_socket(connection, server_hostname=url.host).close()
    except InputError as error:
        return str(error)
    except (OSError, HTTPException, ValueError) as error:
        return untrusted(error)
    return None


def untrusted(error: object) -> str | None:
    """The cause and the remedy, if this is the error of a refused certificate."""
    if isinstance(error, URLError):
        error = error.reason
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    return (
        f"its TLS certificate is not trusted ({error.verify_message.rstrip('.')}). To trust this "
        f"camera anyway, end its URL with {INSECURE}. To trust its issuer, set SSL_CERT_FILE"
    )


def _roots() -> str:
    return os.environ.get("SSL_CERT_FILE") or certifi.where()
