"""The notice that a camera is analysed too seldom."""

import time

import pytest

from programs import eventually, fake_app
from stream_hoi import FrameResult
from stream_hoi.server.backends.base import JobResult
from stream_hoi.server.cameras.pace import OVERLOADED, Pace


def results(gap, count=10, drops=True, start=0):
    return [FrameResult("door", n, start + n * gap, 4, 3, dropped=n * drops) for n in range(count)]


@pytest.mark.parametrize(
    ("seen", "problem"),
    [
        (results(1.5), OVERLOADED),
        (results(1.5, count=3), ""),
        (results(0.4), ""),
        (results(5, drops=False), ""),
        (results(1.5) + results(0.2, count=400, start=15), ""),
    ],
    ids=["slow", "a hiccup", "dropping but quick", "a low fps", "recovered"],
)
def test_only_lasting_gaps_with_dropped_frames_count(seen, problem):
    pace = Pace()
    for result in seen:
        pace.add(result)
    assert pace.problem == problem


def test_a_camera_says_so_once_in_the_log_and_stays_connected(tmp_path, caplog):
    with fake_app(tmp_path, cameras={"door": {"url": "rtsp://127.0.0.1/door"}}) as app:
        camera = app.cameras.by_name["door"]
        for result in results(1.5):
            camera.job._results.put(JobResult(result, time.time()))
        eventually(lambda: camera.health.frames == 10)
        assert (camera.health.connected, camera.health.problem) == (True, OVERLOADED)
    assert caplog.text.count(OVERLOADED) == 1
