"""`stream-hoi marks`: teaching a running server."""

import re
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from stream_hoi.cli import common
from stream_hoi.cli.events import read_time
from stream_hoi.errors import InputError
from stream_hoi.results import Box, Mark, Verdict, label

marks = common.new_app("Teach a running server: mark events right or wrong, and moments missed.")

_ID = r"\d{1,18}"

SubjectsArgument = Annotated[
    list[str],
    Argument(
        metavar="EVENT|PICTURE...",
        help="Ids from 'stream-hoi events', or image files along with --query.",
    ),
]
PhraseOption = Annotated[
    str, Option("--query", "-q", metavar="PHRASE", help="The phrase that is meant.")
]
BoxOption = Annotated[
    str | None,
    Option(
        metavar="X,Y[,X,Y]",
        help="Who is meant: a point or a box, in fractions of the picture. "
        "Left out: whoever scores best.",
    ),
]


@marks.command()
def right(
    subjects: SubjectsArgument,
    query: PhraseOption = "",
    box: BoxOption = None,
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Say that events were true, or that a phrase is true of pictures."""
    _mark("right", subjects, query, _box(box), server)


@marks.command()
def wrong(
    subjects: SubjectsArgument,
    query: PhraseOption = "",
    box: BoxOption = None,
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Say that events were false alarms, or that a phrase is false of pictures."""
    _mark("wrong", subjects, query, _box(box), server)


@marks.command()
def missed(
    camera: str,
    phrase: str,
    at: Annotated[
        str | None,
        Option(metavar="WHEN", help="Such as 20s or 14:03:10, up to 2 minutes ago. Left out: now."),
    ] = None,
    box: BoxOption = None,
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Say that a camera should have raised an event."""
    from stream_hoi import Client

    with Client(server) as client:
        _show(client.mark_missed(camera, phrase, read_time(at), _box(box)))
        settings = next(c.settings for c in client.describe().cameras if c.settings.name == camera)
    watched = [each.query or each.action for each in settings.queries]
    if watched and phrase not in watched:
        print(
            f"The mark raises events only for that phrase and its paraphrases, and {camera} looks "
            f"for: {'; '.join(watched)}.",
            file=sys.stderr,
        )


@marks.command("list")
def list_marks(
    query: Annotated[
        str, Option("--query", "-q", metavar="PHRASE", help="Only its own and its paraphrases'.")
    ] = "",
    camera: Annotated[str, Option(help="Only those made on this camera.")] = "",
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Show the marks, newest first. Prints JSON Lines unless on a terminal."""
    from stream_hoi import Client

    with Client(server) as client:
        found = client.marks(query, camera)
    for mark in found:
        _show(mark)
    if not found and sys.stdout.isatty():
        print("No marks.")


@marks.command()
def undo(
    ids: Annotated[
        list[int], Argument(min=1, max=10**18, metavar="MARK...", help="Ids from 'marks list'.")
    ],
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Delete marks, and all their effect."""
    from stream_hoi import Client

    with Client(server) as client:
        _for_each(ids, client.undo_mark)


@marks.command()
def export(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new one, or an empty one.")],
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Write the marks' pictures, and a table of them that training reads."""
    from stream_hoi import Client
    from stream_hoi.server.marks.export import LEFT_OUT, TABLE, export

    with Client(server) as client:
        if not (found := client.marks()):
            raise InputError("The server has no marks. Make some with 'stream-hoi marks wrong'.")
        written, left_out = export(reversed(found), client.picture_of_mark, folder)
    print(f"{folder / TABLE} has {written} marks.")
    if left_out:
        print(f"{folder / LEFT_OUT} has {left_out} that a verb and an object cannot express.")


def _mark(verdict: Verdict, subjects: list[str], query: str, box: Box | None, server: str) -> None:
    from stream_hoi import Client

    def mark(subject: str) -> None:
        if re.fullmatch(_ID, subject):
            if query or box:
                raise InputError("An event has its own query and box. Leave out --query and --box.")
            _show(client.mark_event(int(subject), verdict))
        elif not Path(subject).is_file():
            raise InputError("It is neither an event's id nor a file.")
        elif not query:
            raise InputError("Say with --query which phrase a picture is about.")
        else:
            _show(client.mark_picture(Path(subject).read_bytes(), query, verdict, box))

    with Client(server) as client:
        _for_each(subjects, mark)


def _for_each[T](subjects: Iterable[T], work: Callable[[T], None]) -> None:
    """A bad one is named, and does not keep the others from being done."""
    has_failed = False
    for subject in subjects:
        try:
            work(subject)
        except InputError as error:
            common.complain(InputError(f"{subject}: {error}"))
            has_failed = True
    if has_failed:
        raise Exit(1)


def _box(text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        numbers = [float(part) for part in re.split(r"[,;\s]+", text.strip())]
        x1, y1, x2, y2 = 2 * numbers if len(numbers) == 2 else numbers
    except ValueError:
        raise InputError(f"Write --box like 0.3,0.5 or 0.1,0.2,0.4,0.9, not {text!r}.") from None
    return x1, y1, x2, y2


def _show(mark: Mark) -> None:
    if not sys.stdout.isatty():
        print(mark.to_json())
        return
    facts = (
        f"{mark.id:>5}  {datetime.fromtimestamp(mark.time):%Y-%m-%d %H:%M:%S}  {mark.verdict:<6}",
        label(mark.query),
        mark.camera,
        f"event {mark.event}" if mark.event else "",
        mark.problem or f"{mark.score:.2f} is now {mark.corrected_score:.2f}",
    )
    print("  ".join(filter(None, facts)))
