"""From one stream's detections to its results: tracks, thresholds, zones and events."""

from dataclasses import replace
from functools import lru_cache
from itertools import count

import numpy as np

from stream_hoi.boxes import as_box
from stream_hoi.engine.records import Actors, Detections
from stream_hoi.pipeline.actors import Sightings, relate, require_actions, sight
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.candidates import Candidates, rank
from stream_hoi.pipeline.events import HOLD, EventDetector, Key
from stream_hoi.pipeline.masks import segment
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.results import MAX_CANDIDATES, Action, Event, FrameResult, Interaction, Mask
from stream_hoi.video.frame import Frame

_LIKELY = 0.3  # Followed even while idle, so that what they do next has the same track.


class Interpreter:
    """Its tracks and open events outlast a change of queries or of the model."""

    def __init__(self, source: str, first_id: int = 1) -> None:
        """`first_id` is that of its first track, and of its first event."""
        self._source = source
        self._brief: Brief | None = None
        self._floor = 0.0
        tracks = count(first_id)
        self._people = Tracker(tracks)
        self._objects = Tracker(tracks)
        self._actors = Tracker(tracks)
        self._events = EventDetector(first_id)

    def interpret(self, frame: Frame, found: Detections, brief: Brief) -> FrameResult:
        ended = self._take_up(brief) if brief is not self._brief else []
        scores: dict[Key, float] = {}
        interactions = tuple(self._interactions(frame, found, brief, scores))
        result = FrameResult(
            self._source, frame.index, round(frame.time, 4), *frame.size, interactions
        )
        if found.actors:
            seen = sight(found.actors, frame.size)
            labels = require_actions(brief.engine.manifest.card).labels
            result = replace(
                result,
                actions=tuple(self._actions(frame, found.actors, seen, brief, scores)),
                relationships=tuple(relate(seen, labels, brief.options.relationships)),
            )
        return replace(
            result, events=(*ended, *self._events.update(result.time, scores, brief.trigger))
        )

    def close(self) -> tuple[Event, ...]:
        """End all open events."""
        return tuple(self._events.close())

    def _take_up(self, brief: Brief) -> list[Event]:
        self._brief, self._floor = brief, HOLD * min(map(brief.threshold, brief.asked.queries))
        return self._events.close(keep={*brief.asked.queries, *brief.actions})

    def _interactions(
        self, frame: Frame, found: Detections, brief: Brief, scores: dict[Key, float]
    ) -> list[Interaction]:
        ranked = rank(found, brief.asked, self._floor)
        person_tracks, object_tracks = self._follow(frame.time, found, ranked, brief)
        interactions = []
        for row, score in enumerate(ranked.scores.astype(float).round(4).tolist()):
            query = brief.asked.queries[ranked.queries[row]]
            person = person_tracks[ranked.people[row]]
            boxes = as_box(ranked.person_boxes[row]), as_box(ranked.object_boxes[row])
            if brief.rule(query).covers(boxes[0], frame.size):
                scores.setdefault((person, query), score)
                if score >= brief.threshold(query):
                    tracks = person, object_tracks[ranked.objects[row]]
                    interactions.append(
                        Interaction(query.verb, query.object, score, *boxes, *tracks)
                    )
        return interactions

    def _follow(
        self, time: float, found: Detections, ranked: Candidates, brief: Brief
    ) -> tuple[dict[int, int], dict[int, int]]:
        """The track of each person region and each object region that is in use."""
        people = np.union1d(ranked.people, np.flatnonzero(found.people >= _LIKELY))
        objects, best = np.unique(ranked.objects, return_index=True)
        names = [brief.asked.queries[query].object for query in ranked.queries[best]]
        person_ids = self._people.update(time, found.person_boxes[people], ["person"] * len(people))
        object_ids = self._objects.update(time, found.object_boxes[objects], names)
        return (
            dict(zip(people.tolist(), person_ids, strict=True)),
            dict(zip(objects.tolist(), object_ids, strict=True)),
        )

    def _actions(
        self, frame: Frame, actors: Actors, seen: Sightings, brief: Brief, scores: dict[Key, float]
    ) -> list[Action]:
        floor = min([_LIKELY, *(HOLD * brief.threshold(query) for query in brief.actions)])
        wanted = np.isin(seen.kinds, [asked.kind for asked in brief.actions.values()])
        rows = np.flatnonzero(wanted & (seen.scores >= floor)).tolist()
        known = require_actions(brief.engine.manifest.card).labels.objects
        names = {row: known[seen.kinds[row]] for row in rows}
        tracks = self._actors.update(frame.time, seen.boxes[rows], list(names.values()))

        best = []
        for row, track in zip(rows, tracks, strict=True):
            box = as_box(seen.boxes[row])
            for query, asked in brief.actions.items():
                if asked.kind == seen.kinds[row] and brief.rule(query).covers(box, frame.size):
                    scores[track, query] = score = asked.score(seen, row)
                    if score >= brief.threshold(query):
                        best.append((score, row, query, box, track))

        @lru_cache
        def mask(row: int) -> Mask | None:
            people = actors.person_mask if names[row] == "person" else None
            return segment(frame.pixels, seen.boxes[row], people) if brief.options.masks else None

        return [
            Action(query.actor, query.action, score, box, track, mask(row))
            for score, row, query, box, track in sorted(best, reverse=True)[:MAX_CANDIDATES]
        ]
