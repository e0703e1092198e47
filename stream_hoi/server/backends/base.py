"""The interface between a server and whatever analyses its video, and the records that cross it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from stream_hoi.model.config import ModelConfig
from stream_hoi.pipeline.marks import Correction, ModelIdentity
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.readings import Reading
from stream_hoi.pipeline.recorder import Recording
from stream_hoi.pipeline.samples import Moment, Sample
from stream_hoi.queries import Query
from stream_hoi.results import Box, Clip, FrameResult
from stream_hoi.video.feed import Piece

Location = str | Path
"""A camera's address: what `open_source` takes, or the file of a video that was uploaded."""


@dataclass(frozen=True)
class JobResult:
    """One frame's result, with all that is needed to store its events. It holds no raw pixels."""

    result: FrameResult
    origin: float
    """When the stream's time was zero, in seconds since 1970."""
    snapshots: Mapping[int, bytes] = field(default_factory=dict)
    """By event id, its best frame so far as a JPEG. The first comes with its start."""
    samples: Mapping[int, Sample] = field(default_factory=dict)
    """By event id, what a mark would need. Each replaces the one before."""
    clips: Mapping[int, Clip] = field(default_factory=dict)
    """By event id. One may come after its event's end."""

    @property
    def is_news(self) -> bool:
        """False if it only brings the last clips of a picture that has ended."""
        return bool(self.result.events) or not self.result.closing


@dataclass(frozen=True)
class Preview:
    """The latest result, its frame as a small JPEG, and each query's best score."""

    result: FrameResult
    jpeg: bytes
    readings: Mapping[str, Reading]


@dataclass(frozen=True)
class ConnectionStatus:
    """The state of the connection to a camera."""

    problem: str = "Not connected yet."
    damaged: int = 0
    reconnects: int = 0


@dataclass(frozen=True)
class ResumePoint:
    """The numbers that a camera goes on from, when its analysis has to begin again."""

    frame: int = 0
    time: float = 0.0
    first_id: int = 1
    """Of tracks and of events."""


@dataclass(frozen=True)
class EngineInfo:
    """What a server knows of the engine, which may be on another machine."""

    description: str
    model: ModelConfig
    concurrency: int
    identity: ModelIdentity


class Job(Protocol):
    """One stream under analysis."""

    @property
    def status(self) -> ConnectionStatus: ...

    def __iter__(self) -> Iterator[JobResult]:
        """The results in order. However the job ends, the ends of its open events come first."""

    def change(self, options: Options) -> None:
        """Use other options from the next frame on."""

    def preview(self) -> Preview | None:
        """None until a frame has been analysed."""

    def moment(self, ago: float) -> Moment | None:
        """A camera's frame of about so many seconds ago, if anyone was seen then."""

    def stop(self) -> None:
        """Read no more video. Pending results still come. It does not block."""

    def cancel(self) -> None:
        """Stop, and discard pending results. It does not block."""


class Backend(Protocol):
    """Analyses a server's streams, as jobs: in this process, or on a cluster.

    Methods that take options raise InputError if the engine cannot serve them.
    """

    max_cameras: int

    @property
    def engine(self) -> EngineInfo: ...

    @property
    def ready(self) -> bool:
        """Whether a frame could be analysed now."""

    @property
    def problems(self) -> list[str]: ...

    def check(self, options: Options) -> None:
        """Try options without starting a job."""

    def open_camera(
        self,
        name: str,
        location: Location,
        options: Options,
        resume: ResumePoint,
        recording: Recording,
    ) -> Job:
        """Pull a camera until stopped, connecting again whenever it fails or ends."""

    def open_feed(
        self,
        name: str,
        pieces: Iterable[Piece],
        live: bool,
        options: Options,
        recording: Recording | None,
    ) -> Job:
        """Analyse pushed video. Without a `recording`, nothing is kept of its events."""

    def set_marks(self, corrections: Mapping[str, Correction]) -> None:
        """Replace the `marks` of every job, present or future, that has none of its own."""

    def examine(self, picture: bytes, query: Query, box: Box | None) -> Sample | None:
        """See `pipeline.stills.examine`."""

    def reload(self) -> None:
        """Load the model again and move every stream to it. A bad one leaves the old one going."""

    def close(self) -> None: ...
