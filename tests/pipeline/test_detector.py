"""The Python API, on the default model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import media
from stream_hoi import InputError
from stream_hoi.boxes import pairwise_iou

QUERY = media.PHOTOGRAPHING
ROOM = media.photograph()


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


def test_streams_at_once_get_what_each_gets_alone(toy_detector, clip):
    def run(queries):
        return list(toy_detector.detect(clip, queries, fps=3, threshold=0))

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


@pytest.mark.parametrize(
    ("source", "settings", "complaint"),
    [
        (ROOM.astype(float), {}, "uint8"),
        (ROOM, {"fps": 0}, "above 0"),
        (ROOM, {"threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(toy_detector, source, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        list(toy_detector.detect(source, **settings))
