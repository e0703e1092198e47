"""Changes to a server's cameras. The backend is fake, so these prove the order of the steps."""

import grpc
import pytest
import urllib3

from programs import fake_app, on_ports, stream_hoi
from stream_hoi import Client, InputError, Raw, ServerError
from stream_hoi.server.cameras.store import StoredCameras
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.rpc import messages
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionStub

OLD = CameraSettings(url="rtsp://127.0.0.1:1/old", fps=1)
NEW = CameraSettings(url="rtsp://127.0.0.1:1/new", fps=2)


@pytest.fixture
def app(tmp_path):
    with fake_app(tmp_path) as running:
        running.cameras.set("door", OLD)
        yield running


def stored(app):
    return StoredCameras.read(app.folder / "cameras.json").cameras


def assert_unchanged(app):
    assert {name: camera.settings for name, camera in app.cameras.by_name.items()} == {"door": OLD}
    assert stored(app) == {"door": OLD}
    assert [job.options.fps for job in app.backend.jobs if not job.stopped] == [1]


@pytest.mark.parametrize("name", ["door", "yard"])
def test_a_camera_that_cannot_start_changes_nothing(app, name):
    app.backend.failure = ServerError("The worker died.")
    with pytest.raises(ServerError):
        app.cameras.set(name, NEW)
    assert_unchanged(app)


@pytest.mark.parametrize(
    "change",
    [
        lambda cameras: cameras.set("door", NEW),
        lambda cameras: cameras.set("door", CameraSettings(fps=2)),
        lambda cameras: cameras.set("yard", NEW),
        lambda cameras: cameras.remove("door"),
    ],
)
def test_a_change_that_cannot_be_stored_changes_nothing(app, monkeypatch, change):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        change(app.cameras)
    assert_unchanged(app)


def test_a_new_address_replaces_the_old_one(app):
    app.cameras.set("door", NEW)
    assert [job.stopped for job in app.backend.jobs] == [True, False]
    assert stored(app) == {"door": NEW}


@pytest.mark.parametrize("fps", [1e308, float("inf"), float("nan"), -1])
def test_an_impossible_rate_is_named_over_grpc(app, fps):
    with on_ports(app) as addresses, grpc.insecure_channel(addresses.grpc) as channel:
        stub = DetectionStub(channel)
        for call in (
            lambda: stub.SetCamera(pb.CameraSettings(name="door", fps=fps)),
            lambda: list(stub.Detect(iter([pb.DetectRequest(config={"fps": fps})]))),
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                call()
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert "fps" in refusal.value.details()
        assert_unchanged(app)


def test_an_impossible_time_is_named():
    with pytest.raises(InputError, match="time is in seconds"):
        messages.read_piece(messages.piece_message(Raw("gray", 1, 1, b"0", 1e308)))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://",
        "rtsp:/me:hunter2@127.0.0.1/a",
        "me:hunter2@127.0.0.1/a",
        "rtsp://me:hunter2host/a",
    ],
)
def test_a_mistyped_url_is_refused_without_being_shown(app, tmp_path, url):
    for attempt in (
        lambda: app.cameras.set("yard", CameraSettings(url=url)),
        lambda: fake_app(tmp_path / "other", cameras={"yard": {"url": url}}),
    ):
        with pytest.raises(InputError, match="URL") as refusal:
            attempt()
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@127.0.0.1:1/cam",
        " RTSP://me:hunter2@127.0.0.1:1/cam",
        "http://127.0.0.1:1/flv?user=me&password=a@hunter2",
    ],
)
def test_no_output_shows_a_password(tmp_path, caplog, url):
    with fake_app(tmp_path, cameras={"door": {"url": url}}) as app, on_ports(app) as at:
        shown = [urllib3.request("GET", at.page + p).data for p in ("api/state", "metrics")]
        shown.append(stream_hoi("cameras", "list", "--server", at.grpc))
        with Client(at.grpc) as client:
            for mistake in (
                lambda: client.set_camera(url),
                lambda: client.set_camera(url, url="door"),
                lambda: client.set_camera(f" {url}", url=url),
                lambda: client.set_camera("yard", url=url.replace("//", "/")),
                lambda: client.set_camera("yard", url=url * 200),
                lambda: client.remove_camera(url),
            ):
                with pytest.raises(InputError) as refusal:
                    mistake()
                shown.append(refusal.value)
    assert "hunter2" not in f"{shown} {caplog.text}"
