"""Everything that one stream remembers between frames. It has no threads and does no I/O."""

from collections.abc import Generator, Iterable
from itertools import count
from typing import Any, TypeVar

import numpy as np

from stream_hoi.boxes import as_box
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.records import Detections, EncodedQueries, Request
from stream_hoi.pipeline.acting import ActionReader
from stream_hoi.pipeline.candidates import Candidates, in_pixels, rank
from stream_hoi.pipeline.events import HOLD, EventDetector, Key
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.reuse import TokenMemory
from stream_hoi.pipeline.second_look import SecondLooks
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.pipeline.window import Window
from stream_hoi.results import Event, FrameResult, Interaction
from stream_hoi.video.flow import optical_flow
from stream_hoi.video.frame import Frame, Patches

T = TypeVar("T")

_LIKELY_PERSON = 0.3  # Followed even while idle, so that their next interaction has the same track.


Analysis = Generator[Request, Detections, Detections]
"""Yields each request of one frame, is sent its detections, and returns the frame's, in pixels."""


class Analyser:
    def __init__(self, manifest: Manifest, options: Options) -> None:
        usual = manifest.card.threshold
        self._threshold = usual if options.threshold is None else options.threshold
        self._window = Window(manifest.card.design.window, manifest.entry_width)
        self._memory = TokenMemory() if manifest.kept_shape and not options.exact else None
        self._looks = SecondLooks(manifest.profile.size)
        self._asked: EncodedQueries | None = None
        tracks, events = count(1), count(1)
        self._people = Tracker(tracks, least_overlap=0.0)
        self._objects = Tracker(tracks, least_overlap=-0.6)
        self._events = EventDetector(self._threshold or usual, events)
        acting = options.actions or options.relationships
        self._actions = ActionReader(manifest.card, options, tracks, events) if acting else None

    def analyse(self, frame: Frame, patches: Patches, asked: EncodedQueries) -> Analysis:
        entries, visible = self._window.entries, self._window.visible(frame.time)
        patches, kept = self._memory.split(patches) if self._memory else (patches, None)
        flow = optical_flow(frame) if self._actions else None
        found = yield Request(patches, entries, visible, asked, kept, bool(self._memory), flow)
        self._window.add(frame.time, found.entry)
        if self._memory and found.fresh:
            self._memory.add(found.fresh)

        found = in_pixels(found, frame.size)
        if crop := self._looks.due(frame, found):
            close = yield Request(crop.patches(frame), entries, 0 * visible, asked)
            self._looks.add(frame.time, crop, close, asked)
        return self._looks.merge(frame, found, asked)

    def interpret(
        self, source: str, frame: Frame, found: Detections, asked: EncodedQueries
    ) -> FrameResult:
        """Follow the people and objects of a frame's detections, and start and end events."""
        ended = self._events.close(keep=set(asked.queries)) if asked is not self._asked else []
        self._asked, time = asked, round(frame.time, 4)
        ranked = rank(found, asked, floor=HOLD * self._threshold)
        person_tracks, object_tracks = self._follow(time, found, ranked, asked)
        interactions = []
        scores: dict[Key, float] = {}
        for row, score in enumerate(ranked.scores.astype(float).round(4).tolist()):
            query, person = asked.queries[ranked.queries[row]], person_tracks[ranked.people[row]]
            scores.setdefault((person, query), score)
            if score >= self._threshold:
                boxes = as_box(ranked.person_boxes[row]), as_box(ranked.object_boxes[row])
                tracks = person, object_tracks[ranked.objects[row]]
                interactions.append(Interaction(query.verb, query.object, score, *boxes, *tracks))
        events = (*ended, *self._events.update(time, scores))
        result = FrameResult(
            source, frame.index, time, *frame.size, tuple(interactions), events=events
        )
        return (
            self._actions.read(frame, found.actors, result)
            if self._actions and found.actors
            else result
        )

    def close(self) -> tuple[Event, ...]:
        """End all open events."""
        return *self._events.close(), *(self._actions.events.close() if self._actions else ())

    def _follow(
        self, time: float, found: Detections, ranked: Candidates, asked: EncodedQueries
    ) -> tuple[dict[int, int], dict[int, int]]:
        """The track of each person region and each object region that is in use."""
        people = np.union1d(ranked.people, np.flatnonzero(found.people >= _LIKELY_PERSON))
        objects, best = np.unique(ranked.objects, return_index=True)
        names = [asked.queries[query].object for query in ranked.queries[best]]
        person_ids = self._people.update(time, found.person_boxes[people], ["person"] * len(people))
        object_ids = self._objects.update(time, found.object_boxes[objects], names)
        return (
            dict(zip(people.tolist(), person_ids, strict=True)),
            dict(zip(objects.tolist(), object_ids, strict=True)),
        )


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
