"""Running a server for a long time: changing it, killing it, and reading what it kept."""

import shutil
import stat
from itertools import islice, pairwise

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

import media
from programs import Server, eventually, fake_app, json_lines, on_ports, stream_hoi
from stream_hoi import Client, ServerError
from stream_hoi.model.config import CONFIG_FILE

QUERY = media.PHOTOGRAPHING
WATCHING = {"queries": [QUERY], "fps": 3}
AWKWARD = '<b>"door"; DROP TABLE events/../#+'


def test_cameras_are_managed_by_command_and_are_there_after_a_restart(tmp_path):
    rtsp = "rtsp://127.0.0.1:1/cam"
    with fake_app(tmp_path) as app, on_ports(app) as addresses:

        def cameras(*arguments, status=0):
            return stream_hoi("cameras", *arguments, "--server", addresses.grpc, status=status)

        cameras(
            "add", "door", rtsp.replace("//", "//me:hunter2@"), "-q", "riding a horse", "--fps", 2
        )
        cameras("add", "yard", rtsp)
        assert "already a camera" in cameras("add", "yard", rtsp, status=1).stderr
        cameras("change", "door", "-q", QUERY, "--zone", "0,0 1,0 1,1", "--min-duration", 2)
        cameras("remove", "yard")
        listed = cameras("list").stdout
    assert rtsp in listed and QUERY in listed and "yard" not in listed and "hunter2" not in listed
    assert stat.S_IMODE((tmp_path / "cameras.json").stat().st_mode) == 0o600

    with fake_app(tmp_path) as app, on_ports(app) as addresses, Client(addresses.grpc) as client:
        (door,) = (camera.settings for camera in client.describe().cameras)
        assert (door.name, door.fps, door.queries[0].min_duration) == ("door", 2, 2)
        assert list(door.zones["zone"].points) == [0, 0, 1, 0, 1, 1]
        assert (
            "Another server"
            in stream_hoi("serve", "--port", 0, "--data", tmp_path, status=1).stderr
        )


def test_a_zone_takes_effect_without_a_reconnection(server, rtsp):
    def watch_in(polygon):
        asked = {"query": QUERY, "zone": "here"}
        client.set_camera("zoned", url=rtsp, queries=[asked], zones={"here": polygon}, fps=5)

    def sides(results):
        """The halves of the picture in which each result finds someone."""
        for result in results:
            boxes = (found.person_box for found in result.interactions)
            yield {"left" if x1 + x2 < result.width else "right" for x1, _, x2, _ in boxes}

    left, right = ([(x, 0), (x + 0.5, 0), (x + 0.5, 1), (x, 1)] for x in (0, 0.5))
    with Client(server.address) as client:
        watch_in(left)
        results = client.subscribe("zoned")  # It would end if the camera were replaced.
        assert next(filter(None, sides(results))) == {"left"}
        watch_in(right)
        assert {"right"} in islice(sides(results), 100)
        assert not any("left" in found for found in islice(sides(results), 2))
        client.remove_camera("zoned")


def test_after_kill_9_every_announced_event_is_stored_and_closed(tmp_path, rtsp, toy_onnx):
    arguments = "--engine", toy_onnx, "--data", tmp_path
    with Server(*arguments) as server, Client(server.address) as client:
        events = client.watch(after=0)
        client.set_camera(AWKWARD, url=rtsp, **WATCHING)
        announced = next(events)
        server.process.kill()
    with Server(*arguments) as server, Client(server.address) as client:
        events = client.watch(after=0)
        assert next(events) == announced
        end = next(event for event in events if event.start_id == announced.id)
        again = next(event for event in events if event.type == "start")
        assert (end.type, end.start_id, end.camera) == ("end", announced.id, AWKWARD)
        assert announced.started <= end.ended < again.started
        assert next(client.watch(after=again.id - 1)) == again

        scraped = urllib3.request("GET", f"{server.page}metrics").data.decode()
        samples = [s for family in text_string_to_metric_families(scraped) for s in family.samples]
        assert any(
            s.name == "stream_hoi_camera_frames_total"
            and s.labels == {"camera": AWKWARD}
            and s.value
            for s in samples
        )

        for where in (("--data", tmp_path), ("--server", server.address)):
            asking = "--camera", AWKWARD, "-q", "holding cameras", "--since", "1h", "--limit", 9999
            found = json_lines(
                stream_hoi("events", *where, *asking, "--snapshots", tmp_path / "out").stdout
            )
            starts = [event["start_id"] for event in found]
            assert starts.index(again.id) < starts.index(announced.id)
            assert {event["query"] for event in found} == {QUERY}
            assert (tmp_path / "out" / f"{announced.id}.jpg").read_bytes().startswith(b"\xff\xd8")
            assert "named 'dor'" in stream_hoi("events", *where, "--camera", "dor").stderr


def test_a_model_is_swapped_under_a_running_stream_and_a_bad_one_is_refused(tmp_path, toy_model):
    model = shutil.copytree(toy_model, tmp_path / "model")
    still = media.write_image(tmp_path / "still.png", media.photograph())
    arguments = "--engine", model, "--camera", f"door={still}", "-q", QUERY
    with Server(*arguments) as server, Client(server.address) as client:
        results = client.subscribe("door")
        eventually(client.search)
        stream_hoi("reload", "--server", server.address)
        (model / CONFIG_FILE).unlink()
        with pytest.raises(ServerError, match="not a model folder"):
            client.reload()
        last = client.describe().cameras[0].frames
        eventually(lambda: client.describe().cameras[0].frames > last)
        assert server.log.count("Engine: ") == 2
        assert {event.type for event in client.search()} == {"start"}
        assert all(a.frame < b.frame for a, b in pairwise(islice(results, 5)))
