"""What one stream asks of an engine, and remembers for it. It has no threads and does no I/O."""

from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.records import Detections, Request
from stream_hoi.grid import CANVAS
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.candidates import in_pixels
from stream_hoi.pipeline.reuse import Parts, TokenMemory, vanished
from stream_hoi.pipeline.second_look import SecondLooks
from stream_hoi.pipeline.window import Window
from stream_hoi.video.flow import optical_flow
from stream_hoi.video.frame import Frame

T = TypeVar("T")


class Analyser:
    """It starts afresh when it is given a brief for another engine."""

    def __init__(self) -> None:
        self._serves: tuple[Engine, bool] | None = None
        self._answered: Brief | None = None
        self._found: Detections | None = None

    def analyse(self, frame: Frame, brief: Brief) -> Generator[Request, Detections, Detections]:
        """Yields each request, is sent its detections, and returns the frame's, in pixels."""
        manifest, asked, exact = brief.engine.manifest, brief.asked, brief.options.exact
        if self._serves != (brief.engine, exact):
            self._serves = brief.engine, exact
            self._window = Window(manifest.card.design.window, manifest.entry_width)
            self._memory = TokenMemory() if manifest.kept_shape and not exact else None
            self._looks = SecondLooks(manifest.profile.size)

        patches, window = frame.patches(manifest.profile.size), self._window
        request = Request(patches, window.entries, window.visible(frame.time), asked)
        before = self._found if brief is self._answered else None
        whole = yield from self._whole(frame, brief, request, before)
        self._answered, self._found = brief, whole
        window.add(frame.time, whole.entry)

        found = in_pixels(whole, frame.size)
        if crop := self._looks.due(frame, found):
            alone = replace(request, patches=crop.patches(frame), visible=0 * request.visible)
            self._looks.add(frame.time, crop, (yield alone), asked)
        return self._looks.merge(frame, found, asked)

    def _whole(
        self, frame: Frame, brief: Brief, request: Request, before: Detections | None
    ) -> Generator[Request, Detections, Detections]:
        """The whole frame's detections. `before` are the last frame's, for the same brief."""
        if (memory := self._memory) is None:
            return (yield _with_flow(request, frame, brief))
        if (parts := memory.split(request.patches, may_rest=bool(before))) is None:
            assert before is not None
            return before
        request = _with_flow(request, frame, brief)
        found = yield from _remembered(request, parts, memory)
        scale = brief.engine.manifest.profile.size / CANVAS
        if before and (parts := memory.recheck(scale * vanished(before, found))):
            found = yield from _remembered(request, parts, memory)
        return found


def _with_flow(request: Request, frame: Frame, brief: Brief) -> Request:
    return replace(request, flow=optical_flow(frame)) if brief.options.needs_actors else request


def _remembered(
    request: Request, parts: Parts, memory: TokenMemory
) -> Generator[Request, Detections, Detections]:
    found = yield replace(request, patches=parts[0], kept=parts[1], keeps=True)
    assert found.fresh is not None
    memory.add(found.fresh)
    return found._replace(fresh=None)


def run_together(engine: Engine, analyses: Iterable[Generator[Request, Detections, T]]) -> list[T]:
    """Run analyses to their ends, with the requests of each round in one batch."""
    order = list(analyses)
    answers: dict[Generator[Request, Any, T], Detections | None] = dict.fromkeys(order)
    results = {}
    while answers:
        requests = {}
        for analysis, answer in answers.items():
            try:
                requests[analysis] = analysis.send(answer)
            except StopIteration as end:
                results[analysis] = end.value
        answers = dict(
            zip(requests, engine.run(list(requests.values())) if requests else (), strict=True)
        )
    return [results[analysis] for analysis in order]
