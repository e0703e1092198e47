"""The errors that callers are meant to catch. Each message names the cause and the remedy."""


class StreamHoiError(Exception):
    """Base of every error below."""


class InputError(StreamHoiError):
    """A source, query, data set or option cannot be used as given."""


class EngineError(StreamHoiError):
    """A model or engine cannot be built, loaded or run on this machine."""


class ServerError(StreamHoiError):
    """A server cannot start, cannot be reached, or ended a call."""
