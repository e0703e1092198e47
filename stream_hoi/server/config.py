"""What a server can be told: in its configuration file and, for cameras, while it runs."""

import re
from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, model_validator

from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import MIN_DURATION, Options, Rule
from stream_hoi.queries import MAX_QUERIES, Query
from stream_hoi.settings import Settings, Versioned, shown

DEFAULT_HOST, DEFAULT_PORT, DEFAULT_WEB_PORT = "127.0.0.1", 50051, 8051
MAX_NAME_LENGTH = 100
_NAME_RULE = f"a name is 1 to {MAX_NAME_LENGTH} printable characters, with no space around"

# No queries would mean the whole vocabulary. So a camera that is to look for none
# is given one whose zone is outside the picture.
_NOTHING = {Query("hold", "cup"): Rule(zone=((-3, -3), (-2, -3), (-2, -2)))}


def is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable() and text == text.strip()


def check_name(text: str, what: str) -> None:
    if not text.strip():
        raise InputError(f"Give the {what} a name.")
    if not is_name(text):
        raise InputError(f"That {what} cannot be named so: {_NAME_RULE}.")


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(_NAME_RULE)
    return text


def _polygon(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if not 3 <= len(points) <= 200 or not all(
        0 <= value <= 1 for point in points for value in point
    ):
        raise ValueError("a zone has 3 to 200 points, in fractions of the frame from 0 to 1")
    return points


def _token(token: SecretStr) -> SecretStr:
    if len(token) < 16:
        raise ValueError("a token takes 16 characters or more")
    if not token.get_secret_value().isprintable():
        raise ValueError("it holds a line break or another control character. Remove that")
    return token


def _host(text: str) -> str:
    try:
        ip_address(text.removeprefix("[").removesuffix("]"))
    except ValueError:
        if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text):
            raise ValueError(
                "it takes a host name or an IP address, with no scheme, login or port"
            ) from None
    return text


def _header_names(headers: Any) -> Any:
    """Checked apart from the values, whose errors quote the name: it may be a whole header line."""
    for name in headers if isinstance(headers, dict) else ():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", str(name), re.ASCII):
            raise ValueError("a header's name is one word, without its colon, such as X-Api-Key")
    return headers


