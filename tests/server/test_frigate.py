"""The Frigate output, against a stand-in that behaves as Frigate's source reads."""

import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from programs import WebServer, eventually, fake_app
from stream_hoi.server.outputs import frigate as module


class StandIn(WebServer):
    """It answers `create` before the row exists, and `end` is 404 until it does.

    A row appears `lag` requests after its `create`. `lost_answers` creates take effect but are
    answered 504, as by Frigate's proxy. While `down`, that proxy answers 502.
    """

    def __init__(self, lag=0, lost_answers=0):
        self.lag, self.lost_answers, self.down = lag, lost_answers, False
        self.rows = []
        super().__init__(self._answer)

    def process_request(self, request, address):
        """One at a time, so that the last request is the one being answered."""
        self.process_request_thread(request, address)

    @property
    def ended(self):
        return [row["end_time"] is not None for row in self.rows]

    def _answer(self, path):
        method, _, body, _ = self.requests[-1]
        if self.down:
            return 502, b""
        url = urlsplit(path)
        _, _, _, *parts = url.path.split("/")
        stored = [row for row in self.rows if row["due"] < len(self.requests)]
        if method == "POST":
            return self._create(*parts[:2], body)
        if method == "GET":
            asked = parse_qs(url.query)
            assert asked["in_progress"] == ["1"]
            listed = [
                row
                for row in stored
                if row["camera"] in asked["cameras"] and row["label"] in asked["labels"]
                if row["end_time"] is None
            ]
            return 200, json.dumps(listed).encode()
        if not (row := next((row for row in stored if row["id"] == parts[0]), None)):
            return 404, b"{}"
        if body["end_time"] is not None and body["end_time"] < row["start_time"]:
            return 400, b"{}"
        row["end_time"] = body["end_time"] or time.time()
        return 200, b"{}"

    def _create(self, camera, label, body):
        assert body["duration"] is None
        if camera != "door":
            return 404, b"{}"
        row = {"id": f"{time.time()}-abc{len(self.rows)}", "camera": camera, "label": label}
        times = {"start_time": time.time() - 5, "end_time": None}
        self.rows.append(row | times | {"due": len(self.requests) + self.lag})
        if self.lost_answers:
            self.lost_answers -= 1
            return 504, b""
        return 200, json.dumps({"success": True, "event_id": row["id"]}).encode()


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(module, "_CREATE_WAITS", (0.01,) * 4)
    monkeypatch.setattr(module, "_END_WAIT", 0.01)


def serve(folder, frigate, camera="door"):
    return fake_app(folder, frigate={"url": frigate.url, "cameras": [camera]})


def emit(app, *events):
    for kind, number in events:
        app.backend.jobs[0].emit(kind, number)


def settled(app):
    return not app.problems() and not app.event_log.frigate_ids()


def test_an_end_right_after_its_start_is_sent_until_the_row_exists(tmp_path):
    with StandIn(lag=3) as frigate, serve(tmp_path, frigate) as app:
        emit(app, ("start", 1), ("end", 1))
        eventually(lambda: frigate.ended == [True] and settled(app))
    assert frigate.rows[0]["label"] == "hold_cup"
    assert [method for method, *_ in frigate.requests] == ["POST"] + ["PUT"] * 4


def test_a_create_whose_answer_is_lost_makes_no_duplicate(tmp_path):
    with StandIn() as frigate, serve(tmp_path, frigate) as app:
        emit(app, ("start", 1))
        eventually(lambda: frigate.rows and app.event_log.frigate_ids().get(1))
        frigate.lost_answers = 1
        emit(app, ("start", 2), ("end", 2))
        eventually(lambda: frigate.ended == [False, True])
        emit(app, ("end", 1))
        eventually(lambda: frigate.ended == [True, True] and settled(app))


def test_a_duplicate_that_a_slow_frigate_hid_is_ended_too(tmp_path):
    with StandIn(lag=1, lost_answers=1) as frigate, serve(tmp_path, frigate) as app:
        emit(app, ("start", 1), ("end", 1))
        eventually(lambda: frigate.ended == [True, True] and settled(app))


@pytest.mark.parametrize("clock_ahead", [0, 3600])
def test_an_end_outlasts_an_outage_and_a_restart(tmp_path, monkeypatch, clock_ahead):
    monkeypatch.setattr(module, "_LATE", 0)
    with StandIn() as frigate:
        with serve(tmp_path, frigate) as app:
            emit(app, ("start", 1))
            eventually(lambda: app.event_log.frigate_ids().get(1))
            frigate.down = True
            frigate.rows[0]["start_time"] += clock_ahead
            emit(app, ("end", 1))
            eventually(lambda: len(frigate.requests) > 20)
            assert "will be sent again" in app.problems()[0]
        with serve(tmp_path, frigate) as app:
            frigate.down = False
            eventually(lambda: frigate.ended == [True] and settled(app))
            (end,) = app.event_log.search()
    assert (frigate.rows[0]["end_time"] == end.ended) == (not clock_ahead)


def test_an_event_that_a_crash_left_open_is_ended(tmp_path):
    with StandIn() as frigate, serve(tmp_path / "crashed", frigate) as crashed:
        emit(crashed, ("start", 1))
        eventually(lambda: crashed.event_log.frigate_ids().get(1))
        (tmp_path / "copy").mkdir()
        copy = [str(tmp_path / "copy" / "events.sqlite")]
        crashed.event_log.database.transaction(lambda db: db.execute("VACUUM INTO ?", copy))
        with serve(tmp_path / "copy", frigate):
            eventually(lambda: frigate.ended == [True])


def test_an_event_that_frigate_has_deleted_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MAX_NOT_FOUND", 2)
    with StandIn(lag=1000) as frigate, serve(tmp_path, frigate) as app:
        emit(app, ("start", 1), ("end", 1))
        eventually(lambda: len(frigate.requests) == 4 and settled(app))


def test_a_camera_that_frigate_lacks_is_reported_and_not_retried(tmp_path):
    with StandIn() as frigate, serve(tmp_path, frigate, "typo") as app:
        emit(app, ("start", 1), ("end", 1))
        assert "404" in eventually(app.problems)[0]
    assert len(frigate.requests) == 1
