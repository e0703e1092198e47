"""A real server process, called through gRPC."""

import base64
import json
import os
import queue
import signal
import subprocess
import sys
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import av
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import media
from engines import watched
from programs import Server, eventually, fake_app, installed, on_ports, stream_hoi, working
from stream_hoi import Client, Coded, InputError, Query, Raw, ServerError
from stream_hoi.pipeline.options import Options
from stream_hoi.server.app import App
from stream_hoi.server.config import Config
from stream_hoi.server.serving import SERVICE
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionStub

ROOT = Path(__file__).parents[2]
QUERY = media.PHOTOGRAPHING
PICTURE = pb.RawFrame(width=480, height=270, data=media.photograph().tobytes())


class Call:
    """A Detect call that is fed one message at a time."""

    def __init__(self, address, **config):
        self._requests = queue.SimpleQueue()
        self.channel = grpc.insecure_channel(address)
        self.results = DetectionStub(self.channel).Detect(iter(self._requests.get, None))
        self.send(config=pb.StreamConfig(**config))

    def send(self, **content):
        self._requests.put(pb.DetectRequest(**content))

    def analyse(self):
        self.send(frame=PICTURE)
        return next(self.results)

    def start_events(self):
        """Send frames until events start."""
        return next(events for _ in range(100) if (events := self.analyse().events))

    def failure(self):
        with pytest.raises(grpc.RpcError) as caught:
            list(self.results)
        return caught.value.code().name, caught.value.details()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._requests.put(None)
        self.channel.close()


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


def test_a_file_gives_the_same_results_as_locally(client, toy_detector, clip):
    local = list(toy_detector.detect(clip, QUERY))
    assert any(result.events for result in local)
    assert list(client.detect(clip, QUERY)) == local


@pytest.mark.parametrize(
    ("codec", "encoder"), [("h264", "libx264"), ("hevc", "libx265"), ("mjpeg", "mjpeg")]
)
def test_packets_give_the_same_results_as_locally(client, toy_detector, codec, encoder):
    pieces = [
        Coded(codec, data, n / 2) for n, data in enumerate(media.packets(media.scene(3), encoder))
    ]
    remote = list(client.detect(pieces, QUERY))
    assert [result.time for result in remote if result.interactions] == [0, 0.5, 1]
    assert remote == list(toy_detector.detect(pieces, QUERY))


def test_a_raw_1080p_frame_is_accepted(client):
    (result,) = client.detect(media.photograph((1920, 1080)), QUERY)
    assert (result.width, result.height, result.interactions[0].object) == (1920, 1080, "camera")


def test_a_stream_is_told_once_how_each_set_of_queries_was_understood(server):
    def told():
        return [(each.query, each.meaning) for each in call.analyse().explanations]

    first, second = "nurse carrying a box", "riding a horse"
    with Call(server.address, queries=[first]) as call:
        assert [told(), told()] == [[(first, Query.parse(first).explain())], []]
        call.send(queries=pb.Queries(queries=[second]))
        assert [told(), told()] == [[(second, Query.parse(second).explain())], []]


def test_each_result_comes_before_the_next_frame_is_sent_and_queries_can_change(server):
    with Call(server.address, queries=[QUERY]) as call:
        started = call.start_events()
        call.send(queries=pb.Queries(queries=["person riding a horse"]))
        after = call.analyse()
    assert {(event.type, event.query) for event in started} == {(pb.Event.START, QUERY)}
    assert {(event.type, event.query) for event in after.events} == {(pb.Event.END, QUERY)}
    assert {event.id for event in after.events} == {event.id for event in started}
    assert {found.query for found in after.interactions} == {"person riding a horse"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ({"frame": pb.RawFrame(width=4, height=4, data=b"short")}, "Got 5 bytes"),
        ({"packet": pb.Packet(data=b"x")}, "must name its codec"),
        ({"queries": pb.Queries(queries=["ride:"])}, "names no object"),
        ({"config": pb.StreamConfig()}, "Only the first message"),
        ({}, "must hold"),
    ],
)
def test_bad_input_ends_only_its_own_stream(server, content, complaint):
    with Call(server.address) as good, Call(server.address) as bad:
        good.analyse()
        bad.send(**content)
        code, details = bad.failure()
        assert code == "INVALID_ARGUMENT"
        assert complaint in details
        assert good.analyse().frame == 1


def test_the_client_raises_what_a_detector_would(client):
    with pytest.raises(InputError, match="Got 5 bytes"):
        list(client.detect([Raw("rgb24", 4, 4, b"short")]))
    with pytest.raises(InputError, match="No camera is named 'door'"):
        next(client.subscribe("door"))


def test_streams_over_the_limit_are_refused_while_health_checks_answer(tmp_path):
    with fake_app(tmp_path) as app, on_ports(app, max_streams=1) as at, Call(at.grpc):
        eventually(lambda: app.backend.jobs)
        with Call(at.grpc) as second:
            assert second.failure()[0] == "RESOURCE_EXHAUSTED"
            asking = health_pb2.HealthCheckRequest(service=SERVICE)
            answer = health_pb2_grpc.HealthStub(second.channel).Check(asking)
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_server_with_no_camera_serves_again_by_itself_after_its_engine_failed(engine):
    """A load balancer sends it nothing meanwhile, so no frame comes to show that it works."""

    def flaky(_):
        if failing:
            raise RuntimeError("out of memory")

    def becomes(status):
        asking, stub = health_pb2.HealthCheckRequest(), health_pb2_grpc.HealthStub(call.channel)
        eventually(lambda: stub.Check(asking).status == status)

    failing = False
    app = App(Config(port=0), Options(), working(watched(engine, flaky)))
    with closing(app), on_ports(app) as at, Call(at.grpc) as call:
        becomes(health_pb2.HealthCheckResponse.SERVING)
        failing = True
        call.send(frame=PICTURE)
        assert "out of memory" in call.failure()[1]
        becomes(health_pb2.HealthCheckResponse.NOT_SERVING)
        failing = False
        becomes(health_pb2.HealthCheckResponse.SERVING)


