"""Turns, batches, back-pressure and failures, on the toy model."""

import itertools
import threading
from contextlib import closing

import numpy as np
import pytest

import media
from engines import raw, watched
from programs import eventually
from stream_hoi import EngineError
from stream_hoi.engine.engine import Engine
from stream_hoi.pipeline import crowds
from stream_hoi.pipeline import scheduler as scheduling
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.pipeline.stream import Stream
from stream_hoi.queries import parse_queries
from stream_hoi.video.feed import Feed

ROOM = media.photograph()


@pytest.fixture(autouse=True)
def _one_pass_a_frame(monkeypatch):
    monkeypatch.setattr(crowds, "is_full", lambda _: False)  # The toy sees people everywhere.


def test_a_live_source_drops_stale_frames_and_says_so(engine):
    def camera():
        yield from map(raw, media.blocks(200))
        sent.set()

    sent = threading.Event()
    with closing(Scheduler(watched(engine, lambda _: sent.wait()))) as scheduler:
        results = [each.result for each in scheduler.open(Feed("live", camera(), True), Options())]
    results = [result for result in results if not result.closing]
    assert results[-1].frame == 199
    assert results[-1].dropped == 200 - len(results) > 0


def test_a_file_is_read_only_as_fast_as_its_results(engine):
    taken = []
    endless = (taken.append(n) or raw(ROOM) for n in itertools.count())
    with closing(Scheduler(engine)) as scheduler:
        stream = scheduler.open(Feed("file", endless, False), Options())
        for read, _ in zip(range(1, 30), stream, strict=False):
            eventually(lambda: stream.has_frame and not stream.ready)  # Its results are full.
            assert len(taken) < read + 15
        stream.abandon()


def test_a_stream_that_was_given_up_does_not_halve_the_next_one_s_cores(engine, monkeypatch):
    def hold(_):
        if not running.is_set():
            running.set()
            finished.wait()

    running, finished, counts = threading.Event(), threading.Event(), []
    monkeypatch.setattr(Engine, "expect_streams", lambda _, count: counts.append(count))
    monkeypatch.setattr(Engine, "lanes", 2)
    with closing(Scheduler(watched(engine, hold))) as scheduler:
        first = scheduler.open(Feed("first", [raw(ROOM)], False), Options())
        running.wait()
        first.abandon()
        list(scheduler.open(Feed("second", [raw(ROOM)], False), Options()))
        finished.set()
    assert counts == [1, 1]


def turns(engine):
    """How many of twelve turns each of three streams gets, while all have a frame waiting."""

    def note(inputs):
        eventually(lambda: len(streams) == 3 and all(stream.has_frame for stream in streams))
        served.append(inputs["patches"].shape[1])

    served, streams = [], []
    with closing(Scheduler(watched(engine, note))) as scheduler:
        for height in (128, 160, 192):  # Each has its own number of patches.
            endless = itertools.repeat(raw(media.photograph((768, height))))
            streams.append(scheduler.open(Feed(str(height), endless, False), Options(exact=True)))
        eventually(lambda: len(served) >= 15)
    return [served[3:15].count(patches) for patches in (96, 120, 144)]


def test_overloaded_streams_with_people_get_equal_turns(engine, monkeypatch):
    monkeypatch.setattr(Stream, "has_people", True)
    assert turns(engine) == [4, 4, 4]


def test_under_overload_a_stream_with_people_gets_more_turns_and_none_starves(engine, monkeypatch):
    monkeypatch.setattr(Stream, "has_people", property(lambda s: s.source.name == "128"))
    with_people, *empty = turns(engine)
    assert with_people > max(empty) >= min(empty) > 0


def test_under_overload_idle_streams_go_first_and_starve_nobody(engine, monkeypatch):
    monkeypatch.setattr(Stream, "has_people", property(lambda s: s.source.name != "128"))
    monkeypatch.setattr(Stream, "is_idle", property(lambda _: True, lambda *_: None), raising=False)
    idle, *with_people = turns(engine)
    assert idle > max(with_people) >= min(with_people) > 0


def test_live_streams_with_people_leave_a_lane_to_the_others(engine, monkeypatch):
    def hold(inputs):
        served.append(inputs["patches"].shape[1])
        if served[-1] != 144:
            release.wait(60)

    def feed(height, live):
        return Feed(str(height), [raw(media.photograph((768, height)))], live)

    served, release, two_lanes = [], threading.Event(), watched(engine, hold)
    monkeypatch.setattr(Engine, "lanes", 2)
    monkeypatch.setattr(Engine, "live_concurrency", 1)
    monkeypatch.setattr(Stream, "has_people", True)
    with closing(Scheduler(two_lanes)) as scheduler:
        first = scheduler.open(feed(128, True), Options())
        eventually(lambda: served)
        second = scheduler.open(feed(160, True), Options())
        eventually(lambda: second.has_frame)
        assert list(scheduler.open(feed(192, False), Options()))
        assert served == [96, 144]
        release.set()
        assert all(map(list, (first, second)))


def test_streams_are_batched_and_get_their_own_results(engine):
    """Frames of three shapes and two sets of queries, through one padded batch."""

    def count(inputs):
        if not sizes:
            eventually(lambda: len(streams) == 3 and all(stream.has_frame for stream in streams))
        sizes.append(len(inputs["patches"]))

    def best(runner):
        with closing(Scheduler(runner)) as scheduler:
            streams.clear()
            for size, queries in [
                ((480, 270), ["hold:cup"]),
                ((400, 300), ["wear:coat", "hold:cup"]),
                ((500, 250), ["hold:cup"]),
            ]:
                feed = Feed("feed", map(raw, media.scene(4, size)), False)
                streams.append(scheduler.open(feed, Options(parse_queries(queries), threshold=0)))
            return [list(stream)[2].result.interactions[0] for stream in streams]

    sizes, streams = [], []
    for together, alone in zip(
        best(watched(engine, count, max_batch=4)), best(engine), strict=True
    ):
        assert together.object == alone.object
        assert together.score == pytest.approx(alone.score, abs=0.01)
        np.testing.assert_allclose(together.person_box, alone.person_box, atol=2)
    assert max(sizes) == 3


class Fault:
    def __init__(self):
        self.lasts, self.runs = True, threading.Semaphore(0)

    def __call__(self, _):
        self.runs.release()
        if self.lasts:
            raise EngineError("Out of memory.")


@pytest.fixture
def failed(engine, monkeypatch):
    """A scheduler whose only stream has ended with its engine's failure, and the fault."""
    monkeypatch.setattr(scheduling, "_TICK", 0.01)
    with closing(Scheduler(watched(engine, fault := Fault()))) as scheduler:
        with pytest.raises(EngineError, match="Out of memory"):
            list(scheduler.open(Feed("pushed", [raw(ROOM)], False), Options()))
        yield scheduler, fault


def test_the_problem_stays_while_the_engine_fails(failed):
    scheduler, fault = failed
    for _ in range(10):
        assert fault.runs.acquire(timeout=60)
        assert scheduler.problem == "Out of memory."


def test_the_problem_clears_without_a_frame_from_anyone(failed):
    scheduler, fault = failed
    fault.lasts = False
    eventually(lambda: not scheduler.problem)


def test_another_engine_starts_without_a_problem(failed, engine):
    scheduler, _ = failed
    scheduler.swap(engine)
    assert scheduler.problem == ""
