"""A server's state, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_hoi.server.station import Station

_OF_CAMERAS = {
    "connected": (GaugeMetricFamily, "connected", "Whether its picture is coming."),
    "frames": (CounterMetricFamily, "frames", "Frames analysed."),
    "dropped": (CounterMetricFamily, "dropped_frames", "Frames that were too stale to analyse."),
    "damaged": (CounterMetricFamily, "damaged_packets", "Packets that could not be decoded."),
    "reconnects": (CounterMetricFamily, "reconnects", "Times that its picture came back."),
    "delay": (GaugeMetricFamily, "delay_seconds", "From the last frame's arrival to its result."),
}


def registry(station: Station) -> CollectorRegistry:
    collectors = CollectorRegistry()
    ProcessCollector(registry=collectors)
    collectors.register(_StationCollector(station))
    return collectors


class _StationCollector(Collector):
    def __init__(self, station: Station) -> None:
        self._station = station

    def collect(self) -> Iterator[Metric]:
        station = self._station
        yield GaugeMetricFamily("stream_hoi_ready", "Whether the engine works.", station.crew.ready)
        yield GaugeMetricFamily(
            "stream_hoi_storing", "Whether events are being stored.", not station.journal.problem
        )
        yield CounterMetricFamily(
            "stream_hoi_events", "Starts and ends stored.", station.journal.log.last_id()
        )
        health = {name: camera.health for name, camera in station.fleet.cameras.items()}
        for field, (kind, name, meaning) in _OF_CAMERAS.items():
            family = kind(f"stream_hoi_camera_{name}", meaning, labels=["camera"])
            for camera, state in health.items():
                family.add_metric([camera], getattr(state, field))
            yield family
