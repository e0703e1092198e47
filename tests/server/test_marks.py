"""Marks, clips and links on a real server in this process, with the toy model and a toy look."""

import csv
import json
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import av
import pytest
import toy_looks
import urllib3
from typer.testing import CliRunner

import media
from programs import WebServer, event_result, eventually, fake_app, on_ports
from stream_hoi import Chunk, Client, EventFilter, InputError, LoggedEvent, Mark, ServerError
from stream_hoi.cli import application
from stream_hoi.pipeline import analysis, crowds
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.queries import parse_queries
from stream_hoi.results import Clip
from stream_hoi.server.app import App
from stream_hoi.server.backends.local import LocalBackend
from stream_hoi.server.config import Config, Retention
from stream_hoi.server.events.log import Attachments
from stream_hoi.server.marks import manager
from stream_hoi.server.marks.export import export
from stream_hoi.server.marks.fitting import read_corrections
from stream_hoi.training.data import read_dataset
from stream_hoi.video.stills import encode_image

MARKED, OTHER = "hold:camera", "ride:horse"
OPTIONS = Options(parse_queries([MARKED, OTHER]))
PICTURE = encode_image(media.photograph())
TOKEN = "sixteen characters"


@pytest.fixture(autouse=True)
def _looks(monkeypatch):
    monkeypatch.setattr(analysis, "STAGES", toy_looks.STAGES)
    monkeypatch.setattr(crowds, "is_full", lambda _: False)  # The toy sees people everywhere.
    monkeypatch.setattr(manager, "_MODEL_CHECK", 0.02)


@pytest.fixture
def serve(engine, tmp_path):
    @contextmanager
    def serve(load=lambda: engine, **settings):
        config = Config.checked({"port": 0, "data": tmp_path / "data", **settings}, "Test")
        with (
            closing(App(config, Options(), partial(LocalBackend, load, Options()))) as app,
            on_ports(app) as at,
            Client(at.grpc, token=settings.get("token")) as client,
        ):
            yield app, client, at

    return serve


def play(client, clip, record=False):
    """Each query's best score in each frame for each box, and its events, without ids."""
    found = {MARKED: [], OTHER: []}
    for result in client.push([Chunk(clip.read_bytes())], OPTIONS, "door", record=record):
        for each in result.interactions:
            found[each.query].append((result.frame, each.score, each.person_box, each.object_box))
        for event in result.events:
            found[event.query].append((event.type, event.time, event.score))
    return found


def score(client, query=MARKED):
    (result,) = client.detect([Chunk(PICTURE)], [query], threshold=0)
    return result.interactions[0].score


