"""The Python API, on the default model."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import media
from programs import eventually
from stream_hoi import InputError, Raw
from stream_hoi.boxes import pairwise_iou
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.queries import parse_queries
from stream_hoi.video.feed import Feed

QUERY = media.PHOTOGRAPHING
ROOM = media.photograph()


def raw(picture):
    return Raw("rgb24", picture.shape[1], picture.shape[0], picture.tobytes())


def iou(first, second):
    return pairwise_iou(np.array([first]), np.array([second])).item()


def test_finds_the_man_and_his_camera(detector):
    (result,) = detector.detect(ROOM, [QUERY, "ride:horse"], threshold=0.05)
    best = result.interactions[0]
    assert (best.verb, best.object) == ("hold", "camera")
    assert iou(best.person_box, (60, 12, 260, 270)) > 0.5
    assert iou(best.object_box, (228, 52, 280, 88)) > 0.4
    assert all(found.object != "horse" for found in result.interactions)


def test_an_empty_picture_has_nothing_in_it(detector):
    results = detector.detect(media.blocks(10, (480, 270)))
    assert [(result.interactions, result.events) for result in results] == [((), ())] * 10


def test_a_file_gives_every_frame_steady_tracks_and_a_closed_event(detector, clip):
    results = list(detector.detect(clip, QUERY, threshold=0.05))
    assert [result.frame for result in results] == list(range(12))
    assert len({result.interactions[0].person_track for result in results}) == 1
    events = [(event.type, event.time) for result in results for event in result.events]
    assert events == [("start", 0), ("end", 1.1)]


def test_fps_thins_frames_and_threshold_zero_gives_100_candidates(detector, clip):
    results = list(detector.detect(clip, fps=2, threshold=0))
    assert [(r.frame, len(r.interactions)) for r in results] == [(0, 100), (5, 100), (10, 100)]


def test_a_query_scores_the_same_whatever_else_is_asked(detector):
    (alone,) = detector.detect(ROOM, QUERY, threshold=0.05)
    (among,) = detector.detect(ROOM, ["ride:horse", QUERY, "eat:pizza"], threshold=0.05)
    assert alone.interactions[0].score == pytest.approx(among.interactions[0].score, abs=1e-3)


def test_streams_at_once_get_what_each_gets_alone(detector, clip):
    def run(queries):
        return list(detector.detect(clip, queries, fps=3, threshold=0))

    asked = [[QUERY], ["wear:coat", "stand on:grass"], [QUERY]]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, asked)) == list(map(run, asked))


def shifted(pixels):
    return np.roll(ROOM, pixels, axis=1)


def noisy(seed):
    return ROOM * 0.5 + np.random.default_rng(seed).normal(0, 5, ROOM.shape)


@pytest.mark.parametrize(
    "pictures",
    [
        [ROOM] * 2 + [ROOM * 0.6] * 3,
        [ROOM * (1 - step / 100) for step in range(10)],
        [ROOM * 0 + 90] * 2 + [ROOM] * 3,
        [shifted(6 * step) for step in range(6)],
        [noisy(seed) for seed in range(6)],
        [shifted(20 * min(step, 2)) for step in range(8)],
    ],
    ids=["lighting", "drift", "cut", "pan", "noise", "stopping"],
)
def test_reusing_tokens_finds_what_exact_does(detector, pictures):
    frames = [picture.clip(0, 255).astype(np.uint8) for picture in pictures]
    reused, exact = (
        list(detector.detect(frames, QUERY, threshold=0, exact=exact))[len(frames) - 1]
        for exact in (False, True)
    )
    ours, theirs = reused.interactions[0], exact.interactions[0]
    assert ours.score == pytest.approx(theirs.score, abs=0.1)
    assert iou(ours.person_box, theirs.person_box) > 0.8
    assert iou(ours.object_box, theirs.object_box) > 0.5


def test_exact_boxes_do_not_depend_on_earlier_frames(detector):
    frames = list(media.scene(3))
    *_, streamed = detector.detect(frames, QUERY, threshold=0.05, exact=True)
    (alone,) = detector.detect(frames[-1], QUERY, threshold=0.05)
    assert streamed.interactions[0].person_box == alone.interactions[0].person_box


def test_a_live_source_drops_stale_frames_and_says_so(detector):
    def camera():
        for picture in media.blocks(200):
            yield raw(picture)
            time.sleep(0.001)

    results = list(detector.push(camera(), Options(), live=True))
    assert results[-1].frame == 199
    assert results[-1].dropped == 200 - len(results) > 0


def test_a_file_is_read_only_as_fast_as_its_results(detector):
    taken = itertools.count()
    results = detector.detect(ROOM for _ in taken)
    next(results)
    time.sleep(1.5)
    assert next(taken) < 20
    results.close()
    eventually(lambda: all(thread.name != "decode" for thread in threading.enumerate()))


def test_overloaded_streams_get_equal_turns(engine):
    def noting(inputs, count):
        served.append(inputs["patches"].shape[1])
        return engine.runtime(inputs, count)

    served, scheduler = [], Scheduler(replace(engine, runtime=noting, lanes=1))
    for height in (128, 160, 192):  # Each has its own number of patches.
        endless = itertools.repeat(raw(media.photograph((768, height))))
        scheduler.open(Feed("feed", endless, False), Options(exact=True))
    eventually(lambda: len(served) >= 15)
    scheduler.close()
    assert sorted(served[6:15]) == [96] * 3 + [120] * 3 + [144] * 3


def test_streams_are_batched_and_get_their_own_results(engine):
    """Frames of three shapes and two sets of queries, through one padded batch."""
    sizes = []

    def counting(inputs, count):
        sizes.append(len(inputs["patches"]))
        time.sleep(0.3 * (len(sizes) == 1))
        return engine.runtime(inputs, count)

    def best(runner):
        scheduler = Scheduler(runner)
        streams = [
            scheduler.open(
                Feed("feed", map(raw, media.scene(3, size)), False),
                Options(parse_queries(queries), threshold=0),
            )
            for size, queries in [
                ((480, 270), [QUERY]),
                ((400, 300), ["wear:coat", QUERY]),
                ((500, 250), [QUERY]),
            ]
        ]
        found = [list(stream)[2].result.interactions[0] for stream in streams]
        scheduler.close()
        return found

    profile = engine.manifest.profile.model_copy(update={"max_batch": 4})
    manifest = engine.manifest.model_copy(update={"profile": profile})
    for together, alone in zip(
        best(replace(engine, manifest=manifest, runtime=counting, lanes=1)),
        best(engine),
        strict=True,
    ):
        assert together.object == alone.object
        assert together.score == pytest.approx(alone.score, abs=0.08)
        assert iou(together.person_box, alone.person_box) > 0.9
    assert max(sizes) == 3


def test_an_engine_failure_reaches_the_caller(engine):
    def failing(*_):
        raise RuntimeError("out of memory")

    scheduler = Scheduler(replace(engine, runtime=failing))
    with pytest.raises(RuntimeError, match="out of memory"):
        list(scheduler.open(Feed("feed", [raw(ROOM)], False), Options()))
    scheduler.close()


@pytest.mark.parametrize(
    ("source", "settings", "complaint"),
    [
        (ROOM.astype(float), {}, "uint8"),
        (ROOM, {"fps": 0}, "above 0"),
        (ROOM, {"threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(detector, source, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        list(detector.detect(source, **settings))
