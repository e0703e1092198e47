import pytest

import media
from engines import frame
from stream_hoi.model.backbones.spec import OWLVIT
from stream_hoi.model.patches import Patches


@pytest.mark.parametrize(
    ("size", "rows", "columns"),
    [((1280, 720), 14, 24), ((640, 480), 18, 24), ((321, 1294), 24, 6), ((900, 3), 4, 24)],
)
def test_a_frame_covers_only_the_patches_it_needs(size, rows, columns):
    patches = Patches.of(frame(media.photograph(size)).scaled(OWLVIT.canvas), OWLVIT)
    assert patches.positions.tolist() == [24 * r + c for r in range(rows) for c in range(columns)]
    assert patches.pixels.shape == (rows * columns, 32 * 32 * 3)
