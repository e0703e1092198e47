"""Snapshots and clips, of real video with scripted scores, and then on the toy model."""

import gc
import io
import json
import threading
import weakref
from contextlib import closing
from dataclasses import dataclass, field

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import media
from engines import frame as frame_of
from stream_hoi import Action, Coded, FrameResult, InputError, Query
from stream_hoi.pipeline import recorder as recording
from stream_hoi.pipeline import snapshots
from stream_hoi.pipeline.events import EventDetector
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.recorder import Recorder, Recording
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.queries import parse_queries
from stream_hoi.video.feed import Feed
from stream_hoi.video.source import open_bytes

RUN = Query.parse_action("dog:run")
GOP = media.packets(media.blocks(25))


@dataclass
class Recorded:
    events: list = field(default_factory=list)
    snapshots: list = field(default_factory=list)
    clips: dict = field(default_factory=dict)
    held: int = 0


def record(*tracks, duration=0.3, times=None, live=False, before_finish=None, **settings):
    """Each track has a score for each of `media.blocks`, at 10 a second."""
    count, got = len(tracks[0]), Recorded()
    times = times or [n / 10 for n in range(count)]
    pieces = [Coded("h264", GOP[n % 25], times[n]) for n in range(count)]
    recorder, detector = Recorder("door", Recording(**settings), live), EventDetector()
    for frame in Feed("door", pieces, live=False):
        recorder.add(frame)
        box = (frame.index % 48, 48, 96, 64)
        seen = {
            (n, RUN): Action("dog", "run", scores[frame.index], box, n)
            for n, scores in enumerate(tracks)
            if scores[frame.index]
        }
        scores = {key: each.score for key, each in seen.items()}
        events = detector.update(frame.time, scores, lambda _: (0.5, duration))
        result = FrameResult("door", frame.index, frame.time, 96, 64, events=tuple(events))
        take(got, result, *recorder.record(frame, result, detector.runs(), seen))
        got.held = max(got.held, recorder.buffer.size)
    result = result.closed_with(tuple(detector.close()))
    take(got, result, *recorder.record(frame, result, {}, {}))
    if before_finish:
        before_finish()
    got.clips |= recorder.finish()
    return got


def take(got, result, jpegs, clips):
    assert {e.id for e in result.events if e.type == "start"} <= jpegs.keys()
    got.events += result.events
    got.snapshots += jpegs.items()
    got.clips |= clips


def number(jpeg):
    return round((cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0)[:8].mean() - 20) / 8)


def numbers(clip):
    return [media.number(f) for f in open_bytes("clip", io.BytesIO(clip.video), live=False)]


def test_a_clip_runs_from_before_to_after_with_boxes_on_its_own_clock():
    (clip,) = record([0] * 52 + [0.9] * 8 + [0.3] * 2 + [0] * 60).clips.values()
    assert (clip.start, clip.duration) == (
        pytest.approx(2.2, abs=0.11),
        pytest.approx(6.9, abs=0.2),
    )
    first = round(clip.start * 10)
    assert numbers(clip) == [n % 25 for n in range(first, first + round(clip.duration * 10) + 1)]
    assert [round((each.time + clip.start) * 10) for each in clip.boxes] == list(range(52, 62))
    boxes = json.loads(clip.overlay_json())["boxes"]
    assert (boxes[-1]["score"], boxes[-1]["box"]) == (0.3, [round(13 / 96, 4), 0.75, 1, 1])


def test_overlapping_events_have_their_own_clips_and_the_last_ends_with_the_stream():
    clips = record([0.9] * 10 + [0] * 50, [0] * 35 + [0.9] * 25).clips
    assert [(c.start, c.duration) for c in clips.values()] == [(0, 3.9), (0.5, 5.4)]


def test_a_long_event_has_a_clip_of_its_beginning_however_late_it_is_reported():
    (clip,) = record([0] * 50 + [0.9] * 200, duration=15, longest=8).clips.values()
    assert (clip.start, clip.duration, len(clip.boxes)) == (2, 8, 51)


def test_a_jump_in_time_is_in_no_clip():
    times = [n / 10 + 3600 * (n >= 22) for n in range(44)]
    clips = record([0.9] * 44, times=times).clips
    assert [(c.start, c.duration) for c in clips.values()] == [(0, 2.1), (3602.2, 2.1)]
    assert numbers(clips[2]) == [n % 25 for n in range(22, 44)]


def test_a_clip_ends_early_rather_than_lose_its_beginning_to_a_full_buffer():
    got = record([0] * 40 + [0.9] * 250, buffer_bytes=(capacity := 4 * sum(map(len, GOP))))
    assert got.held <= capacity
    assert got.clips[1].start == 1 and 4 < got.clips[1].duration < 10