def test_aborted_calls_leave_no_threads_or_descriptors(server):
    def held_after(calls):
        for _ in range(calls):
            with Call(server.address) as call:
                call.send(chunk=b"\x00\x00\x00\x01")
                DetectionStub(call.channel).Describe(pb.DescribeRequest())
        with Call(server.address) as call:
            call.analyse()
        return sum(
            len(list(Path(f"/proc/{server.process.pid}", part).iterdir()))
            for part in ("fd", "task")
        )

    assert held_after(50) + 25 > held_after(450)


def test_grpcurl_lists_and_calls_the_service(server, tmp_path):
    def grpcurl(*arguments, body=None):
        command = [
            installed("grpcurl"),
            "-plaintext",
            *(["-d", "@"] * bool(body)),
            server.address,
            *arguments,
        ]
        return subprocess.run(
            command, input=body, capture_output=True, text=True, check=True
        ).stdout

    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl("list").split())
    jpeg = media.write_image(tmp_path / "a.jpg", media.photograph()).read_bytes()
    messages = [
        {"config": {"queries": [QUERY]}},
        {"chunk": base64.b64encode(jpeg).decode()},
    ]
    result = json.loads(grpcurl(f"{SERVICE}/Detect", body="".join(map(json.dumps, messages))))
    assert result["interactions"][0]["object"] == "camera"


def test_it_listens_on_loopback_and_does_not_share_its_port(server, toy_onnx, tmp_path):
    host, port = server.address.split(":")
    assert host == "127.0.0.1"
    second = stream_hoi("serve", "--engine", toy_onnx, "--port", port, "--data", tmp_path, status=1)
    assert "the port is taken" in second.stderr


def test_sigterm_ends_open_events(toy_onnx):
    with Server("--engine", toy_onnx) as server, Call(server.address, queries=[QUERY]) as call:
        started = call.start_events()
        server.process.send_signal(signal.SIGTERM)
        assert [event.type for event in next(call.results).events] == [pb.Event.END] * len(started)
        assert call.failure()[0] == "UNAVAILABLE"
        assert server.process.wait(30) == 0
        with Client(server.address) as client, pytest.raises(ServerError, match="running there"):
            client.describe()


def test_sigterm_is_obeyed_while_damaged_input_is_decoded(toy_onnx):
    encoded = media.packets(media.scene(12))
    with Server("--engine", toy_onnx) as server, Call(server.address, queries=[QUERY]) as call:
        for data in [*encoded, *(data[: len(data) // 2] + b"\xff" * 40 for data in encoded * 50)]:
            call.send(packet=pb.Packet(codec=pb.Packet.H264, data=data))
        next(result for result in call.results if result.events)
        server.process.send_signal(signal.SIGTERM)
        events = []
        with pytest.raises(grpc.RpcError):
            events.extend(event.type for result in call.results for event in result.events)
        assert events[-1] == pb.Event.END
        assert server.process.wait(30) == 0


def test_an_idle_subscriber_that_pings_every_10_seconds_stays_connected(server):
    """By default gRPC would hang up at the third ping."""
    pinging = [("grpc.keepalive_time_ms", 10_000), ("grpc.http2.max_pings_without_data", 0)]
    with grpc.insecure_channel(server.address, pinging) as channel:
        watching = DetectionStub(channel).WatchEvents(pb.WatchRequest(), timeout=45)
        with pytest.raises(grpc.RpcError) as ended:
            next(watching)
    assert ended.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_live_feed_that_stalls_has_its_events_ended_and_recorded(server, client):
    with Call(server.address, name="gate", queries=[QUERY], live=True, record=True) as call:
        started = call.start_events()
        closing_result = next(call.results)
    assert (closing_result.closing, closing_result.events[0].type) == (True, pb.Event.END)
    assert [event.type for event in client.search(camera="gate")] == ["end"] * len(started)


def test_a_recorded_feed_that_is_cut_off_keeps_its_clips(server, client):
    with Call(server.address, name="torn", queries=[QUERY], record=True) as call:
        call.start_events()
        call.results.cancel()
    event = eventually(lambda: [e for e in client.search(camera="torn") if e.ended])[0]

    def clip():
        with suppress(InputError):
            return client.clip(event.start_id)

    with av.open(BytesIO(eventually(clip).video)) as video:
        assert len(list(video.decode(video=0))) > 1


def test_the_generated_code_is_up_to_date(tmp_path):
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run([ROOT / "protos/generate.sh", tmp_path], env=environment, check=True)
    generated = list(tmp_path.rglob("detection*"))
    assert len(generated) == 3
    for file in generated:
        assert file.read_text() == (ROOT / file.relative_to(tmp_path)).read_text()
