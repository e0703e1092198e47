"""Gives the boxes of one stream identities that last from frame to frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from stream_hoi.boxes import Array, pairwise_distance_iou

PATIENCE = 2.0
"""Seconds that a track outlives its last box."""


@dataclass
class _Track:
    id: int
    kind: str
    box: Array
    seen: float


class Tracker:
    """Matches boxes to tracks of the same kind by distance-IoU.

    Lowering `least_overlap` lets a track jump further between frames. Below zero it follows a box
    that no longer overlaps its last place, which a ball needs.
    """

    def __init__(self, ids: Iterator[int], least_overlap: float) -> None:
        self._ids = ids
        self._least = least_overlap
        self._tracks: list[_Track] = []

    def update(self, time: float, boxes: Array, kinds: Sequence[str]) -> list[int]:
        tracks = [track for track in self._tracks if time - track.seen <= PATIENCE]
        matched = self._match(tracks, time, boxes, kinds) if tracks and len(boxes) else {}
        ids = []
        for row, (box, kind) in enumerate(zip(boxes, kinds, strict=True)):
            if (track := matched.get(row)) is None:
                tracks.append(track := _Track(next(self._ids), kind, box, time))
            track.box, track.seen = box, time
            ids.append(track.id)
        self._tracks = tracks
        return ids

    def _match(
        self, tracks: list[_Track], time: float, boxes: Array, kinds: Sequence[str]
    ) -> dict[int, _Track]:
        overlap = pairwise_distance_iou(boxes, np.stack([track.box for track in tracks]))
        possible = (overlap >= self._least) & (np.array(kinds)[:, None] == [t.kind for t in tracks])
        staleness = 0.1 * np.array([time - track.seen for track in tracks])
        # Steep, so that one good match is not given up for two poor ones.
        merit = np.where(possible, np.exp(4 * (overlap - staleness)), 0)
        pairs = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
        return {row: tracks[column] for row, column in pairs if possible[row, column]}
