"""Cameras pulled from a real RTSP server."""

import base64
import signal
import socket
import threading
import time
from contextlib import closing
from itertools import islice, pairwise

import pytest
import trustme

import media
from camera_servers import mediamtx, web_camera
from engines import watched
from programs import (
    RtspCamera,
    Server,
    WebServer,
    events_of,
    eventually,
    fake_app,
    free_port,
    stream_hoi,
    until,
    until_closing,
    working,
)
from stream_hoi import Client, InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.server.app import App
from stream_hoi.server.cameras import camera as camera_module
from stream_hoi.server.config import Config
from stream_hoi.video.source import open_source

QUERY = media.PHOTOGRAPHING


def test_detect_reads_rtsp_locally_and_through_a_server(tmp_path, toy_detector, server):
    with (
        RtspCamera(tmp_path, media.scene(10), free_port()) as camera,
        Client(server.address) as client,
    ):
        for runner in (toy_detector, client):
            with closing(runner.detect(camera.url, QUERY)) as results:
                assert [r.interactions[0].object for r in islice(results, 5)] == ["camera"] * 5


def test_a_camera_that_is_down_then_up_then_killed_then_back(tmp_path, toy_onnx):
    port, seen = free_port(), []
    arguments = "--camera", f"door=rtsp://me:hunter2@127.0.0.1:{port}/cam", "--query", QUERY
    with Server(*arguments, "--engine", toy_onnx) as server, Client(server.address) as client:
        eventually(lambda: "refused" in client.describe().cameras[0].problem)
        results = client.subscribe("door")
        for _ in range(2):
            with RtspCamera(tmp_path, media.scene(10), port):
                until("start", results, seen)
                assert client.describe().cameras[0].connected
            until_closing(results, seen)
        assert "hunter2" not in server.log + str(client.describe())
    events = events_of(seen)
    assert events == {number: ["start", "end"] for number in range(1, len(events) + 1)}
    assert all(a.time <= b.time and a.frame <= b.frame for a, b in pairwise(seen))


def test_a_camera_that_freezes_is_noticed_and_comes_back(tmp_path, server):
    seen = []
    with (
        RtspCamera(tmp_path, media.scene(10), free_port()) as camera,
        Client(server.address) as client,
    ):
        client.set_camera("frozen", url=camera.url, queries=[QUERY], fps=3)
        results = client.subscribe("frozen")
        until("start", results, seen)
        camera.process.send_signal(signal.SIGSTOP)
        until_closing(results, seen)
        eventually(lambda: not client.describe().cameras[0].connected)
        client.remove_camera("frozen")
        assert list(results) == []


def test_a_camera_that_accepts_and_says_nothing_is_reported(server):
    with socket.create_server(("127.0.0.1", 0)) as mute, Client(server.address) as client:
        client.set_camera("mute", url=f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam")
        eventually(lambda: "sent nothing" in client.describe().cameras[0].problem)
        client.remove_camera("mute")


def test_a_snapshot_url_is_polled_no_faster_than_the_camera_s_fps(server, tmp_path):
    def answer(request):
        asked.append(time.monotonic())
        request.reply(picture)

    asked, picture = [], media.write_image(tmp_path / "a.jpg", media.photograph()).read_bytes()
    with web_camera(answer) as url, Client(server.address) as client:
        client.set_camera("still", url=f"{url}/snapshot.cgi", fps=1)
        eventually(lambda: len(asked) >= 6)
        client.remove_camera("still")
    assert asked[5] - asked[1] > 3  # Left alone, it is polled twice a second.


def test_a_self_signed_camera_is_refused_until_its_url_ends_in_insecure(server, tmp_path):
    def cameras(*arguments):
        return stream_hoi("cameras", *arguments, "--server", server.address).stdout

    def health():
        return {camera.settings.name: camera for camera in client.describe().cameras}

    certificate = trustme.CA().issue_cert("127.0.0.1")
    with (
        mediamtx(tmp_path, "tcp", certificate=certificate) as urls,
        Client(server.address) as client,
    ):
        cameras("add", "checked", urls["rtsps"], "--fps", 2)
        cameras("add", "waived", urls["rtsps"] + "#insecure", "--fps", 2)
        eventually(lambda: health()["waived"].frames and "#insecure" in health()["checked"].problem)
        assert not health()["checked"].frames
        for name in ("checked", "waived"):
            client.remove_camera(name)


@pytest.mark.parametrize("written", ["p@ss#w/o%rd:1", "p%40ss%23w%2Fo%25rd%3A1"])
def test_a_password_works_as_typed_or_encoded(clip, written):
    def answer(_):
        login = "Basic " + base64.b64encode(b"me:p@ss#w/o%rd:1").decode()
        return (200, picture) if camera.requests[-1][3]["Authorization"] == login else (401, b"")

    picture = media.write_image(clip.with_name("still.jpg"), media.photograph()).read_bytes()
    with WebServer(answer, {"WWW-Authenticate": 'Basic realm="camera"'}) as camera:
        source = open_source(camera.url.replace("//", f"//me:{written}@") + "/still.jpg")
        assert (source.name, len(list(source))) == (f"{camera.url}/still.jpg", 1)
        with pytest.raises(InputError, match="refused the login") as refusal:
            open_source(camera.url.replace("//", "//me:hunter2@") + "/still.jpg")
    assert "hunter2" not in str(refusal.value)


def test_a_subscriber_that_stops_reading_is_told_what_it_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(camera_module, "_BACKLOG", 2)
    with fake_app(tmp_path, cameras={"door": {"url": "rtsp://127.0.0.1:1/door"}}) as app:
        camera = app.cameras["door"]
        with camera.subscription() as idle, camera.subscription() as attentive:
            for number in range(8):
                app.backend.jobs[0].emit("start", number)
                assert next(attentive).missed == 0
            camera.stop()
            assert [result.missed for result in idle] == [6, 6]


def test_a_library_s_error_about_a_camera_does_not_show_its_url(engine, monkeypatch, caplog):
    def failing(location):
        raise ValueError(f"Cannot parse {location}")

    monkeypatch.setattr("stream_hoi.server.backends.local.open_source", failing)
    config = Config(port=0, cameras={"door": {"url": "rtsp://me:hunter2@127.0.0.1:1/door"}})
    with closing(App(config, Options(), working(engine))) as app:
        eventually(lambda: "ValueError" in app.cameras["door"].health.problem)
        assert "hunter2" not in app.cameras["door"].health.problem + caplog.text


def test_a_start_that_fails_leaves_no_camera_running(engine, clip):
    cameras = {"good": {"url": str(clip)}, "bad": {"url": "rtsp://"}}
    before = set(threading.enumerate())
    with pytest.raises(InputError, match="Camera bad"):
        App(Config(port=0, cameras=cameras), Options(), working(engine))
    assert "camera" not in {thread.name for thread in set(threading.enumerate()) - before}


def test_a_camera_outlives_an_engine_failure_and_readiness_shows_it(engine, clip):
    def flaky(_):
        if failing:
            raise RuntimeError("out of memory")

    failing, config = False, Config(port=0, cameras={"door": {"url": str(clip)}})
    with closing(App(config, Options(), working(watched(engine, flaky)))) as app:
        failing = True
        eventually(lambda: app.problems() == ["out of memory"])
        failing, before = False, app.cameras["door"].health.frames
        eventually(lambda: app.cameras["door"].health.frames > before and not app.problems())
