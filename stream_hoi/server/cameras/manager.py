"""Adding, changing and removing a server's cameras."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.server.backends.base import Backend, Location
from stream_hoi.server.cameras.camera import Camera
from stream_hoi.server.cameras.store import CameraStore, StoredCameras
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.errors import LimitExceeded, NotFound
from stream_hoi.server.events.dispatcher import EventDispatcher
from stream_hoi.settings import shown
from stream_hoi.video.location import NETWORK_SCHEMES, check_location, is_network
from stream_hoi.video.source import open_untrusted

log = logging.getLogger(__name__)

UPLOAD = "upload:"
"""Begins the URL of a video that was sent to the server."""


class CameraManager:
    """All the cameras of a server. A change that fails leaves everything as it was.

    Changes to the cameras of the configuration last until a restart. Any other camera is stored in
    the data folder, and may only be a network address or an upload.
    """

    def __init__(
        self,
        configured: Mapping[str, CameraSettings],
        defaults: Options,
        backend: Backend,
        dispatcher: EventDispatcher,
        folder: Path,
    ) -> None:
        self.by_name: dict[str, Camera] = {}
        """Replaced whole at each change, so any thread may iterate it."""
        self.uploads = folder / "uploads"
        self._defaults, self._backend, self._dispatcher = defaults, backend, dispatcher
        self._configured = set(configured)
        self._store = CameraStore(folder)
        self._refused: dict[str, str] = {}
        self._lock = threading.Lock()
        with ExitStack() as unless_all_start:
            unless_all_start.callback(self.stop)
            for name, settings in {**self._store.cameras, **configured}.items():
                self._restore(name, settings)
            unless_all_start.pop_all()

    @property
    def problems(self) -> list[str]:
        """Why a stored camera could not be started."""
        return list(self._refused.values())

    def __getitem__(self, name: str) -> Camera:
        if (camera := self.by_name.get(name)) is None:
            known = ", ".join(map(shown, self.by_name)) or "none"
            raise NotFound(f"No camera is named {shown(name)[:100]!r}. The server has: {known}.")
        return camera

    def set(self, name: str, settings: CameraSettings, *, upload: Path | None = None) -> Camera:
        """Add a camera or replace its settings. With no URL, it keeps the one it has."""
        StoredCameras.checked({"cameras": {name: settings}}, "Cannot set the camera")
        if upload:
            open_untrusted(upload, name).demuxer.close()
            url = UPLOAD + upload.name
        elif (url := settings.url) and not is_network(url):
            schemes = ", ".join(NETWORK_SCHEMES)
            raise InputError(
                f"A camera's URL must begin with one of {schemes}, and name a host. "
                "Give a file or a webcam to 'serve --camera'."
            )
        with self._lock:
            old = self.by_name.get(name)
            if not old and not url:
                raise InputError(f"The camera {shown(name)} is new, so it needs a URL.")
            if not old and len(self.by_name) >= (limit := self._backend.max_cameras):
                raise LimitExceeded(f"The server already has its limit of {limit} cameras.")
            had = {each.text for each in old.settings.queries if each.refusal} if old else set()
            if refusal := settings.first_refusal(excused=had):
                raise InputError(f"Cannot set the camera: {refusal}")
            settings = settings.model_copy(update={"url": url or (old.settings.url if old else "")})
            options = settings.options(self._defaults)
            self._backend.check(options)
            with ExitStack() as undo:
                if old and old.settings.url == settings.url:
                    camera, before = old, (old.settings, old.options)
                    camera.change(settings, options)
                    undo.callback(camera.change, *before)
                else:
                    camera = self._start(name, settings)
                    undo.callback(camera.stop)
                if name not in self._configured:
                    self._store.set(name, settings)
                undo.pop_all()
            self.by_name = self.by_name | {name: camera}
            self._refused.pop(name, None)
            if old and old is not camera:
                old.stop()
                self._delete_upload(old.settings)
            return camera

    def remove(self, name: str) -> None:
        with self._lock:
            camera = None if name in self._refused else self[name]
            settings = camera.settings if camera else self._store.cameras[name]
            self._store.remove(name)
            self.by_name = {other: kept for other, kept in self.by_name.items() if other != name}
            self._configured.discard(name)
            self._refused.pop(name, None)
            if camera:
                camera.stop()
            self._delete_upload(settings)

    def stop(self) -> None:
        with self._lock, ThreadPoolExecutor(256) as pool:
            list(pool.map(Camera.stop, self.by_name.values()))

    def _restore(self, name: str, settings: CameraSettings) -> None:
        """A refused camera stops the server only if it is configured, and so can be edited."""
        if settings.problem:
            log.error("Camera %s: %s", shown(name), settings.problem)
        try:
            self.by_name[name] = self._start(name, settings)
        except InputError as error:
            problem = f"Camera {shown(name)}: {error}"
            if name in self._configured:
                raise InputError(problem) from error
            self._refused[name] = f"{problem} It is not watched. Add it again, or remove it."
            log.error("%s", self._refused[name])

    def _start(self, name: str, settings: CameraSettings) -> Camera:
        location, options = self._locate(settings.url), settings.options(self._defaults)
        if isinstance(location, str):
            check_location(location)
        return Camera(name, settings, location, options, self._backend, self._dispatcher)

    def _locate(self, url: str) -> Location:
        return self.uploads / url.removeprefix(UPLOAD) if url.startswith(UPLOAD) else url

    def _delete_upload(self, settings: CameraSettings) -> None:
        if isinstance(upload := self._locate(settings.url), Path):
            upload.unlink(missing_ok=True)
