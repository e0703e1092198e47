import pytest

from stream_hoi.cli.zones import zone_corners
from stream_hoi.errors import InputError


@pytest.mark.parametrize("zone", ["0,0 0.3,0.3 1,1", "0.1,0.2 0.7,0.2 0.1,0.9 0.7,0.9"])
def test_a_line_or_a_rectangle_in_reading_order_is_refused(zone):
    with pytest.raises(InputError, match="in order around it"):
        zone_corners(zone, {})


def test_corners_may_go_either_way_round():
    assert zone_corners("0,0 1,0 1,1", {}) == zone_corners("1,1 1,0 0,0", {})[::-1]
