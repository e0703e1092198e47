"""A server's state, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_hoi.server.app import App

_OF_CAMERAS = {
    "connected": (GaugeMetricFamily, "connected", "Whether its picture is coming."),
    "frames": (CounterMetricFamily, "frames", "Frames analysed."),
    "dropped": (CounterMetricFamily, "dropped_frames", "Frames that were too stale to analyse."),
    "damaged": (CounterMetricFamily, "damaged_packets", "Packets that could not be decoded."),
    "reconnects": (CounterMetricFamily, "reconnects", "Times that its picture came back."),
    "delay": (GaugeMetricFamily, "delay_seconds", "From the last frame's arrival to its result."),
}


def registry(app: App) -> CollectorRegistry:
    collectors = CollectorRegistry()
    ProcessCollector(registry=collectors)
    collectors.register(_AppCollector(app))
    return collectors


class _AppCollector(Collector):
    def __init__(self, app: App) -> None:
        self._app = app

    def collect(self) -> Iterator[Metric]:
        app = self._app
        yield GaugeMetricFamily("stream_hoi_ready", "Whether the engine works.", app.backend.ready)
        yield GaugeMetricFamily(
            "stream_hoi_storing", "Whether events are being stored.", not app.dispatcher.problem
        )
        yield CounterMetricFamily(
            "stream_hoi_events", "Starts and ends stored.", app.event_log.last_id
        )
        health = {name: camera.health for name, camera in app.cameras.by_name.items()}
        for field, (kind, name, meaning) in _OF_CAMERAS.items():
            family = kind(f"stream_hoi_camera_{name}", meaning, labels=["camera"])
            for camera, state in health.items():
                family.add_metric([camera], getattr(state, field))
            yield family
