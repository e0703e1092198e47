"""MQTT, with a Home Assistant sensor for each camera and query."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from stream_hoi import english
from stream_hoi.files import fingerprint
from stream_hoi.queries import Query
from stream_hoi.results import LoggedEvent, label, short_form
from stream_hoi.server.cameras.manager import CameraManager
from stream_hoi.server.config import MqttSettings
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.server.links import Links
from stream_hoi.server.outputs.base import Output

_QUEUED = 10_000  # Messages that wait while the broker is away.
_SWEEP = 1.0


@dataclass(frozen=True)
class _Device:
    """The topics of one camera, as a Home Assistant device with a sensor for each query."""

    queries: tuple[Query, ...]
    availability: str
    states: dict[str, str]
    """Each query's topic, by its text."""
    discovery: dict[str, str]
    """The JSON that describes each sensor, by its topic."""


class Mqtt(Output):
    """Publishes each event, and keeps the broker's retained sensor topics up to date.

    An event touches only its own sensor. Once a second, anything else that differs is published.
    """

    def __init__(
        self,
        settings: MqttSettings,
        dispatcher: EventDispatcher,
        cameras: CameraManager,
        links: Links,
    ) -> None:
        self._dispatcher, self._cameras, self._links = dispatcher, cameras, links
        self._prefix = settings.prefix
        self._sensors = f"{settings.discovery_prefix}/binary_sensor/{self._prefix}"
        self._status = f"{self._prefix}/status"
        self._devices: dict[str, _Device] = {}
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
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail = client.on_disconnect = self._on_disconnect
        super().__init__(f"MQTT broker at {settings.host}", dispatcher)
        client.connect_async(settings.host.strip("[]"), settings.port, keepalive=15)
        client.loop_start()
        threading.Thread(target=self._sweep, name="mqtt", daemon=True).start()

    def deliver(self, event: LoggedEvent) -> None:
        self._client.publish(f"{self._prefix}/events", self._links.payload(event), qos=1)
        with self._lock:
            device = self._devices.get(event.camera)
            if device and event.query in device.states and self._is_publishing:
                is_on = (event.camera, event.query) in self._open_queries()
                self._retain(device.states[event.query], "ON" if is_on else "OFF")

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

    @property
    def _is_publishing(self) -> bool:
        return self._client.is_connected() and not self._stopped.is_set()

    def _retain(self, topic: str, payload: str) -> None:
        if payload != self._retained.get(topic):
            self._client.publish(topic, payload, retain=True)
            self._retained[topic] = payload

    def _reconcile(self) -> None:
        with self._lock:
            if self._is_publishing:
                wanted = self._wanted()
                for topic in {**wanted, **self._retained}:
                    self._retain(topic, wanted.get(topic, ""))
                self._retained = wanted

    def _wanted(self) -> dict[str, str]:
        """All that the broker should retain."""
        wanted, devices, going_on = {self._status: "online"}, {}, self._open_queries()
        for name, camera in self._cameras.by_name.items():
            if camera.is_upload:
                continue
            queries = camera.queries
            device = self._devices.get(name)
            if device is None or device.queries != queries:
                device = self._describe(name, queries)
            devices[name] = device
            wanted[device.availability] = "online" if camera.health.connected else "offline"
            wanted |= device.discovery
            for text, topic in device.states.items():
                wanted[topic] = "ON" if (name, text) in going_on else "OFF"
        self._devices = devices
        return wanted

    def _open_queries(self) -> set[tuple[str, str]]:
        return {(event.camera, event.query) for event in self._dispatcher.open_events()}

    def _describe(self, name: str, queries: tuple[Query, ...]) -> _Device:
        base = f"{self._prefix}/{slug(name)}"
        availability, states, discovery = f"{base}/availability", {}, {}
        for query, key in sensor_keys(queries).items():
            sensor = f"{slug(name)}--{slug(key)}"
            states[query.text] = f"{base}/{slug(key)}/state"
            description = {
                "name": label(query.text if query.conditions else key),
                "unique_id": f"{self._prefix}--{sensor}",
                "state_topic": states[query.text],
                "availability": [{"topic": self._status}, {"topic": availability}],
                "availability_mode": "all",
                "device": {"identifiers": [base], "name": name, "manufacturer": "stream-hoi"},
            }
            discovery[f"{self._sensors}/{sensor}/config"] = json.dumps(description)
        return _Device(queries, availability, states, discovery)

    def _on_connect(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        self.set_problem(f"it refused the connection: {reason}" if reason.is_failure else "")
        with self._lock:
            self._retained = dict.fromkeys(self._retained, "unknown")  # It may have lost them.
        client.subscribe(f"{self._sensors}/+/config")

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        """Note a sensor that an earlier run left behind, so that the next sweep clears it."""
        if message.retain and message.payload:
            with self._lock:
                self._retained.setdefault(message.topic, "unknown")

    def _on_disconnect(self, *_: Any) -> None:
        if not self._stopped.is_set() and "refused" not in self.problem:
            self.set_problem("not connected")


def sensor_keys(queries: Sequence[Query]) -> dict[Query, str]:
    """What each query's topic and unique id are made from: its short form, such as `carry:box`.

    Of the queries that share one, the plainest has it, whatever their order. The others have
    their text.
    """

    def detail(query: Query) -> tuple[bool, int, int, str]:
        return query.text != _short(query), len(query.conditions), len(query.text), query.text

    keys: dict[Query, str] = {}
    taken: set[str] = set()
    for query in sorted(queries, key=detail):
        keys[query] = query.text if _short(query) in taken else _short(query)
        taken.add(keys[query])
    return keys


def _short(query: Query) -> str:
    """`person lying on the floor` is an action, but its sensor has always been `lie on:floor`."""
    if query.is_action and query.actor == "person" and not (query.is_class or query.absent):
        verb, noun = english.clause(english.split(query.verb))
        if noun:
            return short_form(query.actor, verb, noun)
    return short_form(query.actor, query.verb, query.object)


def slug(text: str) -> str:
    """The text as a topic level and an id. Two different texts never share one."""
    plain = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    if re.fullmatch(r"[a-z0-9]+([ :][a-z0-9]+)*", text):
        return text.replace(" ", "_").replace(":", "-")
    return f"{plain}__{fingerprint(text)[:6]}"