def test_an_idle_stream_holds_seconds_and_none_without_clips():
    assert record([0] * 300).held == record([0] * 50).held > 0
    got = record([0.9] * 10, clips=False)
    assert (got.held, got.clips, len(got.snapshots)) == (0, {}, 1)


def test_a_failed_cut_costs_only_that_clip(monkeypatch, caplog):
    def cut(footage, real=recording.cut):
        if footage.start == 0:
            raise OSError("No space left on device")
        return real(footage)

    monkeypatch.setattr(recording, "cut", cut)
    got = record([0.9] * 10 + [0] * 40 + [0.9] * 10)
    assert (len(got.events), list(got.clips)) == (4, [2])
    assert "door: an event has no clip. No space" in caplog.text


def test_a_failure_of_the_buffer_costs_only_the_clips(monkeypatch, caplog):
    monkeypatch.setattr(recording.PacketBuffer, "add", lambda *_: 1 / 0)
    got = record([0.9] * 10)
    assert (len(got.events), len(got.snapshots), got.clips) == (2, 1, {})
    assert caplog.text.count("will have no clips") == 1


def test_a_live_stream_does_not_wait_for_slow_cuts(monkeypatch):
    go, real = threading.Event(), recording.cut
    monkeypatch.setattr(recording, "cut", lambda footage: go.wait(60) and real(footage))
    got = record(([0.9] * 5 + [0] * 20) * 8, live=True, before_finish=go.set)
    assert sorted(got.clips) == list(range(1, 9))


@given(st.lists(st.sampled_from([0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.99]), min_size=1, max_size=25))
def test_the_last_snapshot_is_the_frame_that_gave_the_events_score(scores):
    got = record(scores, clips=False)
    for start in (event for event in got.events if event.type == "start"):
        (end,) = (e for e in got.events if (e.type, e.id) == ("end", start.id))
        shown = [number(jpeg) for id, jpeg in got.snapshots if id == start.id]
        assert (scores[shown[0]], scores[shown[-1]]) == (start.score, end.score)
        assert start.time <= shown[-1] / 10 <= end.time and len(shown) <= 2


def test_a_score_that_keeps_rising_is_encoded_every_ten_seconds():
    assert len(record(np.linspace(0.6, 0.99, 250).tolist(), clips=False).snapshots) == 4


def test_few_frames_are_held_as_pixels(monkeypatch):
    def kept(*parts, real=snapshots.Frame):
        frames.append(weakref.ref(frame := real(*parts)))
        return frame

    frames, best, detector, seen = [], snapshots.BestFrames(), EventDetector(), {}
    monkeypatch.setattr(snapshots, "Frame", kept)
    for n, picture in enumerate(media.blocks(30)):
        seen[n, RUN] = Action("dog", "run", 0.9, (0, 0, 9, 9), n)
        detector.update(n / 10, dict.fromkeys(seen, 0.9), lambda _: (0.5, 60))
        best.update(frame_of(picture), FrameResult("", n, n / 10, 96, 64), detector.runs(), seen)
    gc.collect()
    assert sum(frame() is not None for frame in frames) == 8


def test_a_stream_that_fails_first_gives_each_event_its_snapshot_and_clip(engine):
    def pieces():
        yield from (Coded("h264", p, n / 10) for n, p in enumerate(media.packets(media.scene(12))))
        raise InputError("It broke.")

    options, got = Options(parse_queries([media.PHOTOGRAPHING]), fps=3), Recorded()
    with closing(Scheduler(engine)) as scheduler, pytest.raises(InputError, match="It broke"):
        for each in scheduler.open(Feed("door", pieces(), False), options, recording=Recording()):
            take(got, each.result, each.snapshots, each.clips)
    assert got.clips.keys() == {event.id for event in got.events} != set()
    assert all(len(numbers(c)) == 12 and c.boxes[0].object_box for c in got.clips.values())


def test_a_camera_that_is_lost_gives_its_clips_without_waiting_for_its_return(engine):
    class Camera(Feed):
        def __iter__(self):
            for frame in super().__iter__():
                yield frame
                analysed.acquire()
            yield None
            back.wait()

    analysed, back, got = threading.Semaphore(0), threading.Event(), Recorded()
    pieces = [Coded("h264", p, n / 10) for n, p in enumerate(media.packets(media.scene(6)))]
    options = Options(parse_queries([media.PHOTOGRAPHING]))
    with closing(Scheduler(engine)) as scheduler:
        for each in scheduler.open(Camera("door", pieces, True), options, recording=Recording()):
            take(got, each.result, each.snapshots, each.clips)
            analysed.release()
            if got.clips:
                break
        back.set()
    assert got.clips.keys() == {event.id for event in got.events if event.type == "end"}
