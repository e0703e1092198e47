from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi import Query
from stream_hoi.pipeline.events import EventDetector

READ, SIT = Query("read", "book"), Query("sit on", "bed")


class Detector(EventDetector):
    def __init__(self, threshold, duration=0.4):
        super().__init__()
        self.update = partial(self.update, trigger=lambda _: (threshold, duration))


def events_of(scores, fps=10, duration=0.4):
    detector = Detector(0.5, duration)
    events = [e for n, s in enumerate(scores) for e in detector.update(n / fps, {(1, READ): s})]
    return [(event.type, round(event.time, 2)) for event in events + detector.close()]


def test_a_flicker_starts_nothing():
    assert events_of([0, 0.9, 0.9, 0, 0, 0, 0, 0, 0.9, 0]) == []


def test_a_noisy_score_counts_by_its_mean():
    assert events_of([0.9, 0.3] * 4) == [("start", 0), ("end", 0.7)]
    assert events_of([0.6, 0.3] * 20) == []


def test_a_dip_does_not_spoil_a_stretch_whose_mean_is_high_enough():
    assert events_of([0.6, 0.3, 0.3, 0.8, 0.8]) == [("start", 0), ("end", 0.4)]


def test_an_earlier_spike_is_no_part_of_an_event():
    detector, scores = Detector(0.5), [1.0] + [0.3] * 20 + [0.6] * 5
    (start,) = [e for n, s in enumerate(scores) for e in detector.update(n / 10, {(1, READ): s})]
    assert (start.time, start.score) == (2.1, 0.6)


@given(st.lists(st.integers(4, 16).map(lambda n: n / 16), max_size=30))
def test_there_is_an_event_if_any_stretch_is_long_and_high_enough(scores):
    high = [n for n, score in enumerate(scores) if score >= 0.5]
    stretches = [scores[a : b + 1] for a in high for b in high if b - a >= 4]
    assert bool(events_of(scores)) == any(sum(each) >= 0.5 * len(each) for each in stretches)


def test_leaving_out_low_scores_changes_nothing():
    assert events_of([1, 0.9, 0.2, 0.2, 0.6]) == events_of([1, 0.9, 0, 0, 0.6]) != []


def test_a_score_between_the_two_levels_holds_an_event_but_starts_none():
    assert events_of([0.4] * 30) == []
    assert events_of([0.9] * 10 + [0.4] * 30 + [0] * 20) == [("start", 0), ("end", 3.9)]


def test_an_event_waits_for_its_minimum_duration():
    assert events_of([0.9] * 25, duration=3) == []
    assert events_of([0.9] * 35, duration=3) == [("start", 0), ("end", 3.4)]


def test_a_short_dip_is_one_event_and_a_long_one_is_two():
    assert len(events_of([0.9] * 10 + [0] * 10 + [0.9] * 10)) == 2
    assert len(events_of([0.9] * 10 + [0] * 20 + [0.9] * 10)) == 4


@pytest.mark.parametrize("fps", [0.5, 2, 30])
def test_the_frame_rate_does_not_change_an_event(fps):
    scores = [0.9 * (2 <= n / fps <= 8) for n in range(round(14 * fps))]
    assert events_of(scores, fps) == [("start", 2), ("end", 8)]


def test_a_jump_in_time_does_not_count_as_duration():
    detector = Detector(0.5)
    times = [n / 10 for n in range(10)] + [61.0]
    _, end = [event for time in times for event in detector.update(time, {(1, READ): 0.9})]
    assert (end.type, end.time) == ("end", 0.9)


def test_closing_spares_the_queries_to_keep():
    detector = Detector(0.5)
    for time in (0, 1):
        detector.update(time, {(1, READ): 0.9, (1, SIT): 0.9})
    assert [event.verb for event in detector.close(keep={SIT})] == ["read"]


keys = st.tuples(st.integers(1, 2), st.sampled_from([READ, SIT]))


@given(st.lists(st.tuples(st.floats(0.01, 2), st.dictionaries(keys, st.floats(0, 1))), max_size=60))
def test_every_start_has_one_later_end(frames):
    detector, time, events = Detector(0.3), 0.0, []
    for step, scores in frames:
        events += detector.update(time := time + step, scores)
    events += detector.close()
    for number in {event.id for event in events}:
        start, end = (event for event in events if event.id == number)
        assert (start.type, end.type) == ("start", "end")
        assert (start.verb, start.track) == (end.verb, end.track)
        assert start.time < end.time <= time
