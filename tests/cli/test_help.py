import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from stream_hoi.cli import application


def commands(command, words=()):
    yield words, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*words, name))


COMMANDS = {" ".join(words): each for words, each in commands(get_command(application()))}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_describes_everything_in_plain_and_whole_sentences(name):
    shown = CliRunner().invoke(application(), [*name.split(), "--help"], catch_exceptions=False)
    assert shown.exit_code == 0
    raw = (
        r"[<>{}`]|\b(str|int|float|bool|None|TEXT|INTEGER|FLOAT)\b|\[(default|required)|[a-z]\.{3}"
    )
    assert not re.search(raw, shown.output)
    options = [each for each in COMMANDS[name].params if each.param_type_name == "option"]
    for described in (COMMANDS[name], *options):
        assert (described.help or "").rstrip().endswith("."), described.name
    assert all(option.opts[0] in shown.output for option in options)
