"""Reads the option --zone."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from stream_hoi.errors import InputError

Corners = Sequence[tuple[float, float]]


def zone_corners(zone: str, zones: Mapping[str, Corners]) -> Corners:
    """Those that were typed, or those of the camera's zone of that name."""
    if zone in zones:
        return zones[zone]
    try:
        points = [point.split(",") for point in re.sub(r"\s*,\s*", ",", zone).split()]
        corners = [(float(x), float(y)) for x, y in points]
    except ValueError:
        named = f", or one of the camera's zones: {', '.join(zones)}" if zones else ""
        raise InputError(
            f"Cannot read the zone {zone!r}. Give corners such as '0,0.5 1,0.5 1,1 0,1'{named}."
        ) from None
    if not all(0 <= value <= 1 for corner in corners for value in corner):
        raise InputError(f"--zone takes fractions of the frame from 0 to 1, not {zone!r}.")
    if len(corners) > 2 and _area(corners) < 1e-9:  # As that of a rectangle in reading order is.
        raise InputError(
            f"The zone {zone!r} is a line, or its sides cross. Give its corners in order around it."
        )
    return corners


def _area(corners: Corners) -> float:
    sides = pairwise([*corners, corners[0]])
    return abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in sides)) / 2
