import itertools
import re
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import media
from stream_hoi import Chunk, Coded, InputError, Raw
from stream_hoi.video.feed import Feed
from stream_hoi.video.hardware import nvdec
from stream_hoi.video.source import open_source
from stream_hoi.video.upload import chunks

CODECS = {"h264": "libx264", "hevc": "libx265", "mjpeg": "mjpeg"}


def numbers(pieces, live=False):
    """Which of `media.blocks` each frame of a feed is."""
    return [media.number(frame) for frame in Feed("feed", pieces, live)]


def cut(data, size):
    return [Chunk(data[first : first + size]) for first in range(0, len(data), size)]


@pytest.mark.parametrize("codec", CODECS)
def test_packets_decode(codec):
    encoded = media.packets(media.blocks(12), CODECS[codec])
    assert numbers(Coded(codec, data) for data in encoded) == list(range(12))


@pytest.mark.skipif(nvdec() is None, reason="No NVIDIA GPU with NVDEC.")
@pytest.mark.parametrize("codec", CODECS)
def test_nvdec_gives_the_same_pictures(codec):
    pieces = [
        Coded(codec, data) for data in media.packets(media.blocks(12, (320, 240)), CODECS[codec])
    ]
    assert numbers(pieces, live=True) == numbers(pieces)


@pytest.mark.parametrize("form", [lambda data: Coded("mjpeg", data), Chunk])
def test_a_live_feed_with_no_times_is_timed_by_arrival(form):
    def slowly():
        for data in media.packets(media.scene(6), "mjpeg"):
            yield form(data)
            time.sleep(0.25)

    assert list(Feed("feed", slowly(), live=True))[-1].time > 0.6  # At 25 a second it is 0.2.


def test_packets_keep_their_times():
    encoded = media.packets(media.blocks(3))
    feed = Feed("feed", map(Coded, ["h264"] * 3, encoded, [50.0, 50.5, 52.0]), False)
    assert [frame.time for frame in feed] == [0, 0.5, 2]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.ts", None)],
)
@pytest.mark.parametrize("size", [7, 1 << 20])
def test_container_bytes_decode_however_they_are_cut(tmp_path, name, options, size):
    video = media.write_video(tmp_path / name, media.blocks(12), options=options)
    assert numbers(cut(video.read_bytes(), size)) == list(range(12))


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_source_that_is_not_a_plain_file_is_sent_with_the_same_frames(tmp_path, name, codec):
    stamps = [0, 1, 2, 5, 6, 7, 8, 20, 21, 22, 24, 25]
    video = media.write_video(tmp_path / name, media.blocks(12), codec, stamps=stamps)
    source = open_source(video)
    source.file = None
    sent = [(frame.time, frame.rgb().sum()) for frame in Feed("feed", chunks(source), False)]
    assert sent == [(frame.time, frame.rgb().sum()) for frame in open_source(video)]


def test_joining_between_keyframes_starts_at_the_next():
    encoded = media.packets(media.blocks(12))
    assert numbers(Coded("h264", data) for data in encoded[2:]) == list(range(5, 12))


def test_raw_h264_in_small_pieces_gives_a_frame_before_the_second_keyframe():
    noise = np.random.default_rng(0).integers(0, 255, (60, 64, 96, 3), np.uint8)
    encoded = media.packets(noise, gop=30)
    pieces = iter(everything := cut(b"".join(encoded), 2048))
    next(iter(Feed("feed", pieces, live=True)))
    assert (len(everything) - len(list(pieces))) * 2048 < sum(map(len, encoded[:30]))


def test_packets_that_never_bring_parameter_sets_end_with_one_error():
    slices = media.packets(media.blocks(5))[1:]
    with pytest.raises(InputError, match="parameter sets"):
        numbers(Coded("h264", data) for data in itertools.cycle(slices))


