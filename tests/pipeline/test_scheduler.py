"""The scheduler's account of the engine's health. The engine is a stand-in that finds nobody."""

import threading
import time

import numpy as np
import pytest

from stream_hoi import EngineError
from stream_hoi.engine.manifest import TENSORRT, Manifest
from stream_hoi.engine.records import Detections, EncodedQueries
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.pipeline import scheduler as scheduling
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries
from stream_hoi.video.feed import Feed, Raw


class FlakyEngine:
    lanes = 2

    def __init__(self):
        self.manifest = Manifest(
            card=ModelConfig.of(DEFAULT_MODEL), profile=TENSORRT, entry_width=1
        )
        self.fails, self.runs = True, threading.Semaphore(0)

    def encode(self, _):
        return EncodedQueries(parse_queries(["hold:cup"]), np.ones((1, 1)), np.ones((1, 1)))

    def run(self, requests):
        self.runs.release()
        if self.fails:
            raise EngineError("Out of memory.")
        none, box = np.zeros((1, 1, 1), np.float32), np.array([[0, 0, 0.5, 0.5]], np.float32)
        found = Detections(none, none.astype(np.int32), none[0, 0], box, box, none[0, 0])
        return len(requests) * [found]


@pytest.fixture
def failed(monkeypatch):
    """A scheduler whose only stream has ended with its engine's failure."""
    monkeypatch.setattr(scheduling, "_TICK", 0.01)
    scheduler = scheduling.Scheduler(FlakyEngine())
    feed = Feed("pushed", [Raw("gray", 64, 64, bytes(64 * 64))], False)
    with pytest.raises(EngineError, match="Out of memory"):
        list(scheduler.open(feed, Options()))
    yield scheduler
    scheduler.close()


def test_the_problem_stays_while_the_engine_fails(failed):
    for _ in range(10):
        assert failed.engine.runs.acquire(timeout=60)
        assert failed.problem == "Out of memory."


def test_the_problem_clears_without_a_frame_from_anyone(failed):
    failed.engine.fails = False
    deadline = time.monotonic() + 60
    while failed.problem and time.monotonic() < deadline:
        time.sleep(0.01)
    assert failed.problem == ""


def test_another_engine_starts_without_a_problem(failed):
    failed.swap(FlakyEngine())
    assert failed.problem == ""
