"""A fault in the settings gets a message that names its cause, and never a secret."""

import pytest

from programs import stream_hoi
from stream_hoi import Client, InputError
from stream_hoi.server.config import Config

BAD_HOSTS = ["", " ", "broker:1883", "mqtt://broker", "a..b", "a" * 64]
HOOK = "[[webhooks]]\nurl = 'http://127.0.0.1/hook'\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[cameras.door]\nurl = 'rtsp://a'\nfsp = 5", "cameras.door.fsp: there is no such key"),
        ("[cameras.door]\nfps = 5", "cameras.door.url: Field required"),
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
        ("[mqtt]\nhost = 'a'\nport = 0", "mqtt.port: .* 1"),
        *((f"[mqtt]\nhost = '{host}'", "mqtt.host: it takes a host name") for host in BAD_HOSTS),
        ("host = ''", "host: it takes a host name"),
        *((f"format = {n}", "format: it takes a whole number") for n in ("'1'", 0, "true", [1])),
        ("format = 2", "Upgrade"),
        ("port = ", "line 1|end of document"),
    ],
)
def test_a_fault_in_the_configuration_names_its_key(tmp_path, text, complaint):
    (file := tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        Config.read(file)


@pytest.mark.parametrize("host", ["broker", "my_broker.local.", "10.0.0.2", "::1", "[::1]"])
def test_ordinary_hosts_are_accepted(host):
    assert Config(host=host, mqtt={"host": host}).mqtt.host == host


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_is_told_to_be_utf_8(tmp_path, encoding):
    for text in ("# café\nport = 1", "port = 1")[: 1 if encoding == "cp1252" else 2]:
        (file := tmp_path / "config.toml").write_text(text, encoding)
        with pytest.raises(InputError, match="save it as UTF-8"):
            Config.read(file)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        *(
            (f'{HOOK}headers.X-Key = "hunter2{end}"', "webhooks.0.headers.X-Key")
            for end in (r"\n", r"\r\n", r"\nX: y", r"\u0000", "€")
        ),
        (f'{HOOK}headers."X-Key: hunter2" = 1', "webhooks.0.headers"),
        (f'{HOOK}headers = "X-Key: hunter2"', "webhooks.0.headers"),
        ("[[webhooks]]\nurl = 'htp:/me:hunter2@a'", "webhooks.0.url"),
        ("[frigate]\nurl = 'http://me:hunter2'\ncameras = ['a']", "frigate.url"),
        ("[mqtt]\nhost = 'mqtt://me:hunter2@a'", "mqtt.host"),
        (r'token = "hunter2hunter2hunter2\n"', "token"),
        ("[cameras]\ndoor = 'rtsp://me:hunter2@a'", "cameras.door"),
        ("[cameras.'rtsp://me:hunter2@a']\nfps = 1", "cameras.<a URL>.url"),
        ("[cameras.door]\n'rtsp://me:hunter2@a' = 1", "cameras.door.<a URL>"),
    ],
)
def test_a_bad_secret_is_refused_without_being_shown(tmp_path, text, key):
    (file := tmp_path / "config.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=f": {key}: ") as refusal:
        Config.read(file)
    assert "hunter2" not in str(refusal.value)


def test_the_server_refuses_a_bad_header_at_its_start(tmp_path):
    (file := tmp_path / "config.toml").write_text(HOOK + r'headers.X-Key = "hunter2\n"')
    complaint = stream_hoi("serve", "--port", 0, "--config", file, status=1).stderr
    assert "X-Key" in complaint and "hunter2" not in complaint


def test_a_client_refuses_a_token_that_it_cannot_send():
    with pytest.raises(InputError, match="line break") as refusal:
        Client("127.0.0.1:1", token="hunter2\n")
    assert "hunter2" not in str(refusal.value)
