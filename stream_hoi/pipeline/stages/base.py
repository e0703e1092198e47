"""What a stage is, and the record of one frame that the stages fill in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from stream_hoi.engine.graphs import ActionScores, Detections, Graph
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats, Tensors
from stream_hoi.pipeline.actors import ActorDetections
from stream_hoi.pipeline.scoring import Evidence
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.queries import Query
from stream_hoi.video.frame import Frame


@dataclass(frozen=True, eq=False)
class Actor:
    """A tracked person, animal or vehicle in one frame."""

    kind: int | None
    """The action head's class, or None for one of the detector's people."""
    row: int
    """In the `actor_detections`, or among the detector's people."""
    box: Floats
    probability: float
    track: int

    @property
    def side(self) -> float:
        """The box's longer one, in pixels."""
        return float(max(self.box[2:] - self.box[:2]))


@dataclass(frozen=True, eq=False)
class Look:
    """SigLIP's embedding of an actor's crop at one time."""

    time: float
    embedding: Floats
    box: Floats
    close_up: Floats | None = None
    """That of the upper body, if a query is about something done near the face."""


class Trackers:
    """One stream's trackers. They outlast a change of the model, and share one run of ids."""

    def __init__(self, first_id: int) -> None:
        self.ids = count(first_id)
        self.people, self.actors = Tracker(self.ids), Tracker(self.ids)

    @property
    def is_following(self) -> bool:
        return len(self.people) + len(self.actors) > 0


@dataclass
class FrameState:
    """One frame on its way through the stages. Each reads what earlier ones have set."""

    frame: Frame
    setup: StreamSetup
    trackers: Trackers
    is_behind: bool = False
    """A live frame has been dropped since the last one, for lack of time."""
    is_idle: bool = False
    """Nobody is in view and nothing calls for a pass, so the last detections stand."""
    detections: Detections = field(init=False)
    """With boxes in pixels."""
    regions: Tensors | None = None
    """The backbone's, if actions are asked for and the picture has changed."""
    actions: ActionScores | None = None
    actor_detections: ActorDetections | None = None
    people: Sequence[Actor] = ()
    actors: Sequence[Actor] = ()
    """The action head's, of the kinds that are asked about."""
    looks: Mapping[int, Sequence[Look]] = field(default_factory=dict)
    """By track, the latest last."""
    evidence: dict[Actor, Evidence] = field(default_factory=dict)
    """For those who have had a look."""
    action_scores: dict[tuple[Actor, Query], float] = field(default_factory=dict)
    """The verifier's."""
    unmarked_scores: Floats | None = None
    """Those of the `detections` before marks corrected them, if any did."""
    unmarked: dict[tuple[int, Query], float] = field(default_factory=dict)
    """For each track and marked query, the model's own score."""


class Stage[Request, Answer](ABC):
    """One step of the analysis, and what one stream has to remember for it.

    A stage runs nothing itself. It says what it needs from its `graph` and is given the answers,
    so that the requests of many streams can share a batch.
    """

    graph: Graph[Request, Answer]
    """Only a stage that makes requests needs one."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @abstractmethod
    def requests(self, state: FrameState) -> Sequence[Request]:
        """What has to be run for a new frame. With none, the stage is done with it."""

    def receive(self, state: FrameState, answers: Sequence[Answer]) -> Sequence[Request]:
        """Take the answers to the last requests, in order. Returns any further requests."""
        return []
