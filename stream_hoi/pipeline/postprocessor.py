"""From one stream's detections to its results: tracks, thresholds, zones and events."""

from dataclasses import replace
from functools import lru_cache
from itertools import count

import numpy as np

from stream_hoi.boxes import as_box
from stream_hoi.engine.graphs import ActionScores, Detections
from stream_hoi.pipeline.actors import ActorDetections, relate, require_actions, select_actors
from stream_hoi.pipeline.candidates import Candidates, rank
from stream_hoi.pipeline.events import HOLD, EventDetector, Key
from stream_hoi.pipeline.masks import segment
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.results import MAX_CANDIDATES, Action, Event, FrameResult, Interaction, Mask
from stream_hoi.video.frame import Frame

_LIKELY = 0.3  # Followed even while idle, so that what they do next has the same track.


class PostProcessor:
    """Turns one stream's scores into results. Tracks and open events outlast a change of setup."""

    def __init__(self, source: str, first_id: int = 1) -> None:
        """`first_id` is that of its first track, and of its first event."""
        self._source = source
        self._setup: StreamSetup | None = None
        self._floor = 0.0
        tracks = count(first_id)
        self._people = Tracker(tracks)
        self._objects = Tracker(tracks)
        self._actors = Tracker(tracks)
        self._events = EventDetector(first_id)

    def process(self, state: FrameState) -> FrameResult:
        frame, found, setup = state.frame, state.detections, state.setup
        ended = self._adopt(setup) if setup is not self._setup else []
        scores: dict[Key, float] = {}
        interactions = tuple(self._interactions(frame, found, setup, scores))
        result = FrameResult(
            self._source, frame.index, round(frame.time, 4), *frame.size, interactions
        )
        if state.actions:
            seen = select_actors(state.actions, frame.size)
            labels = require_actions(setup.engine.manifest.config).labels
            result = replace(
                result,
                actions=tuple(self._actions(frame, state.actions, seen, setup, scores)),
                relationships=tuple(relate(seen, labels, setup.options.relationships)),
            )
        return replace(
            result, events=(*ended, *self._events.update(result.time, scores, setup.trigger))
        )

    def close(self) -> tuple[Event, ...]:
        """End all open events."""
        return tuple(self._events.close())

    def _adopt(self, setup: StreamSetup) -> list[Event]:
        self._setup, self._floor = setup, HOLD * min(map(setup.threshold, setup.queries.queries))
        return self._events.close(keep={*setup.queries.queries, *setup.actions})

    def _interactions(
        self, frame: Frame, found: Detections, setup: StreamSetup, scores: dict[Key, float]
    ) -> list[Interaction]:
        ranked = rank(found, setup.queries, self._floor)
        person_tracks, object_tracks = self._track(frame.time, found, ranked, setup)
        interactions = []
        for row, score in enumerate(ranked.scores.astype(float).round(4).tolist()):
            query = setup.queries.queries[ranked.queries[row]]
            person = person_tracks[ranked.people[row]]
            boxes = as_box(ranked.person_boxes[row]), as_box(ranked.object_boxes[row])
            if setup.rule(query).covers(boxes[0], frame.size):
                scores.setdefault((person, query), score)
                if score >= setup.threshold(query):
                    tracks = person, object_tracks[ranked.objects[row]]
                    interactions.append(
                        Interaction(query.verb, query.object, score, *boxes, *tracks, query.text)
                    )
        return interactions

    def _track(
        self, time: float, found: Detections, ranked: Candidates, setup: StreamSetup
    ) -> tuple[dict[int, int], dict[int, int]]:
        """The track of each person region and each object region that is in use."""
        people = np.union1d(ranked.people, np.flatnonzero(found.people >= _LIKELY))
        objects, best = np.unique(ranked.objects, return_index=True)
        names = [setup.queries.queries[query].object for query in ranked.queries[best]]
        person_ids = self._people.update(time, found.person_boxes[people], ["person"] * len(people))
        object_ids = self._objects.update(time, found.object_boxes[objects], names)
        return (
            dict(zip(people.tolist(), person_ids, strict=True)),
            dict(zip(objects.tolist(), object_ids, strict=True)),
        )

    def _actions(
        self,
        frame: Frame,
        actors: ActionScores,
        seen: ActorDetections,
        setup: StreamSetup,
        scores: dict[Key, float],
    ) -> list[Action]:
        floor = min([_LIKELY, *(HOLD * setup.threshold(query) for query in setup.actions)])
        wanted = np.isin(seen.kinds, [asked.kind for asked in setup.actions.values()])
        rows = np.flatnonzero(wanted & (seen.scores >= floor)).tolist()
        known = require_actions(setup.engine.manifest.config).labels.objects
        names = {row: known[seen.kinds[row]] for row in rows}
        tracks = self._actors.update(frame.time, seen.boxes[rows], list(names.values()))

        best = []
        for row, track in zip(rows, tracks, strict=True):
            box = as_box(seen.boxes[row])
            for query, asked in setup.actions.items():
                if asked.kind == seen.kinds[row] and setup.rule(query).covers(box, frame.size):
                    scores[track, query] = score = asked.score(seen, row)
                    if score >= setup.threshold(query):
                        best.append((score, row, query, box, track))

        @lru_cache
        def mask(row: int) -> Mask | None:
            people = actors.person_mask if names[row] == "person" else None
            return segment(frame.pixels, seen.boxes[row], people) if setup.options.masks else None

        return [
            Action(query.actor, query.verb, score, box, track, mask(row), query.text)
            for score, row, query, box, track in sorted(best, reverse=True)[:MAX_CANDIDATES]
        ]
