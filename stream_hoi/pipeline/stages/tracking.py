"""The stage that gives each person and each other actor a track. It runs no graph."""

from collections.abc import Sequence

import numpy as np

from stream_hoi.pipeline.actors import select_actors
from stream_hoi.pipeline.candidates import LIKELY, likely_people
from stream_hoi.pipeline.events import HOLD
from stream_hoi.pipeline.stages.base import Actor, FrameState, Stage


class TrackingStage(Stage):
    """Follows everyone who is likely to be there, so that what they do next has the same track."""

    def requests(self, state: FrameState) -> Sequence:
        if state.is_idle:
            return []
        found, setup, time = state.detections, state.setup, state.frame.time
        rows = likely_people(found.people, found.person_boxes)
        tracks = state.trackers.people.update(
            time, found.person_boxes[rows], len(rows) * ["person"]
        )
        state.people = [
            Actor(None, row, found.person_boxes[row], float(found.people[row]), track)
            for row, track in zip(rows.tolist(), tracks, strict=True)
        ]
        if state.actions and (config := self.manifest.config.actions):
            seen = state.actor_detections = select_actors(state.actions, state.frame.size)
            floor = min([LIKELY, *(HOLD * setup.threshold(query) for query in setup.actions)])
            wanted = np.isin(seen.kinds, [k for k in setup.actions.values() if k is not None])
            is_likely = seen.scores >= floor
            if state.frame.index == 0:  # It may be a still image, in which the best has to do.
                is_likely[np.unique(seen.kinds, return_index=True)[1]] = True
            rows = np.flatnonzero(wanted & is_likely)
            names = [config.labels.objects[kind] for kind in seen.kinds[rows]]
            tracks = state.trackers.actors.update(time, seen.boxes[rows], names)
            state.actors = [
                Actor(int(seen.kinds[row]), row, seen.boxes[row], float(seen.scores[row]), track)
                for row, track in zip(rows.tolist(), tracks, strict=True)
            ]
        return []
