from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi.video.timeline import RateLimit, Timeline

WRAP = 2**33 / 90_000


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([7.0, 7.1, 7.2], [0, 0.1, 0.2]),
        ([None, None, 5.0, 5.2], [0, 0.04, 0.08, 0.28]),
        ([3.0, 3.1, 0.0, 0.1], [0, 0.1, 0.2, 0.3]),
        ([WRAP - 0.2, WRAP - 0.1, 0.0, 0.1], [0, 0.1, 0.2, 0.3]),
        ([0.0, 0.1, 60.1, 60.2], [0, 0.1, 60.1, 60.2]),
    ],
    ids=["offset", "missing", "restart", "wrap", "jump"],
)
def test_places_stamps(stamps, times):
    assert list(map(Timeline().place, stamps)) == pytest.approx(times)


@given(st.lists(st.none() | st.floats(-1e6, 1e6) | st.sampled_from([float("nan"), float("inf")])))
def test_time_never_goes_back(stamps):
    assert all(a <= b for a, b in pairwise(map(Timeline().place, stamps)))


@pytest.mark.parametrize(
    ("fps", "admitted"),
    [(None, 90), (10, 30), (4, 12), (0.5, 2), (100, 90), (1e308, 90), (5e-324, 1)],
)
def test_a_rate_limit_thins_30_frames_a_second(fps, admitted):
    assert sum(map(RateLimit(fps).admits, (round(n / 30, 3) for n in range(90)))) == admitted
