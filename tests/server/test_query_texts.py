"""A query is its text: in a camera's settings, its events, the log and what is said of it."""

import json
import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest

from programs import WebServer, eventually, fake_app, json_lines, on_ports, stream_hoi, working
from stream_hoi import Client, InputError, Query
from stream_hoi.pipeline.options import Options
from stream_hoi.server.app import App
from stream_hoi.server.cameras.store import StoredCameras
from stream_hoi.server.config import CameraSettings, Config
from stream_hoi.server.events.log import EventLog

URL = "rtsp://127.0.0.1:1/door"
PLAIN, COAT = "person carrying a box", "man in a red coat carrying a box"
MISREAD = "person holding a cup for 30 seconds"


def store(folder, url, *queries):
    """As the first release wrote it."""
    cameras = {"door": {"url": url, "queries": queries, "fps": 5}}
    (folder / "cameras.json").write_text(json.dumps({"format": 1, "cameras": cameras}))


def test_two_queries_with_one_verb_and_object_have_their_own_rules_and_events(server, rtsp):
    texts = [PLAIN, "Someone carries a box", "carry:box"]
    queries = [*texts[:2], {"query": texts[2], "min_duration": 9999}]
    with Client(server.address) as client:
        client.set_camera("both", url=rtsp, queries=queries, fps=5)
        eventually(lambda: all(client.search("both", query=text) for text in texts[:2]))
        assert {found.query for found in next(client.subscribe("both")).interactions} == set(texts)
        client.remove_camera("both")
        assert {event.query for event in client.search("both")} == set(texts[:2])
    asking = "--server", server.address, "--camera", "both", "--query", texts[1]
    assert {line["query"] for line in json_lines(stream_hoi("events", *asking).stdout)} == {
        texts[1]
    }


def test_events_are_found_by_their_query_s_words_and_sent_on_with_it(tmp_path):
    cameras = {"door": {"url": URL, "queries": [PLAIN, COAT]}}
    with (
        WebServer() as hook,
        fake_app(tmp_path, cameras=cameras, webhooks=[{"url": hook.url}]) as app,
    ):
        app.backend.jobs[0].emit("start", 1, PLAIN)
        app.backend.jobs[0].emit("start", 2, COAT)
        eventually(lambda: len(app.event_log.search(phrase="carrying boxes")) == 2)
        assert [event.query for event in app.event_log.search(phrase="red coat")] == [COAT]
        eventually(lambda: len(hook.requests) == 2)
        assert [body["query"] for _, _, body, _ in hook.requests] == [PLAIN, COAT]
    with closing(EventLog(tmp_path)) as log:
        assert [event.query for event in log.after(0, 9)] == [PLAIN, COAT] * 2


def test_a_released_log_s_events_have_their_short_form_as_their_query(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "released/server/events.sqlite", tmp_path)
    with closing(EventLog(tmp_path)) as log:
        for text in ("carry:package", "dog:run", "ride:bicycle"):
            assert [event.query for event in log.search(query=text)] == [text]


def test_a_phrase_with_no_object_is_a_query_and_only_a_class_is_an_action():
    queries = ["person falling", "worker without a helmet", {"action": "dog:run"}]
    options = CameraSettings(queries=queries).options(Options())
    assert [query.text for query in options.queries] == queries[:2]
    assert [query.text for query in options.actions] == ["dog:run"]


def test_commands_the_api_and_the_log_say_how_a_camera_s_phrases_were_understood(tmp_path, caplog):
    caplog.set_level("INFO")
    meanings = {text: Query.parse(text).explain() for text in (PLAIN, COAT)}
    with fake_app(tmp_path) as app, on_ports(app) as at, Client(at.grpc) as client:
        for command in (("add", "door", URL, "-q", PLAIN, "-q", COAT), ("list",)):
            shown = stream_hoi("cameras", *command, "--server", at.grpc).stdout
            assert all(f"  {text}\n    means: {line}\n" in shown for text, line in meanings.items())
        changed = client.set_camera("door", queries=[PLAIN, COAT], fps=1)
        assert {each.query: each.meaning for each in changed.explanations} == meanings
    assert caplog.text.count(f"door: {COAT!r} means: {meanings[COAT]}") == 1


def test_a_stored_phrase_that_is_now_refused_is_its_camera_s_problem(tmp_path):
    with pytest.raises(InputError) as refusal:
        Query.parse(MISREAD)
    store(tmp_path, URL, {"query": MISREAD, "threshold": 0.5}, {"query": PLAIN})
    before = (tmp_path / "cameras.json").read_bytes()
    with fake_app(tmp_path) as app, on_ports(app) as at, Client(at.grpc) as client:
        (door,) = client.describe().cameras
        assert door.connected and str(refusal.value) in door.problem
        assert [query.text for query in app.backend.jobs[0].options.queries] == [PLAIN]
        assert (app.problems(), (tmp_path / "cameras.json").read_bytes()) == ([], before)

        shown = stream_hoi("cameras", "change", "door", "--fps", 1, "--server", at.grpc).stdout
        assert str(refusal.value) in shown
        stored = StoredCameras.read(tmp_path / "cameras.json")
        assert stored.cameras["door"].queries[0].threshold == 0.5
        with pytest.raises(InputError, match=r"queries\.0: The query"):
            client.set_camera("yard", url=URL, queries=[MISREAD])
        assert client.set_camera("door", queries=[PLAIN]).problem == ""


@pytest.mark.parametrize("actions", [[], ["person:run"]])
def test_a_camera_that_lost_every_phrase_does_not_look_for_others(engine, clip, tmp_path, actions):
    store(tmp_path, str(clip), MISREAD, *({"action": text, "threshold": 0} for text in actions))
    with closing(App(Config(port=0, data=tmp_path), Options(), working(engine))) as app:
        assert [query.text for query in app.cameras["door"].queries] == actions
        with app.cameras["door"].subscription() as results:
            found = [(*result.interactions, *result.actions) for result in islice(results, 5)]
    assert len(found) == 5
    assert {each.query for some in found for each in some} == set(actions)
