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
from stream_hoi.server.cameras.edit import CameraEdit
from stream_hoi.server.cameras.store import CameraStore, Resolved
from stream_hoi.server.cameras.watchlist import Watchlist
from stream_hoi.server.config import CameraSettings, check_name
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

    Every change is stored in the data folder. A URL that is given to a running server may only be a
    network address.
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
        self.configured = configured
        self.uploads = folder / "uploads"
        self._defaults, self._backend, self._dispatcher = defaults, backend, dispatcher
        self._store = CameraStore(folder, configured, defaults)
        self._refused: dict[str, str] = {}
        self._lock = threading.RLock()
        with ExitStack() as unless_all_start:
            unless_all_start.callback(self.stop)
            for name, resolved in self._store.content.resolve(configured, defaults).items():
                self._restore(name, resolved)
            unless_all_start.pop_all()
        for name in self.removed:
            log.warning("Camera %s was removed. 'stream-hoi cameras reset' restores it.", name)

    @property
    def problems(self) -> list[str]:
        """Why a stored camera could not be started."""
        return list(self._refused.values())

    @property
    def removed(self) -> list[str]:
        """The configured cameras that a user has removed."""
        return [name for name in self.configured if name not in self.by_name | self._refused]

    def __getitem__(self, name: str) -> Camera:
        if (camera := self.by_name.get(name)) is None:
            known = ", ".join(map(shown, self.by_name)) or "none"
            raise NotFound(f"No camera is named {shown(name)[:100]!r}. The server has: {known}.")
        return camera

    def check_new(self, name: str) -> None:
        """Refuse a name that a new camera cannot have."""
        check_name(name, "camera")
        if name in self.by_name:
            raise InputError(f"There is already a camera named {shown(name)}.")

    def add(self, name: str, settings: CameraSettings) -> Camera:
        with self._lock:
            self.check_new(name)
            return self.set(name, settings)

    def add_upload(self, name: str, file: Path) -> Camera:
        """Add a camera that plays a file of `uploads` in a loop."""
        open_untrusted(file, name).demuxer.close()
        with self._lock:
            self.check_new(name)
            return self._replace(name, self._watchlist(CameraSettings(url=UPLOAD + file.name)))

    def set(self, name: str, settings: CameraSettings) -> Camera:
        """Add a camera or replace its settings. With no URL, it keeps the one it has."""
        check_name(name, "camera")
        with self._lock:
            old = self.by_name.get(name)
            if old and settings.url in ("", old.settings.url):
                settings = settings.model_copy(update={"url": old.settings.url})
            elif not settings.url:
                raise InputError(f"The camera {shown(name)} is new, so it needs a URL.")
            elif not is_network(settings.url):
                schemes = ", ".join(NETWORK_SCHEMES)
                raise InputError(
                    f"A camera's URL must begin with one of {schemes}, and name a host. "
                    "Give a file or a webcam to 'serve --camera'."
                )
            watchlist = self._watchlist(settings)
            excused = old.watchlist.refusals if old else {}
            for number, each in enumerate(settings.queries):
                if (refusal := watchlist.refusals.get(each.text)) and each.text not in excused:
                    raise InputError(f"Cannot set the camera: queries.{number}: {refusal}")
            return self._replace(name, watchlist)

    def edit(self, name: str, edit: CameraEdit) -> Camera:
        with self._lock:
            model = self._backend.engine.model
            return self.set(name, edit.applied(self[name].settings, self._defaults, model))

    def reset(self, name: str) -> Camera:
        """Give a configured camera its configured settings again, even if it was removed."""
        if name not in self.configured:
            raise NotFound(
                f"No camera named {shown(name)[:100]!r} comes from the configuration or --camera, "
                "so there is nothing to go back to."
            )
        with self._lock:
            return self._replace(name, self._watchlist(self.configured[name]))

    def remove(self, name: str) -> None:
        with self._lock:
            camera = None if name in self._refused else self[name]
            settings = camera.settings if camera else self._store.content.cameras.get(name)
            self._store.set(name, None)
            self.by_name = {other: kept for other, kept in self.by_name.items() if other != name}
            self._refused.pop(name, None)
            if camera:
                camera.stop()
            if settings:
                self._delete_upload(settings)

    def stop(self) -> None:
        with self._lock, ThreadPoolExecutor(256) as pool:
            list(pool.map(Camera.stop, self.by_name.values()))

    def _replace(self, name: str, watchlist: Watchlist) -> Camera:
        old = self.by_name.get(name)
        if not old and len(self.by_name) >= (limit := self._backend.max_cameras):
            raise LimitExceeded(f"The server already has its limit of {limit} cameras.")
        with ExitStack() as undo:
            if old and old.settings.url == watchlist.settings.url:
                camera, before = old, old.watchlist
                camera.change(watchlist)
                undo.callback(camera.change, before)
            else:
                camera = self._start(name, watchlist)
                undo.callback(camera.stop)
            self._store.set(name, watchlist.settings)
            undo.pop_all()
        camera.notice = ""
        self.by_name = self.by_name | {name: camera}
        self._refused.pop(name, None)
        if old and old is not camera:
            old.stop()
            self._delete_upload(old.settings)
        return camera

    def _restore(self, name: str, resolved: Resolved) -> None:
        """A refused camera stops the server only if it is just as configured, so can be edited."""
        try:
            camera = self._start(name, self._watchlist(resolved.settings))
        except InputError as error:
            problem = f"Camera {shown(name)}: {error}"
            if resolved.settings == self.configured.get(name):
                raise InputError(problem) from error
            self._refused[name] = f"{problem} It is not watched. Add it again, or remove it."
            log.error("%s", self._refused[name])
            return
        self.by_name[name] = camera
        if resolved.overridden:
            names = ", ".join(resolved.overridden)
            camera.notice = f"The configuration has changed, and overrides your change to: {names}."
        if problem := f"{camera.watchlist.problem} {camera.notice}".strip():
            log.error("Camera %s: %s", shown(name), problem)

    def _watchlist(self, settings: CameraSettings) -> Watchlist:
        return Watchlist.of(settings, self._defaults, self._backend)

    def _start(self, name: str, watchlist: Watchlist) -> Camera:
        location = self._locate(watchlist.settings.url)
        if isinstance(location, str):
            check_location(location)
        return Camera(name, watchlist, location, self._backend, self._dispatcher)

    def _locate(self, url: str) -> Location:
        return self.uploads / url.removeprefix(UPLOAD) if url.startswith(UPLOAD) else url

    def _delete_upload(self, settings: CameraSettings) -> None:
        if isinstance(upload := self._locate(settings.url), Path):
            upload.unlink(missing_ok=True)
