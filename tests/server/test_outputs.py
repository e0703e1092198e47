"""MQTT on a real broker, and webhooks on a real web server."""

import json
from contextlib import contextmanager
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion
from paho.mqtt.client import Client as MqttClient

from programs import Broker, Server, WebServer, eventually, fake_app, free_port
from stream_hoi import Client
from stream_hoi.queries import parse_queries
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.outputs import base, mqtt
from stream_hoi.server.outputs.mqtt import slug

DOOR = {"door": {"url": "rtsp://127.0.0.1:1/door", "queries": ["hold:cup", "ride:horse"]}}
WATCHING = 'queries = ["hold:camera", {query = "ride:horse", min_duration = 9999}]\nfps = 3\n'


def serve(folder, engine, text):
    (folder / "config.toml").write_text(f'data = "data"\n{text}')
    return Server("--engine", engine, "--config", folder / "config.toml")


@contextmanager
def listening(port):
    """The last payload of every topic."""
    heard, client = {}, MqttClient(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.update(
        {message.topic: message.payload.decode()}
    )
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    yield heard
    client.disconnect()
    client.loop_stop()


def test_home_assistant_s_sensors_through_a_broker_restart_a_removal_and_a_crash(
    tmp_path, clip, toy_onnx
):
    def sensors():
        described = [
            json.loads(v) for k, v in list(heard.items()) if k.startswith("homeassistant/") and v
        ]
        topics = {
            d["name"]: [d["state_topic"], *(a["topic"] for a in d["availability"])]
            for d in described
        }
        return {name: [heard.get(topic) for topic in own] for name, own in topics.items()}

    port = free_port()
    settings = f'[mqtt]\nhost = "127.0.0.1"\nport = {port}\n'
    settings += f'[cameras."front/#+"]\nurl = "{clip}"\n{WATCHING}'
    expected = {
        "hold camera": ["ON", "online", "online"],
        "ride horse": ["OFF", "online", "online"],
    }
    with serve(tmp_path, toy_onnx, settings) as server, Client(server.address) as client:
        eventually(lambda: "not connected" in "".join(client.describe().problems))
        with Broker(tmp_path, port), listening(port) as heard:
            eventually(lambda: sensors() == expected)
        with Broker(tmp_path, port), listening(port) as heard:
            eventually(lambda: sensors() == expected)
            client.set_camera("front/#+", queries=[{"query": "ride:horse", "min_duration": 9999}])
            eventually(lambda: sensors().keys() == {"ride horse"})
            eventually(
                lambda: json.loads(heard.get("stream-hoi/events", "{}")).get("type") == "end"
            )
            server.process.kill()
            eventually(lambda: heard["stream-hoi/status"] == "offline")


def test_a_sensor_is_described_once_however_many_events_come(tmp_path, monkeypatch):
    described, describe, port = [], mqtt.Mqtt._describe, free_port()
    monkeypatch.setattr(mqtt.Mqtt, "_describe", lambda *a: described.append(a) or describe(*a))
    settings = {"cameras": DOOR, "mqtt": {"host": "127.0.0.1", "port": port}}
    with Broker(tmp_path, port), listening(port) as heard, fake_app(tmp_path, **settings) as app:

        def becomes(state):
            eventually(lambda: heard.get("stream-hoi/door/hold-cup/state") == state)

        becomes("OFF")
        for number in range(1, 4):
            app.backend.jobs[0].emit("start", number)
            becomes("ON")
            app.backend.jobs[0].emit("end", number)
            becomes("OFF")
    assert len(described) == 1


def test_two_queries_with_one_verb_and_object_have_a_sensor_each(tmp_path):
    plain, coat, port = "person carrying a box", "man in a red coat carrying a box", free_port()
    cameras = {"door": DOOR["door"] | {"queries": [coat, plain]}}
    settings = {"cameras": cameras, "mqtt": {"host": "127.0.0.1", "port": port}}
    with Broker(tmp_path, port), listening(port) as heard, fake_app(tmp_path, **settings) as app:

        def become(*states):
            topics = [f"stream-hoi/door/{key}/state" for key in ("carry-box", slug(coat))]
            eventually(lambda: tuple(map(heard.get, topics)) == states)

        become("OFF", "OFF")
        app.backend.jobs[0].emit("start", 1, coat)
        become("OFF", "ON")
        assert json.loads(heard["stream-hoi/events"])["query"] == coat
        app.backend.jobs[0].emit("start", 2, plain)
        app.backend.jobs[0].emit("end", 1, coat)
        become("ON", "OFF")
        sensor = json.loads(heard["homeassistant/binary_sensor/stream-hoi/door--carry-box/config"])
    assert (sensor["name"], sensor["unique_id"]) == ("carry box", "stream-hoi--door--carry-box")


@pytest.mark.parametrize(
    "keys",
    [
        {"man in a red coat carrying a box": "carry:box", "Ride:Bike": "Ride:Bike"},
        {"person lying on the floor": "lie on:floor", "person falling": "person:fall"},
        {"carry box": "carry box", "carry:box": "carry:box", "carry: box": "carry: box"},
    ],
)
def test_a_sensor_s_key_is_the_short_form_unless_a_plainer_query_has_that(keys):
    for texts in permutations(keys):
        assert {q.text: key for q, key in mqtt.sensor_keys(parse_queries(texts)).items()} == keys


@given(st.text("aA _:-/#+é", min_size=1, max_size=4), st.text("aA _:-/#+é", min_size=1, max_size=4))
def test_different_names_get_different_plain_topics(first, second):
    assert (slug(first) == slug(second)) == (first == second)
    assert slug(first).replace("_", "").replace("-", "").encode("ascii").isalnum()


def test_a_webhook_is_retried_and_gets_events_in_order_up_to_the_last_end(tmp_path):
    statuses = iter([503])
    with WebServer(lambda _: (next(statuses, 200), b"")) as hook:
        webhooks = [{"url": f"{hook.url}/hook", "headers": {"X-Key": "secret"}}]
        with fake_app(tmp_path, cameras=DOOR, webhooks=webhooks) as app:
            app.backend.jobs[0].emit("start", 1)
            eventually(lambda: len(hook.requests) == 2)
        eventually(lambda: len(hook.requests) == 3)
    sent = [(body["id"], body["type"]) for _, _, body, _ in hook.requests]
    assert sent == [(1, "start"), (1, "start"), (2, "end")]
    assert hook.requests[0][3]["X-Key"] == "secret"


def test_an_upload_s_events_are_not_sent_on_but_those_of_its_namesake_are(tmp_path, clip):
    (upload := tmp_path / "uploads" / "video").parent.mkdir()
    upload.write_bytes(clip.read_bytes())
    with WebServer() as hook, fake_app(tmp_path, webhooks=[{"url": hook.url}]) as app:
        app.cameras.add_upload("door", upload)
        app.backend.jobs[0].emit("start", 1)
        eventually(app.event_log.search)
        app.cameras.remove("door")
        app.cameras.set("door", CameraSettings(**DOOR["door"]))
        app.backend.jobs[1].emit("start", 1)
        assert eventually(lambda: hook.requests)[0][2]["id"] == 3
        assert next(iter(app.dispatcher.subscribe(0, uploads=False))).id == 3
    assert not upload.exists()


@pytest.mark.parametrize(("status", "attempts"), [(500, 2), (404, 1), (307, 1)])
def test_retries_are_bounded_and_a_redirect_is_not_followed(status, attempts):
    with (
        WebServer(lambda _: (status, b""), {"Location": "/other"}) as hook,
        pytest.raises(base.HttpError, match=str(status)),
    ):
        base.request("POST", f"{hook.url}/hook", "{}", attempts=2)
    assert [path for _, path, _, _ in hook.requests] == ["/hook"] * attempts


def test_a_failed_request_shows_neither_its_url_nor_its_headers():
    url = f"http://me:hunter2@127.0.0.1:{free_port()}/hunter2"
    for headers in ({}, {"X-Key": "hunter2\n"}):
        with pytest.raises(base.HttpError) as failure:
            base.request("POST", url, "{}", headers)
        assert "hunter2" not in str(failure.value)
