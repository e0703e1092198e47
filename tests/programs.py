"""Our commands and other programs, run as users run them. Every server is on loopback."""

import asyncio
import getpass
import json
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import ClassVar

import av
import psutil
import pytest

import media
from stream_hoi import Event, FrameResult
from stream_hoi.cluster.nodes import LOOPBACK
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.pipeline.marks import ModelIdentity
from stream_hoi.pipeline.options import Options
from stream_hoi.server.access import Access
from stream_hoi.server.app import App
from stream_hoi.server.backends.base import ConnectionStatus, EngineInfo, JobResult
from stream_hoi.server.backends.local import LocalBackend
from stream_hoi.server.config import Config
from stream_hoi.server.serving import serving

COMMAND = [sys.executable, "-m", "stream_hoi"]


def stream_hoi(*arguments, status=0, command=COMMAND):
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def train(*arguments, status=0):
    command = [sys.executable, "-m", "stream_hoi.training"]
    return stream_hoi(*arguments, status=status, command=command)


def torchrun(*program):
    """The command that runs a program in two processes."""
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        *program,
    ]


def working(engine):
    """Makes an App's backend from an engine that is already loaded."""
    return lambda: LocalBackend(lambda: engine, Options())


def event_result(kind, number, camera="door", snapshot=b"jpeg", query="hold:cup"):
    """A job's result in which event `number` starts or ends, now."""
    event = Event(kind, number, "hold", "cup", 0, number, 0.5, query=query)
    result = FrameResult(camera, 0, 0, 480, 270, events=(event,))
    return JobResult(result, time.time(), {number: snapshot})


class FakeBackend:
    """Analyses nothing: a test puts each result in. It proves call order, and spares an engine."""

    max_cameras, ready, problems = 256, True, ()

    def __init__(self):
        self.engine = EngineInfo("Fake", ModelConfig.of(DEFAULT_MODEL), 1, ModelIdentity("", ""))
        self.jobs, self.failure = [], None

    def check(self, options):
        pass

    def set_marks(self, corrections):
        pass

    def open_camera(self, name, location, options, resume, recording):
        if self.failure:
            raise self.failure
        self.jobs.append(FakeJob(name, options))
        return self.jobs[-1]

    def open_feed(self, name, pieces, live, options, recording):
        return self.open_camera(name, None, options, None, recording)

    def close(self):
        pass


class FakeJob:
    status = ConnectionStatus(problem="")

    def __init__(self, name, options):
        self.name, self.options, self.stopped = name, options, False
        self._results = queue.SimpleQueue()

    def emit(self, kind, number, query="hold:cup"):
        self._results.put(event_result(kind, number, self.name, query=query))

    def __iter__(self):
        return iter(self._results.get, None)

    def change(self, options):
        self.options = options

    def stop(self):
        self.stopped = True
        self._results.put(None)

    cancel = stop


def fake_app(folder, defaults=None, **settings):
    """A server's parts on a FakeBackend, for a `with` block."""
    config = Config.checked({"port": 0, "data": folder, **settings}, "Test")
    return closing(App(config, defaults or Options(), FakeBackend))


@contextmanager
def on_ports(app, **how):
    """Serves an App from a thread of this process, and gives its addresses."""
    started, done = Future(), threading.Event()

    async def serve():
        async with serving(app, Access(app.config), **how) as addresses:
            started.set_result(addresses)
            await asyncio.to_thread(done.wait)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, serve())
        try:
            yield next(as_completed([started, running])).result()
        finally:
            done.set()
        running.result()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def installed(program):
    return shutil.which(program) or pytest.skip(
        f"{program} is not on the PATH; .ci/run installs it."
    )


def eventually(condition, seconds=30):
    """The condition's first true value. The limit is only there to end a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


def until(kind, results, seen):
    for result in results:
        seen.append(result)
        if any(event.type == kind for event in result.events):
            return
    pytest.fail(f"No {kind} event came.")


def until_closing(results, seen):
    for result in results:
        seen.append(result)
        if result.closing:
            return
    pytest.fail("The picture was never lost.")


def events_of(results):
    """The types of each event's reports, by its id. The toy model has several going at once."""
    found = defaultdict(list)
    for result in results:
        for event in result.events:
            found[event.id].append(event.type)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Program:
    def __init__(self, *command, **how):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **how)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern, seconds=120):
        def said():
            ended, found = self.process.poll() is not None, re.search(pattern, self.log)
            assert found or not ended, self.log
            return found

        return eventually(said, seconds)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()


