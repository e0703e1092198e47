import numpy as np
import pytest

import media
from stream_hoi import Raw
from stream_hoi.video.feed import Feed
from stream_hoi.video.flow import optical_flow

ROOM = media.photograph((512, 288))
PATCH = np.random.default_rng(0).integers(0, 255, (12, 12, 1), np.uint8).repeat(8, 0).repeat(8, 1)


def flow_of(*pictures, step=0.1):
    pieces = [Raw("rgb24", 512, 288, p.tobytes(), n * step) for n, p in enumerate(pictures)]
    return optical_flow(list(Feed("feed", pieces, False))[-1])


def with_patch(left):
    picture = ROOM.copy()
    picture[96:192, left : left + 96] = PATCH
    return picture


@pytest.mark.parametrize(("pixels", "step"), [(4, 0.04), (8, 0.08)])
def test_flow_is_a_speed_whatever_the_frame_rate(pixels, step):
    x, y, magnitude = (
        np.sinh(flow_of(with_patch(200 - pixels), with_patch(200), step=step)[:, 36, 62]) * 0.05
    )
    assert (x, y, magnitude) == pytest.approx((100 / 512, 0, 100 / 512), abs=0.04)


def test_a_still_image_has_no_motion():
    assert not flow_of(ROOM).any()


def test_a_pan_is_not_motion():
    assert np.median(flow_of(ROOM, np.roll(ROOM, 6, axis=1))[2, :72]) < 0.3
