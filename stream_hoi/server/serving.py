"""Puts an `App` on its two ports: gRPC with health checks and reflection, and the page."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stream_hoi.errors import ServerError
from stream_hoi.server.access import Access
from stream_hoi.server.app import App
from stream_hoi.server.config import DEFAULT_WEB_PORT
from stream_hoi.server.rpc.messages import MAX_MESSAGE_BYTES
from stream_hoi.server.rpc.service import MAX_STREAMS, DetectionService
from stream_hoi.server.web.routes import application
from stream_hoi.v1 import detection_pb2, detection_pb2_grpc

SERVICE = detection_pb2.DESCRIPTOR.services_by_name["Detection"].full_name

_GRACE = 1.5
_HEALTH_PERIOD = 2.0
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.so_reuseport": 0,  # Or a second server would quietly take half of the calls.
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
}


@dataclass(frozen=True)
class Addresses:
    """Where a server listens."""

    grpc: str
    page: str


@asynccontextmanager
async def serving(
    app: App, access: Access, max_streams: int = MAX_STREAMS
) -> AsyncIterator[Addresses]:
    """Serve until the block ends. Port 0 takes any free one."""
    host, port = app.config.host, app.config.port
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    server = grpc.aio.server(interceptors=[access], options=list(_OPTIONS.items()))
    try:
        if access.credentials:
            port = server.add_secure_port(f"{host}:{port}", access.credentials)
        else:
            port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise _cannot_listen(host, port) from None

    service, checks = DetectionService(app, max_streams), health.aio.HealthServicer()
    detection_pb2_grpc.add_DetectionServicer_to_server(service, server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server
    )
    async with _page(app, access) as web_port:
        scheme = "https" if access.tls else "http"
        named = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
        app.links.base = app.links.base or f"{scheme}://{named}:{web_port}"
        reporting = asyncio.create_task(_report_health(app, checks))
        await server.start()
        try:
            yield Addresses(f"{host}:{port}", f"{scheme}://{host}:{web_port}/")
        finally:
            reporting.cancel()
            await checks.enter_graceful_shutdown()
            await asyncio.gather(service.stop_streams(_GRACE), asyncio.to_thread(app.cameras.stop))
            await asyncio.to_thread(app.dispatcher.close)
            await server.stop(_GRACE)


@asynccontextmanager
async def _page(app: App, access: Access) -> AsyncIterator[int]:
    """Serve the page and yield its port: the one asked for, or else the usual one or any other."""
    config = app.config
    runner = web.AppRunner(application(app, access), access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    usual = [DEFAULT_WEB_PORT, 0] if config.port else [0]
    try:
        for port in usual if config.web_port is None else [config.web_port]:
            with suppress(OSError):
                await web.TCPSite(
                    runner, config.host.strip("[]"), port, ssl_context=access.tls
                ).start()
                break
        else:
            raise _cannot_listen(config.host, port)
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _report_health(app: App, checks: health.aio.HealthServicer) -> None:
    while True:
        status = "SERVING" if app.backend.ready else "NOT_SERVING"
        for name in ("", SERVICE):
            await checks.set(name, getattr(health_pb2.HealthCheckResponse, status))
        await asyncio.sleep(_HEALTH_PERIOD)


def _cannot_listen(host: str, port: int) -> ServerError:
    return ServerError(
        f"Cannot listen on {host}:{port}: the port is taken, or the host is not this machine."
    )
