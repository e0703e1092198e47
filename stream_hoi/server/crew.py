"""What a server needs of whoever analyses its video: one worker in its process, or a cluster."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from stream_hoi.model.config import ModelConfig
from stream_hoi.pipeline.options import Options
from stream_hoi.results import FrameResult
from stream_hoi.video.feed import Piece

Location = str | Path
"""What `open_source` takes, or the file of a video that was sent to the server."""


@dataclass(frozen=True)
class Report:
    """A result with all that is needed to store its events. It holds no raw pixels."""

    result: FrameResult
    origin: float
    """When the stream's time was zero, in seconds since 1970."""
    snapshots: Mapping[int, bytes] = field(default_factory=dict)
    """A JPEG for each event that starts, by its id."""


@dataclass(frozen=True)
class Link:
    """How the connection to a camera is doing."""

    problem: str = "Not connected yet."
    damaged: int = 0
    reconnects: int = 0


@dataclass(frozen=True)
class Resume:
    """Where a camera's numbers go on, when its analysis has to begin again."""

    frame: int = 0
    time: float = 0.0
    first_id: int = 1
    """Of tracks and of events."""


@dataclass(frozen=True)
class EngineFacts:
    description: str
    card: ModelConfig
    concurrency: int


class Job(Protocol):
    """One stream under analysis. `stop` and `abandon` are those of `Stream`, and never block."""

    @property
    def link(self) -> Link: ...

    def __iter__(self) -> Iterator[Report]:
        """Whatever ends it, the ends of its open events come first."""

    def change(self, options: Options) -> None: ...

    def picture(self) -> tuple[FrameResult, bytes] | None:
        """The latest result, and its frame as a small JPEG."""

    def stop(self) -> None: ...

    def abandon(self) -> None: ...


class Crew(Protocol):
    """Methods that take options raise InputError if the engine cannot serve them."""

    max_cameras: int

    @property
    def engine(self) -> EngineFacts: ...

    @property
    def ready(self) -> bool: ...

    @property
    def problems(self) -> list[str]: ...

    def check(self, options: Options) -> None: ...

    def watch(self, name: str, location: Location, options: Options, resume: Resume) -> Job:
        """Pull a camera until stopped, connecting again whenever it fails or ends."""

    def take(
        self, name: str, pieces: Iterable[Piece], live: bool, options: Options, snapshots: bool
    ) -> Job:
        """Analyse pushed video."""

    def reload(self) -> None:
        """Load the model again and move every stream to it. A bad one leaves the old one going."""

    def close(self) -> None: ...
