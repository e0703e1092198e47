"""The stage of the action head, for streams that ask for actions or relationships."""

from collections.abc import Sequence

from stream_hoi.engine.graphs import ACTIONS, ActionScores
from stream_hoi.engine.runtimes.base import Tensors
from stream_hoi.pipeline.stages.base import FrameState, Stage
from stream_hoi.video.flow import optical_flow


class ActionStage(Stage[Tensors, ActionScores]):
    """Runs the action head on the detector's regions and the frame's optical flow."""

    graph = ACTIONS
    _previous: ActionScores | None = None

    def requests(self, state: FrameState) -> Sequence[Tensors]:
        if state.regions:
            return [state.regions | {"flow": optical_flow(state.frame)}]
        if state.setup.needs_action_head:  # The picture has not changed.
            state.actions = self._previous
        return []

    def receive(self, state: FrameState, answers: Sequence[ActionScores]) -> Sequence[Tensors]:
        state.actions = self._previous = answers[0]
        return []
