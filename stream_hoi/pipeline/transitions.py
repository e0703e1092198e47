"""Changes of posture, which no one picture shows: falling, sitting down and standing up.

They are judged with no training, from how a track's looks and box change over its window.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from stream_hoi.model.taught import SECONDS, Entry
from stream_hoi.model.verifier import SCALE, Floats, fulfilment
from stream_hoi.queries import Change

POSTURES = ("a person standing", "a person sitting", "a person lying down")

# Sitting down lowers the head by about a quarter of the height, in a second or two.
_SEAT_DROP, _SEAT_SECONDS = 0.1, 3.0
_SEAT_SWING, _SEATED = 1.0, 1.0  # Logits of sitting over standing: its change, and its level.

# A fall is over in about a second, where going to bed takes several.
_FALL_DROP, _FALL_SECONDS, _DOWN_SECONDS = 0.35, 1.2, 2.2


class PostureChange:
    """One track's postures and heights over its window. Each answer is a margin, in logits."""

    def __init__(self, entries: Sequence[Entry], postures: Floats) -> None:
        """`postures` are the embeddings of POSTURES."""
        kept = [entry for entry in entries if entries[-1].time - entry.time <= SECONDS]
        times, boxes = np.array([e.time for e in kept]), np.array([e.box for e in kept])
        looks = np.array([entry.embedding for entry in kept])
        self._standing, self._sitting, self._lying = SCALE * np.einsum("pw,kw->pk", postures, looks)

        # For each earlier look and each later one: [K, K].
        self._elapsed = times - times[:, None]
        self._is_next = np.eye(len(kept), k=1, dtype=bool)
        sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1).clip(min=1)
        head, feet = ((y - y[:, None]) / np.maximum.outer(sides, sides) for y in boxes.T[1::2])
        self._head_drop = head
        self._shrinking = np.minimum(head, head - feet)  # Not so of one who walks to or from us.
        self._growing = np.minimum(-head, feet - head)

    def score(self, change: Change, of_pictures: float) -> float:
        """A change's score, given what its phrase scores on the latest looks alone."""
        if change is Change.FALL:
            is_down = float(fulfilment(np.array(self.came_down())))
            return max(of_pictures * is_down, expit(2 * self.dropped()))
        return expit(2 * (self.sat_down() if change is Change.SIT_DOWN else self.stood_up()))

    def sat_down(self) -> float:
        """The box has shrunk from above, and they now look seated."""
        seated = self._sitting - np.maximum(self._standing, self._lying)
        margins = np.minimum(_height(self._shrinking), seated - seated[:, None] - _SEAT_SWING)
        return min(self._until_now(margins), seated[-1] - _SEATED)

    def stood_up(self) -> float:
        """The same backwards, from sitting or from lying."""
        seated = np.maximum(self._sitting, self._lying) - self._standing
        margins = np.minimum(_height(self._growing), seated[:, None] - seated - _SEAT_SWING)
        return self._until_now(np.minimum(margins, seated[:, None] - _SEATED))

    def came_down(self) -> float:
        """From upright to lying, or with the head far lower, in little time."""
        upright = np.maximum(self._standing, self._sitting) - self._lying
        is_lower = np.maximum(-upright, 10 * (self._head_drop - _FALL_DROP))
        return self._best(np.minimum(upright[:, None], is_lower), _DOWN_SECONDS)

    def dropped(self) -> float:
        """As `came_down`, but too fast to have been meant, and lying now."""
        upright = np.maximum(self._standing, self._sitting) - self._lying
        drop = np.minimum(upright[:, None], 10 * (self._head_drop - _FALL_DROP))
        is_fast = (self._elapsed > 0) & (self._elapsed <= _FALL_SECONDS)
        return min(drop.max(where=is_fast, initial=-np.inf), -upright[-2:].mean())

    def _until_now(self, margins: Floats) -> float:
        """The best of the pairs that end with the latest look."""
        is_recent = (self._elapsed > 0) & (self._elapsed <= _SEAT_SECONDS)
        return float(margins[:, -1].max(where=is_recent[:, -1], initial=-np.inf))

    def _best(self, margins: Floats, seconds: float) -> float:
        """Of the pairs within that time. In a crowd, a track's next look may come later."""
        is_near = (self._elapsed > 0) & (self._elapsed <= seconds) | self._is_next
        return float(margins.max(where=is_near, initial=-np.inf))


def _height(change: Floats) -> Floats:
    """From a share of the box's long side to a margin."""
    return 20 * (change - _SEAT_DROP)