def _header_value(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[\t\x20-\x7e\xa0-\xff]*", value.get_secret_value()):
        raise ValueError(
            "its value holds a line break or another character that HTTP cannot send. Remove that"
        )
    return value


Name = Annotated[str, AfterValidator(_name)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Duration = Annotated[float, Field(ge=0, le=86_400)]
Port = Annotated[int, Field(ge=0, le=65535)]
RemotePort = Annotated[int, Field(ge=1, le=65535)]
Host = Annotated[str, AfterValidator(_host)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]
Headers = Annotated[dict[str, HeaderValue], BeforeValidator(_header_names)]
Polygon = Annotated[tuple[tuple[float, float], ...], AfterValidator(_polygon)]


class QuerySettings(Settings):
    """One query or action of a camera. A plain string stands for just a `query`.

    The phrase is not checked here, since an earlier release may have stored one that is refused.
    """

    query: str | None = None
    action: str | None = None
    threshold: Fraction | None = None
    min_duration: Duration = MIN_DURATION
    zone: str | None = None

    @property
    def text(self) -> str:
        return self.action or self.query or ""

    @cached_property
    def parsed(self) -> Query:
        return Query.parse_action(self.text) if self.action else Query.parse(self.text)

    @cached_property
    def refusal(self) -> str:
        """Why the phrase cannot be watched, and the remedy. Empty if it can."""
        try:
            _ = self.parsed
        except InputError as error:
            return str(error)
        return ""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"query": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.query and self.action:
            raise ValueError("give query or action, not both")
        return self


class CameraSettings(Settings):
    """One camera: its address, what it looks for, and its zones."""

    url: str = Field(default="", max_length=2000, repr=False)
    queries: tuple[QuerySettings, ...] = Field(default=(), max_length=MAX_QUERIES)
    fps: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    threshold: Fraction | None = None
    zones: dict[Name, Polygon] = Field(default_factory=dict, max_length=100)
    no_defaults: bool = False
    """Look for nothing but `queries`, even if there are none or all are actions."""

    @property
    def uses_defaults(self) -> bool:
        """Whether it looks for what the server does."""
        return not self.queries and not self.no_defaults

    @property
    def uses_vocabulary(self) -> bool:
        """Whether it looks for the model's phrases, unless it is given the server's."""
        return not self.no_defaults and all(each.action for each in self.queries)

    def has_only_actions(self, refused: Container[str] = ()) -> bool:
        """Whether it looks for no phrase other than `action`s, not even the model's."""
        phrases = (each for each in self.queries if not each.action)
        return not self.uses_vocabulary and all(p.refusal or p.text in refused for p in phrases)

    def with_defaults(self, defaults: Options) -> Self:
        """With the server's queries and actions as its own, if it looks for those."""
        if not self.uses_defaults:
            return self
        queries = [QuerySettings(query=query.text) for query in defaults.queries]
        queries += [QuerySettings(action=query.text) for query in defaults.actions]
        return self.model_copy(update={"queries": tuple(queries)})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := {each.zone for each in self.queries} - {None, *self.zones}:
            raise ValueError(f"a query names the zone {unknown.pop()!r}, which is not under zones")
        if len({(each.query, each.action) for each in self.queries}) < len(self.queries):
            raise ValueError("it already has that query")
        return self

    def options(self, defaults: Options, refused: Container[str] = ()) -> Options:
        """The server's `defaults`, as far as these settings leave them, without refused phrases."""
        threshold = defaults.threshold if self.threshold is None else self.threshold
        options = replace(defaults, fps=self.fps or defaults.fps, threshold=threshold)
        rules = {
            each.parsed: Rule(
                each.threshold, each.min_duration, self.zones.get(each.zone or "", ())
            )
            for each in self.queries
            if not each.refusal and each.text not in refused
        }
        if self.uses_defaults:
            return options
        if self.has_only_actions(refused):
            rules |= _NOTHING
        queries = tuple(query for query in rules if not query.is_class)
        actions = tuple(query for query in rules if query.is_class)
        masks = options.masks and any(query.is_action for query in rules)
        return replace(options, queries=queries, actions=actions, masks=masks, rules=rules)


class Retention(Settings):
    """The `[events]` table: how much of the event log is kept."""

    days: float = Field(default=30, gt=0)
    megabytes: float = Field(default=1000, gt=0)
    clips: bool = True
    link_base: HttpUrl | None = None
    """The page's address as MQTT's and the webhooks' receivers reach it."""


class MqttSettings(Settings):
    """The `[mqtt]` table."""

    host: Host
    port: RemotePort = 1883
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    prefix: str = Field(default="stream-hoi", pattern=r"^[A-Za-z0-9_-]+$")
    discovery_prefix: str = Field(default="homeassistant", pattern=r"^[A-Za-z0-9_/-]+$")


class WebhookSettings(Settings):
    """One `[[webhooks]]` table."""

    url: HttpUrl
    headers: Headers = Field(default_factory=dict)


class FrigateSettings(Settings):
    """The `[frigate]` table."""

    url: HttpUrl
    cameras: tuple[Name, ...] = Field(min_length=1)
    """Frigate's own names. Each is read from its restream, unless it has a `url` under cameras."""
    rtsp_port: RemotePort = 8554


class Config(Versioned):
    """A server's whole configuration, from its file and the command line."""

    FORMAT: ClassVar[int] = 1

    host: Host = DEFAULT_HOST
    port: Port = DEFAULT_PORT
    web_port: Port | None = None
    engine: Path | None = None
    runtime: str | None = None
    ray: str | None = None
    data: Path | None = None
    token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False
    cameras: dict[Name, CameraSettings] = Field(default_factory=dict)
    events: Retention = Retention()
    mqtt: MqttSettings | None = None
    webhooks: tuple[WebhookSettings, ...] = ()
    frigate: FrigateSettings | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file. Paths in it are relative to it."""
        config = super().read(path)
        paths = {key: path.parent / p.expanduser() for key, p in config if isinstance(p, Path)}
        return config.model_copy(update=paths)

    @model_validator(mode="after")
    def _cameras_have_urls(self) -> Self:
        for name, camera in self.all_cameras().items():
            if not camera.url:
                raise ValueError(f"cameras.{shown(name)}.url: Field required")
        return self

    def all_cameras(self) -> dict[str, CameraSettings]:
        cameras = dict(self.cameras)
        for name in self.frigate.cameras if self.frigate else ():
            assert self.frigate is not None
            restream = f"rtsp://{self.frigate.url.host}:{self.frigate.rtsp_port}/{name}"
            own = cameras.get(name, CameraSettings())
            cameras[name] = own.model_copy(update={"url": own.url or restream})
        return cameras
