"""What a server of release 0.1.0 stored opens whole. That release's code wrote `server/`."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from stream_hoi import LoggedEvent
from stream_hoi.server.cameras.store import StoredCameras
from stream_hoi.server.config import CameraSettings, Config
from stream_hoi.server.events.log import EventLog

T = 1798797600.0
CARRY = LoggedEvent(1, "start", 1, "door", "person", "carry", "package", 3, 0.5, T)
RUN = LoggedEvent(2, "start", 2, "Hof süd", "dog", "run", "", 1, 0.25, T + 10)
EVENTS = [
    CARRY,
    RUN,
    replace(CARRY, id=3, type="end", score=0.75, ended=T + 4.5),
    replace(RUN, id=4, type="end", ended=T + 12),
    LoggedEvent(5, "start", 5, "door", "person", "ride", "bicycle", 4, 0.625, T + 20),
]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("server"), tmp_path / "data")


def assert_has_every_setting(camera):
    assert (camera.fps, camera.threshold) == (5, 0.35)
    assert camera.zones["porch"][:2] == ((0.1, 0.5), (0.9, 0.5))
    assert [
        (str(q.parsed.canonical()), q.zone, q.threshold, q.min_duration) for q in camera.queries
    ] == [
        ("ride:bike", None, None, 0.3),
        ("carry:package", "porch", 0.25, 1),
        ("dog:run", None, None, 0.3),
    ]


def test_the_event_log(folder):
    for _ in ("migrated", "opened again"):
        with closing(EventLog(folder)) as log:
            assert log.after(0, 100, uploads=False) == EVENTS
            assert log.search(phrase="carrying packages") == [EVENTS[2]]
            assert [end.start_id for end, _ in log.unended()] == [5]
            assert log.frigate_ids() == {5: "1798797620.5-abc123"}
            picture = cv2.imdecode(np.frombuffer(log.snapshot(1), np.uint8), cv2.IMREAD_COLOR)
            assert picture.shape == (24, 32, 3)
    with closing(EventLog(folder)) as log:
        assert log.add(CARRY).id == 6


def test_the_cameras(folder):
    cameras = StoredCameras.read(folder / "cameras.json").cameras
    assert cameras.pop("trial.mp4") == CameraSettings(url="upload:" + 2 * "0123456789abcdef")
    assert [camera.url for camera in cameras.values()] == ["rtsp://user:password@yard.local/live"]
    assert_has_every_setting(cameras["yard"])


def test_the_configuration(folder):
    config = Config.read(folder / "config.toml")
    assert (config.port, config.web_port, config.ray) == (50052, 8052, "auto")
    assert (config.engine, config.data) == (folder / "my-model", folder / "state")
    assert (config.events.days, config.events.megabytes) == (7, 500)
    assert (config.mqtt.host, config.mqtt.port, config.mqtt.tls) == ("broker.local", 8883, True)
    assert config.webhooks[0].headers["Authorization"].get_secret_value() == "Bearer secret"
    assert config.all_cameras()["front_door"].url == "rtsp://frigate.local:8555/front_door"
    assert_has_every_setting(config.cameras["door"])
