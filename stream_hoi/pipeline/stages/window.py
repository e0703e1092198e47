"""The stage that judges taught phrases, from the window of each track's looks."""

from collections.abc import Sequence

from stream_hoi.engine.graphs import WINDOW, WindowRequest
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.model.taught import Entry, TrackWindow
from stream_hoi.pipeline.stages.base import FrameState, Stage


class WindowStage(Stage[WindowRequest, Floats]):
    """Replaces the verifier's logits of taught claims. A window is run once for each new look."""

    graph = WINDOW

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._answers: dict[int, tuple[Entry, Floats]] = {}
        """By track: the latest entry of a window, and its logits."""
        self._asked: list[tuple[int, Entry]] = []

    def requests(self, state: FrameState) -> Sequence[WindowRequest]:
        scorer = state.setup.scorer
        if scorer is None or not scorer.taught_claims:
            return []
        self._answers = {t: answer for t, answer in self._answers.items() if t in state.looks}
        self._asked, requests = [], []
        for actor, evidence in state.evidence.items():
            latest = evidence.entries[-1]
            if actor.track not in self._answers or self._answers[actor.track][0] is not latest:
                entries = [entry.about(scorer.taught_claims) for entry in evidence.entries]
                requests.append(WindowRequest(TrackWindow.of(entries), scorer.taught_weights))
                self._asked.append((actor.track, latest))
        return requests or self.receive(state, [])

    def receive(self, state: FrameState, answers: Sequence[Floats]) -> Sequence[WindowRequest]:
        assert state.setup.scorer is not None
        for (track, latest), logits in zip(self._asked, answers, strict=True):
            self._answers[track] = latest, logits
        for actor, evidence in state.evidence.items():
            evidence.logits[state.setup.scorer.taught_claims] = self._answers[actor.track][1]
        return []
