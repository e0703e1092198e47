from itertools import count

import numpy as np

from stream_hoi.pipeline.tracking import PATIENCE, Tracker


def at(*lefts):
    return np.array([[left, 0, left + 50, 100] for left in lefts], float).reshape(-1, 4)


def test_tracks_follow_boxes_whatever_their_order():
    tracker = Tracker(count(1), least_overlap=0)
    assert tracker.update(0, at(0, 200), ["person"] * 2) == [1, 2]
    assert tracker.update(0.1, at(190, 500, 10), ["person"] * 3) == [2, 3, 1]


def test_a_track_expires_by_seconds_not_frames():
    tracker = Tracker(count(1), least_overlap=0)
    tracker.update(0, at(0), ["person"])
    for frame in range(500):
        tracker.update(frame / 1000, at(), [])
    assert tracker.update(1, at(0), ["person"]) == [1]
    assert tracker.update(1.1 + PATIENCE, at(0), ["person"]) == [2]


def test_a_ball_may_jump_clear_of_its_box_but_not_become_a_cup():
    tracker = Tracker(count(1), least_overlap=-0.6)
    tracker.update(0, at(0), ["ball"])
    assert tracker.update(0.1, at(0, 70), ["cup", "ball"]) == [2, 1]


def test_who_stands_still_keeps_their_track_while_others_come_and_go():
    tracker, still = Tracker(count(1), least_overlap=0.0), [100, 0, 200, 100]
    first = tracker.update(0.0, np.array([still, [40, 0, 140, 100]]), 2 * ["person"])
    second = tracker.update(0.1, np.array([still, [160, 0, 260, 100]]), 2 * ["person"])
    assert (first, second) == ([1, 2], [1, 3])
