"""What a stranger, or another page in the operator's browser, cannot do."""

import grpc
import pytest
import trustme
import urllib3
from grpc_health.v1 import health_pb2, health_pb2_grpc

import media
from programs import Server, WebServer, eventually
from stream_hoi import Client, InputError, ServerError
from stream_hoi.server.access import Access
from stream_hoi.server.config import Config

TOKEN = "correct horse battery"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    files = {
        "ca": authority.cert_pem,
        "tls_cert": issued.cert_chain_pems[0],
        "tls_key": issued.private_key_pem,
    }
    for name, content in files.items():
        content.write_to_path(folder / name)
    return {name: folder / name for name in files}


def test_off_loopback_it_takes_both_a_token_and_tls_or_a_flag(tls):
    keys = {name: tls[name] for name in ("tls_cert", "tls_key")}
    for lacking in ({}, {"token": TOKEN}, keys):
        with pytest.raises(InputError, match="--insecure"):
            Access(Config(host="0.0.0.0", **lacking))
    assert Access(Config(host="0.0.0.0", token=TOKEN, **keys)).needs_token
    assert not Access(Config(host="0.0.0.0", insecure=True)).needs_token


def test_the_token_covers_grpc_the_page_and_metrics_but_not_health(toy_onnx, tls, monkeypatch):
    monkeypatch.setenv("STREAM_HOI_TOKEN", TOKEN)
    keys = "--tls-cert", tls["tls_cert"], "--tls-key", tls["tls_key"]
    with Server("--engine", toy_onnx, *keys) as server:
        with Client(f"tls://{server.address}", ca=tls["ca"]) as client:
            assert len(list(client.detect(media.photograph()))) == 1
        with Client(f"tls://{server.address}", token="wrong", ca=tls["ca"]) as client:
            for call in (
                client.describe,
                lambda: next(client.watch()),
                lambda: list(client.detect(media.photograph())),
            ):
                with pytest.raises(ServerError, match="UNAUTHENTICATED"):
                    call()
        with grpc.secure_channel(
            server.address, grpc.ssl_channel_credentials(tls["ca"].read_bytes())
        ) as channel:
            assert (
                health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
                == 1
            )

        web = urllib3.PoolManager(ca_certs=str(tls["ca"]))
        logins = [
            {},
            {"Authorization": "Basic ?"},
            {"Authorization": f"Bearer {TOKEN}"},
            urllib3.make_headers(basic_auth=f"any:{TOKEN}"),
        ]
        for path in ("", "page/page.js", "metrics", "api/state"):
            assert [web.request("GET", server.page + path, headers=h).status for h in logins] == [
                401,
                401,
                200,
                200,
            ]
        assert web.request("GET", f"{server.page}readyz").status == 200
        assert TOKEN not in server.log


@pytest.mark.parametrize("form", ["{}", "file:{}", "file://{}", "concat:{}", "upload:../..{}", "0"])
def test_a_client_cannot_name_a_local_file_or_device(server, clip, form):
    with Client(server.address) as client, pytest.raises(InputError, match="must begin with"):
        client.set_camera("sneaky", url=form.format(clip))


def test_a_playlist_on_the_web_cannot_name_a_local_file(server, tmp_path):
    private = media.write_video(tmp_path / "private.ts", media.blocks(10))
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile://{private}\n#EXT-X-ENDLIST\n"
    with WebServer(lambda _: (200, playlist.encode())) as web, Client(server.address) as client:
        client.set_camera("sneaky", url=f"{web.url}/list.m3u8")
        eventually(lambda: "Cannot read" in client.describe().cameras[0].problem)
        assert web.requests and client.describe().cameras[0].frames == 0
        client.remove_camera("sneaky")


def test_an_uploaded_playlist_is_refused(server, clip):
    answer = urllib3.request(
        "PUT", f"{server.page}api/video?name=a", body=f"ffconcat version 1.0\nfile {clip}\n"
    )
    assert (answer.status, urllib3.request("GET", f"{server.page}api/state").json()["cameras"]) == (
        400,
        [],
    )


@pytest.mark.parametrize(
    "header", [{"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Host": "other.invalid"}]
)
def test_another_site_is_refused(server, header):
    for method, path in (("GET", "api/state"), ("DELETE", "api/camera?name=door")):
        assert urllib3.request(method, server.page + path, headers=header).status == 403
