"""MQTT on a real broker. Webhooks and Frigate on a web server that answers as documented."""

import json
from contextlib import contextmanager

import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion
from paho.mqtt.client import Client as MqttClient

import media
from programs import Broker, Server, WebServer, eventually, free_port
from stream_hoi import Client
from stream_hoi.server.outputs import relay
from stream_hoi.server.outputs.mqtt import slug

WATCHING = (
    f'queries = [{{query = "{media.PHOTOGRAPHING}", threshold = 0.05}}, "ride:horse"]\nfps = 3\n'
)

pytestmark = pytest.mark.usefixtures("detector")


def serve(folder, text):
    (folder / "config.toml").write_text(f'data = "data"\n{text}')
    return Server("--config", folder / "config.toml")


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


def test_home_assistant_s_sensors_through_a_broker_restart_a_removal_and_a_crash(tmp_path, clip):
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
    with serve(tmp_path, settings) as server, Client(server.address) as client:
        eventually(lambda: "not connected" in "".join(client.describe().problems))
        with Broker(tmp_path, port), listening(port) as heard:
            eventually(lambda: sensors() == expected)
        with Broker(tmp_path, port), listening(port) as heard:
            eventually(lambda: sensors() == expected)
            client.set_camera("front/#+", queries=["ride:horse"], fps=1)
            eventually(lambda: sensors().keys() == {"ride horse"})
            eventually(
                lambda: json.loads(heard.get("stream-hoi/events", "{}")).get("type") == "end"
            )
            server.process.kill()
            eventually(lambda: heard["stream-hoi/status"] == "offline")


@given(st.text("aA _:-/#+é", min_size=1, max_size=4), st.text("aA _:-/#+é", min_size=1, max_size=4))
def test_different_names_get_different_plain_topics(first, second):
    assert (slug(first) == slug(second)) == (first == second)
    assert slug(first).replace("_", "").replace("-", "").encode("ascii").isalnum()


def test_a_webhook_is_retried_and_gets_events_in_order(tmp_path, clip):
    statuses = iter([503, 503])
    with WebServer(lambda _: (next(statuses, 200), b"")) as hook:
        settings = f'[[webhooks]]\nurl = "{hook.url}/hook"\nheaders.X-Key = "secret"\n'
        with serve(tmp_path, f'{settings}[cameras.door]\nurl = "{clip}"\n{WATCHING}') as server:
            eventually(lambda: len(hook.requests) == 3)
            server.process.terminate()
            assert server.process.wait(30) == 0
    assert [(body["id"], body["type"]) for _, _, body, _ in hook.requests] == [(1, "start")] * 3 + [
        (2, "end")
    ]
    assert hook.requests[0][3]["X-Key"] == "secret"


def test_an_uploaded_video_s_events_are_logged_but_not_sent_on(tmp_path, clip):
    with WebServer() as hook:
        (tmp_path / "config.toml").write_text(f'[[webhooks]]\nurl = "{hook.url}"')
        asking = "-q", media.PHOTOGRAPHING, "--threshold", 0.05, "--fps", 3
        with (
            Server("--config", tmp_path / "config.toml", *asking) as server,
            Client(server.address) as client,
        ):
            urllib3.request("PUT", f"{server.page}api/video?name=trial", body=clip.read_bytes())
            eventually(client.search)
            server.process.terminate()
            server.process.wait(30)
    assert hook.requests == []


@pytest.mark.parametrize(("status", "attempts"), [(500, 3), (404, 1), (307, 1)])
def test_retries_are_bounded_and_a_redirect_is_not_followed(monkeypatch, status, attempts):
    monkeypatch.setattr(relay, "ATTEMPTS", 3)
    with (
        WebServer(lambda _: (status, b""), {"Location": "/other"}) as hook,
        pytest.raises(ConnectionError, match=str(status)),
    ):
        relay.send("POST", f"{hook.url}/hook", "{}")
    assert [path for _, path, _, _ in hook.requests] == ["/hook"] * attempts


def test_frigate_s_event_is_opened_and_is_ended_even_after_a_crash(tmp_path, rtsp):
    with WebServer(lambda _: (200, b'{"success": true, "event_id": "17.5-abc"}')) as frigate:
        port = rtsp.split(":")[2].partition("/")[0]
        settings = f'[frigate]\nurl = "{frigate.url}"\nrtsp_port = {port}\ncameras = ["cam"]\n'
        settings += f"[cameras.cam]\n{WATCHING}"
        with serve(tmp_path, settings) as server, Client(server.address) as client:
            eventually(lambda: frigate.requests)
            last = client.describe().cameras[0].frames
            eventually(lambda: client.describe().cameras[0].frames > last + 1)
        with serve(tmp_path, settings):
            eventually(lambda: len(frigate.requests) > 1)
    created, ended = frigate.requests[:2]
    assert (*created[:2], created[2]["duration"]) == (
        "POST",
        "/api/events/cam/hold_camera/create",
        None,
    )
    assert ended[:2] == ("PUT", "/api/events/17.5-abc/end")
