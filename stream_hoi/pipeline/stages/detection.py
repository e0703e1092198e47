"""The first stage: people, objects and a score for each pair, from the whole frame."""

from collections.abc import Sequence

from stream_hoi.engine.graphs import (
    DETECTOR,
    Detections,
    DetectorAnswer,
    DetectorRequest,
    KVCache,
)
from stream_hoi.engine.manifest import Manifest
from stream_hoi.model.patches import Patches
from stream_hoi.pipeline.candidates import in_pixels
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState, Stage
from stream_hoi.pipeline.stages.token_cache import TokenCache, vanished
from stream_hoi.pipeline.window import Window


class DetectionStage(Stage[DetectorRequest, DetectorAnswer]):
    """Runs the detector on what has changed, and keeps the stream's window and token cache."""

    graph = DETECTOR

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._window = Window(manifest.config.design.window, manifest.entry_width)
        self._tokens = TokenCache(manifest.config.backbone)
        self._setup: StreamSetup | None = None
        self._previous: Detections | None = None

    def requests(self, state: FrameState) -> Sequence[DetectorRequest]:
        if state.setup is not self._setup:  # The last frame answered other queries.
            self._setup, self._previous = state.setup, None
        patches = Patches.of(state.frame.scaled(self.manifest.size), self.manifest.config.backbone)
        if not self._reuses(state):
            return [self._request(state, patches, None)]
        if parts := self._tokens.split(patches, may_skip=self._previous is not None):
            return [self._request(state, *parts)]
        assert self._previous is not None
        self._finish(state, self._previous)
        return []

    def receive(
        self, state: FrameState, answers: Sequence[DetectorAnswer]
    ) -> Sequence[DetectorRequest]:
        (answer,) = answers
        if answer.fresh:
            self._tokens.add(answer.fresh)
            previous, self._previous = self._previous, None  # One recheck at most.
            if previous:
                lost = vanished(previous, answer.detections) / self.manifest.zoom
                if parts := self._tokens.recheck(lost):
                    return [self._request(state, *parts)]
        state.regions = answer.regions
        self._finish(state, answer.detections)
        return []

    def _reuses(self, state: FrameState) -> bool:
        return self.manifest.kv_cache_shape is not None and not state.setup.options.exact

    def _request(
        self, state: FrameState, patches: Patches, cache: KVCache | None
    ) -> DetectorRequest:
        return DetectorRequest(
            patches,
            self._window.entries,
            self._window.visible(state.frame.time),
            state.setup.queries,
            cache,
            wants_cache=self._reuses(state),
            wants_regions=state.setup.needs_action_head,
        )

    def _finish(self, state: FrameState, detections: Detections) -> None:
        self._previous = detections
        self._window.add(state.frame.time, detections.entry)
        state.detections = in_pixels(detections, state.frame.size)
