"""The rules of one `detect` command: a server's camera's, and the options that override them."""

from dataclasses import dataclass, replace
from pathlib import Path

from stream_hoi.cli.zones import zone_corners
from stream_hoi.errors import InputError
from stream_hoi.files import data_folder
from stream_hoi.pipeline.options import MIN_DURATION, Options, Rule
from stream_hoi.server.cameras.store import StoredCameras
from stream_hoi.server.config import DEFAULT_PORT, CameraSettings, Config
from stream_hoi.server.data_folder import CAMERAS_FILE, EVENTS_FILE
from stream_hoi.settings import shown

_GIVEN_ZONE = "--zone"


@dataclass(frozen=True)
class ServerFiles:
    """What a server's configuration and data folder say. Reading them changes neither."""

    engine: Path | None
    data: Path | None
    """None if the server has not made its folder yet."""
    cameras: dict[str, CameraSettings]
    """As the server would watch them, with the changes that were made while it ran."""

    @classmethod
    def read(cls, config_file: Path | None, data: Path | None) -> "ServerFiles":
        config = Config.read(config_file) if config_file else Config()
        if data and not any((data / name).exists() for name in (EVENTS_FILE, CAMERAS_FILE)):
            raise InputError(f"{data} is not a server's data folder. Give the server's --data.")
        folder = data or config.data or data_folder(config.port or DEFAULT_PORT)
        stored = StoredCameras(cameras={})
        if (folder / CAMERAS_FILE).exists():
            stored = StoredCameras.read(folder / CAMERAS_FILE)
        # What the server's command line gave is known only from the changes that build on it.
        bases = {name: change.base for name, change in stored.changes.items()}
        cameras = {}
        for name, settings in (bases | config.all_cameras()).items():
            defaults = bases.get(name, settings).options(Options())
            if resolved := stored.resolve({name: settings}, defaults).get(name):
                cameras[name] = resolved.settings
        return cls(config.engine, folder if folder.is_dir() else None, stored.cameras | cameras)

    def choose(self, name: str | None, given: Options) -> str | None:
        """The camera that is meant. With no name and no phrases, that is the only one."""
        if name is None and (given.queries or given.actions or not self.cameras):
            return None
        if name is None and len(self.cameras) == 1:
            return next(iter(self.cameras))
        if name in self.cameras:
            return name
        known = ", ".join(map(shown, self.cameras)) or "none"
        if name is None:
            raise InputError(f"Say whose rules to use with --camera. There are: {known}.")
        raise InputError(
            f"No rules are stored for a camera named {shown(name)!r}. There are: {known}. Give the "
            "server's --config and --data. If it came from 'serve --camera', repeat its --query."
        )


def with_rules(
    given: Options, camera: CameraSettings | None, zone: str | None, min_duration: float | None
) -> Options:
    """The camera's options, except for all that the command line gives.

    Phrases that are given replace the camera's. One that it has too keeps its rule.
    """
    settings = (camera or CameraSettings()).model_dump()
    override: dict[str, object] = {}
    if zone is not None:
        settings["zones"] |= {_GIVEN_ZONE: zone_corners(zone, settings["zones"])}
        override["zone"] = _GIVEN_ZONE
    if min_duration is not None:
        if not 0 <= min_duration <= 86_400:
            raise InputError(f"--min-duration takes 0 to 86,400 seconds, not {min_duration:g}.")
        override["min_duration"] = min_duration
    if given.threshold is not None:
        settings["threshold"] = override["threshold"] = given.threshold
    settings["fps"] = given.fps or settings["fps"]
    settings["queries"] = [each | override for each in settings["queries"]]
    checked = CameraSettings.checked(settings, "Options")
    options = checked.options(given)
    if given.queries or given.actions:
        own = {each.parsed for each in checked.queries if not each.refusal}
        rules = {query: rule for query, rule in options.rules.items() if query in own}
        options = replace(given, fps=options.fps, threshold=options.threshold, rules=rules)
    duration = MIN_DURATION if min_duration is None else min_duration
    return replace(options, usual_rule=Rule(None, duration, checked.zones.get(_GIVEN_ZONE, ())))
