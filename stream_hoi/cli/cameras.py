"""`stream-hoi cameras`: the cameras of a running server."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stream_hoi.cli import common
from stream_hoi.cli.zones import zone_corners
from stream_hoi.errors import InputError

if TYPE_CHECKING:
    from stream_hoi import Client
    from stream_hoi.v1.detection_pb2 import Camera

cameras = common.new_app("List, add, change, reset and remove the cameras of a running server.")

_UNNAMED = "zone"  # What the corners of --zone are stored as.
_ANYWHERE = "none"

DurationOption = Annotated[
    float | None, Option(help="Seconds that the queries must last to be an event.")
]
ZoneOption = Annotated[
    str | None,
    Option(
        metavar="'X,Y X,Y X,Y...'",
        help="Where the queries apply: corners in fractions of the frame, the name "
        "of one of the camera's zones, or none.",
    ),
]


@cameras.command("list")
def list_cameras(server: common.ServerOption = common.LOCAL_SERVER) -> None:
    """Show each camera, its health and its queries."""
    from stream_hoi import Client
    from stream_hoi.results import Explanation

    with Client(server) as client:
        described = client.describe()
    for camera in described.cameras:
        _show(camera)
    for each in described.explanations:
        print(f"The server's own {Explanation(each.query, each.meaning)}")
    for problem in described.problems:
        print(problem)
    if not described.cameras:
        print("No cameras.")


@cameras.command()
def add(
    name: str,
    url: Annotated[str, Argument(help="Such as rtsp://user:password@camera.local/live.")],
    query: common.QueryOption = None,
    action: common.ActionOption = None,
    min_duration: DurationOption = None,
    zone: ZoneOption = None,
    fps: common.FpsOption = None,
    threshold: common.ThresholdOption = None,
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Add a camera. It is kept across restarts."""
    from stream_hoi import Client
    from stream_hoi.settings import shown

    with Client(server) as client:
        if _settings(client, name) is not None:
            raise InputError(
                f"There is already a camera named {shown(name)}. Use 'cameras change'."
            )
        asked = _asked(query, action, min_duration, zone, {"queries": (), "zones": {}})
        _show(client.set_camera(name, url=url, fps=fps, threshold=threshold, **asked))


@cameras.command()
def change(
    name: str,
    url: Annotated[str, Option(help="A new address.")] = "",
    query: common.QueryOption = None,
    action: common.ActionOption = None,
    min_duration: DurationOption = None,
    zone: ZoneOption = None,
    fps: common.FpsOption = None,
    threshold: common.ThresholdOption = None,
    server: common.ServerOption = common.LOCAL_SERVER,
) -> None:
    """Change what is given, and keep the rest.

    Queries and actions replace all that it had. One that it had already keeps its rule. With
    none, --zone and --min-duration apply to all that it has.
    """
    from stream_hoi import Client
    from stream_hoi.settings import shown

    with Client(server) as client:
        if (kept := _settings(client, name)) is None:
            raise InputError(f"No camera is named {shown(name)!r}. See 'stream-hoi cameras list'.")
        asked = _asked(query, action, min_duration, zone, kept)
        given = {"fps": fps, "threshold": threshold, "url": url} | asked
        changed = kept | {key: value for key, value in given.items() if value is not None}
        _show(client.set_camera(name, **changed))
    for text in sorted(_texts(kept) - _texts(changed)):
        print(f"No longer watched: {text}")


@cameras.command()
def reset(name: str, server: common.ServerOption = common.LOCAL_SERVER) -> None:
    """Undo every change to a camera of the configuration or of --camera, or its removal."""
    from stream_hoi import Client

    with Client(server) as client:
        _show(client.reset_camera(name))


@cameras.command()
def remove(name: str, server: common.ServerOption = common.LOCAL_SERVER) -> None:
    """Remove a camera. Its events stay in the log."""
    from stream_hoi import Client

    with Client(server) as client:
        client.remove_camera(name)


def _show(camera: "Camera") -> None:
    def limits(settings: Any, *names: str) -> str:
        return "".join(f", {n} {getattr(settings, n):g}" for n in names if settings.HasField(n))

    def corners(zone: str) -> str:
        points = settings.zones[zone].points
        return " ".join(f"{x:g},{y:g}" for x, y in zip(points[::2], points[1::2], strict=True))

    settings = camera.settings
    print(f"{settings.name}  {settings.url}{limits(settings, 'fps', 'threshold')}")
    if camera.connected:
        print(f"  {camera.frames} frames, {1000 * camera.delay:.0f} ms behind")
    if camera.problem:
        print(f"  {camera.problem}")
    meanings = {each.query: each.meaning for each in camera.explanations}
    for each in settings.queries:
        text = each.query or each.action
        where = corners(each.zone) if each.zone == _UNNAMED else each.zone
        print(f"  {text}{limits(each, 'threshold', 'min_duration')}{where and f', zone {where}'}")
        if text in meanings:
            print(f"    means: {meanings[text]}")
    if not settings.queries:
        print("  No phrases" if settings.no_defaults else "  The server's phrases")
    for name in sorted(set(settings.zones) - {_UNNAMED}):
        print(f"  Zone {name}: {corners(name)}")


def _settings(client: "Client", name: str) -> dict[str, Any] | None:
    from stream_hoi.server.rpc.messages import read_settings

    found = (c.settings for c in client.describe().cameras if c.settings.name == name)
    return next((read_settings(settings).model_dump() for settings in found), None)


def _texts(settings: dict[str, Any]) -> set[str]:
    return {each.get("query") or each["action"] for each in settings["queries"]}


def _asked(
    query: list[str] | None,
    action: list[str] | None,
    min_duration: float | None,
    zone: str | None,
    kept: dict[str, Any],
) -> dict[str, Any]:
    """The settings that the options stand for, on a camera that has those which are `kept`."""
    asked = [
        *({"query": text} for text in query or ()),
        *({"action": text} for text in action or ()),
    ]
    if not (asked or zone or min_duration is not None):
        return {}
    if not (asked := asked or kept["queries"]):
        raise InputError(
            "The camera has no phrases of its own for --zone and --min-duration to apply to. "
            "Give them with --query or --action."
        )
    rule: dict[str, Any] = {} if min_duration is None else {"min_duration": min_duration}
    zones = dict(kept["zones"])
    if zone == _ANYWHERE and zone not in zones:
        rule["zone"] = None
    elif zone in zones:
        rule["zone"] = zone
    elif zone:
        rule["zone"], zones[_UNNAMED] = _UNNAMED, zone_corners(zone, zones)
    before = {(each["query"], each["action"]): each for each in kept["queries"]}
    queries = [before.get((each.get("query"), each.get("action")), each) | rule for each in asked]
    if all(each.get("zone") != _UNNAMED for each in queries):
        zones.pop(_UNNAMED, None)
    return {"queries": queries, "zones": zones} | (
        {"no_defaults": False} if query or action else {}
    )
