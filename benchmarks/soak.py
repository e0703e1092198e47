"""Runs a server while its cameras stall, die and return and its broker restarts.
Meanwhile events are marked and their clips played.

    PYTHONPATH=tests python benchmarks/soak.py [MINUTES]

It needs mediamtx and mosquitto on the PATH, and borrows the tests' servers and footage.
"""

import json
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from itertools import count, cycle, islice
from pathlib import Path

import av
from paho.mqtt.client import CallbackAPIVersion
from paho.mqtt.client import Client as MqttClient

import harness
import media
from programs import Broker, RtspCamera, Server, WebServer, eventually, free_port
from stream_hoi import Client, Coded, InputError, LoggedEvent
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries

CAMERAS, PUSHED, FPS, THRESHOLD = 4, 2, 1, 0.05
PICTURES = [*media.scene(40), *[media.photograph() * 0 + 90] * 40]  # An event every 8 seconds.


class Soak:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.ports, self.broker_port = [free_port() for _ in range(CAMERAS)], free_port()
        self.cameras = [self._camera(number) for number in range(CAMERAS)]
        self.broker = stack.enter_context(Broker(folder, self.broker_port))
        self.marked, self.played = set[int](), set[int]()
        self.delays: list[float] = []
        self.hook = stack.enter_context(WebServer())
        self.over_mqtt = self._listen()
        settings = f'[mqtt]\nhost = "127.0.0.1"\nport = {self.broker_port}\n'
        (folder / "config.toml").write_text(f'{settings}[[webhooks]]\nurl = "{self.hook.url}"')
        arguments = [f"--camera={n}={camera.url}" for n, camera in enumerate(self.cameras)]
        arguments += [f"--query={media.PHOTOGRAPHING}", f"--fps={FPS}", f"--threshold={THRESHOLD}"]
        self.server = stack.enter_context(Server("--config", folder / "config.toml", *arguments))
        self.client = stack.enter_context(Client(self.server.address))

    def _camera(self, number: int) -> RtspCamera:
        (own := self.folder / str(number)).mkdir(exist_ok=True)
        return self.stack.enter_context(RtspCamera(own, PICTURES, self.ports[number]))

    def _listen(self) -> set[int]:
        heard: set[int] = set()
        client = MqttClient(CallbackAPIVersion.VERSION2, "soak", clean_session=False)
        client.on_message = lambda _, __, message: heard.add(json.loads(message.payload)["id"])
        client.reconnect_delay_set(1, 2)
        client.connect("127.0.0.1", self.broker_port)
        client.subscribe("stream-hoi/events", qos=1)
        client.loop_start()
        return heard

    def push(self, name: str, until: float) -> None:
        """A live feed that is cut off, in the middle of an event or not, every 50 seconds."""
        packets = media.packets(PICTURES)

        def pieces() -> Iterator[Coded]:
            for index, data in enumerate(cycle(packets)):
                yield Coded("h264", data, index / media.RATE)
                time.sleep(1 / media.RATE)

        options = Options(parse_queries(media.PHOTOGRAPHING), FPS, THRESHOLD)
        while time.monotonic() < until:
            with closing(
                self.client.push(pieces(), options, name, live=True, record=True)
            ) as results:
                list(islice(results, 50 * FPS))

    def fault(self, turn: int) -> None:
        """Cause the next fault, and return when its cause has gone."""
        if turn % 3 == 2:
            self.broker.process.terminate()
            time.sleep(10)
            self.broker = self.stack.enter_context(Broker(self.folder, self.broker_port))
            return
        camera = self.cameras[number := turn % CAMERAS]
        camera.process.send_signal(signal.SIGSTOP if turn % 3 else signal.SIGKILL)
        time.sleep(15)
        camera.process.kill()
        camera.process.wait()
        self.cameras[number] = self._camera(number)

    def recovery(self) -> float:
        """Seconds until every camera has given a new result."""
        began, before = time.monotonic(), self.client.describe().cameras

        def normal() -> bool:
            now = self.client.describe()
            pairs = zip(now.cameras, before, strict=True)
            self.delays += [camera.delay for camera in now.cameras]
            return not now.problems and all(a.frames > b.frames for a, b in pairs)

        eventually(normal, 120)
        return time.monotonic() - began

    def review(self) -> None:
        """Fetch the clip of an event that has ended a while ago, and mark it right."""
        until = time.time() - 15
        ended = (e for e in self.client.search(until=until) if e.ended and e.ended < until)
        if event := next(ended, None):
            self.client.mark_event(event.start_id, "right")
            self.marked.add(event.start_id)
            with (
                suppress(InputError),
                av.open(BytesIO(self.client.clip(event.start_id).video)) as f,
            ):
                self.played.update([event.start_id] * (len(list(f.decode(video=0))) > 1))

    def run(self, minutes: float) -> None:
        until, watched = time.monotonic() + 60 * minutes, list[LoggedEvent]()
        jobs = [(self.push, (f"pushed {n}", until)) for n in range(PUSHED)]
        jobs.append((watched.extend, (self.client.watch(after=0),)))
        threads = [threading.Thread(target=job, args=args, daemon=True) for job, args in jobs]
        for thread in threads:
            thread.start()
        recoveries, sizes = [], []
        for turn in count():
            time.sleep(20)
            if time.monotonic() > until:
                break
            self.fault(turn)
            recoveries.append(self.recovery())
            self.review()
            sizes.append(harness.megabytes(self.server.process.pid))
        for thread in threads[:PUSHED]:
            thread.join()
        marks = len(self.client.marks())
        self.server.process.terminate()
        status = self.server.process.wait(30)
        time.sleep(3)

        ids, ends = (
            {event.id for event in watched},
            {e.start_id for e in watched if e.type == "end"},
        )
        posted = {body["id"] for _, _, body, _ in self.hook.requests}
        everything = set(range(1, max(ids | posted) + 1))
        print(f"Exit status {status}, after {len(recoveries)} faults")
        print(f"Slowest return of every camera: {max(recoveries):.1f} s")
        print(f"Longest delay meanwhile: {max(self.delays):.1f} s")
        print(
            "Memory in MB, by sixths:", [round(sizes[(len(sizes) - 1) * n // 6]) for n in range(7)]
        )
        print(
            f"{len(everything)} starts and ends. Starts with no end:",
            sum(e.start_id not in ends for e in watched),
        )
        print(f"{len(self.marked)} marked, {marks} marks listed, {len(self.played)} clips played")
        for name, received in {"gRPC": ids, "webhook": posted, "MQTT": self.over_mqtt}.items():
            print(f"Missing from {name}: {len(everything - received)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as programs:
        Soak(Path(scratch), programs).run(float(sys.argv[1]) if sys.argv[1:] else 20)
