import csv
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import media
from programs import COMMAND, json_lines, stream_hoi
from stream_hoi import InputError, Query
from stream_hoi.cli import application
from stream_hoi.video.source import open_source

QUERY = "person holding a camera"

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def toy(toy_onnx):
    return "--engine", toy_onnx, "--runtime", "openvino"


def test_json_lines_follow_the_contract_and_a_server_prints_the_same(
    clip, toy, toy_server, tmp_path
):
    local = stream_hoi("detect", clip, *toy, "-q", QUERY, "--fps", 5).stdout
    lines = json_lines(local)
    assert [(line["frame"], line["time"]) for line in lines] == [
        (n, n / 10) for n in range(0, 12, 2)
    ]
    assert (
        lines[0].items()
        >= {"source": str(clip), "width": 480, "height": 270, "actions": []}.items()
    )
    roles = {f"{role}_{part}" for role in ("person", "object") for part in ("box", "track")}
    assert lines[0]["interactions"][0].keys() == {"verb", "object", "score", "query", *roles}
    end = {"type": "end", "verb": "hold", "time": 1, "query": QUERY}
    assert any(event.items() >= end.items() for event in lines[-1]["events"])

    output = tmp_path / "new" / "results.jsonl"
    remote = stream_hoi(
        "detect", clip, "-q", QUERY, "--fps", 5, "--server", toy_server.address, "--output", output
    )
    assert (remote.stdout, output.read_text()) == ("", local)


def test_standard_error_says_how_each_phrase_was_understood(toy, tmp_path):
    picture = media.write_image(tmp_path / "a.jpg", media.photograph())
    (file := tmp_path / "queries.txt").write_text("Riding a Bike\n")
    done = stream_hoi(
        "detect", picture, *toy, "-q", QUERY, "--queries", file, "--action", "dog:run"
    )
    asked = Query.parse(QUERY), Query.parse("Riding a Bike"), Query.parse_action("dog:run")
    assert done.stderr.splitlines() == [f"{q.text!r} means: {q.explain()}" for q in asked]
    (line,) = json_lines(done.stdout)
    assert {found["query"] for found in line["interactions"]} == {QUERY, "Riding a Bike"}


def test_a_terminal_gets_a_summary(clip, toy):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "detect", clip, *toy, "-q", QUERY], stdout=theirs):
        os.close(theirs)
        with os.fdopen(ours) as terminal:
            shown = []
            while not shown or "frames a second" not in shown[-1]:
                shown.append(terminal.readline())
    assert f"0:00.0  starts  {QUERY} (person " in shown[0]
    assert re.search(rf" {sum('starts' in line for line in shown)} events? in 12 frames", shown[-1])


@pytest.mark.parametrize(("name", "frames"), [("out.mp4", 12), ("out.png", 1)])
def test_render_draws_on_the_source(clip, toy, tmp_path, name, frames):
    stream_hoi("detect", clip, *toy, "-q", QUERY, "--render", tmp_path / name)
    rendered = [frame.rgb().astype(int) for frame in open_source(tmp_path / name)]
    assert [picture.shape for picture in rendered] == [(270, 480, 3)] * frames
    coloured = np.ptp(rendered[0][:, :340], axis=2) > 60  # That part of the scene is grey.
    assert 0.005 < coloured.mean() < 0.9


def test_a_bad_source_is_named_and_the_others_are_analysed(toy, tmp_path):
    good = media.write_image(tmp_path / "good.jpg", media.photograph())
    (bad := tmp_path / "bad.mp4").write_text("not a video")
    done = stream_hoi("detect", bad, good, *toy, status=1)
    assert [line["source"] for line in json_lines(done.stdout)] == [str(good)]
    assert "bad.mp4: it is not a video" in done.stderr


