"""Cameras pulled from a real RTSP server."""

from contextlib import closing
from itertools import islice, pairwise

import pytest

import media
from programs import RtspCamera, Server, eventually, free_port
from stream_hoi import Client

QUERY = media.PHOTOGRAPHING


def until(kind, results, seen):
    for result in results:
        seen.append(result)
        if any(event.type == kind for event in result.events):
            return
    pytest.fail(f"No {kind} event came.")


def test_detect_reads_rtsp_locally_and_through_a_server(tmp_path, detector, server):
    with (
        RtspCamera(tmp_path, media.scene(10), free_port()) as camera,
        Client(server.address) as client,
    ):
        for runner in (detector, client):
            with closing(runner.detect(camera.url, QUERY, threshold=0.05)) as results:
                assert [r.interactions[0].object for r in islice(results, 5)] == ["camera"] * 5


def test_a_camera_that_is_down_then_up_then_killed_then_back(tmp_path, detector):
    port, seen = free_port(), []
    arguments = "--camera", f"door=rtsp://me:hunter2@127.0.0.1:{port}/cam", "--query", QUERY
    with Server(*arguments, "--threshold", 0.05) as server, Client(server.address) as client:
        eventually(lambda: "refused" in client.describe().cameras[0].problem)
        results = client.subscribe("door")
        for _ in range(2):
            with RtspCamera(tmp_path, media.scene(10), port):
                until("start", results, seen)
                assert client.describe().cameras[0].connected
            until("end", results, seen)
        assert "hunter2" not in server.log + str(client.describe())
    events = [(event.type, event.id) for result in seen for event in result.events]
    assert events == [("start", 1), ("end", 1), ("start", 2), ("end", 2)]
    assert all(a.time <= b.time and a.frame <= b.frame for a, b in pairwise(seen))
