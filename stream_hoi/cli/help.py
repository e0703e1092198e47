"""How `--help` is laid out: in a user's words, where Typer would show Python's types."""

import re
from typing import Any

from typer.core import TyperCommand


class PlainCommand(TyperCommand):
    """A command whose values are named by their `metavar`, or else after their parameter."""

    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first sentence, however narrow the terminal."""
        return re.split(r"(?<=\.)\s", " ".join((self.help or "").split()))[0]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = ["[OPTIONS]"]
        for argument in filter(_is_argument, self.get_params(ctx)):
            name = _value(argument) + ("..." if argument.nargs == -1 else "")
            pieces.append(name if argument.required else f"[{name}]")
        return pieces

    def format_options(self, ctx: Any, formatter: Any) -> None:
        shown: list[Any] = [
            each for each in self.get_params(ctx) if not getattr(each, "hidden", False)
        ]
        sections = {
            "Arguments": [_row(each) for each in shown if _is_argument(each) and each.help],
            "Options": [_row(each) for each in shown if not _is_argument(each)],
        }
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _value(parameter: Any) -> str:
    name = parameter.name if _is_argument(parameter) else max(parameter.opts, key=len)
    return str(parameter.metavar or re.split("[-_]", name)[-1].upper())


def _row(parameter: Any) -> tuple[str, str]:
    words = parameter.help or ""
    if _is_argument(parameter):
        return _value(parameter), words
    names = ", ".join(sorted(parameter.opts, key=len))
    if parameter.is_flag:
        return names, words
    if parameter.required:
        words += " Required."
    elif parameter.default:
        words += f" By default {parameter.default}."
    return f"{names} {_value(parameter)}", words
