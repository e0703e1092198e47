"""The first stage: people, objects and a score for each pair, from the whole frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_hoi.engine.graphs import (
    DETECTOR,
    Detections,
    DetectorAnswer,
    DetectorRequest,
    KVCache,
)
from stream_hoi.engine.manifest import Manifest
from stream_hoi.model.patches import NO_PATCH, Patches
from stream_hoi.pipeline import crowds
from stream_hoi.pipeline.candidates import in_pixels
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState, Stage
from stream_hoi.pipeline.stages.token_cache import TokenCache, patches_inside, vanished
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
        self._crowd: Detections | None = None
        """This frame's people so far, while more are being looked for."""

    def requests(self, state: FrameState) -> Sequence[DetectorRequest]:
        if state.setup is not self._setup:  # The last frame answered other queries.
            self._setup, self._previous = state.setup, None
        if state.is_idle and self._previous is not None:
            self._finish(state, self._previous)
            return []
        state.is_idle, patches = False, self._patches(state)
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
        if self._crowd is not None:
            crowd = crowds.joined(self._crowd, answer.detections)
            goes_on = crowd is not None and crowds.is_full(answer.detections)
            return self._search(state, crowd or self._crowd, goes_on)
        if answer.fresh:
            self._tokens.add(answer.fresh)
            previous, self._previous = self._previous, None  # One recheck at most.
            if previous:
                lost = vanished(previous, answer.detections) / self.manifest.zoom
                if parts := self._tokens.recheck(lost):
                    return [self._request(state, *parts)]
        state.regions = answer.regions
        return self._search(state, answer.detections, crowds.is_full(answer.detections))

    def _search(
        self, state: FrameState, found: Detections, goes_on: bool
    ) -> Sequence[DetectorRequest]:
        """Look for more people in the rest of the frame, or finish with those `found`."""
        if not goes_on:
            self._finish(state, found)
            return []
        self._crowd, patches = found, self._patches(state)
        boxes = crowds.taken(found) / self.manifest.zoom
        hidden = patches_inside(boxes, patches, self.manifest.config.backbone.grid)
        rest = replace(patches, positions=np.where(hidden, NO_PATCH, patches.positions))
        parts = self._tokens.without(hidden) if self._reuses(state) else (rest, None)
        return [replace(self._request(state, *parts), wants_cache=False, wants_regions=False)]

    def _patches(self, state: FrameState) -> Patches:
        return Patches.of(state.frame.scaled(self.manifest.size), self.manifest.config.backbone)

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
        self._previous, self._crowd = detections, None
        self._window.add(state.frame.time, detections.entry)
        state.detections = in_pixels(detections, state.frame.size)
