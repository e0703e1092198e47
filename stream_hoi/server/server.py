"""Puts the service, health checks and reflection on a port."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stream_hoi.errors import ServerError
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.server.cameras import Camera
from stream_hoi.server.messages import MAX_MESSAGE_BYTES
from stream_hoi.server.service import MAX_STREAMS, DetectionService
from stream_hoi.v1 import detection_pb2, detection_pb2_grpc

log = logging.getLogger(__name__)

SERVICE = detection_pb2.DESCRIPTOR.services_by_name["Detection"].full_name

_GRACE = 2.0
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.so_reuseport": 0,  # Or a second server would quietly take half of the calls.
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
}


@asynccontextmanager
async def serving(
    scheduler: Scheduler,
    host: str,
    port: int,
    cameras: Mapping[str, str],
    defaults: Options,
    max_streams: int = MAX_STREAMS,
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the address. Port 0 takes any free one."""
    server = grpc.aio.server(options=list(_OPTIONS.items()))
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        problem = "the port is taken, or the host is not this machine"
        raise ServerError(f"Cannot listen on {host}:{port}: {problem}.") from None

    scheduler.engine.encoder.warm_up()
    pulled = {name: Camera(name, url, scheduler, defaults) for name, url in cameras.items()}
    service = DetectionService(scheduler, defaults, pulled, max_streams)
    checks = health.aio.HealthServicer()
    detection_pb2_grpc.add_DetectionServicer_to_server(service, server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(names, server)
    await checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    try:
        yield f"{host}:{port}"
    finally:
        await checks.enter_graceful_shutdown()
        service.stop_streams()
        await asyncio.gather(*(asyncio.to_thread(camera.stop) for camera in pulled.values()))
        await server.stop(_GRACE)
