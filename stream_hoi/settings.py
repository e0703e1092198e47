"""Validated records that are read from TOML and JSON files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stream_hoi.errors import InputError

_PLAINER = {
    "extra_forbidden": "there is no such key",
    "tuple_type": "it takes a list, such as [a, b] or tables headed [[name]]",
}


_NOT_UTF8 = "it is not UTF-8 text. If it was saved as UTF-16 or 'Unicode', save it as UTF-8"


class NewerFormat(InputError):
    """A file that a later release wrote."""


def shown(name: str) -> str:
    """A name or key for a message. A URL that was typed in its place is left out."""
    return "<a URL>" if re.search(r":/|:.*@|\?.*=", name) else name


class Settings(BaseModel):
    """An immutable record. It is strict about keys, so that a misspelt one is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_text("utf-8-sig")
            if "\0" in text:
                raise InputError(f"Cannot read {path}: {_NOT_UTF8}.")
            data = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except UnicodeDecodeError:
            raise InputError(f"Cannot read {path}: {_NOT_UTF8}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"Cannot read {path}: {error}.") from error
        return cls.checked(data, str(path))

    @classmethod
    def checked(cls, data: Any, origin: str) -> Self:
        """Validate data, naming its origin and each key at fault."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # A list with a bad item is also reported as too short, which it is not.
            found = error.errors()
            faults = [e for e in found if e["type"] != "too_short"] or found
            raise InputError(f"{origin}: {'; '.join(map(_worded, faults[:3]))}.") from None


def _worded(fault: Any) -> str:
    words = _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    key = ".".join(shown(str(part)) for part in fault["loc"])
    return f"{key}: {words}".lstrip(": ").rstrip(".")


class Versioned(Settings):
    """A stored record. A release opens every format up to its own."""

    FORMAT: ClassVar[int]

    @classmethod
    def checked(cls, data: Any, origin: str) -> Self:
        if isinstance(data, dict):
            data = dict(data)
            found = data.pop("format", cls.FORMAT)
            if type(found) is not int or found < 1:
                raise InputError(
                    f"{origin}: format: it takes a whole number from 1, without quotes, "
                    f"such as {cls.FORMAT}."
                )
            if found > cls.FORMAT:
                raise NewerFormat(
                    f"{origin} is in format {found}, and this release reads up to {cls.FORMAT}. "
                    "Upgrade stream-hoi."
                )
        return super().checked(data, origin)

    def write(self, path: Path) -> None:
        record = {"format": self.FORMAT, **self.model_dump(mode="json")}
        path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
