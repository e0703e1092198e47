"""Takes frames through the stages, one stage at a time. It has no threads and does no I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from stream_hoi.engine.engine import Engine
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.actions import ActionStage
from stream_hoi.pipeline.stages.base import FrameState, Stage, Trackers
from stream_hoi.pipeline.stages.detection import DetectionStage
from stream_hoi.pipeline.stages.evidence import EvidenceStage
from stream_hoi.pipeline.stages.gate import GateStage
from stream_hoi.pipeline.stages.looks import LookStage
from stream_hoi.pipeline.stages.marks import MarkStage
from stream_hoi.pipeline.stages.tracking import TrackingStage
from stream_hoi.pipeline.stages.verification import VerificationStage
from stream_hoi.pipeline.stages.window import WindowStage
from stream_hoi.video.feed import Raw
from stream_hoi.video.frame import Frame

STAGES: tuple[type[Stage], ...] = (
    GateStage,
    DetectionStage,
    ActionStage,
    TrackingStage,
    LookStage,
    EvidenceStage,
    WindowStage,
    VerificationStage,
    MarkStage,
)
"""A frame's way, in order."""


@dataclass
class FrameJob:
    """A frame to be analysed, with its own stream's stages."""

    state: FrameState
    stages: Sequence[Stage]
    error: Exception | None = None
    """What one of its stages raised. The other jobs of a batch go on."""


class StageChain:
    """One stream's trackers and its instance of each stage. Stages restart on another engine."""

    def __init__(self, first_id: int = 1) -> None:
        """`first_id` is that of its first track."""
        self._trackers = Trackers(first_id)
        self._made_for: tuple[Engine, bool] | None = None
        self._stages: list[Stage] = []

    @property
    def is_following(self) -> bool:
        """Whether somebody is in view, or was a moment ago."""
        return self._trackers.is_following

    def job(self, frame: Frame, setup: StreamSetup) -> FrameJob:
        if self._made_for != (setup.engine, setup.options.exact):
            self._made_for = setup.engine, setup.options.exact
            self._stages = [stage(setup.engine.manifest) for stage in STAGES]
        return FrameJob(FrameState(frame, setup, self._trackers), self._stages)

    def analyse(self, frame: Frame, setup: StreamSetup) -> FrameState:
        """Run a frame alone, for a caller that has no scheduler."""
        job = self.job(frame, setup)
        run_stages(setup.engine, [job])
        if job.error:
            raise job.error
        return job.state


def run_stages(engine: Engine, jobs: Sequence[FrameJob]) -> None:
    """Run each stage for all the jobs before the next, so that its requests share batches."""
    for index, stage in enumerate(STAGES):
        asking = [(job, _step(job, job.stages[index].requests)) for job in jobs if not job.error]
        while batch := [request for _, requests in asking for request in requests]:
            answers = iter(engine.run(stage.graph, batch))
            asking = [
                (job, _step(job, job.stages[index].receive, list(islice(answers, len(requests)))))
                for job, requests in asking
                if requests
            ]


def _step(job: FrameJob, method: Callable[..., Sequence], *answers: Sequence) -> Sequence:
    try:
        return method(job.state, *answers)
    except Exception as error:
        job.error = error
        return ()


def analyse_blank(setup: StreamSetup) -> FrameState:
    """Run a black frame, to see whether the engine works."""
    return StageChain().analyse(
        Frame(0, 0, Raw("gray", 640, 360, bytes(640 * 360)).picture()), setup
    )
