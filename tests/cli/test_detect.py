import os
import pty
import re
import subprocess

import numpy as np
import pytest

import media
from programs import COMMAND, json_lines, stream_hoi
from stream_hoi import Query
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