@pytest.mark.parametrize("codec", ["hevc", "mjpeg"])
def test_a_damaged_packet_is_counted_and_the_stream_goes_on(codec):
    encoded = media.packets(media.blocks(12), CODECS[codec])
    encoded[2] = encoded[2][:6] + b"\xff" * 9
    feed = Feed("feed", [Coded(codec, data) for data in encoded], False)
    assert [media.number(frame) for frame in feed][-7:] == list(range(5, 12))
    assert feed.damaged >= 1


def test_the_size_may_change():
    encoded = media.packets(media.blocks(2)) + media.packets(media.blocks(2, (128, 48)))
    frames = Feed("feed", [Coded("h264", data) for data in encoded], False)
    assert [frame.rgb().shape[:2] for frame in frames] == [(64, 96)] * 2 + [(48, 128)] * 2


@pytest.mark.parametrize(
    ("layout", "data", "colour"),
    [
        ("rgb24", bytes([200, 0, 0] * 16), (200, 0, 0)),
        ("bgr24", bytes([200, 0, 0] * 16), (0, 0, 200)),
        ("gray", bytes([90] * 16), (90, 90, 90)),
        ("yuv420p", bytes([81] * 16 + [90] * 4 + [240] * 4), (255, 0, 0)),
        ("nv12", bytes([81] * 16 + [90, 240] * 4), (255, 0, 0)),
    ],
)
def test_raw_frames_decode(layout, data, colour):
    (frame,) = Feed("feed", [Raw(layout, 4, 4, data)], False)
    assert frame.rgb()[1, 1].tolist() == pytest.approx(colour, abs=3)


@pytest.mark.parametrize(
    ("pieces", "complaint"),
    [
        ([], "before any video"),
        ([Raw("rgb24", 4, 4, b"short")], "Got 5 bytes for a 4x4 rgb24 frame, not 48"),
        ([Raw("rgb24", 9000, 9000, b"")], "the limit is"),
        ([Raw("nv12", 3, 4, bytes(18))], "even sides"),
        ([Raw("gray", 4, 4, bytes(16)), Chunk(b"x")], "changed to container bytes"),
        ([Chunk(b"words" * 500)], "not a video"),
    ],
)
def test_bad_input_is_named(pieces, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        numbers(pieces)


def test_pushed_bytes_cannot_name_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    media.write_video(tmp_path / "private.ts", media.blocks(3))
    (tmp_path / "list").write_bytes(playlist := b"ffconcat version 1.0\nfile private.ts\n")
    assert len(list(open_source("list"))) == 3
    with pytest.raises(InputError):
        numbers([Chunk(playlist)])


@pytest.fixture(scope="module", params=["a.mp4", "a.ts", "a.mkv"])
def whole(request, tmp_path_factory):
    return media.write_video(
        tmp_path_factory.mktemp("v") / request.param, media.blocks(8)
    ).read_bytes()


@given(
    st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=20), st.floats(0.3, 1)
)
def test_damaged_bytes_give_ordered_frames_or_a_clear_error(whole, faults, kept):
    data = bytearray(whole[: round(kept * len(whole))])
    for place, value in faults:
        data[int(place * len(data))] = value
    try:
        times = [frame.time for frame in Feed("feed", cut(bytes(data), 500), False)]
    except InputError as error:
        assert str(error).startswith("Cannot read feed: ")
    else:
        assert times == sorted(times)


@pytest.mark.parametrize("box", [b"pdin", b"meta", b"Xtra"])
def test_an_mp4_with_its_index_last_is_read_whatever_box_comes_first(tmp_path, box):
    noise = np.random.default_rng(0).integers(0, 255, (20, 240, 320, 3), np.uint8)
    content = media.write_video(tmp_path / "a.mp4", noise).read_bytes().replace(b"free", box, 1)
    assert content.index(box) < content.index(b"mdat") < content.rindex(b"moov")
    assert len(list(Feed("recorder", [Chunk(content)], live=False))) == 20
