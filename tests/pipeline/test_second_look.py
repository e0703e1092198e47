import av
import numpy as np
import pytest

from stream_hoi.engine.graphs import Detections
from stream_hoi.pipeline.stages.second_look import LASTS, SIDE, SecondLooks
from stream_hoi.video.frame import Frame

CANVAS = 768
ASKED = object()
DISTANT, NEAR, OTHER = [900, 300, 1050, 800], [500, 0, 1400, 1080], [200, 300, 350, 800]
CUP = [0.5, 0.5, 0.6, 0.6]


def frame(time, size=(1920, 1080)):
    return Frame(round(30 * time), time, av.VideoFrame(*size, "rgb24"))


def detections(people, thing=(0, 0, 9, 9), score=0.01):
    shape = len(people), 1, 1
    boxes = np.array(people, np.float32), np.array([thing], np.float32)
    return Detections(
        np.full(shape, score), np.zeros(shape, int), np.ones(len(people)), *boxes, None
    )


def step(looks, time, people, thing=CUP, score=0.8):
    """The crop looked at, if any, and the frame's detections. A look finds `thing` in its crop."""
    found = detections(people)
    if crop := looks.due(frame(time), found):
        close = np.array([[0.3, 0.1, 0.7, 1], thing]) * SIDE / CANVAS
        looks.add(time, crop, detections(close[:1], close[1], score), ASKED)
    return crop, looks.merge(frame(time), found, ASKED)


@pytest.mark.parametrize(
    ("person", "size", "due"),
    [
        (DISTANT, (1920, 1080), True),
        (NEAR, (1920, 1080), False),
        ([90, 30, 140, 230], (768, 432), False),
    ],
    ids=["distant", "near", "no more pixels"],
)
def test_a_look_is_taken_only_where_it_shows_more(person, size, due):
    assert bool(SecondLooks(CANVAS).due(frame(0, size), detections([person]))) == due


def test_looks_are_rationed_and_people_take_turns():
    looks = SecondLooks(CANVAS)
    crops = [crop for n in range(60) if (crop := step(looks, n / 30, [DISTANT, OTHER])[0])]
    assert [crop.person.tolist() for crop in crops] == [DISTANT, OTHER] * 2


@pytest.mark.parametrize(("fps", "count"), [(30, 12), (4, 5), (1, 3)])
def test_looks_are_fewer_at_a_low_frame_rate(fps, count):
    looks = SecondLooks(CANVAS)
    assert sum(bool(step(looks, n / fps, [DISTANT])[0]) for n in range(6 * fps)) == count


def test_what_was_found_is_in_frame_pixels_and_moves_with_the_person():
    looks = SecondLooks(CANVAS)
    _, first = step(looks, 0, [DISTANT])
    step(looks, 1.5, [DISTANT])
    _, later = step(looks, 1.6, [np.add(DISTANT, [20, 0, 20, 0])])
    assert first.object_boxes[first.objects.item()] == pytest.approx([975, 435, 1010, 470])
    assert later.object_boxes[later.objects.item()] == pytest.approx([995, 435, 1030, 470])
    assert later.scores.item() == pytest.approx(0.8)
    assert looks.merge(frame(1.6), detections([OTHER]), ASKED).scores.item() == 0.01
    assert looks.merge(frame(LASTS + 1.6), detections([DISTANT]), ASKED).scores.item() == 0.01


def test_one_look_alone_is_not_believed():
    looks = SecondLooks(CANVAS)
    scores = [
        step(looks, 1 + 1.5 * n, [DISTANT], score=s)[1].scores.item()
        for n, s in enumerate([0.8, 0, 0.8, 0.8])
    ]
    assert scores == pytest.approx([0.01, 0.01, 0.01, 0.8])


def test_a_first_frame_s_look_counts_for_that_frame_alone():
    """So a still image gets its benefit, and a video gets no event from it."""
    looks = SecondLooks(CANVAS)
    scores = [step(looks, n / 10, [DISTANT])[1].scores.item() for n in range(4)]
    assert scores == pytest.approx([0.8, 0.01, 0.01, 0.01])


def test_an_object_that_the_crop_cuts_is_ignored():
    assert step(SecondLooks(CANVAS), 0, [DISTANT], thing=[0.8, 0.8, 1, 1])[1].scores.item() == 0.01
