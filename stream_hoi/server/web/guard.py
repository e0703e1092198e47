"""Keeps other people, and other pages in the operator's browser, away from the server."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_hoi.server.access import Access, is_loopback

_OPEN_TO_ALL = ("/healthz", "/readyz")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(access: Access, host: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_TO_ALL:
            return await handler(request)
        # A page can point a name of its own at this machine, and would then count as ours.
        if is_loopback(host) and not access.needs_token and not is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(
                text="Without a token, open this server as 127.0.0.1 or localhost."
            )
        origin = request.headers.get("Origin")
        if origin and origin.partition("://")[2] != request.host:
            raise web.HTTPForbidden(text="Another site may not call this server.")
        if not access.admits(request.headers.get("Authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="stream-hoi"'}
            raise web.HTTPUnauthorized(headers=challenge, text="Give the token as the password.")
        return await handler(request)

    return check
