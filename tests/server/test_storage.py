"""A server's data folder when it is damaged or too big. The files are real, the backend is fake."""

import asyncio
import json
import random
import sqlite3
import threading
import time
from contextlib import closing

import grpc
import pytest
import urllib3

from programs import event_result, eventually, fake_app, on_ports, stream_hoi
from stream_hoi import Client, InputError
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.data_folder import CAMERAS_FILE, EVENTS_FILE
from stream_hoi.server.events.database import Database
from stream_hoi.server.events.log import EventLog
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionStub

PAGE = 4096
DOOR = {"door": {"url": "rtsp://127.0.0.1:1/door"}}


def fill(folder, events, snapshot=b"jpeg"):
    """Write so many ended events, much faster than a server could."""
    EventLog(folder).close()
    now = time.time()
    rows = (
        (start + n, kind, start, now + start, now + start if n else None)
        for start in range(1, 2 * events, 2)
        for n, kind in enumerate(("start", "end"))
    )
    with closing(sqlite3.connect(folder / EVENTS_FILE)) as db, db:
        db.executemany(
            "INSERT INTO events (id, type, start_id, started, ended, camera, actor, verb, object, "
            "track, score, words) VALUES (?, ?, ?, ?, ?, 'old', 'person', 'a', 'b', 1, 1, '')",
            rows,
        )
        db.execute(
            "INSERT INTO snapshots SELECT id, ? FROM events WHERE type = 'start'", [snapshot]
        )
    return folder / EVENTS_FILE


def overwrite(file, page, content=bytes(PAGE)):
    with file.open("r+b") as opened:
        opened.seek(page * PAGE)
        opened.write(content)


def assert_recovers(folder, highest_id=0):
    with fake_app(folder, cameras=DOOR) as app:
        (problem,) = eventually(app.problems)
        (kept,) = folder.glob(f"{EVENTS_FILE}.damaged-*[0-9]")
        assert str(kept) in problem and "delete" in problem
        app.backend.jobs[0].emit("start", 1)
        (event,) = eventually(lambda: app.event_log.search("door"))
        assert event.id > highest_id
        eventually(lambda: not app.event_log.database._copying)
        return app.event_log.search("old", limit=10_000), kept


def test_whichever_page_of_the_log_is_zeroed_cameras_are_watched_and_the_file_is_kept(tmp_path):
    whole = fill(tmp_path, 100).read_bytes()
    for page in range(len(whole) // PAGE):
        (folder := tmp_path / str(page)).mkdir()
        (file := folder / EVENTS_FILE).write_bytes(whole)
        overwrite(file, page)
        damaged = file.read_bytes()
        _, kept = assert_recovers(folder, highest_id=200)
        assert kept.read_bytes() == damaged


@pytest.mark.parametrize("content", [bytes(PAGE), random.Random(0).randbytes(PAGE)], ids=len)
def test_events_on_intact_pages_are_saved_with_their_snapshots(tmp_path, content):
    file = fill(tmp_path, 1000)
    overwrite(file, file.read_bytes().index(b"oldperson", 20 * PAGE) // PAGE, content)
    saved, kept = assert_recovers(tmp_path, highest_id=2000)
    assert 940 < len(saved) < 1000
    with fake_app(tmp_path) as app:
        assert app.event_log.snapshot(saved[0].start_id) == b"jpeg"
        assert len(app.problems()) == 1
        kept.unlink()
        assert app.problems() == []


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda _: b"some text" * 99])
def test_a_log_that_is_cut_short_or_is_something_else(tmp_path, damage):
    file = fill(tmp_path, 1000)
    file.write_bytes(damage(file.read_bytes()))
    assert "stream-hoi serve" in stream_hoi("events", "--data", tmp_path, status=1).stderr
    assert_recovers(tmp_path, highest_id=2000)