class Server(Program):
    def __init__(self, *arguments, **how):
        """A toy runs as `toy_detector` does, since which runtime is faster for it is chance."""
        runtime = ("--runtime", "openvino") if "--engine" in arguments else ()
        super().__init__(*COMMAND, "serve", *runtime, "--port", 0, *arguments, **how)
        self.address = self.says(r"Listening on (\S+)")[1]
        self.page = self.says(r"The page is at (\S+)")[1]


class RayNode(Program):
    """A node of a real Ray cluster on loopback: its head, or one that joins a `head`."""

    SETTINGS: ClassVar = LOOPBACK | {"RAY_AUTH_TOKEN": token_hex(), "RAY_USAGE_STATS_ENABLED": "0"}
    """For the environment of whatever uses it."""

    def __init__(self, head=None, cores=1, **variables):
        command = sys.executable, Path(__file__).with_name("ray_node.py"), cores
        environment = os.environ | self.SETTINGS | variables
        super().__init__(*command, *[head.address] if head else [], env=environment)
        self.address = self.says(r"Running with (\S+)")[1]

    def signal(self, number):
        """To all its processes, as when the machine loses its power or its network."""
        with suppress(psutil.NoSuchProcess):
            starter = psutil.Process(self.process.pid)
            for process in [starter, *starter.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def __exit__(self, *_):
        self.signal(signal.SIGKILL)
        super().__exit__()


class Broker(Program):
    def __init__(self, folder, port):
        settings = f"listener {port} 127.0.0.1", "allow_anonymous true", f"user {getpass.getuser()}"
        saving = "persistence true", f"persistence_location {folder}"  # Unless it is killed.
        (folder / "mosquitto.conf").write_text("\n".join([*settings, *saving, ""]))
        super().__init__(installed("mosquitto"), "-c", folder / "mosquitto.conf")
        eventually(lambda: is_listening(port))


class WebServer(ThreadingHTTPServer):
    """Records each request as (method, path, JSON body, headers), and gives `answer`'s reply."""

    def __init__(self, answer=lambda path: (200, b"{}"), headers=None):
        requests = self.requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                requests.append((self.command, self.path, json.loads(body or "null"), self.headers))
                status, content = answer(self.path)
                self.send_response(status)
                self.send_header("Content-Length", len(content))
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_PUT = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class RtspCamera(Program):
    """mediamtx, with the packets of some pictures published to it in a loop at their own pace."""

    def __init__(self, folder, pictures, port):
        settings = dict.fromkeys(["api", "metrics", "pprof", "playback", "rtmp", "hls"], False)
        settings |= {"webrtc": False, "srt": False, "rtsp": True, "rtspEncryption": "no"}
        settings |= {"rtspTransports": ["tcp"], "rtspAddress": f"127.0.0.1:{port}"}
        (folder / "mediamtx.yml").write_text(json.dumps(settings | {"paths": {"cam": {}}}))
        self._video = media.write_video(folder / "camera.mp4", pictures, gop_size=5, max_b_frames=0)
        super().__init__(installed("mediamtx"), folder / "mediamtx.yml")
        self.url = f"rtsp://127.0.0.1:{port}/cam"
        self.says("listener opened")
        threading.Thread(target=self._publish, daemon=True).start()
        self.says("is publishing")

    def _publish(self):
        how = {"options": {"rtsp_transport": "tcp"}, "timeout": 5}
        try:
            with av.open(self._video) as file, av.open(self.url, "w", "rtsp", **how) as out:
                stream = out.add_stream_from_template(file.streams.video[0])
                encoded = [bytes(packet) for packet in file.demux() if packet.size]
                for index in count():
                    packet = av.Packet(encoded[index % len(encoded)])
                    packet.stream, packet.time_base = stream, Fraction(1, media.RATE)
                    packet.pts = packet.dts = index
                    out.mux(packet)
                    time.sleep(1 / media.RATE)
        except (av.FFmpegError, OSError):
            pass  # The test has killed the server.