def test_a_mistake_destroys_nothing(clip, tmp_path):
    before = clip.read_bytes()
    assert "already in use" in stream_hoi("detect", clip, "--render", clip, status=1).stderr
    (output := tmp_path / "results.jsonl").write_text("earlier results")
    assert "No such file" in stream_hoi("detect", "typo.mp4", "--output", output, status=1).stderr
    assert (clip.read_bytes(), output.read_text()) == (before, "earlier results")


def table(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def test_a_folder_gives_a_table_and_clips_under_a_cameras_rules(clip, toy_onnx, tmp_path):
    folder, output = tmp_path / "archive", tmp_path / "Events.CSV"
    for name in ("a/=door.mp4", "b/=door.mp4", "clips/door/1.mp4"):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(clip, folder / name)
    (config := tmp_path / "server.toml").write_text(f"""
        engine = "{toy_onnx}"
        data = "data"
        [cameras.door]
        url = "rtsp://127.0.0.1/never-opened"
        fps = 5
        zones.corner = [[0, 0], [0.001, 0], [0, 0.001]]
        queries = [
            "{QUERY}",
            {{query = "ride:bike", zone = "corner"}},
            {{query = "push:cart", min_duration = 60}},
            {{query = "read:book", threshold = 1}},
        ]
    """)
    files = "--config", config, "--output", output, "--clips", folder / "clips"
    assert stream_hoi("detect", folder, *files).stdout == ""
    rows = table(output)
    assert {(row["query"], row["end"]) for row in rows} >= {(QUERY, "1.0")}
    assert {row["query"] for row in rows} == {QUERY}
    assert {Path(row["source"]).parent.name for row in rows} == {"a", "b"}
    assert {Path(row["clip"]).parent.name for row in rows} == {"door-2", "door-3"}
    assert len({row["clip"] for row in rows}) == len(rows)
    for row in rows:
        assert len(list(open_source(row["clip"]))) == 12
        assert next(iter(open_source(row["snapshot"]))).size == (480, 270)
        boxes = json.loads(Path(row["clip"]).with_suffix(".json").read_text())["boxes"]
        assert max(each["score"] for each in boxes) == float(row["score"])
    assert (folder / "clips/door/1.mp4").read_bytes() == clip.read_bytes()
    assert not (tmp_path / "data").exists()


def test_a_server_gives_a_table_too_and_no_events_give_a_header(clip, toy_server, tmp_path):
    remote = "--server", toy_server.address, "--output", (output := tmp_path / "events.csv")
    stream_hoi("detect", clip, "-q", QUERY, "--fps", 3, *remote)
    assert {(row["query"], row["clip"]) for row in table(output)} == {(QUERY, "")}
    stream_hoi("detect", clip, "-q", QUERY, "--fps", 3, "--threshold", 1, *remote)
    assert table(output) == [] and "source,query" in output.read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--output events.XLSX", "end the name in .csv"),
        ("--output out.mp4", "use --render"),
        ("--output .", "is a folder"),
        ("--clips notes.txt", "takes a folder"),
        ("--clips archive", "holds the recordings"),
        ("--clips found --ray local", "Leave out --server and --ray"),
        ("--min-duration 2 --server 127.0.0.1:1", "Leave out --server"),
        ("--min-duration nan", "takes 0 to"),
        ("--zone porch", "Give corners"),
        ("--zone 0,0", "3 to 200 points"),
        ("--data archive", "not a server's data folder"),
        ("--config typo.toml", "No such file"),
    ],
)
def test_bad_options_are_refused_before_an_engine_is_loaded(tmp_path, monkeypatch, options, said):
    monkeypatch.chdir(tmp_path)
    media.write_image(tmp_path / "archive/a.jpg", media.photograph())
    Path("notes.txt").touch()
    engine = () if "--server" in options else ("--engine", "missing.onnx")
    error = (
        CliRunner()
        .invoke(application(), ["detect", "archive", *engine, *options.split()])
        .exception
    )
    assert isinstance(error, InputError) and said in str(error)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["archive", "notes.txt"]
