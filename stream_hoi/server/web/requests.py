"""Reading a request. A camera is named in the query string, where any text is only text."""

import json

from aiohttp import web

from stream_hoi.errors import InputError
from stream_hoi.settings import Settings

ID = r"{id:\d{1,15}}"
"""The part of a route that is an event's or a mark's id."""


async def read_body[S: Settings](request: web.Request, kind: type[S], origin: str) -> S:
    try:
        data = json.loads(await request.read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: the request's body is not JSON: {error}.") from None
    return kind.checked(data, origin)


def read_query[S: Settings](request: web.Request, kind: type[S], origin: str) -> S:
    """The parameters that `kind` has. An empty one counts as left out."""
    given = {key: request.query[key] for key in kind.model_fields if request.query.get(key)}
    return kind.checked(given, origin)


def read_id(request: web.Request) -> int:
    return int(request.match_info["id"])


def read_name(request: web.Request) -> str:
    return request.query.get("name", "")
