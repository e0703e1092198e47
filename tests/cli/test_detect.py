import os
import pty
import subprocess

import numpy as np
import pytest

import media
from programs import COMMAND, json_lines, stream_hoi
from stream_hoi.video.source import open_source

ASK = "--query", "person holding a camera", "--threshold", 0.05

pytestmark = pytest.mark.usefixtures("detector")


def test_json_lines_follow_the_contract_and_a_server_prints_the_same(clip, server, tmp_path):
    local = stream_hoi("detect", clip, *ASK, "--fps", 5, "--runtime", "openvino").stdout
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
    assert (
        lines[-1]["events"][0].items()
        >= {"type": "end", "id": 1, "verb": "hold", "time": 1}.items()
    )

    output = tmp_path / "new" / "results.jsonl"
    remote = stream_hoi(
        "detect", clip, *ASK, "--fps", 5, "--server", server.address, "--output", output
    )
    assert (remote.stdout, output.read_text()) == ("", local)


def test_a_terminal_gets_a_summary(clip):
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "detect", clip, *map(str, ASK)], stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    assert "0:00.0  starts  person holding a camera (person 1" in shown
    assert "1 event in 12 frames" in shown


@pytest.mark.parametrize(("name", "frames"), [("out.mp4", 12), ("out.png", 1)])
def test_render_draws_on_the_source(clip, tmp_path, name, frames):
    stream_hoi("detect", clip, *ASK, "--render", tmp_path / name)
    rendered = [frame.rgb().astype(int) for frame in open_source(tmp_path / name)]
    assert [picture.shape for picture in rendered] == [(270, 480, 3)] * frames
    coloured = np.ptp(rendered[0][:, :340], axis=2) > 60  # That part of the scene is grey.
    assert 0.005 < coloured.mean() < 0.2


def test_a_bad_source_is_named_and_the_others_are_analysed(tmp_path):
    good = media.write_image(tmp_path / "good.jpg", media.photograph())
    (bad := tmp_path / "bad.mp4").write_text("not a video")
    done = stream_hoi("detect", bad, good, status=1)
    assert [line["source"] for line in json_lines(done.stdout)] == [str(good)]
    assert "bad.mp4: it is not a video" in done.stderr


def test_a_mistake_destroys_nothing(clip, tmp_path):
    before = clip.read_bytes()
    assert "already in use" in stream_hoi("detect", clip, "--render", clip, status=1).stderr
    (output := tmp_path / "results.jsonl").write_text("earlier results")
    assert "No such file" in stream_hoi("detect", "typo.mp4", "--output", output, status=1).stderr
    assert (clip.read_bytes(), output.read_text()) == (before, "earlier results")
