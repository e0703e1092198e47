"""`stream-hoi serve`."""

import asyncio
import logging
import re
import signal
from contextlib import AbstractAsyncContextManager
from typing import Annotated

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError

log = logging.getLogger("stream_hoi")


def serve(
    engine: common.EngineOption = None,
    runtime: common.RuntimeOption = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 50051,
    camera: Annotated[
        list[str] | None, Option(metavar="NAME=URL", help="A camera to pull. May be repeated.")
    ] = None,
    query: common.QueryOption = None,
    queries: common.QueriesOption = None,
    action: common.ActionOption = None,
    masks: common.MasksOption = False,
    relationships: common.RelationshipsOption = 0,
    fps: common.FpsOption = None,
    threshold: common.ThresholdOption = None,
    exact: common.ExactOption = False,
) -> None:
    """Serve detection over gRPC.

    The queries apply to cameras, and to streams that bring none. The other settings are cameras'.
    """
    from stream_hoi import Detector
    from stream_hoi.server.server import serving

    options = common.stream_options(
        query, queries, fps, threshold, exact, action, masks, relationships
    )
    cameras = _cameras(camera or [])
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    with Detector(engine, runtime=runtime) as detector:
        log.info("Engine: %s", detector.scheduler.engine.description)
        asyncio.run(_until_signalled(serving(detector.scheduler, host, port, cameras, options)))


async def _until_signalled(server: AbstractAsyncContextManager[str]) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    async with server as address:
        log.info("Listening on %s", address)
        await stop.wait()


def _cameras(arguments: list[str]) -> dict[str, str]:
    cameras: dict[str, str] = {}
    for argument in arguments:
        # The argument is not echoed, since a URL can hold a password.
        if not (parts := re.fullmatch(r"([^=:/@]+)=(.+)", argument)):
            raise InputError("Write --camera as NAME=URL, such as door=rtsp://camera.local/live.")
        if parts[1] in cameras:
            raise InputError(f"Two cameras are named {parts[1]}.")
        cameras[parts[1]] = parts[2]
    return cameras
