import shutil
from pathlib import Path

import pytest

import media
from programs import json_lines, stream_hoi
from stream_hoi import InputError, Query
from stream_hoi.cli.rules import ServerFiles, with_rules
from stream_hoi.pipeline.options import Options, Rule
from stream_hoi.pipeline.stills import examine
from stream_hoi.queries import parse_queries
from stream_hoi.server.cameras.store import CameraStore
from stream_hoi.server.config import CameraSettings, Config
from stream_hoi.server.marks.records import StoredMark, StoredSample
from stream_hoi.server.marks.store import MarkStore
from stream_hoi.video.source import open_source

PORCH = ((0, 0.5), (1, 0.5), (1, 1))
BIKE, CUP, BOOK = parse_queries(["ride:bike", "hold:cup", "read:book"])
DOOR = CameraSettings(
    url="rtsp://camera.local/live",
    fps=2,
    zones={"porch": PORCH},
    queries=[{"query": BIKE.text, "threshold": 0.8, "min_duration": 5, "zone": "porch"}, CUP.text],
)


def test_a_camera_has_the_options_that_it_has_on_the_server():
    assert with_rules(Options(), DOOR, None, None) == DOOR.options(Options())


def test_given_options_override_every_phrases_own():
    options = with_rules(Options(fps=9, threshold=0), DOOR, "0,0  1 , 0 1,1", 0)
    assert options.fps == 9
    assert set(options.rules.values()) == {Rule(0, 0, ((0, 0), (1, 0), (1, 1)))}


def test_given_phrases_replace_the_cameras_and_keep_their_rules():
    options = with_rules(Options((BIKE, BOOK)), DOOR, None, None)
    assert (options.queries, options.fps) == ((BIKE, BOOK), 2)
    assert (options.rules[BIKE], BOOK in options.rules) == (Rule(0.8, 5, PORCH), False)


def test_a_camera_that_looks_for_nothing_silences_no_given_phrase():
    cup = Query("hold", "cup")
    assert with_rules(Options((cup,)), CameraSettings(no_defaults=True), None, None).rules == {}


def test_a_zone_and_a_duration_apply_to_the_vocabulary(toy_detector, clip):
    def found(zone, duration):
        options = with_rules(Options(fps=3), None, zone, duration)
        results = list(toy_detector.analyse(open_source(clip), options))
        return any(r.interactions for r in results), any(r.events for r in results)

    assert found(None, None) == (True, True)
    assert found(None, 60) == (True, False)
    assert found("0,0 0.001,0 0,0.001", None) == (False, False)
    assert with_rules(Options(), DOOR, "porch", None).usual_rule.zone == PORCH


def test_changes_to_a_running_server_count_with_or_without_its_configuration(tmp_path):
    (file := tmp_path / "server.toml").write_text(
        'data = "."\ncameras.door.url = "door.mp4"\ncameras.yard.url = "yard.mp4"'
    )
    store = CameraStore(tmp_path, Config.read(file).cameras, Options((CUP,)))
    store.set("door", changed := DOOR.model_copy(update={"url": "door.mp4"}))
    store.set("gate", DOOR)
    store.set("yard", None)
    for files in (ServerFiles.read(file, None), ServerFiles.read(None, tmp_path)):
        assert files.cameras.keys() == {"door", "gate"}
        assert files.cameras["door"].options(Options()) == changed.options(Options())


def test_the_files_of_the_first_release_are_read_and_left_as_they_are(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/server", tmp_path / "server")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    alone, both = ServerFiles.read(None, folder), ServerFiles.read(folder / "config.toml", folder)
    assert set() < alone.cameras.keys() < both.cameras.keys()
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_servers_marks_change_their_phrase_and_no_other(detector, tmp_path):
    picture = media.write_image(tmp_path / "a.png", media.photograph())
    marked, other = asked = parse_queries(["person holding a camera", "person standing"])
    sample = examine(detector.scheduler, picture.read_bytes(), marked, None)
    mark = StoredMark(verdict="wrong", query=marked.text, time=0, sample=StoredSample.of(sample))
    MarkStore(tmp_path).add(mark, sample.picture)
    (tmp_path / "events.sqlite").touch()

    (before,) = detector.detect(picture, asked, threshold=0)
    phrases = "-q", marked.text, "-q", other.text, "--threshold", 0
    (after,) = json_lines(stream_hoi("detect", picture, *phrases, "--data", tmp_path).stdout)
    assert after["interactions"][0]["score"] < before.interactions[0].score - 0.1
    assert after["actions"][0]["score"] == pytest.approx(before.actions[0].score, abs=0.02)


def test_which_camera_is_meant():
    one, two = ServerFiles(None, None, {"a": DOOR}), ServerFiles(None, None, {"a": DOOR, "b": DOOR})
    assert (one.choose(None, Options()), two.choose("b", Options())) == ("a", "b")
    assert one.choose(None, Options((CUP,))) is None
    for name in (None, "c", "rtsp://me:secret@camera.local"):
        with pytest.raises(InputError, match="There are: a, b") as refusal:
            two.choose(name, Options())
        assert "secret" not in str(refusal.value)
