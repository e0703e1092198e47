"""`stream-hoi detect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError
from stream_hoi.progress import console

if TYPE_CHECKING:
    from stream_hoi.pipeline.base import BaseDetector


def detect(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE", help="Videos, images, folders of them, URLs or webcam numbers."),
    ],
    query: common.QueryOption = None,
    queries: common.QueriesOption = None,
    action: common.ActionOption = None,
    masks: common.MasksOption = False,
    relationships: common.RelationshipsOption = 0,
    engine: common.EngineOption = None,
    runtime: common.RuntimeOption = None,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Send the video to a running server.")
    ] = None,
    ray: common.RayOption = None,
    fps: common.FpsOption = None,
    threshold: common.ThresholdOption = None,
    exact: common.ExactOption = False,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write JSON Lines to this file.")
    ] = None,
    render: Annotated[
        Path | None, Option(metavar="FILE", help="Write an annotated video or image.")
    ] = None,
) -> None:
    """Find interactions. Prints a summary on a terminal, and JSON Lines otherwise."""
    from stream_hoi.cli.detection_run import DetectionRun

    if server and (engine or runtime or ray):
        raise InputError("A server uses its own engine. Leave out --engine, --runtime and --ray.")
    options = common.stream_options(
        query, queries, fps, threshold, exact, action, masks, relationships
    )
    run = DetectionRun(sources, options, output, render)
    for line in common.explanations(options):
        console.print(line)
    with _detector(server, ray, engine, runtime) as detector:
        all_read = run.through(detector)
    if not all_read:
        raise typer.Exit(1)


def _detector(
    server: str | None, ray: str | None, engine: Path | None, runtime: str | None
) -> "BaseDetector":
    import stream_hoi

    if ray:
        from stream_hoi.server.backends.ray.detector import RayDetector

        return RayDetector(ray, engine, runtime)
    return stream_hoi.Client(server) if server else stream_hoi.Detector(engine, runtime=runtime)
