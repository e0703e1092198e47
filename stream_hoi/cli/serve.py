"""`stream-hoi serve`."""

import asyncio
import logging
import os
import re
import signal
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError, StreamHoiError

if TYPE_CHECKING:
    from stream_hoi.pipeline.options import Options
    from stream_hoi.server.access import Access
    from stream_hoi.server.app import App
    from stream_hoi.server.backends.base import Backend
    from stream_hoi.server.config import Config

log = logging.getLogger("stream_hoi")


def serve(
    config: Annotated[
        Path | None, Option(help="A TOML file. Options given here override it.")
    ] = None,
    engine: common.EngineOption = None,
    runtime: common.RuntimeOption = None,
    host: Annotated[
        str | None, Option(help="The address to listen on. By default 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, Option(help="For gRPC. By default 50051; 0 takes any.")] = None,
    web_port: Annotated[
        int | None, Option(help="For the page and metrics. By default 8051.")
    ] = None,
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
    ray: common.RayOption = None,
    data: common.DataOption = None,
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate, for both ports.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond this machine without a token or TLS.")
    ] = False,
) -> None:
    """Watch cameras, and serve detection over gRPC and a page.

    The queries apply to cameras and streams that bring none. --fps and the like are for cameras.
    Changes to a running server's cameras are kept, and laid over --camera and --config at a start.
    """
    from stream_hoi.server.access import TOKEN_VARIABLE, Access
    from stream_hoi.server.app import App
    from stream_hoi.server.config import Config

    defaults = common.stream_options(
        query, queries, fps, threshold, exact, action, masks, relationships
    )
    stored = Config.read(config) if config else Config()
    given = {
        "engine": engine,
        "runtime": runtime,
        "ray": ray,
        "host": host,
        "port": port,
        "web_port": web_port,
        "data": data,
        "token": os.environ.get(TOKEN_VARIABLE) or None,
        "tls_cert": tls_cert,
        "tls_key": tls_key,
        "insecure": insecure or None,
        "cameras": stored.cameras | _cameras(camera or []),
    }
    settings = Config.checked(
        dict(stored) | {k: v for k, v in given.items() if v is not None}, "Options"
    )
    access = Access(settings)

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.getLogger("urllib3").propagate = False  # It logs the secret paths of webhooks.
    for line in common.explanations(defaults):
        log.info("%s", line)
    make_backend = partial(_make_backend, settings, defaults)
    with closing(App(settings, defaults, make_backend)) as app:
        asyncio.run(_until_signalled(app, access))


def reload(server: common.ServerOption = common.LOCAL_SERVER) -> None:
    """Have a running server load its --engine again, without dropping a stream."""
    from stream_hoi import Client

    with Client(server) as client:
        print(f"Now serving with {client.reload().engine}.")


def _make_backend(config: "Config", defaults: "Options") -> "Backend":
    from stream_hoi.engine.loading import load_engine
    from stream_hoi.server.backends.local import LocalBackend
    from stream_hoi.server.backends.ray.backend import ModelBundle, RayBackend

    if config.ray:
        return RayBackend(
            config.ray, partial(ModelBundle.of, config.engine, config.runtime), defaults
        )
    return LocalBackend(partial(load_engine, config.engine, config.runtime), defaults)


async def _until_signalled(app: "App", access: "Access") -> None:
    from stream_hoi.server.serving import serving

    def on_hangup() -> None:
        try:
            app.backend.reload()
        except StreamHoiError as error:
            log.error("The old model goes on. %s", error)

    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    loop.add_signal_handler(signal.SIGHUP, loop.run_in_executor, None, on_hangup)
    async with serving(app, access) as addresses:
        log.info("Events and cameras are kept in %s", app.folder)
        log.info("The page is at %s", addresses.page)
        log.info("Listening on %s", addresses.grpc)
        await stop.wait()


def _cameras(arguments: list[str]) -> dict[str, Any]:
    cameras = {}
    for argument in arguments:
        # The argument is not echoed, since a URL can hold a password.
        if not (parts := re.fullmatch(r"([^=:/@]+)=(.+)", argument)):
            raise InputError("Write --camera as NAME=URL, such as door=rtsp://camera.local/live.")
        if parts[1] in cameras:
            raise InputError(f"Two cameras are named {parts[1]}.")
        cameras[parts[1]] = {"url": parts[2]}
    return cameras
