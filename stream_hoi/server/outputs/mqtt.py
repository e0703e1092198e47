"""MQTT, with a Home Assistant sensor for each camera and query."""

import json
import re
import threading
from collections.abc import Iterator
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from stream_hoi.files import fingerprint
from stream_hoi.results import LoggedEvent
from stream_hoi.server.config import MqttSettings
from stream_hoi.server.fleet import Fleet
from stream_hoi.server.journal import Journal
from stream_hoi.server.outputs.relay import Relay

_QUEUED = 10_000  # Messages that wait while the broker is away.
_SWEEP = 1.0


class Mqtt(Relay):
    """Works out what the broker should retain, and publishes whatever differs from that."""

    def __init__(self, settings: MqttSettings, journal: Journal, fleet: Fleet) -> None:
        self._journal = journal
        self._prefix, self._discovery = settings.prefix, settings.discovery_prefix
        self._sensors = f"{self._discovery}/binary_sensor/{self._prefix}"
        self._status = f"{self._prefix}/status"
        self._retained: dict[str, str] = {}
        self._lock, self._stopped = threading.RLock(), threading.Event()

        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(
            settings.username, settings.password.get_secret_value() if settings.password else None
        )
        if settings.tls:
            client.tls_set()
        client.will_set(self._status, "offline", qos=1, retain=True)
        client.max_queued_messages_set(_QUEUED)
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_message = self._connected, self._heard
        client.on_connect_fail = client.on_disconnect = self._lost
        super().__init__(f"MQTT broker at {settings.host}", journal, fleet)
        client.connect_async(settings.host, settings.port, keepalive=15)
        client.loop_start()
        threading.Thread(target=self._sweep, name="mqtt", daemon=True).start()

    def deliver(self, event: LoggedEvent) -> None:
        self._client.publish(f"{self._prefix}/events", event.to_json(), qos=1)
        self._reconcile()

    def close(self) -> None:
        super().close()
        self._reconcile()
        self._stopped.set()
        if self._client.is_connected():
            self._client.publish(self._status, "offline", qos=1, retain=True).wait_for_publish(1)
        self._client.disconnect()

    def _sweep(self) -> None:
        while not self._stopped.wait(_SWEEP):
            self._reconcile()

    def _reconcile(self) -> None:
        with self._lock:
            if self._client.is_connected() and not self._stopped.is_set():
                wanted = dict(self._wanted())
                for topic in {**wanted, **self._retained}:
                    if (payload := wanted.get(topic, "")) != self._retained.get(topic):
                        self._client.publish(topic, payload, retain=True)
                self._retained = wanted

    def _wanted(self) -> Iterator[tuple[str, str]]:
        going_on = {(event.camera, event.phrase) for event in self._journal.open_events()}
        yield self._status, "online"
        for name, camera in self._fleet.cameras.items():
            if self._fleet.is_trial(name):
                continue
            base = f"{self._prefix}/{slug(name)}"
            yield f"{base}/availability", "online" if camera.health.connected else "offline"
            for phrase in (*camera.phrases, *map(str, camera.options.actions)):
                sensor, state = f"{slug(name)}--{slug(phrase)}", f"{base}/{slug(phrase)}/state"
                description = {
                    "name": phrase.replace(":", " "),
                    "unique_id": f"{self._prefix}--{sensor}",
                    "state_topic": state,
                    "availability": [{"topic": self._status}, {"topic": f"{base}/availability"}],
                    "availability_mode": "all",
                    "device": {"identifiers": [base], "name": name, "manufacturer": "stream-hoi"},
                }
                yield f"{self._sensors}/{sensor}/config", json.dumps(description)
                yield state, "ON" if (name, phrase) in going_on else "OFF"

    def _connected(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        self.report(f"it refused the connection: {reason}" if reason.is_failure else "")
        with self._lock:
            self._retained = dict.fromkeys(self._retained, "unknown")  # It may have lost them.
        client.subscribe(f"{self._sensors}/+/config")

    def _heard(self, _: Client, __: Any, message: MQTTMessage) -> None:
        """A sensor that an earlier run left behind is then cleared with the others."""
        if message.retain and message.payload:
            with self._lock:
                self._retained.setdefault(message.topic, "unknown")

    def _lost(self, *_: Any) -> None:
        if not self._stopped.is_set() and "refused" not in self.problem:
            self.report("not connected")


def slug(text: str) -> str:
    """Safe as a topic level and an id. Two different texts never share one."""
    plain = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    if re.fullmatch(r"[a-z0-9]+([ :][a-z0-9]+)*", text):
        return text.replace(" ", "_").replace(":", "-")
    return f"{plain}__{fingerprint(text)[:6]}"
