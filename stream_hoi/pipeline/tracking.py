"""Gives the boxes of one stream identities that last from frame to frame.

Each track is a constant-velocity Kalman filter on its box's centre, with the time step in seconds.
Lengths are in diagonals of the box, which suits near and far alike and changes little in a fall.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from stream_hoi.boxes import Array

PATIENCE = 2.0
"""Seconds that a track outlives its last box."""

_NOISE = 0.03  # The standard deviation of a box's centre.
_OUTLIER_NOISE = 0.25  # That of a box around a part of its subject, or around more.
_OUTLIER_SHARE = 0.03
_STILL_SHARE = 0.3  # Of tracks whose velocity may be zero, those for which it is.
_GROWTH = 0.15  # The usual change in the logarithm of a box's size, at once and again each second.
_OUTLIER_GROWTH = 0.6
_REAPPEARANCE = 0.03  # The chance that a track which was just missed has a box again,
_MISS_RATE = 1.0  # and the fall in its logarithm for each second of frames without one.


class _Motion(NamedTuple):
    """How one kind of subject moves."""

    speed: float
    """The standard deviation of a velocity that is not known yet."""
    drift: float
    """That of the change in a steady velocity over one second."""
    turn_rate: float
    """Sudden changes of velocity a second."""
    reach: float
    """The furthest that a box may be from where its track was, or was heading."""
    birth: float
    """The density of new subjects. A box that is less likely under every track starts its own."""


_PERSON = _Motion(speed=0.7, drift=0.1, turn_rate=0.2, reach=2.0, birth=5e-4)
_OTHER = _Motion(speed=20.0, drift=8.0, turn_rate=1.0, reach=4.0, birth=1e-6)

_TRACK = np.dtype(
    [
        ("id", np.int64),
        ("kind", object),
        ("motion", float, len(_Motion._fields)),
        ("seen", float),
        ("size", float),
        ("mean", float, (2, 2)),  # Position and velocity, by x and y, when it was last seen.
        ("covariance", float, (2, 2)),  # Of position and velocity. Both axes share it.
    ]
)


class Tracker:
    """Matches boxes to tracks of the same kind, by the assignment that is most likely."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._tracks = np.empty(0, _TRACK)
        self._time = 0.0

    def __len__(self) -> int:
        """The tracks that were alive at the last frame."""
        return len(self._tracks)

    def update(self, time: float, boxes: Array, kinds: Sequence[str]) -> list[int]:
        """Take one frame's boxes [N, 4], and return the id of each."""
        tracks = self._tracks[time - self._tracks["seen"] <= PATIENCE]
        found = _start_tracks(time, boxes, kinds)
        is_new = np.ones(len(found), bool)
        if len(tracks) and len(found):
            prediction = _predict(tracks, time)
            likelihoods = prediction.likelihoods(found)
            birth = _Motion(*tracks["motion"].T).birth
            rows, columns = _assign(likelihoods.sum(axis=0) * self._presence(tracks) / birth)
            found["mean"][rows], found["covariance"][rows] = prediction.correct(
                columns, found["mean"][rows, 0], likelihoods[:, rows, columns]
            )
            found["id"][rows], is_new[rows] = tracks["id"][columns], False
            tracks = np.delete(tracks, columns)
        found["id"][is_new] = [next(self._ids) for _ in range(is_new.sum())]
        self._tracks, self._time = np.concatenate([tracks, found]), time
        return found["id"].tolist()

    def _presence(self, tracks: NDArray) -> Array:
        """The chance [T] that each track has a box. A hidden one should not take its occluder's."""
        missed = self._time - tracks["seen"]
        return np.where(missed > 0, _REAPPEARANCE * np.exp(-_MISS_RATE * missed), 1)


