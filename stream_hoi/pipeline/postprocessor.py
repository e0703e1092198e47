"""From one stream's scores to its results: thresholds, zones, objects' tracks and events."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from stream_hoi.boxes import as_box
from stream_hoi.pipeline.actors import relate, require_actions
from stream_hoi.pipeline.candidates import Candidates
from stream_hoi.pipeline.events import HOLD, EventDetector, Key, RunState
from stream_hoi.pipeline.masks import segment
from stream_hoi.pipeline.readings import Reading, read_scores
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import Actor, FrameState
from stream_hoi.pipeline.stages.marks import rank_marked
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.queries import Query
from stream_hoi.results import (
    MAX_CANDIDATES,
    Action,
    Event,
    FrameResult,
    Interaction,
    Mask,
    Sighting,
)


class PostProcessor:
    """Turns one stream's scores into results. Tracks and open events outlast a change of setup."""

    def __init__(self, source: str, first_id: int = 1) -> None:
        """`first_id` is that of its first event."""
        self.readings: dict[str, Reading] = {}
        """Of the latest frame."""
        self._source = source
        self._setup: StreamSetup | None = None
        self._floor = 0.0
        self._objects: Tracker | None = None
        self._events = EventDetector(first_id)
        self.sightings: dict[Key, Sighting] = {}
        """The last frame's best for each track and query, also below the threshold."""

    def process(self, state: FrameState) -> FrameResult:
        frame, setup = state.frame, state.setup
        result = FrameResult(self._source, frame.index, round(frame.time, 4), *frame.size)
        if state.is_idle and not self.sightings:  # The same detections would give nothing again.
            return replace(result, events=(*self._events.update(result.time, {}, setup.trigger),))
        ended = self._adopt(setup) if setup is not self._setup else []
        seen: dict[Key, Sighting] = {}
        interactions, actions = self._interactions(state, seen), _actions(state, seen)
        self.sightings = seen
        scores = {key: sighting.score for key, sighting in seen.items()}
        result = replace(result, interactions=interactions, actions=actions)
        if state.actor_detections:
            labels = require_actions(setup.engine.manifest.config).labels
            related = relate(state.actor_detections, labels, setup.options.relationships)
            result = replace(result, relationships=tuple(related))
        self.readings = read_scores(state, scores, self._floor)
        events = self._events.update(result.time, scores, setup.trigger)
        return replace(result, events=(*ended, *events))

    def runs(self) -> dict[Key, RunState]:
        """The open events, and what may yet become one."""
        return self._events.runs()

    def close(self) -> tuple[Event, ...]:
        """End all open events."""
        return tuple(self._events.close())

    def _adopt(self, setup: StreamSetup) -> list[Event]:
        self._setup = setup
        self._floor = HOLD * min(map(setup.threshold, setup.interactions), default=0.0)
        return self._events.close(keep={*setup.interactions, *setup.actions})

    def _interactions(
        self, state: FrameState, seen: dict[Key, Sighting]
    ) -> tuple[Interaction, ...]:
        setup, found = state.setup, state.detections
        asked = slice(len(setup.interactions))
        found = found._replace(scores=found.scores[:, asked], objects=found.objects[:, asked])
        ranked = rank_marked(found, state, self._floor)
        person_tracks, object_tracks = self._track(state, ranked)
        interactions = []
        for row, score in enumerate(ranked.scores.astype(float).round(4).tolist()):
            query = setup.interactions[ranked.queries[row]]
            person = person_tracks[ranked.people[row]]
            boxes = as_box(ranked.person_boxes[row]), as_box(ranked.object_boxes[row])
            if setup.rule(query).covers(boxes[0], state.frame.size):
                tracks = person, object_tracks[ranked.objects[row]]
                pair = Interaction(query.verb, query.object, score, *boxes, *tracks, query.text)
                seen.setdefault((person, query), pair)
                if score >= setup.threshold(query):
                    interactions.append(pair)
        return tuple(interactions)

    def _track(
        self, state: FrameState, ranked: Candidates
    ) -> tuple[dict[int, int], dict[int, int]]:
        """The track of each person region and each object region that is in use.

        A very low threshold admits regions that are unlikely to be people. They are followed
        with the objects, where they cannot take a real person's track.
        """
        found, people = state.detections, {person.row: person.track for person in state.people}
        unlikely = np.setdiff1d(ranked.people, list(people)).tolist()
        objects, best = np.unique(ranked.objects, return_index=True)
        names = [state.setup.interactions[query].object for query in ranked.queries[best]]
        if self._objects is None:
            self._objects = Tracker(state.trackers.ids)
        tracks = self._objects.update(
            state.frame.time,
            np.concatenate([found.object_boxes[objects], found.person_boxes[unlikely]]),
            names + len(unlikely) * [""],
        )
        people.update(zip(unlikely, tracks[len(names) :], strict=True))
        return people, dict(zip(objects.tolist(), tracks, strict=False))


def _actions(state: FrameState, seen: dict[Key, Sighting]) -> tuple[Action, ...]:
    setup, reported = state.setup, []
    for actor, query, score in _scored_actions(state):
        if setup.rule(query).covers(box := as_box(actor.box), state.frame.size):
            action = Action(query.actor, query.verb, score, box, actor.track, query=query.text)
            seen[actor.track, query] = action
            if score >= setup.threshold(query):
                reported.append((action, actor, query))
    reported.sort(key=lambda each: each[0].score, reverse=True)

    @cache
    def mask(actor: Actor, is_person: bool) -> Mask | None:
        people = state.actions.person_mask if state.actions and is_person else None
        return segment(state.frame.pixels, actor.box, people) if setup.options.masks else None

    return tuple(
        replace(action, mask=mask(actor, query.canonical().actor == "person"))
        for action, actor, query in reported[:MAX_CANDIDATES]
    )


def _scored_actions(state: FrameState) -> Iterator[tuple[Actor, Query, float]]:
    """The verifier's scores, and the action head's."""
    for (actor, query), score in state.action_scores.items():
        yield actor, query, round(score, 4)
    for actor in state.actors:
        for query, classes in state.setup.classes.items():
            is_joined = (actor, query) in state.action_scores
            if classes.kind == actor.kind and state.actor_detections and not is_joined:
                yield actor, query, classes.score(state.actor_detections, actor.row)
