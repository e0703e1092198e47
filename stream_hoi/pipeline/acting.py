"""What one stream remembers about the actors that it was asked for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stream_hoi.boxes import as_box
from stream_hoi.card import Card
from stream_hoi.engine.records import Actors
from stream_hoi.errors import InputError
from stream_hoi.pipeline.actors import relate, require_actions, resolve, sight
from stream_hoi.pipeline.events import EventDetector
from stream_hoi.pipeline.masks import segment
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.tracking import Tracker
from stream_hoi.results import MAX_CANDIDATES, Action, FrameResult
from stream_hoi.video.frame import Frame

_LIKELY_ACTOR = 0.3  # Followed even while doing nothing that was asked for.


class ActionReader:
    def __init__(
        self, card: Card, options: Options, tracks: Iterator[int], event_ids: Iterator[int]
    ) -> None:
        head = require_actions(card)
        if options.relationships and not head.labels.predicates:
            raise InputError("This model's action head was not trained on relationships.")
        self._labels, self._options = head.labels, options
        self._asked = {query: resolve(query, head) for query in options.actions}
        self._tracker = Tracker(tracks, least_overlap=-0.2)
        self._threshold = head.threshold if options.threshold is None else options.threshold
        self.events = EventDetector(self._threshold or head.threshold, event_ids)

    def read(self, frame: Frame, actors: Actors, result: FrameResult) -> FrameResult:
        """Add the frame's actions, relationships and their events to its result."""
        found = sight(actors, frame.size)
        wanted = np.isin(found.kinds, [kind for kind, _ in self._asked.values()])
        rows = np.flatnonzero(wanted & (found.scores >= min(_LIKELY_ACTOR, self._threshold / 2)))
        names = [self._labels.objects[kind] for kind in found.kinds[rows]]
        tracks = self._tracker.update(frame.time, found.boxes[rows], names)
        table = found.pair_scores.astype(float).round(4)
        scored = [
            (table[row, action].item(), row, track, query)
            for row, track in zip(rows.tolist(), tracks, strict=True)
            for query, (kind, action) in self._asked.items()
            if kind == found.kinds[row]
        ]
        best = sorted((each for each in scored if each[0] >= self._threshold), reverse=True)[
            :MAX_CANDIDATES
        ]

        masks = {}
        if self._options.masks and best:
            picture, is_person = (
                frame.rgb(),
                dict(zip(rows.tolist(), (n == "person" for n in names), strict=True)),
            )
            for row in {row for _, row, _, _ in best}:
                masks[row] = segment(
                    picture, found.boxes[row], actors.person_mask if is_person[row] else None
                )
        actions = (
            Action(
                query.actor, query.action, score, as_box(found.boxes[row]), track, masks.get(row)
            )
            for score, row, track, query in best
        )
        count = self._options.relationships
        events = self.events.update(
            result.time, {(track, query): s for s, _, track, query in scored}
        )
        return replace(
            result,
            actions=tuple(actions),
            relationships=tuple(relate(found, self._labels, count) if count else ()),
            events=(*result.events, *events),
        )
