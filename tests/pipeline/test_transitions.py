"""Changes of posture, on made-up tracks. A look is one of three axes, one for each posture."""

import numpy as np
import pytest

from stream_hoi.model.taught import Entry
from stream_hoi.pipeline.transitions import PostureChange
from stream_hoi.queries import Change

POSTURES = np.eye(3) / 20
BOXES = np.array([[100, 0, 160, 170], [95, 45, 165, 170], [40, 125, 210, 170]], np.float32)
STAND, SIT, LIE = range(3)


def found(moments, fps, on_floor=True, box=None):
    """The changes that pass at some time, for postures at some times with a blend in between."""
    times, postures = zip(*moments, strict=True)
    entries, passed = [], set()
    for time in np.arange(0, times[-1], 1 / fps):
        look = np.array([np.interp(time, times, axis) for axis in np.eye(3)[:, postures]])
        entries.append(Entry(time, look, box(time) if box else look @ BOXES, None, None))
        seen = PostureChange(entries, POSTURES)
        passed |= {each for each in Change if seen.score(each, look[LIE] * on_floor) > 0.5}
    return passed


@pytest.mark.parametrize("fps", [2, 3, 4])
class TestAtAnyRate:
    def test_sitting_down_and_standing_up_are_not_each_other(self, fps):
        assert found([(0, STAND), (1, STAND), (2.5, SIT), (5, SIT)], fps) == {Change.SIT_DOWN}
        assert found([(0, SIT), (1, SIT), (2.5, STAND), (5, STAND)], fps) == {Change.STAND_UP}

    @pytest.mark.parametrize("posture", [STAND, SIT, LIE])
    def test_a_posture_that_is_held_is_no_change(self, fps, posture):
        assert not found([(0, posture), (9, posture)], fps)

    @pytest.mark.parametrize("on_floor", [True, False])
    def test_a_fall_is_found_on_the_floor_and_on_a_bed(self, fps, on_floor):
        assert found([(0, STAND), (1, STAND), (1.7, LIE), (5, LIE)], fps, on_floor) == {Change.FALL}

    def test_going_to_bed_is_no_fall(self, fps):
        moments = [(0, STAND), (1.5, SIT), (3, SIT), (5.5, LIE), (8, LIE)]
        assert found(moments, fps, on_floor=False) == {Change.SIT_DOWN}

    def test_walking_away_is_not_sitting_down(self, fps):
        def further(time):
            return BOXES[STAND] / (1 + time / 3)

        assert not found([(0, STAND), (4, SIT)], fps, box=further)
