"""Refusals that have a status of their own, in gRPC and in HTTP."""

from stream_hoi.errors import InputError, StreamHoiError


class NotFound(InputError):
    """There is no such camera, event, snapshot, clip or mark."""


class LimitExceeded(StreamHoiError):
    """The server has as many cameras or streams as it takes."""
