"""The default model, on real cameras and photographs."""

import json

import pytest

from programs import stream_hoi

pytestmark = pytest.mark.slow

NEVER = ["ride bicycle", "play guitar", "walk dog"]


def started(detector, video, queries, threshold=None):
    results = detector.detect(video, queries, fps=10, threshold=threshold)
    return [event for result in results for event in result.events if event.type == "start"]


@pytest.mark.parametrize(
    ("video", "phrase", "noun"),
    [
        ("../field/streets/train/streets_031.mp4", "person carrying a package", "package"),
        ("read_book_720p.mp4", "person reading a book", "book"),
        ("phone_call.mp4", "person sitting on a bed", "bed"),
        ("drink_1080p.avi", "person drinking from a cup", "cup"),
        ("juggle_720p.mp4", "person playing with a ball", "ball"),
    ],
)
def test_what_happens_starts_an_event_and_what_does_not_starts_none(
    data, detector, video, phrase, noun
):
    """At half the default threshold, since the reader and the drinker score close to that."""
    events = started(detector, data / "cameras" / video, [phrase, *NEVER], 0.25)
    assert {event.object for event in events} == {noun}


def test_phrases_that_never_happen_seldom_start_an_event(data, tmp_path):
    """The first release raised 26 on these clips."""
    how = "--queries", data / "field/absent.txt", "--fps", 2, "--output", tmp_path / "figures.json"
    stream_hoi("evaluate", data / "field/streets/test", *how)
    assert json.loads((tmp_path / "figures.json").read_text())["false events"]["value"] <= 3


def test_one_person_has_one_posture(data, detector):
    phrases = ["person sitting", "person standing", "person lying down", "person falling"]
    results = detector.detect(data / "cameras/phone_call.mp4", phrases, fps=2)
    assert {event.query for result in results for event in result.events} == {"person sitting"}


def test_a_wrong_verb_stays_silent_on_someone_who_rides(data, detector):
    phrases = [f"person {verb} a bike" for verb in ("riding", "washing", "stealing")]
    events = started(detector, data / "field/streets/train/streets_032.mp4", phrases)
    assert {event.verb for event in events} == {"ride"}


def test_nothing_is_found_in_an_empty_room(data, detector):
    results = detector.detect(data / "cameras/room_visitors.mp4", fps=2)
    empty = [next(results) for _ in range(4)]
    assert [result.interactions for result in empty] == [()] * 4


def test_vcoco_map_of_the_int8_engine(data, detector, tmp_path):
    annotations, figures = data / "vcoco/instances_vcoco_test.json", tmp_path / "figures.json"
    stream_hoi("evaluate", annotations, "--output", figures)
    assert json.loads(figures.read_text())["V-COCO mAP"]["value"] >= 47.5  # Within 1 of 48.5.
