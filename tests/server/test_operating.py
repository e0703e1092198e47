"""Running a server for a long time: changing it, killing it, and reading what it kept."""

import shutil
import stat
from itertools import islice, pairwise

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

import media
from programs import Server, eventually, json_lines, stream_hoi
from stream_hoi import Client, InputError, ServerError
from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.server.config import Config

QUERY = media.PHOTOGRAPHING
WATCHING = {"queries": [{"query": QUERY, "threshold": 0.05}], "fps": 3}
AWKWARD = '<b>"door"; DROP TABLE events/../#+'

pytestmark = pytest.mark.usefixtures("detector")


def test_cameras_are_managed_by_command_and_are_there_after_a_restart(tmp_path, rtsp):
    with Server("--data", tmp_path) as server:

        def cameras(*arguments, status=0):
            return stream_hoi("cameras", *arguments, "--server", server.address, status=status)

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

    with Server("--data", tmp_path) as server, Client(server.address) as client:
        (door,) = (camera.settings for camera in client.describe().cameras)
        assert (door.name, door.fps, door.queries[0].min_duration) == ("door", 2, 2)
        assert list(door.zones["zone"].points) == [0, 0, 1, 0, 1, 1]
        assert (
            "Another server"
            in stream_hoi("serve", "--port", 0, "--data", tmp_path, status=1).stderr
        )


def test_a_zone_takes_effect_without_a_reconnection(server, rtsp):
    def watch_in(polygon):
        asked = {"query": QUERY, "threshold": 0.05, "zone": "here"}
        client.set_camera("zoned", url=rtsp, queries=[asked], zones={"here": polygon}, fps=5)
        return list(islice(client.subscribe("zoned"), 2, 4))

    with Client(server.address) as client:
        left, right = (watch_in([(x, 0), (x + 0.5, 0), (x + 0.5, 1), (x, 1)]) for x in (0, 0.5))
        client.remove_camera("zoned")
    assert [bool(result.interactions) for result in left + right] == [True, True, False, False]
    assert right[0].frame > left[-1].frame


def test_after_kill_9_every_announced_event_is_stored_and_closed(tmp_path, rtsp):
    with Server("--data", tmp_path) as server, Client(server.address) as client:
        events = client.watch(after=0)
        client.set_camera(AWKWARD, url=rtsp, **WATCHING)
        announced = next(events)
        server.process.kill()
    with Server("--data", tmp_path) as server, Client(server.address) as client:
        stored, end, again = islice(client.watch(after=0), 3)
        assert stored == announced
        assert (end.type, end.start_id, end.camera) == ("end", announced.id, AWKWARD)
        assert announced.started <= end.ended < again.started
        assert next(client.watch(after=end.id)) == again

        scraped = urllib3.request("GET", f"{server.page}metrics").data.decode()
        samples = [s for family in text_string_to_metric_families(scraped) for s in family.samples]
        assert any(
            s.name == "stream_hoi_camera_frames_total"
            and s.labels == {"camera": AWKWARD}
            and s.value
            for s in samples
        )

        for where in (("--data", tmp_path), ("--server", server.address)):
            asking = "--camera", AWKWARD, "-q", "holding cameras", "--since", "1h"
            found = json_lines(
                stream_hoi("events", *where, *asking, "--snapshots", tmp_path / "out").stdout
            )
            assert [event["start_id"] for event in found] == [again.id, announced.id]
            assert (tmp_path / "out" / f"{announced.id}.jpg").read_bytes().startswith(b"\xff\xd8")


def test_a_model_is_swapped_under_a_running_stream_and_a_bad_one_is_refused(tmp_path, clip):
    model = shutil.copytree(DEFAULT_MODEL, tmp_path / "model")
    arguments = (
        "--engine",
        model,
        "--camera",
        f"door={clip}",
        "-q",
        QUERY,
        "--threshold",
        0.05,
        "--fps",
        3,
    )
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
        assert [event.type for event in client.search()] == ["start"]
        assert all(a.frame < b.frame for a, b in pairwise(islice(results, 5)))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[cameras.door]\nurl = 'rtsp://a'\nfsp = 5", "cameras.door.fsp: there is no such key"),
        ("[cameras.door]\nfps = 5", "cameras.door.url: Field required"),
        (
            "[cameras.door]\nurl = 'rtsp://a'\nqueries = ['running']",
            "cameras.door.queries.0: .* no object",
        ),
        (
            "[cameras.d]\nurl = 'rtsp://a'\nqueries = [{query = 'a:b', zone = 'z'}]",
            "cameras.d: .* zone 'z'",
        ),
        (
            "[cameras.d]\nurl = 'rtsp://a'\nzones.z = [[0, 0], [640, 0], [1, 1]]",
            "cameras.d.zones.z: .* fractions",
        ),
        ("token = 'short'", "token: .* 16"),
        ("[mqtt]\nport = 1", "mqtt.host: Field required"),
        ("port = ", "line 1|end of document"),
    ],
)
def test_a_fault_in_the_configuration_names_its_key(tmp_path, text, complaint):
    (file := tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        Config.read(file)
