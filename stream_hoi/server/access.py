"""Who may use a server."""

import hmac
import ssl
from base64 import b64decode
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from typing import Any

import grpc

from stream_hoi.errors import InputError
from stream_hoi.server.config import Config

TOKEN_VARIABLE = "STREAM_HOI_TOKEN"
_OPEN_TO_ALL = "/grpc.health.v1.Health/"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Access(grpc.aio.ServerInterceptor):
    """A server's token and TLS settings, and the interceptor that checks the token in gRPC."""

    def __init__(self, config: Config) -> None:
        """Refuses settings that would expose the cameras."""
        self._token = config.token.get_secret_value().encode() if config.token else None
        self.tls: ssl.SSLContext | None = None
        self.credentials = None
        if config.tls_cert or config.tls_key:
            if not (config.tls_cert and config.tls_key):
                raise InputError("TLS takes both --tls-cert and --tls-key.")
            self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            try:
                self.tls.load_cert_chain(config.tls_cert, config.tls_key, password="")
            except OSError as error:
                files = f"{config.tls_cert} and {config.tls_key}"
                raise InputError(
                    f"Cannot use {files} as a PEM certificate and key: {error}"
                ) from None
            pair = config.tls_key.read_bytes(), config.tls_cert.read_bytes()
            self.credentials = grpc.ssl_server_credentials([pair])
        if not (is_loopback(config.host) or config.insecure or (self._token and self.tls)):
            raise InputError(
                f"Listening on {config.host} lets other machines see the cameras, so it takes a "
                f"token ({TOKEN_VARIABLE}) and TLS (--tls-cert, --tls-key), or else --insecure."
            )

    @property
    def needs_token(self) -> bool:
        return self._token is not None

    def admits(self, authorization: str) -> bool:
        """Whether an Authorization header holds the token, as a bearer or as a password."""
        scheme, _, text = authorization.partition(" ")
        given = text.encode(errors="replace")
        if scheme.lower() == "basic":
            try:
                given = b64decode(given).partition(b":")[2]
            except ValueError:
                return self._token is None
        return self._token is None or hmac.compare_digest(given, self._token)

    async def intercept_service(self, proceed: Callable[[Any], Awaitable[Any]], call: Any) -> Any:
        header = dict(call.invocation_metadata).get("authorization", "")
        if call.method.startswith(_OPEN_TO_ALL) or self.admits(header):
            return await proceed(call)

        async def refuse(_: object, context: grpc.aio.ServicerContext) -> None:
            await context.abort(
                grpc.StatusCode.UNAUTHENTICATED, f"Set {TOKEN_VARIABLE} to the server's token."
            )

        return grpc.stream_stream_rpc_method_handler(refuse)
