"""Whom the closer look goes to, and when. The answers are made up."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import media
from engines import frame
from stream_hoi.engine.manifest import CPU, Manifest
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.stages.base import Actor, FrameState
from stream_hoi.pipeline.stages.looks import BURST, INTERVAL, KEPT, LASTS, RATE, RENEWAL, LookStage

MANIFEST = Manifest(config=ModelConfig.of(DEFAULT_MODEL), profile=CPU, entry_width=1)
ROOM = media.photograph((320, 180))


def looks(pictures, people, fps, exact=False, close_ups=False, is_behind=False):
    """For each track the times of its looks, and the last frame's state."""
    stage, times = LookStage(MANIFEST), {track: [] for track in range(people)}
    setup = SimpleNamespace(
        scorer=SimpleNamespace(wants_close_ups=close_ups),
        interactions=True,
        actions={},
        classes={},
        options=Options(exact=exact),
    )
    for index, picture in enumerate(pictures):
        state = FrameState(frame(picture, index, index / fps), setup, None, is_behind)
        boxes = (np.array([20 * n, 10, 20 * n + 60, 170], np.float32) for n in times)
        state.people = [Actor(None, n, box, 0.9, n) for n, box in enumerate(boxes)]
        if crops := stage.requests(state):
            stage.receive(state, [np.zeros(1)] * len(crops))
        for track, kept in state.looks.items():
            times[track] += [kept[-1].time] * (kept[-1].time == state.frame.time)
    return times, state


def flickering(count):
    return (np.roll(ROOM, 7 * index, axis=1) for index in range(count))


def test_a_still_image_gets_a_look_at_everyone():
    assert looks([ROOM], 8, 1)[0] == {track: [0] for track in range(8)}


@pytest.mark.parametrize("fps", [2, 5, 25])
def test_a_crowd_shares_the_stream_s_ration_fairly(fps):
    times, state = looks(flickering(10 * fps + 1), 6, fps)
    counts = [len(each) - 1 for each in times.values()]
    assert 10 * RATE - 1 <= sum(counts) <= 10 * RATE + BURST
    assert max(counts) - min(counts) <= 1
    assert {len(kept) for kept in state.looks.values()} == {KEPT}


def test_everyone_in_a_large_crowd_keeps_two_looks():
    _, state = looks(flickering(41), 12, 4)
    assert [len(kept) for kept in state.looks.values()] == [KEPT] * 12


def test_a_stream_that_is_behind_takes_one_look_a_frame_and_everyone_has_a_turn():
    times, _ = looks(flickering(7), 3, 1, is_behind=True)
    assert sorted(time for each in times.values() for time in each[1:]) == [1, 2, 3, 4, 5, 6]
    assert min(map(len, times.values())) > 1


def test_one_person_is_not_looked_at_in_every_frame():
    (times,) = looks(flickering(50), 1, 25)[0].values()
    assert min(later - earlier for earlier, later in pairwise(times)) >= INTERVAL


def test_someone_who_keeps_still_is_confirmed_once_and_then_seldom_unless_exact():
    noise = np.random.default_rng(0).normal(0, 6, (21, *ROOM.shape))
    night = (ROOM / 2 + 40 + noise).astype(np.uint8)
    assert looks(night, 1, 4)[0] == {0: [0, 0.25, 0.25 + RENEWAL]}
    assert len(looks(night, 1, 4, exact=True)[0][0]) > 12


def test_a_hand_that_moves_brings_a_look():
    moved = ROOM.copy()
    moved[60:74, 40:54] = 255 - moved[60:74, 40:54]
    assert looks([ROOM] * 4 + [moved], 1, 4)[0] == {0: [0, 0.25, 1]}


def test_close_ups_take_nothing_from_the_ration():
    (plain, without), (times, state) = (looks(flickering(9), 3, 2, close_ups=c) for c in (0, 1))
    assert times == plain
    assert all(look.close_up is not None for kept in state.looks.values() for look in kept)
    assert all(look.close_up is None for kept in without.looks.values() for look in kept)


def test_old_looks_are_forgotten():
    _, state = looks([ROOM, ROOM], 1, 1 / (LASTS + 1))
    assert [look.time for look in state.looks[0]] == [LASTS + 1]
