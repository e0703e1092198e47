"""What a stage is, and the record of one frame that the stages fill in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

from stream_hoi.engine.graphs import ActionScores, Answer, Detections, Graph, Request
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Tensors
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.video.frame import Frame


@dataclass
class FrameState:
    """One frame on its way through the stages. Each reads what earlier ones have set."""

    frame: Frame
    setup: StreamSetup
    detections: Detections = field(init=False)
    """With boxes in pixels."""
    regions: Tensors | None = None
    """The backbone's, if actions are asked for and the picture has changed."""
    actions: ActionScores | None = None


class Stage(ABC, Generic[Request, Answer]):
    """One step of the analysis, and what one stream has to remember for it.

    A stage runs nothing itself. It says what it needs from its `graph` and is given the answers,
    so that the requests of many streams can share a batch.
    """

    graph: Graph[Request, Answer]

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @abstractmethod
    def requests(self, state: FrameState) -> Sequence[Request]:
        """What has to be run for a new frame. With none, the stage is done with it."""

    @abstractmethod
    def receive(self, state: FrameState, answers: Sequence[Answer]) -> Sequence[Request]:
        """Take the answers to the last requests, in order. Returns any further requests."""
