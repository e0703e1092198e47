"""The tracker on simulated scenes, seen by a level camera 3 m up. Lengths are in metres."""

from itertools import count

import numpy as np
import pytest

from stream_hoi.pipeline.tracking import PATIENCE, Tracker

WALK = 1.4
SEEDS = range(1000, 1020)  # The tracker's constants were chosen on seeds below 1000.


def box(x, depth, width=0.5, height=1.7, lift=0.0):
    corners = np.array([x - width / 2, 3 - lift - height, x + width / 2, 3 - lift])
    return 1000 * corners / depth


def visible(own, others):
    """A box is missed when a nearer one, whose foot is lower, covers half of it."""
    for other in others:
        shared = (np.minimum(own[2:], other[2:]) - np.maximum(own[:2], other[:2])).clip(min=0)
        if other[3] > own[3] and shared.prod() > (own[2:] - own[:2]).prod() / 2:
            return False
    return True


def follow(scene, fps, seed, kind="person", noise=0.05):
    """Each subject's ids, frame by frame. A subject gives its box at a time, or None.

    Each edge of a box is off by `noise` times the box's side.
    """
    rng, tracker = np.random.default_rng(seed), Tracker(count(1))
    seconds, subjects = scene(rng)
    ids = [[] for _ in subjects]
    for time in np.arange(rng.random() / fps, seconds, 1 / fps):
        true = {n: at for n, subject in enumerate(subjects) if (at := subject(time)) is not None}
        seen = [n for n in rng.permutation(list(true)) if visible(true[n], true.values())]
        boxes = np.array([true[n] for n in seen]).reshape(-1, 4)
        boxes += noise * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * rng.normal(size=boxes.shape)
        for n, track in zip(seen, tracker.update(time, boxes, len(seen) * [kind]), strict=True):
            ids[n].append(track)
    return ids


def is_wrong_in_any_frame(ids):
    return any(len(set(own)) > 1 for own in ids) or len(set().union(*ids)) < len(ids)


def is_swapped(ids):
    """Someone left with another id than they came with, or an id was made along the way.

    While one person hides another, the one box may get either id.
    """
    return any(own[0] != own[-1] for own in ids) or len(set().union(*ids)) != len(ids)


def failures(scene, fps, seeds=SEEDS, fails=is_wrong_in_any_frame, **settings):
    return np.mean([fails(follow(scene, fps, seed, **settings)) for seed in seeds])


def walker(depth, heading, rng):
    """Passes the middle of the picture after 3 s."""
    height, (across, away) = rng.uniform(1.6, 1.8), (np.cos(heading), np.sin(heading))
    return lambda t: box(WALK * (t - 3) * across, depth + WALK * (t - 3) * away, height=height)


def alone(rng):
    return 6, [walker(rng.uniform(8, 30), rng.uniform(0, 2 * np.pi), rng)]


def opposite(rng):
    depth = rng.uniform(5, 30)
    return 6, [walker(depth, 0, rng), walker(depth + rng.uniform(0.3, 1), np.pi, rng)]


def angled(rng):
    depth, heading = rng.uniform(8, 30), rng.choice([-1, 1]) * np.radians(rng.uniform(45, 135))
    return 6, [walker(depth, 0, rng), walker(depth + rng.uniform(0.3, 1), heading, rng)]


def passes_a_bystander(rng):
    depth = rng.uniform(5, 30)
    place = box(0, depth + rng.choice([-0.6, 0.6]))
    return 6, [walker(depth, 0, rng), lambda t: place]


def stops(rng):
    return 8, [lambda t: box(WALK * (min(t, 3) + max(t - 6, 0)), 10)]


def turns_back(rng):
    return 6, [lambda t: box(WALK * abs(t - 3), 10)]


def sits_down(rng):
    def person(t):
        done = np.clip(t - 3, 0, 1)
        return box(WALK * min(t, 3), 10, 0.5 + 0.3 * done, 1.7 - 0.6 * done)

    return 6, [person]


def falls(rng):
    def person(t):
        angle = np.pi / 2 * np.clip((t - 3) / 0.6, 0, 1)
        width, height = np.maximum(1.7 * np.array([np.sin(angle), np.cos(angle)]), 0.5)
        return box(WALK * min(t, 3) + width / 2, 10, width, height)

    return 6, [person]


