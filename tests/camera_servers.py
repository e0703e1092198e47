"""Cameras on loopback: web servers of several habits, and mediamtx."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import pytest

import media


@contextmanager
def web_camera(answer, certificate=None):
    """Yields its URL. `answer` takes the request's handler, and replies through it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):  # The client has left.
                answer(self)

        def start(self, status=200, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

        def reply(self, content=b"", status=200, **headers):
            self.start(status, Content_Length=len(content), **headers)
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def files_of(folder):
    """An `answer` that serves a folder, whole or by ranges."""

    def answer(request):
        if not (file := folder / request.path.partition("?")[0].lstrip("/")).is_file():
            return request.reply(status=404)
        content = file.read_bytes()
        if not (wanted := request.headers["Range"]):
            return request.reply(content)
        first, last = wanted.removeprefix("bytes=").split("-")
        first, last = int(first), int(last or len(content) - 1)
        whole = f"bytes {first}-{last}/{len(content)}"
        return request.reply(content[first : last + 1], 206, Content_Range=whole)

    return answer


def write_playlist(folder, frames, **options):
    """An ended playlist of `media.blocks`, `a.m3u8`, in segments of half a second."""
    options = {"hls_time": "0.5", "hls_list_size": "0"} | options
    pictures = media.blocks(frames)
    return media.write_video(
        folder / "a.m3u8", pictures, container="hls", options=options, gop_size=5, max_b_frames=0
    )


@contextmanager
def mediamtx(folder, *transports, certificate=None):
    """Yields the URL, by scheme, of `media.blocks` being published in a loop."""
    program = shutil.which("mediamtx") or pytest.skip("mediamtx is not on the PATH.")
    ports = _free_ports(["rtsp", "rtsps", "rtmp", "rtmps", "rtp", "srtp"])
    ports["rtp"], ports["srtp"] = ports["rtp"] & ~1, ports["srtp"] & ~1
    ports["rtcp"], ports["srtcp"] = ports["rtp"] + 1, ports["srtp"] + 1
    settings = dict.fromkeys(["api", "metrics", "pprof", "playback", "hls", "webrtc", "srt"], False)
    settings |= {f"{n}Address": f"127.0.0.1:{port}" for n, port in ports.items()}
    settings |= {"rtspTransports": transports, "paths": {"live/cam": {}}}
    if certificate:
        certificate.private_key_and_cert_chain_pem.write_to_path(pem := str(folder / "camera.pem"))
        for protocol in "rtsp", "rtmp":
            settings[f"{protocol}Encryption"] = "optional"
            settings[f"{protocol}ServerKey"] = settings[f"{protocol}ServerCert"] = pem
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    urls = {s: f"{s}://127.0.0.1:{ports[s]}/live/cam" for s in ("rtsp", "rtsps", "rtmp", "rtmps")}
    video = media.write_video(folder / "camera.mp4", media.blocks(10), gop_size=5, max_b_frames=0)
    with (log := folder / "mediamtx.log").open("w") as output:
        process = subprocess.Popen([program, folder / "mediamtx.yml"], stdout=output, cwd=folder)
    try:
        _wait_for("[RTMP] listener opened", log)
        publishing = video, urls["rtsp"], transports[0], process
        threading.Thread(target=_publish, args=publishing, daemon=True).start()
        _wait_for("is publishing", log)
        yield urls
    finally:
        process.kill()
        process.wait()


def _free_ports(names):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: each.getsockname()[1] for name, each in zip(names, listeners, strict=True)}


def _wait_for(words, log):
    deadline = time.monotonic() + 30
    while words not in log.read_text():
        assert time.monotonic() < deadline and "ERR" not in log.read_text(), log.read_text()
        time.sleep(0.05)


def _publish(video, url, transport, server):
    how = {"options": {"rtsp_transport": transport}, "timeout": 5}
    with suppress(av.FFmpegError), av.open(video) as file, av.open(url, "w", "rtsp", **how) as out:
        stream = out.add_stream_from_template(file.streams.video[0])
        encoded = [bytes(packet) for packet in file.demux() if packet.size]
        for index in count():
            if server.poll() is not None:
                return
            packet = av.Packet(encoded[index % len(encoded)])
            packet.stream, packet.time_base = stream, Fraction(1, media.RATE)
            packet.pts = packet.dts = index
            out.mux(packet)
            time.sleep(1 / media.RATE)