@dataclass(frozen=True)
class _Prediction:
    """Where T tracks may be now, under each of H hypotheses about what they did meanwhile."""

    tracks: NDArray  # [T], as they were last seen
    prior: Array  # [H, T]
    mean: Array  # [H, T, 2, 2]
    covariance: Array  # [H, T, 2, 2]
    variance: Array  # [H, T], of a box's centre about the mean
    growth: Array  # [H, T], the usual change in the logarithm of its size

    def likelihoods(self, found: NDArray) -> Array:
        """The joint density [H, N, T] of each hypothesis and each of N boxes."""
        size, reach = self.tracks["size"], _Motion(*self.tracks["motion"].T).reach
        offsets = (found["mean"][:, :1, axis] - self.mean[:, None, :, 0, axis] for axis in (0, 1))
        squared = sum(offset**2 for offset in offsets) / size**2
        variance = self.variance[:, None] / size**2
        density = np.exp(-squared / (2 * variance)) / (2 * np.pi * variance)
        resemblance = (
            1 + (np.log(found["size"][:, None] / size) / self.growth[:, None]) ** 2
        ) ** -2
        possible = (squared <= reach**2) & (found["kind"][:, None] == self.tracks["kind"])
        return np.where(possible, self.prior[:, None] * density * resemblance, 0)

    def correct(self, tracks: NDArray, centres: Array, likelihoods: Array) -> tuple[Array, Array]:
        """The Kalman update of M tracks, with the hypotheses merged by their likelihoods [H, M]."""
        mean, covariance = self.mean[:, tracks], self.covariance[:, tracks]
        gain = covariance[..., :1] / self.variance[:, tracks, None, None]
        mean = mean + gain * (centres[:, None] - mean[..., :1, :])
        covariance = covariance - gain * covariance[..., :1, :]

        weights = (likelihoods / likelihoods.sum(axis=0))[..., None, None]
        merged = (weights * mean).sum(axis=0)
        spread = (mean - merged) @ (mean - merged).mT / 2
        return merged, (weights * (covariance + spread)).sum(axis=0)


def _start_tracks(time: float, boxes: Array, kinds: Sequence[str]) -> NDArray:
    """The track that each box would start, without an id."""
    tracks = np.zeros(len(boxes), _TRACK)
    if len(boxes):
        size = np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1).clip(min=1e-3)
        tracks["kind"], tracks["seen"], tracks["size"] = kinds, time, size
        tracks["motion"] = [_PERSON if kind == "person" else _OTHER for kind in kinds]
        tracks["mean"][:, 0] = (boxes[:, :2] + boxes[:, 2:]) / 2
        tracks["covariance"][:, 0, 0] = (_NOISE * size) ** 2
        tracks["covariance"][:, 1, 1] = (_Motion(*tracks["motion"].T).speed * size) ** 2
    return tracks


def _predict(tracks: NDArray, time: float) -> _Prediction:
    """A track went on steadily, did so and got an outlying box, stood still, or turned.

    One hypothesis would not do: a filter that is sure enough of its velocity to carry two people
    through a crossing loses one who turns back.
    """
    steady, outlier, still, turned = range(4)
    motion, size = _Motion(*tracks["motion"].T), tracks["size"]
    step = (time - tracks["seen"]).clip(min=0)

    prior = np.empty((4, len(tracks)))
    speed = (tracks["mean"][:, 1] ** 2).sum(axis=1) / tracks["covariance"][:, 1, 1]
    prior[outlier] = _OUTLIER_SHARE
    prior[still] = _STILL_SHARE * np.exp(-speed / 2)
    prior[turned] = (1 - prior[outlier] - prior[still]) * -np.expm1(-motion.turn_rate * step)
    prior[steady] = 1 - prior[outlier:].sum(axis=0)

    mean, covariance = (np.stack(4 * [tracks[field]]) for field in ("mean", "covariance"))
    mean[still:, :, 1] = covariance[still:, :, 1, :] = covariance[still:, :, :, 1] = 0
    covariance[still, :, 1, 1] = (_NOISE * size) ** 2
    covariance[turned, :, 1, 1] = (motion.speed * size) ** 2

    transition = np.eye(2) + step[:, None, None] * np.eye(2, k=1)
    mean, covariance = transition @ mean, transition @ covariance @ transition.mT
    drift = (motion.drift * size) ** 2 * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
    covariance[:still] += drift.T

    noise = np.outer([_NOISE, _OUTLIER_NOISE, _NOISE, _NOISE], size)
    growth = np.outer([_GROWTH, _OUTLIER_GROWTH, _GROWTH, _GROWTH], 1 + step)
    return _Prediction(tracks, prior, mean, covariance, covariance[..., 0, 0] + noise**2, growth)


def _assign(odds: Array) -> tuple[NDArray, NDArray]:
    """The rows and columns of the pairs whose odds have the greatest product."""
    merit = np.log(np.fmax(odds, 1))
    rows, columns = linear_sum_assignment(merit, maximize=True)
    matched = merit[rows, columns] > 0
    return rows[matched], columns[matched]