def is_half_hidden_at_times(rng):
    def person(t):
        hidden = 0.8 * (rng.random() < 0.2)
        return box(0.3 * t, 10, height=1.7 - hidden, lift=hidden)

    return 6, [person]


def leaves_as_another_comes(rng):
    """The newcomer appears 4 to 8 m behind where the first was last."""
    arrival, x = 3 + rng.uniform(0, 1.5), -rng.uniform(4, 8)
    return 6, [
        lambda t: box(WALK * (t - 3), 10) if t < 3 else None,
        lambda t: box(x, 10) if t > arrival else None,
    ]


def leaves_beside_a_neighbour(rng):
    """The neighbour stands where the first was heading, and is missed just after."""
    return 6, [
        lambda t: box(WALK * (t - 3), 10) if t < 3 else None,
        lambda t: None if 3 < t < 3.5 else box(0.7, 10),
    ]


def throw(rng):
    """A ball is held for a second, and flies for 0.8 s."""
    speed = rng.uniform(4, 9)

    def ball(t):
        flown = max(t - 1, 0)
        return box(speed * flown, 10, 0.22, 0.22, lift=1.5 + 4 * flown - 4.9 * flown**2)

    return 1.8, [ball]


@pytest.mark.parametrize("fps", [2, 4, 25])
@pytest.mark.parametrize("scene", [opposite, angled, passes_a_bystander])
def test_people_who_cross_keep_their_ids(scene, fps):
    assert failures(scene, fps, fails=is_swapped) <= 0.1


@pytest.mark.parametrize("fps", [1, 2, 4, 25])
@pytest.mark.parametrize(
    "scene", [alone, stops, turns_back, sits_down, falls, is_half_hidden_at_times]
)
def test_one_person_has_one_id(scene, fps):
    assert failures(scene, fps, SEEDS[:5]) == 0


@pytest.mark.parametrize("fps", [1, 2, 4, 25])
@pytest.mark.parametrize("scene", [leaves_as_another_comes, leaves_beside_a_neighbour])
def test_the_id_of_someone_who_left_is_not_handed_on(scene, fps):
    assert failures(scene, fps) <= 0.2


@pytest.mark.parametrize("fps", [10, 25])
def test_a_thrown_ball_has_one_id(fps):
    assert failures(throw, fps, kind="ball") == 0


def at(*lefts):
    return np.array([[left, 0, left + 50, 100] for left in lefts], float).reshape(-1, 4)


def test_tracks_follow_boxes_whatever_their_order():
    tracker = Tracker(count(1))
    assert tracker.update(0, at(0, 200), ["person"] * 2) == [1, 2]
    assert tracker.update(0.1, at(190, 500, 10), ["person"] * 3) == [2, 3, 1]


def test_a_track_expires_by_seconds_not_frames():
    tracker = Tracker(count(1))
    tracker.update(0, at(0), ["person"])
    for frame in range(500):
        tracker.update(frame / 1000, at(), [])
    assert tracker.update(1, at(0), ["person"]) == [1]
    assert tracker.update(1.1 + PATIENCE, at(0), ["person"]) == [2]


def test_a_ball_may_jump_clear_of_its_box_but_not_become_a_cup():
    tracker = Tracker(count(1))
    tracker.update(0, at(0), ["ball"])
    assert tracker.update(0.1, at(0, 70), ["cup", "ball"]) == [2, 1]


@pytest.mark.parametrize("step", [0.1, 1])
@pytest.mark.parametrize("kind", ["person", "cup"])
def test_what_stands_still_keeps_its_track_while_others_come_and_go(kind, step):
    tracker = Tracker(count(1))
    assert tracker.update(0, at(100, 40), 2 * [kind]) == [1, 2]
    assert tracker.update(step, at(100, 160), 2 * [kind])[0] == 1


@pytest.mark.filterwarnings("error")
def test_empty_boxes_and_times_that_repeat_or_go_back_are_followed():
    tracker, boxes = Tracker(count(1)), np.array([[5, 5, 5, 5], [0, 0, 50, 100]], np.float32)
    for time in (1, 1, 0.5, 2):
        assert tracker.update(time, boxes, 2 * ["person"]) == [1, 2]
