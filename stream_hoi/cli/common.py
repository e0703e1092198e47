"""Options that several commands have, and how every command fails."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from stream_hoi.cli.help import PlainCommand
from stream_hoi.errors import StreamHoiError
from stream_hoi.progress import console

if TYPE_CHECKING:
    from stream_hoi.pipeline.options import Options

EngineOption = Annotated[
    Path | None,
    Option(
        metavar="PATH", help="A .plan, an .onnx or a model folder. Left out: the default model."
    ),
]
RuntimeOption = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What runs a model folder: tensorrt, openvino, onnxruntime or pytorch. "
        "openvino:GPU names an OpenVINO device. Left out: the fastest at hand.",
    ),
]
QueryOption = Annotated[
    list[str] | None,
    Option(
        "--query",
        "-q",
        metavar="PHRASE",
        help="What to look for: 'person riding a bike', or 'ride:bike'. May be repeated.",
    ),
]
QueriesOption = Annotated[
    Path | None, Option(metavar="FILE", help="A file with one query on each line.")
]
FpsOption = Annotated[
    float | None, Option(metavar="N", help="The most frames to analyse for each second of video.")
]
ThresholdOption = Annotated[
    float | None,
    Option(
        metavar="T",
        help="The lowest score to report, from 0 to 1. 0 gives each frame's best 100 candidates.",
    ),
]
ExactOption = Annotated[
    bool, Option("--exact", help="Take no shortcut that depends on earlier frames' pixels.")
]
ActionOption = Annotated[
    list[str] | None,
    Option(metavar="ACTOR:ACTION", help="An action to look for, such as dog:run. May be repeated."),
]
MasksOption = Annotated[bool, Option("--masks", help="Give each action a mask.")]
RelationshipsOption = Annotated[
    int, Option(metavar="N", help="Report each frame's N best relationships of any two objects.")
]
DataOption = Annotated[
    Path | None,
    Option(
        metavar="FOLDER",
        help="The server's folder of events, cameras and marks. Left out: the one that "
        "'serve' uses by default.",
    ),
]
RayOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on a Ray cluster: its head's HOST:PORT, auto, or local."),
]
ServerOption = Annotated[
    str, Option(metavar="HOST:PORT", help="The running server. With TLS: tls://HOST:PORT.")
]
LOCAL_SERVER = "127.0.0.1:50051"


def stream_options(
    query: list[str] | None,
    queries: Path | None,
    fps: float | None,
    threshold: float | None,
    exact: bool,
    action: list[str] | None = None,
    masks: bool = False,
    relationships: int = 0,
) -> "Options":
    from stream_hoi.pipeline.options import Options
    from stream_hoi.queries import parse_actions, parse_queries, read_queries

    asked = parse_queries([*(query or ()), *(read_queries(queries) if queries else ())])
    return Options(asked, fps, threshold, exact, parse_actions(action or ()), masks, relationships)


def explanations(options: "Options") -> list[str]:
    """A line on how each query and action was understood."""
    from stream_hoi.results import Explanation

    return [str(Explanation.of(query)) for query in (*options.queries, *options.actions)]


class _App(typer.Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=PlainCommand, **settings)

    def add_typer(self, typer_instance: typer.Typer, **settings: Any) -> None:
        summary = (typer_instance.info.help or "").partition("\n")[0]  # Or it is cut short.
        super().add_typer(typer_instance, short_help=summary, **settings)


def new_app(summary: str | None = None) -> typer.Typer:
    return _App(
        help=summary,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def complain(error: Exception) -> None:
    console.print(f"Error: {error}", style="red")


def run(app: typer.Typer) -> None:
    try:
        app()
    except (StreamHoiError, OSError) as error:
        complain(error)
        sys.exit(1)
