"""When the detector runs on a camera with nobody in view."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import media
from engines import frame, watched
from stream_hoi.engine.manifest import CPU, Manifest
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.base import FrameState
from stream_hoi.pipeline.stages.gate import HEARTBEAT, GateStage

MANIFEST = Manifest(config=ModelConfig.of(DEFAULT_MODEL), profile=CPU, entry_width=1)
FPS = 5
YARD = np.full((432, 768, 3), 110.0)


def passes(pictures, following=False, **options):
    """The times of the frames that the gate lets through."""
    stage, setup = GateStage(MANIFEST), SimpleNamespace(options=Options(**options))
    trackers, times = SimpleNamespace(is_following=following), []
    for index, picture in enumerate(pictures):
        pixels = picture.clip(0, 255).astype(np.uint8)
        stage.requests(state := FrameState(frame(pixels, index, index / FPS), setup, trackers))
        times += [state.frame.time] * (not state.is_idle)
    return times


def with_figure(picture, contrast, width=8, height=24):
    marked = picture.copy()
    marked[201 : 201 + height, :width] += contrast
    return marked


def rain(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        picture = YARD.copy()
        for top, left in random.integers(0, (400, 768), (60, 2)):
            picture[top : top + 30, left] += 90
        yield picture


def test_a_still_yard_is_checked_only_now_and_then():
    assert passes([YARD] * 105) == [0, HEARTBEAT, 2 * HEARTBEAT]


@pytest.mark.parametrize(("level", "noise"), [(110, 5), (30, 3)], ids=["day", "night"])
def test_sensor_noise_is_not_motion(level, noise):
    random = np.random.default_rng(0)
    assert passes(random.normal(level, noise, YARD.shape) for _ in range(10)) == [0]


@pytest.mark.parametrize(("light", "contrast"), [(1, -16), (0.12, 6)], ids=["day", "night"])
def test_a_faint_distant_figure_is_looked_into_at_once(light, contrast):
    assert passes([light * YARD] * 7 + [with_figure(light * YARD, contrast)]) == [0, 7 / FPS]


def test_someone_who_creeps_in_a_pixel_at_a_time_is_noticed():
    assert passes(with_figure(YARD, -20, width, 80) for width in range(5))[1] <= 3 / FPS


def test_rain_costs_a_third_of_the_passes_and_never_a_second_s_wait():
    times = [time for time in passes(rain(50)) if time >= 2]
    assert len(times) <= 14
    assert max(later - earlier for earlier, later in pairwise([2, *times, 10])) < 1


@pytest.mark.parametrize("why", [{"following": True}, {"exact": True}, {"relationships": 1}])
def test_it_stays_open(why):
    assert len(passes([YARD] * 5, **why)) == 5


def test_an_empty_camera_runs_nothing_until_someone_comes(detector):
    runs, chain = [], StageChain()
    setup = StreamSetup.of(watched(detector.scheduler.engine, runs.append), Options())
    empty = np.full_like(media.photograph(), 110)
    for index in range(20):
        assert not chain.analyse(frame(empty, index, index / FPS), setup).people
    assert len(runs) == 1
    assert chain.analyse(frame(media.photograph(), 20, 20 / FPS), setup).people


def test_new_phrases_are_looked_for_even_in_a_frame_that_the_gate_held_back(detector, monkeypatch):
    def hold_back(_, state):
        state.is_idle = True
        return []

    chain, engine = StageChain(), detector.scheduler.engine
    chain.analyse(frame(np.zeros_like(media.photograph())), StreamSetup.of(engine, Options()))
    monkeypatch.setattr(GateStage, "requests", hold_back)
    assert chain.analyse(frame(media.photograph(), 1, 1), StreamSetup.of(engine, Options())).people
