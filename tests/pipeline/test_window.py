import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi.model.config import WindowSpec
from stream_hoi.pipeline.window import causal_visibility

SPEC = WindowSpec(entries=4, seconds=2.0)


@given(st.lists(st.floats(0.001, 3), min_size=1, max_size=40))
def test_a_frame_sees_a_bounded_recent_past(steps):
    times = np.cumsum(steps)
    visible = causal_visibility(SPEC, times)
    ages = (times[:, None] - times)[visible > 0]
    assert ((ages > 0) & (ages <= SPEC.seconds)).all()
    assert visible.sum(axis=1).max() <= SPEC.entries


@pytest.mark.parametrize("fps", [2, 4, 10, 30])
def test_it_spans_about_the_same_seconds_at_any_rate(fps):
    times = np.arange(0, 6, 1 / fps)
    oldest = times[causal_visibility(SPEC, times)[-1] > 0].min()
    assert 1.2 <= times[-1] - oldest <= 2
