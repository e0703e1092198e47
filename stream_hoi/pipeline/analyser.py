"""What one stream asks of an engine, and remembers for it. It has no threads and does no I/O."""

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.records import Detections, Request
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.candidates import in_pixels
from stream_hoi.pipeline.reuse import TokenMemory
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

    def analyse(self, frame: Frame, brief: Brief) -> Generator[Request, Detections, Detections]:
        """Yields each request, is sent its detections, and returns the frame's, in pixels."""
        manifest, asked, exact = brief.engine.manifest, brief.asked, brief.options.exact
        if self._serves != (brief.engine, exact):
            self._serves = brief.engine, exact
            self._window = Window(manifest.card.design.window, manifest.entry_width)
            self._memory = TokenMemory() if manifest.kept_shape and not exact else None
            self._looks = SecondLooks(manifest.profile.size)

        entries, visible = self._window.entries, self._window.visible(frame.time)
        whole, same_brief = frame.patches(manifest.profile.size), brief is self._answered
        if (
            parts := self._memory.split(whole, may_rest=same_brief)
            if self._memory
            else (whole, None)
        ):
            flow = optical_flow(frame) if brief.options.needs_actors else None
            found = yield Request(
                parts[0], entries, visible, asked, parts[1], bool(self._memory), flow
            )
            if self._memory and found.fresh:
                self._memory.add(found.fresh)
            self._answered, self._found = brief, found._replace(fresh=None)
        self._window.add(frame.time, self._found.entry)

        found = in_pixels(self._found, frame.size)
        if crop := self._looks.due(frame, found):
            close = yield Request(crop.patches(frame), entries, 0 * visible, asked)
            self._looks.add(frame.time, crop, close, asked)
        return self._looks.merge(frame, found, asked)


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