def cli(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


def test_wrong_events_stop_for_good_and_leave_other_phrases_alone(serve, clip, tmp_path, engine):
    with serve() as (app, client, _):
        before = play(client, clip, record=True)
        events = client.search(query=MARKED)
        marks = [client.mark_event(event.id, "wrong") for event in events]
        assert all(mark.corrected_score < mark.score and not mark.problem for mark in marks)
        marked = play(client, clip)
        assert "start" in {each[0] for each in before[MARKED]}
        assert "start" not in {each[0] for each in marked[MARKED]}
        assert marked[OTHER] == before[OTHER] != []
        while app.event_log.prune(Retention(megabytes=1e-6)):
            pass
        assert client.search() == []
    with closing(Scheduler(engine)) as scheduler:
        assert len(read_corrections(tmp_path / "data", scheduler)) == 1
    with serve() as (_, client, _):
        assert play(client, clip) == marked
        assert [mark.event for mark in client.marks("a man holds his camera")] == [
            event.start_id for event in reversed(events)
        ]
        for mark in marks:
            assert client.picture_of_mark(mark.id).startswith(b"\xff\xd8")
            client.undo_mark(mark.id)
        assert play(client, clip) == before
    with serve() as (_, client, _):
        assert client.mark_picture(PICTURE, MARKED, "right").id == marks[-1].id + 1


def test_a_camera_takes_marks_as_it_runs_and_remembers_its_moments(serve, clip):
    door = {"url": str(clip), "queries": [MARKED], "fps": 3}
    with serve(cameras={"door": door}) as (_, client, at):
        event = eventually(client.search)[0]
        first = client.mark_event(event.start_id, "right")
        second = client.mark_event(event.start_id, "wrong")
        assert client.marks() == [second] != [first]
        missed = client.mark_missed("door", OTHER, time.time() - 1)
        assert missed.corrected_score > missed.score
        assert client.marks(OTHER, "door") == [missed]
        for when in (time.time() - 999, time.time() + 999, float("nan")):
            with pytest.raises(InputError, match="last 120 s"):
                client.mark_missed("door", OTHER, when)
        with pytest.raises(InputError, match="no frame of that time"):
            client.mark_missed("door", OTHER, time.time() - 110)
        said = cli("marks", "missed", "door", OTHER, "--server", at.grpc).stderr
        assert f"door looks for: {MARKED}" in said


def test_marks_are_examined_again_by_a_new_model(serve, engine, tmp_path):
    engines = [engine]
    with serve(lambda: engines[-1]) as (app, client, _):
        client.mark_picture(PICTURE, MARKED, "wrong")
        marked, file = score(client), tmp_path / "data/marks/1.json"
        first = json.loads(file.read_text())["sample"]["made_by"]
        engines.append(
            replace(engine, manifest=engine.manifest.model_copy(update={"builder": "b"}))
        )
        client.reload()
        eventually(lambda: json.loads(file.read_text())["sample"]["made_by"] != first)
        assert score(client) == pytest.approx(marked, abs=0.02)

    stored = json.loads(file.read_text())
    stored["sample"] |= {"embeddings": ["ADw="], "made_by": {"encoder": "other", "model": "other"}}
    file.write_text(json.dumps(stored))
    with serve() as (app, client, _):
        eventually(lambda: not client.marks()[0].problem)
        assert score(client) == pytest.approx(marked, abs=0.02)
        assert app.problems() == []


def test_bad_marks_are_refused_and_a_damaged_one_costs_only_itself(
    serve, clip, tmp_path, monkeypatch
):
    monkeypatch.setattr(manager, "MAX_PER_PHRASE", 1)
    with serve() as (_, client, _):
        for mark, message in [
            (partial(client.mark_event, 7, "wrong"), "no event 7"),
            (partial(client.mark_event, 7, "missed"), "right or wrong"),
            (partial(client.mark_event, 7, "maybe"), "not 'maybe'"),
            (partial(client.mark_missed, "yard", MARKED), "No camera"),
            (partial(client.mark_picture, b"text", MARKED, "right"), "the picture"),
            (partial(client.mark_picture, clip.read_bytes(), MARKED, "right"), "not a video"),
            (partial(client.mark_picture, PICTURE, "", "right"), "query"),
            (partial(client.mark_picture, PICTURE, MARKED, "right", (9, 9, 99, 99)), "fractions"),
            (partial(client.undo_mark, 1), "no mark 1"),
        ]:
            with pytest.raises(InputError, match=message):
                mark()
        client.mark_picture(PICTURE, MARKED, "wrong")
        with pytest.raises(ServerError, match="Undo some"):
            client.mark_picture(encode_image(media.photograph()[::-1]), MARKED, "wrong")
        kept = client.mark_picture(PICTURE, OTHER, "right")
    (damaged := tmp_path / "data/marks/1.json").write_text('{"format": 1, "verd')
    with serve() as (app, client, _):
        assert client.marks() == [kept]
        assert str(damaged) in app.problems()[0]
    damaged.write_text('{"format": 9}')
    with pytest.raises(InputError, match="Upgrade"), serve():
        pass


def test_the_commands_mark_export_and_write_a_table_with_clips(serve, clip, tmp_path):
    (picture := tmp_path / "still.jpg").write_bytes(PICTURE)
    with serve() as (_, client, at):
        play(client, clip, record=True)
        event, server = client.search(query=MARKED)[0], ("--server", at.grpc)
        assert cli("marks", "wrong", "nothing", event.start_id, *server).exit_code == 1
        cli("marks", "right", picture, "-q", "A man rides a horse", *server)
        listed = cli("marks", "list", *server).stdout.splitlines()
        assert [json.loads(line)["verdict"] for line in listed] == ["right", "wrong"]

        cli("marks", "export", tmp_path / "export", *server)
        examples = read_dataset(tmp_path / "export/marks.csv").examples
        assert [list(map(str, each.labels)) for each in examples] == [[], [OTHER]]
        assert all(each.path.is_file() for each in examples)
        with pytest.raises(InputError, match="already there"):
            cli("marks", "export", tmp_path / "export", *server)

        tables = []
        for source in (server, ("--data", tmp_path / "data")):
            how = "--since", "yesterday", "-q", "came", "--clips", tmp_path / "clips"
            cli("events", "--output", tmp_path / "events.CSV", *how, *source)
            with (tmp_path / "events.CSV").open(encoding="utf-8-sig") as table:
                tables.append(list(csv.DictReader(table)))
        assert tables[0] == tables[1]
        assert len(tables[0]) == client.page(EventFilter(query=MARKED), 1).total
        assert (tables[0][0]["id"], tables[0][0]["mark"]) == (str(event.start_id), "wrong")
        with av.open(tables[0][0]["clip"]) as video:
            assert len(list(video.decode(video=0))) == 12
        stored = client.clip(event.start_id)
        assert stored.boxes and stored.start == pytest.approx(event.started, abs=60)
        with pytest.raises(InputError, match=r"\.csv or \.jsonl"):
            cli("events", "--output", tmp_path / "events.xlsx", *server)


def test_a_link_waits_for_a_clip_that_comes_after_its_event_s_end(tmp_path, monkeypatch):
    def then_the_clip_comes(start_id):
        is_awaited = awaits_clip(start_id)
        app.dispatcher.record("door", replace(end, result=end.result.closed_with(()), clips=clips))
        return is_awaited

    end, clips = event_result("end", 1), {1: Clip(b"mp4", 0, 1)}
    with fake_app(tmp_path) as app, on_ports(app):
        app.dispatcher.record("door", event_result("start", 1))
        app.dispatcher.record("door", end)
        awaits_clip = app.dispatcher.awaits_clip
        monkeypatch.setattr(app.dispatcher, "awaits_clip", then_the_clip_comes)
        url = json.loads(app.links.payload(app.event_log.event(1)))["clip_url"]
        assert awaits_clip(1) and app.event_log.clip(1) is None
        assert urllib3.request("GET", url).data == b"mp4"
        assert not awaits_clip(1)


def test_an_event_of_an_earlier_release_is_marked_from_its_snapshot(serve):
    with serve() as (app, client, _):
        old = LoggedEvent(0, "start", 0, "door", "person", "hold", "camera", 1, 0.5, time.time())
        before, event = score(client), app.event_log.add(old, Attachments(PICTURE))
        assert not client.mark_event(event.id, "wrong").problem
        assert score(client) < before


def test_a_webhook_s_links_open_its_own_event_and_nothing_else(serve, clip):
    def get(url):
        return urllib3.request("GET", url, retries=False)

    with WebServer() as hook, serve(token=TOKEN, webhooks=[{"url": hook.url}]) as (_, client, at):
        play(client, clip, record=True)
        eventually(lambda: len(hook.requests) > 1)
        first, second = (body for _, _, body, _ in hook.requests[:2])
        assert get(first["snapshot_url"]).data == client.snapshot(first["start_id"])
        assert get(first["clip_url"]).data == client.clip(first["start_id"]).video
        other = first["clip_url"].replace(f"/{first['start_id']}/", f"/{second['start_id']}/")
        assert get(other).status == get(first["clip_url"].replace("/clip", "0/clip")).status == 404
        assert get(f"{at.page}api/snapshots/{first['start_id']}").status == 401
        path = first["snapshot_url"].removeprefix(at.page)
    with serve(token=TOKEN, events={"clips": False}) as (_, client, at):
        assert get(at.page + path).status == 200
        play(client, clip, record=True)
        with pytest.raises(InputError, match="no clip"):
            client.clip(client.search()[0].start_id)


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Sitting_On:the Bed", ("sit on", "bed"), ("sit on", "bed")),
        ("person fell on the floor", ("fall on floor", ""), ("fall on floor", "")),
        ("person:walk", ("walk", ""), ("walk", "")),
        ("man in a red coat carrying a box", ("carry", "box"), None),
        ("person putting a box on a shelf", ("put", "box"), None),
        ("worker without a helmet", None, None),
        ("dog:run", None, None),
    ],
)
def test_an_export_says_only_what_a_mark_shows_to_be_so(tmp_path, text, right, wrong):
    marks = [
        Mark(number, verdict, text, "=1+1", 0, 0, (0, 0, 1, 1), 0.5, 0.5)
        for number, verdict in enumerate(("missed", "wrong"))
    ]
    export(marks, lambda _: PICTURE, tmp_path)
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert [(row["verb"], row["object"]) for row in rows] == list(filter(None, [right, wrong]))
    assert all(row["camera"] == "'=1+1" for row in rows)
