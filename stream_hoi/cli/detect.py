"""`stream-hoi detect`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError
from stream_hoi.progress import console

if TYPE_CHECKING:
    from stream_hoi.pipeline.base import BaseDetector
    from stream_hoi.pipeline.options import Options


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
    min_duration: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="How long something must last to be an event. Left out: 0.3."
        ),
    ] = None,
    zone: Annotated[
        str | None,
        Option(
            metavar="'X,Y X,Y X,Y...'",
            help="Report only those who stand here: corners in fractions of the frame, or the name "
            "of one of the --camera's zones.",
        ),
    ] = None,
    camera: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Use the phrases, zones, durations and thresholds of this camera of a server, "
            "and the server's marks. Options given here override them.",
        ),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="That server's configuration file.")
    ] = None,
    data: common.DataOption = None,
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write a table of the events if it ends in .csv, and otherwise JSON Lines.",
        ),
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write each event's clip and snapshot there.")
    ] = None,
    render: Annotated[
        Path | None, Option(metavar="FILE", help="Write an annotated video or image.")
    ] = None,
) -> None:
    """Find interactions and events in videos, images and cameras.

    Prints a summary on a terminal, and JSON Lines otherwise.
    """
    from stream_hoi.cli.detection_run import DetectionRun
    from stream_hoi.cli.rules import ServerFiles, with_rules

    uses_server_files = any(each is not None for each in (camera, config, data))
    if server and (engine or runtime or ray):
        raise InputError("A server uses its own engine. Leave out --engine, --runtime and --ray.")
    if server and (uses_server_files or zone is not None or min_duration is not None):
        raise InputError(
            "A server takes no zones, durations or camera's rules with the video that is sent to "
            "it. Leave out --server to try them here."
        )
    if clips and (server or ray):
        raise InputError("Clips are cut where the video is analysed. Leave out --server and --ray.")
    options = common.stream_options(
        query, queries, fps, threshold, exact, action, masks, relationships
    )
    run = DetectionRun(sources, output, render, clips)
    files = ServerFiles.read(config, data) if uses_server_files else ServerFiles(None, None, {})
    name = files.choose(camera, options)
    options = with_rules(options, files.cameras[name] if name else None, zone, min_duration)
    if name:
        console.print(f"Using the rules of the camera {name}.")
        for refusal in filter(None, (each.refusal for each in files.cameras[name].queries)):
            console.print(f"Not watched: {refusal}")
    if files.engine and not engine:
        console.print(f"Using the server's engine, {files.engine}.")
    for line in common.explanations(options):
        console.print(line)
    with _detector(server, ray, engine or files.engine, runtime) as detector:
        if files.data:
            options = _with_marks(options, files.data, detector)
        all_read = run.through(detector, options)
    if not all_read:
        raise typer.Exit(1)


def _with_marks(options: "Options", data: Path, detector: "BaseDetector") -> "Options":
    from stream_hoi import Detector
    from stream_hoi.server.marks.fitting import read_corrections

    marks = read_corrections(data, detector.scheduler if isinstance(detector, Detector) else None)
    if marks:
        console.print(f"Using the marks in {data}.")
    return replace(options, marks=marks)


def _detector(
    server: str | None, ray: str | None, engine: Path | None, runtime: str | None
) -> "BaseDetector":
    import stream_hoi

    if ray:
        from stream_hoi.server.backends.ray.detector import RayDetector

        return RayDetector(ray, engine, runtime)
    return stream_hoi.Client(server) if server else stream_hoi.Detector(engine, runtime=runtime)
