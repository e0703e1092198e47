"""A server on real Ray nodes."""

import shutil
import signal
import time
from contextlib import closing
from ipaddress import ip_address
from itertools import cycle, pairwise

import psutil
import pytest
import urllib3

import media
from programs import RayNode, Server, events_of, eventually, until, until_closing
from stream_hoi import Client, Coded, InputError, ServerError
from stream_hoi.server.backends.ray.worker import MAX_UNREAD

QUERY = media.PHOTOGRAPHING
WATCHING = {"queries": [QUERY], "fps": 2}


@pytest.fixture(scope="module")
def local(toy_model, own_cache, tmp_path_factory):
    model = shutil.copytree(toy_model, tmp_path_factory.mktemp("ray") / "model")
    with Server("--ray", "local", "--engine", model) as server, Client(server.address) as client:
        yield server, client, model
        started = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        assert server.process.wait(60) == 0
        eventually(lambda: not any(map(is_running, started)))


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_a_local_cluster_listens_only_on_loopback_as_do_the_tests_nodes(local, head):
    parents = [psutil.Process(program.process.pid) for program in (local[0], head)]
    processes = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
    sockets = [each for process in processes for each in process.net_connections()]
    listening = [ip_address(s.laddr.ip) for s in sockets if s.status == psutil.CONN_LISTEN]
    assert len(listening) > 4
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in listening)


def test_a_worker_gives_the_results_and_errors_of_a_plain_detector(local, toy_detector, clip):
    _, client, _ = local
    queries = [QUERY, "person holding a camera"]
    asked = {"queries": queries, "actions": "person:run", "masks": True}
    results = list(client.detect(clip, **asked))
    assert results == list(toy_detector.detect(clip, **asked))
    assert {found.query for found in results[0].interactions} == set(queries)
    assert results[-1].events
    with pytest.raises(InputError, match="knows no actor"):
        list(client.detect(clip, actions="unicorn:run"))
    with pytest.raises(InputError, match="No h264 picture"):
        list(client.detect([Coded("h264", b"\x00\x00\x00\x01 nothing")]))


def test_more_results_than_may_be_unread_all_come_in_order(local):
    still = [media.photograph()] * (MAX_UNREAD + 12)
    assert [r.frame for r in local[1].detect(still) if not r.closing] == [*range(len(still))]


def test_the_page_plays_an_upload_on_a_worker_through_a_reload(local, clip):
    server, client, model = local
    sent = urllib3.request("PUT", f"{server.page}api/video?name=trial", body=clip.read_bytes())
    assert sent.status == 200
    client.set_camera("trial", **WATCHING)
    start = eventually(client.search)[0]
    assert client.snapshot(start.start_id).startswith(b"\xff\xd8")
    assert abs(start.started - time.time()) < 120
    assert urllib3.request("GET", f"{server.page}api/picture?name=trial").json()["jpeg"]

    client.reload()
    eventually(lambda: server.log.count("Engine: ") == 2)
    (model / "head.safetensors").rename(model / "away")
    with pytest.raises(ServerError, match="not a model folder"):
        client.reload()
    assert next(client.subscribe("trial")).interactions
    client.remove_camera("trial")
    assert {event.type for event in client.search()} == {"end"}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_new_node_takes_new_cameras_and_hands_them_on_when_it_fails(head, toy_onnx, rtsp, fault):
    seen, arguments = [], ("--ray", head.address, "--engine", toy_onnx)
    with Server(*arguments) as server, Client(server.address) as client:
        watched = client.watch(after=0)
        client.set_camera("first", url=rtsp, **WATCHING | {"fps": 3})
        with RayNode(head) as second:
            eventually(lambda: "2 Ray workers" in client.describe().engine, 120)
            client.set_camera("second", url=rtsp, **WATCHING | {"fps": 1})
            until("start", results := client.subscribe("second"), seen)
            video = (Coded("h264", data) for data in cycle(media.packets(media.scene(5))))
            with closing(client.detect(video, fps=1)) as pushed:
                next(pushed)
                second.signal(fault)
                with pytest.raises(ServerError, match=r"ABORTED\. The worker"):
                    list(pushed)
            until_closing(results, seen)
            until("start", results, seen)
        assert "1 Ray worker" in client.describe().engine
        server.process.terminate()
        announced = list(watched)
        assert "second will be tried again" in server.log
        assert "first will be tried again" not in server.log

    # On a busy machine an event may break in two, so their number is left open.
    events = list(events_of(seen).values())
    assert all(types in (["start"], ["start", "end"]) for types in events)
    assert events[0] == ["start", "end"]
    assert all(a.time <= b.time and a.frame <= b.frame for a, b in pairwise(seen))
    assert [event.id for event in announced] == [*range(1, len(announced) + 1)]
    starts = [event for event in announced if event.type == "start"]
    assert sorted(e.start_id for e in announced if e.type == "end") == [e.id for e in starts]
    assert [event.camera for event in starts].count("second") >= 2