def test_damage_that_is_met_later_costs_a_subscriber_no_event(tmp_path):
    file = fill(tmp_path, 1000)
    with fake_app(tmp_path, cameras=DOOR) as app:
        events, job = iter(app.dispatcher.subscribe()), app.backend.jobs[0]
        job.emit("start", 1)
        start = next(events)
        overwrite(file, file.read_bytes().index(b"oldperson", 20 * PAGE) // PAGE)
        app.event_log.database.transaction(lambda db: db.execute("PRAGMA shrink_memory"))
        app.event_log.search(limit=10_000)
        assert "was damaged" in app.problems()[0]
        job.emit("end", 1)
        end = next(events)
        assert (end.id, end.start_id, end.stored) == (start.id + 1, start.id, True)
        eventually(lambda: not app.event_log.database._copying)
        app.dispatcher.checkpoint()
        assert app.event_log.search("door") == [end]


def test_a_log_far_over_its_size_is_pruned_behind_a_server_that_is_at_work(tmp_path, monkeypatch):
    def held_back(log, retention):
        assert served.wait(60)
        return prune(log, retention)

    fill(tmp_path, 10_000)
    served, prune = threading.Event(), EventLog.prune
    monkeypatch.setattr(EventLog, "prune", held_back)
    with fake_app(tmp_path, events={"megabytes": 0.2}) as app, on_ports(app) as addresses:
        with Client(addresses.grpc) as client:
            assert len(client.search(limit=10_000)) == 10_000
        assert prune(app.event_log, app.config.events)
        assert 9000 < len(app.event_log.search(limit=10_000)) < 10_000  # One batch is small.
        served.set()
        eventually(lambda: len(app.event_log.search(limit=1000)) < 1000)
        assert app.event_log.search(limit=1)[0].id == 20_000


def test_the_asyncio_loop_never_waits_for_the_log(tmp_path, monkeypatch):
    class Watched:
        """The dispatcher's lock, which is held while the log is written."""

        def __enter__(self):
            note()
            lock.acquire()

        def __exit__(self, *_):
            lock.release()

    def note():
        on_loop.append(asyncio._get_running_loop() is not None)

    def transaction(database, work):
        note()
        return plain(database, work)

    on_loop, plain, finished = [], Database.transaction, threading.Event()
    monkeypatch.setattr(Database, "transaction", transaction)

    def requests():
        yield pb.DetectRequest(config=pb.StreamConfig(name="gate", record=True))
        finished.wait()

    with fake_app(tmp_path) as app:
        lock, app.dispatcher._lock = app.dispatcher._lock, Watched()
        with on_ports(app) as at, Client(at.grpc) as client, grpc.insecure_channel(at.grpc) as raw:
            events, call = client.watch(after=0), DetectionStub(raw).Detect(requests())
            eventually(lambda: app.backend.jobs)[0].emit("start", 1)
            start = next(events)
            call.cancel()
            finished.set()
            assert next(events).type == "end"
            assert client.search() and client.snapshot(start.id) and client.describe()
            for path in ("metrics", "api/state", "api/events", f"api/snapshots/{start.id}"):
                assert urllib3.request("GET", at.page + path).status == 200
            app.dispatcher.record("left open", event_result("start", 2))
    assert on_loop and not any(on_loop)


@pytest.mark.parametrize(
    ("content", "intact"),
    [
        (b"", []),
        (bytes(300), []),
        (b"\xff\xfe[", []),
        (b"[]", []),
        (b'{"format": 1, "cameras": {"yard": {"url": "rtsp://me:hunter2@ya', []),
        (b'{"cameras": {"yard": {"url": "rtsp://a"}, "b": "rtsp://me:hunter2@a"}}', ["yard"]),
    ],
)
def test_damaged_cameras_are_kept_and_the_rest_are_watched(tmp_path, caplog, content, intact):
    (tmp_path / CAMERAS_FILE).write_bytes(content)
    with fake_app(tmp_path, cameras=DOOR) as app:
        app.cameras.set("new", CameraSettings(url="rtsp://127.0.0.1:1/new"))
    with fake_app(tmp_path, cameras=DOOR) as app:
        assert list(app.cameras.by_name) == [*intact, "new", "door"]
        (problem,) = app.problems()
    (kept,) = tmp_path.glob(f"{CAMERAS_FILE}.damaged-*")
    assert kept.read_bytes() == content and str(kept) in problem
    assert "hunter2" not in problem + caplog.text


def test_cameras_of_a_later_release_are_left_alone(tmp_path):
    (file := tmp_path / CAMERAS_FILE).write_text('{"format": 9}')
    with pytest.raises(InputError, match="Upgrade"):
        fake_app(tmp_path)
    assert file.exists()


def test_a_stored_camera_that_is_refused_does_not_stop_the_others(tmp_path):
    cameras = DOOR | {"fast": {"url": "rtsp://127.0.0.1:1/fast", "fps": 1e308}}
    (file := tmp_path / CAMERAS_FILE).write_text(json.dumps({"format": 1, "cameras": cameras}))
    with fake_app(tmp_path) as app:
        assert list(app.cameras.by_name) == ["door"]
        assert app.problems()[0].startswith("Camera fast: fps must be")
        app.cameras.remove("fast")
        assert app.problems() == [] and "fast" not in file.read_text()
