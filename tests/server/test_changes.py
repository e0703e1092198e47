"""What a user changes is there after a restart, whatever the configuration has become."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from programs import fake_app, on_ports, stream_hoi, working
from stream_hoi import Client, InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries
from stream_hoi.server.app import App
from stream_hoi.server.cameras.edit import CameraEdit
from stream_hoi.server.cameras.merge import merge
from stream_hoi.server.config import CameraSettings, Config

URL = "rtsp://me:hunter2@127.0.0.1:1/door"
BOX, BIKE, CUP = "person carrying a box", "person riding a bike", "hold:cup"
MISREAD = "person holding a cup for 30 seconds"
PORCH = ((0, 0), (1, 0), (1, 1))


@pytest.fixture
def start(tmp_path):
    """As `serve --camera door=URL -q PHRASE...`, with any more settings in the configuration."""

    def started(*phrases, **door):
        defaults = Options(parse_queries(phrases))
        return fake_app(tmp_path, defaults, cameras={"door": {"url": URL, **door}})

    return started


def edit(app, **changes):
    return app.cameras.edit("door", CameraEdit(**changes))


def watched(app):
    return [query.text for query in app.cameras["door"].queries]


def test_a_phrase_and_a_zone_join_those_of_the_command_line_and_are_kept(start):
    with start(BOX) as app:
        edit(app, add=[BIKE])
        before = edit(app, zones={"porch": PORCH}, rules={BIKE: {"zone": "porch"}}).settings
        assert watched(app) == [BOX, BIKE]
    with start(BOX) as app:
        assert (app.cameras["door"].settings, app.cameras["door"].health.problem) == (before, "")
    with start(CUP) as app:
        assert watched(app) == [BIKE, CUP]


def test_a_camera_follows_the_server_s_phrases_until_they_are_edited(start):
    with start(BOX) as app:
        edit(app, fps=2)
    with start(CUP) as app:
        assert (watched(app), app.cameras["door"].settings.fps) == ([CUP], 2)
        edit(app, remove=[CUP])
        assert watched(app) == []
    with start(CUP) as app:
        assert watched(app) == []


def test_the_configuration_wins_only_where_both_changed_and_says_so(start):
    with start(fps=5, queries=[BOX]) as app:
        edit(app, fps=2, threshold=0.7, rules={BOX: {"threshold": 0.9}})
    with start(fps=9, queries=[{"query": BOX, "min_duration": 4}]) as app:
        door = app.cameras["door"]
        assert (door.settings.fps, door.settings.threshold) == (9, 0.7)
        assert (door.settings.queries[0].threshold, door.settings.queries[0].min_duration) == (
            0.9,
            4,
        )
        assert door.health.problem.endswith("overrides your change to: fps.")
    with start(fps=5, queries=[BOX]) as app:
        assert app.cameras["door"].settings.fps == 2


def test_changes_outlast_a_start_without_their_camera(start, tmp_path):
    with start() as app:
        edit(app, fps=2)
    with fake_app(tmp_path) as app:
        assert not app.cameras.by_name
        app.cameras.set("yard", CameraSettings(url=URL))
    with start() as app:
        assert app.cameras["door"].settings.fps == 2


def test_a_removed_camera_stays_so_until_it_is_reset_or_its_url_changes(start):
    with start(BOX) as app:
        app.cameras.remove("door")
    with start(url=URL + "2") as app:
        assert app.cameras.removed == []
    with start(CUP, fps=3) as app:
        assert (app.cameras.by_name, app.cameras.removed) == ({}, ["door"])
        app.cameras.reset("door")
    with start(CUP) as app:
        assert watched(app) == [CUP]


def test_commands_keep_named_zones_and_reset_a_camera(start):
    def cameras(*arguments):
        return stream_hoi("cameras", *arguments, "--server", at.grpc).stdout

    with start(BOX, zones={"porch": PORCH}) as app, on_ports(app) as at:
        shown = cameras("change", "door", "-q", BIKE, "--zone", "0, 0.5 1, 0.5 1, 1")
        assert f"  {BIKE}, zone 0,0.5 1,0.5 1,1\n" in shown and "Zone porch: 0,0 1,0 1,1" in shown
        shown = cameras("change", "door", "-q", BIKE, "-q", CUP)
        assert f"  {BIKE}, zone 0,0.5 1,0.5 1,1\n" in shown and f"  {CUP}\n" in shown
        shown = cameras("change", "door", "--zone", "porch")
        assert f"  {BIKE}, zone porch\n" in shown and f"  {CUP}, zone porch\n" in shown
        shown = cameras("change", "door", "-q", BIKE, "--zone", "none")
        assert f"  {BIKE}\n" in shown and f"No longer watched: {CUP}\n" in shown
        assert f"  {CUP}, zone porch\n" in cameras("change", "door", "-q", CUP, "--zone", "porch")
    with start(BOX, zones={"porch": PORCH}) as app, on_ports(app) as at, Client(at.grpc) as client:
        assert watched(app) == [CUP]
        cameras("reset", "door")
        assert watched(app) == [BOX]
        with pytest.raises(InputError, match="nothing to go back to"):
            client.reset_camera("yard")


def test_a_released_file_is_migrated_by_the_first_change(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "released/server/cameras.json", tmp_path)
    with fake_app(tmp_path, cameras={"door": {"url": URL}}) as app:
        edit(app, fps=2)
        before = {name: camera.settings for name, camera in app.cameras.by_name.items()}
    assert json.loads((tmp_path / "cameras.json").read_text())["format"] == 2
    with fake_app(tmp_path, cameras={"door": {"url": URL}}) as app:
        assert {name: camera.settings for name, camera in app.cameras.by_name.items()} == before
    assert len(before) == 3


def test_a_change_is_salvaged_from_a_damaged_file(start, tmp_path):
    with start() as app:
        edit(app, fps=2)
    content = json.loads((file := tmp_path / "cameras.json").read_text())
    file.write_text(json.dumps(content | {"cameras": {"yard": {"fps": "x"}}}))
    with start() as app:
        assert app.cameras["door"].settings.fps == 2


def test_configured_phrases_that_the_grammar_or_the_model_refuses_stop_nothing(engine, clip):
    door = {"url": str(clip), "queries": [MISREAD, CUP, {"action": "yeti:run"}]}
    with closing(App(Config(port=0, cameras={"door": door}), Options(), working(engine))) as app:
        assert watched(app) == [CUP]
        problem = app.cameras["door"].health.problem
        assert MISREAD in problem and "no actor 'yeti'" in problem
        with pytest.raises(InputError, match="no action 'fly'"):
            edit(app, add=["dog:fly"])
        assert edit(app, remove=[MISREAD, "yeti:run"]).watchlist.problem == ""


@pytest.mark.parametrize(
    ("text", "is_action"),
    [("dog:run", True), ("Horse: jumping", True), ("bear:walk", True), ("train:dog", False)],
)
def test_a_typed_action_is_an_action_and_brings_no_other_phrase(start, text, is_action):
    with start() as app:
        (added,) = edit(app, add=[text], drop_vocabulary=True).queries
        assert (added.text, added.is_class) == (text, is_action)


def test_typing_a_refused_phrase_again_mends_it_or_says_why_not(start):
    with start(queries=["dog:run", MISREAD]) as app:
        edit(app, add=["dog:run"])
        assert watched(app) == ["dog:run"]
        with pytest.raises(InputError, match="says how long"):
            edit(app, add=[MISREAD])


def test_the_model_s_phrases_are_kept_unless_they_are_dropped(start):
    with start() as app:
        edit(app, add=[BOX])
        assert watched(app) == [*app.backend.engine.model.vocabulary, BOX]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("RTSP://127.0.0.1:2/b#insecure", "rtsp://me:hunter2@127.0.0.1:2/b#insecure"),
        ("rtsp://you:new@127.0.0.1:1/b", "rtsp://you:new@127.0.0.1:1/b"),
        ("rtsp://localhost:1/door", "rtsp://localhost:1/door"),
    ],
)
def test_a_login_is_kept_only_for_its_own_host(start, typed, stored):
    with start() as app:
        assert edit(app, url=typed).settings.url == stored


@st.composite
def settings(draw):
    zones = draw(st.dictionaries(st.sampled_from("ab"), st.sampled_from([PORCH, PORCH[::-1]])))
    levels = st.sampled_from([None, 0.2, 0.4])
    queries = [
        {"query": text, "threshold": draw(levels), "zone": draw(st.sampled_from([None, *zones]))}
        for text in (BOX, BIKE, CUP)
        if draw(st.booleans())
    ]
    return CameraSettings(queries=queries, zones=zones, fps=draw(levels))


@given(settings(), settings(), settings())
def test_a_merge_is_valid_and_takes_the_only_side_that_changed(base, changed, configured):
    CameraSettings.checked(merge(base, changed, configured)[0].model_dump(), "Merged")
    assert merge(base, changed, base) == (changed, [])
    merged, overridden = merge(base, base, configured)
    assert (set(merged.queries), merged.zones) == (set(configured.queries), configured.zones)
    assert (merged.fps, overridden) == (configured.fps, [])
