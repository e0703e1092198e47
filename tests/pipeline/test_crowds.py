"""More people than one pass of the detector holds, on the default model."""

import numpy as np
import pytest

import media
from engines import frame
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages import looks

ROWS, COLUMNS, SIDE = 3, 6, 128


@pytest.mark.parametrize("exact", [False, True])
def test_everyone_in_a_crowd_is_tracked(detector, exact, monkeypatch):
    monkeypatch.setattr(looks, "_watched", lambda _: [])  # Their looks would take seconds.
    one = media.photograph((227, SIDE))[:, 20 : 20 + SIDE]
    setup = StreamSetup.of(detector.scheduler.engine, Options(exact=exact))
    state = StageChain().analyse(frame(np.tile(one, (ROWS, COLUMNS, 1))), setup)
    tiles = {tuple((each.box[:2] + each.box[2:]) // (2 * SIDE)) for each in state.people}
    assert len(tiles) >= ROWS * COLUMNS - 2
    assert state.detections.objects.max() < len(state.detections.object_boxes)
