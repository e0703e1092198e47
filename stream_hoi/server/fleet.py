"""The cameras of a server: adding, changing and removing them, and keeping those added."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.files import staged
from stream_hoi.pipeline.options import Options
from stream_hoi.server.cameras import Camera
from stream_hoi.server.config import CameraSettings, Name
from stream_hoi.server.crew import Crew, Location
from stream_hoi.server.journal import Journal
from stream_hoi.settings import Versioned
from stream_hoi.video.location import NETWORK_SCHEMES, is_network
from stream_hoi.video.source import open_untrusted

UPLOAD = "upload:"
"""Begins the URL of a video that was sent to the server."""


class NotFound(InputError):
    pass


class Full(StreamHoiError):
    pass


class Added(Versioned):
    FORMAT: ClassVar[int] = 1

    cameras: dict[Name, CameraSettings]


class Fleet:
    """The operator's cameras come from the configuration, and changes to them last until a restart.

    Any other camera is stored in the data folder, and may only be a network address or an upload.
    """

    def __init__(
        self,
        configured: Mapping[str, CameraSettings],
        defaults: Options,
        crew: Crew,
        journal: Journal,
        folder: Path,
    ) -> None:
        self.cameras: dict[str, Camera] = {}
        """Replaced whole at each change, so any thread may iterate it."""
        self.uploads = folder / "uploads"
        self._defaults, self._crew, self._journal = defaults, crew, journal
        self._configured = set(configured)
        self._file = folder / "cameras.json"
        self._added = Added.read(self._file).cameras if self._file.exists() else {}
        self._trials = frozenset[str]()
        self._lock = threading.Lock()
        with ExitStack() as unless_all_start:
            unless_all_start.callback(self.stop)
            for name, settings in {**self._added, **configured}.items():
                try:
                    self.cameras[name] = self._start(name, settings)
                except InputError as error:
                    raise InputError(f"Camera {name}: {error}") from error
            unless_all_start.pop_all()

    def __getitem__(self, name: str) -> Camera:
        if (camera := self.cameras.get(name)) is None:
            known = ", ".join(self.cameras) or "none"
            raise NotFound(f"No camera is named {name[:100]!r}. The server has: {known}.")
        return camera

    def set(self, name: str, settings: CameraSettings, *, upload: Path | None = None) -> Camera:
        """Add a camera or replace its settings. If that is refused, nothing has changed."""
        Added.checked({"cameras": {name: settings}}, "Cannot set the camera")
        if upload:
            open_untrusted(upload, name).demuxer.close()
            url = UPLOAD + upload.name
        elif (url := settings.url) and not is_network(url):
            schemes = ", ".join(NETWORK_SCHEMES)
            raise InputError(
                f"A camera's URL must begin with one of {schemes}. "
                "Give a file or a webcam to 'serve --camera'."
            )
        with self._lock:
            old = self.cameras.get(name)
            if not old and not url:
                raise InputError(f"The camera {name} is new, so it needs a URL.")
            if not old and len(self.cameras) >= (limit := self._crew.max_cameras):
                raise Full(f"The server already has its limit of {limit} cameras.")
            settings = settings.model_copy(update={"url": url or (old.settings.url if old else "")})
            options = settings.options(self._defaults)
            self._crew.check(options)
            self._store({} if name in self._configured else {name: settings})
            if old and old.settings.url == settings.url:
                old.change(settings, options)
                return old
            if old:
                self._retire(old)
            self.cameras = self.cameras | {name: self._start(name, settings)}
            return self.cameras[name]

    def is_trial(self, name: str) -> bool:
        """Whether the camera is an uploaded video, whose events other programs are not told of."""
        return name in self._trials

    def remove(self, name: str) -> None:
        with self._lock:
            camera = self[name]
            self._store({name: None})
            self.cameras = {key: other for key, other in self.cameras.items() if key != name}
            self._configured.discard(name)
            self._retire(camera)

    def stop(self) -> None:
        with self._lock, ThreadPoolExecutor(256) as pool:
            list(pool.map(Camera.stop, self.cameras.values()))

    def _start(self, name: str, settings: CameraSettings) -> Camera:
        is_upload = settings.url.startswith(UPLOAD)
        self._trials = self._trials | {name} if is_upload else self._trials - {name}
        location, options = self._locate(settings.url), settings.options(self._defaults)
        return Camera(name, settings, location, options, self._crew, self._journal)

    def _locate(self, url: str) -> Location:
        return self.uploads / url.removeprefix(UPLOAD) if url.startswith(UPLOAD) else url

    def _retire(self, camera: Camera) -> None:
        camera.stop()
        if isinstance(upload := self._locate(camera.settings.url), Path):
            upload.unlink(missing_ok=True)

    def _store(self, changes: Mapping[str, CameraSettings | None]) -> None:
        added = {name: kept for name, kept in {**self._added, **changes}.items() if kept}
        if added != self._added:
            with staged(self._file) as file:
                file.touch(0o600)  # URLs hold passwords.
                Added(cameras=added).write(file)
            self._added = added
