import io
import itertools
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import media
from camera_servers import files_of, web_camera, write_playlist
from stream_hoi.video import clips
from stream_hoi.video.buffer import PacketBuffer
from stream_hoi.video.feed import Chunk, Coded, Feed, Raw
from stream_hoi.video.frame import Orientation
from stream_hoi.video.reconnect import Reconnecting
from stream_hoi.video.source import open_bytes, open_source

B_FRAMES = {"gop_size": 10, "options": {"x264-params": "scenecut=0:b-adapt=0:bframes=3"}}
OPEN_GOP = {"gop_size": 10, "options": {"x264-params": "scenecut=0:b-adapt=0:open-gop=1"}}

# Each is 40 of `media.blocks`: its file, its codec, the encoder's settings, and if it is copied.
FILES = {
    "b-frames": ("a.mp4", "libx264", B_FRAMES, True),
    "open gop": ("a.mkv", "libx264", OPEN_GOP, False),
    "one gop": ("a.flv", "libx264", {"gop_size": 250}, True),
    "annex b": ("a.ts", "libx264", B_FRAMES, True),
    "no stamps": ("a.h264", "libx264", B_FRAMES, True),
    "only decoding stamps": ("a.avi", "libx264", B_FRAMES, True),
    "vp9": ("a.webm", "libvpx-vp9", {"gop_size": 10}, True),
    "av1": ("a.mp4", "libsvtav1", {"gop_size": 10}, True),
    "4:4:4": ("a.mp4", "libx264", {"pix_fmt": "yuv444p"}, False),
    "h.265": ("a.mp4", "libx265", {"gop_size": 10}, False),
    "mpeg-4": (
        "a.avi",
        "mpeg4",
        {"gop_size": 10, "max_b_frames": 2, "options": {"qmax": "2"}},
        False,
    ),
    "mpeg-2": ("a.ts", "mpeg2video", {"gop_size": 10, "options": {"qmax": "2"}}, False),
    "vp8": ("a.webm", "libvpx", {"gop_size": 10}, False),
    "10 bits": ("a.mp4", "libx264", {"pix_fmt": "yuv420p10le"}, False),
    "mjpeg": ("a.avi", "mjpeg", {}, False),
    "a codec that is not kept": ("a.mkv", "ffv1", {}, False),
}


def write(path, pictures, codec="libx264", options=None, matrix=None, stamps=None, **settings):
    pictures = list(pictures)
    with av.open(str(path), "w") as muxer:
        stream = muxer.add_stream(codec, media.RATE, options or media._QUIET.get(codec))
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.set_display_matrix(matrix)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for stamp, picture in zip(stamps or itertools.count(), pictures, strict=False):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = stamp
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode())
    return path


def filled(frames, capacity=1 << 26):
    buffer = PacketBuffer(capacity)
    for frame in frames:
        buffer.add(frame)
    return buffer


def played(video):
    return list(open_bytes("clip", io.BytesIO(video), live=False))


def is_copy(video, footage):
    return footage.packets[-1].packet.data[-8:] in video


def assert_shows(video, numbers, step=0.1):
    """That it begins with these of `media.blocks`, each at its time."""
    frames = played(video)[: len(numbers)]
    assert [media.number(frame) for frame in frames] == [n % 25 for n in numbers]
    times = [(n - numbers[0]) * step for n in numbers]
    assert [frame.time for frame in frames] == pytest.approx(times, abs=2e-3)


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    """Of each file, the footage from picture 14 to picture 32, and its clip."""
    made = {}
    for kind, (name, codec, settings, _) in FILES.items():
        file = write(tmp_path_factory.mktemp("cut") / name, media.blocks(40), codec, **settings)
        frames = list(open_source(file))
        footage = filled(frames).footage(frames[14].time, frames[32].time)
        made[kind] = footage, clips.cut(footage)
    return made


@pytest.mark.parametrize("kind", FILES)
def test_a_clip_has_the_pictures_of_its_span_and_is_copied_if_browsers_play_it(cuts, kind):
    footage, video = cuts[kind]
    numbers = range(14, 33, 2 if kind == "a codec that is not kept" else 1)
    assert_shows(video, numbers, (footage.end - footage.start) / 18)
    assert len(played(video)) <= len(numbers) + 3  # B-frames need a later picture.
    assert is_copy(video, footage) == FILES[kind][3]
    assert video.index(b"moov") < video.index(b"mdat")


# The picture changes a moment after `seeked`, so each is looked at until it is the one expected.
WATCH = """async ([bytes, expected]) => {
    const video = document.createElement("video");
    const next = (name) => new Promise((resolve, reject) => {
        video.addEventListener(name, resolve, {once: true});
        video.onerror = () => reject(new Error(video.error.message));
    });
    video.muted = true;
    video.src = URL.createObjectURL(new Blob([new Uint8Array(bytes)], {type: "video/mp4"}));
    await next("loadeddata");
    const canvas = new OffscreenCanvas(1, 1).getContext("2d"), numbers = [];
    const number = () => {
        canvas.drawImage(video, 0, 0, 1, 1);
        return Math.round((canvas.getImageData(0, 0, 1, 1).data[1] - 20) / 8);
    };
    for (const [time, wanted] of expected) {
        video.currentTime = time;
        await next("seeked");
        for (let tries = 0; tries < 500 && number() !== wanted; tries++) {
            await new Promise((resolve) => setTimeout(resolve, 10));
        }
        numbers.push(number());
    }
    video.playbackRate = 16;
    await Promise.all([next("ended"), video.play()]);
    return {numbers, size: [video.videoWidth, video.videoHeight]};
}"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_chromium_plays_each_clip_and_seeks_to_the_right_picture(cuts, tmp_path):
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright

    turned = write(tmp_path / "a.mp4", media.blocks(40), matrix=Orientation(True, True).matrix())
    footage = filled(open_source(turned)).footage(1.4, 3.2)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for kind, (each, video) in (cuts | {"turned": (footage, clips.cut(footage))}).items():
            step = (each.end - each.start) / 18
            expected = [[(n - 13.5) * step, n % 25] for n in (30, 18, 14)]
            seen = page.evaluate(WATCH, [list(video), expected])
            assert seen["numbers"] == [5, 18, 14], kind
            assert seen["size"] == ([64, 96] if kind == "turned" else [96, 64])


def _parameter_sets_once(packets):
    return packets[:1] + [p[max(p.find(b"\0\0\1\x65"), 0) :] for p in packets[1:]]


@pytest.mark.parametrize(
    ("pieces", "copied"),
    [
        (lambda p: [Coded("h264", data, n / 10) for n, data in enumerate(media.packets(p))], True),
        (lambda p: [Coded("h264", data) for data in media.packets(p)], True),
        (lambda p: [Coded("h264", data) for data in _parameter_sets_once(media.packets(p))], True),
        (lambda p: [Chunk(data) for data in media.packets(p)], True),
        (lambda p: [Coded("hevc", data) for data in media.packets(p, "libx265")], None),
    ],
)
def test_pushed_packets_give_clips(pieces, copied):
    frames = list(Feed("feed", pieces(media.blocks(30)), live=False))
    footage = filled(frames).footage(frames[12].time, frames[20].time)
    video = clips.cut(footage)
    assert is_copy(video, footage) == bool(copied)
    assert media.number(played(video)[0]) == 12
    if copied:
        assert_shows(video, range(12, 21), frames[1].time)


def test_raw_frames_give_a_small_clip():
    blocks = media.blocks(12, (1280, 720))
    pieces = [Raw("rgb24", 1280, 720, each.tobytes(), n / 10) for n, each in enumerate(blocks)]
    video = clips.cut(filled(Feed("feed", pieces, live=False)).footage(0.4, 1.0))
    assert_shows(video, [4, 6, 8, 10])
    assert played(video)[0].size == (640, 360)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_clip_is_upright_in_all_eight_orientations(tmp_path, codec):
    for turns in itertools.product([False, True], repeat=3):
        matrix = Orientation(*turns).matrix()
        file = write(tmp_path / "a.mp4", media.scene(3, (96, 64)), codec, matrix=matrix)
        frames = list(open_source(file))
        assert frames[0].orientation == Orientation(*turns)
        shown = played(clips.cut(filled(frames).footage(0, 1)))[0].rgb()
        assert np.abs(shown.astype(int) - frames[0].rgb()).mean() < 6


def test_pictures_that_a_hurried_decoder_left_out_are_in_the_clip(tmp_path):
    source = open_source(write(tmp_path / "a.mp4", media.blocks(25), **B_FRAMES))
    source.hurry(True)
    frames = list(source)
    assert len(frames) < 20
    assert_shows(clips.cut(filled(frames).footage(0, 2)), range(21))


def test_damaged_footage_is_encoded():
    packets = media.packets(media.scene(10))
    packets[5] = packets[5][: len(packets[5]) // 2]
    buffer = filled(Feed("feed", [Coded("h264", data) for data in packets], live=False))
    whole, damaged = buffer.footage(0, 0.17), buffer.footage(0, 1)
    assert is_copy(clips.cut(whole), whole) and not is_copy(clips.cut(damaged), damaged)


def test_a_clip_far_from_its_keyframe_is_encoded(tmp_path):
    file = write(tmp_path / "a.mp4", media.blocks(130), gop_size=250)
    footage = filled(open_source(file)).footage(12, 12.5)
    video = clips.cut(footage)
    assert not is_copy(video, footage)
    assert_shows(video, range(120, 126))


@pytest.mark.parametrize(("size", "copied"), [((96, 64), True), ((64, 48), False)])
def test_a_clip_spans_a_restart_of_the_stamps_and_a_change_of_size(size, copied):
    packets = media.packets(media.blocks(10)) + media.packets(list(media.blocks(20, size))[10:])
    pieces = [Coded("h264", data, n % 10 / 10) for n, data in enumerate(packets)]
    footage = filled(Feed("feed", pieces, live=False)).footage(0.7, 1.45)
    video = clips.cut(footage)
    assert is_copy(video, footage) == copied
    assert_shows(video, range(7, 15))


def test_a_clip_spans_a_reconnection_in_the_middle_of_a_gop():
    packets = [Coded("h264", p, n / 10) for n, p in enumerate(media.packets(media.blocks(20)))]
    again = [replace(f, time=f.time + 1.5) for f in Feed("feed", packets[12:], live=False)]
    footage = filled([*Feed("feed", packets[:10], live=False), *again]).footage(0.8, 3)
    video = clips.cut(footage)
    assert is_copy(video, footage)
    assert_shows(video, [8, 9, 15, 16, 17, 18, 19])


def test_a_looped_file_has_clips_and_a_still_image_has_none(tmp_path):
    def footage(file, count):
        camera = Reconnecting("camera", lambda: open_source(file))
        camera.request_rate(30)
        return filled(itertools.islice(camera, count)).footage(0, 1000)

    looped = clips.cut(footage(write(tmp_path / "a.mp4", media.blocks(2)), 5))
    assert [media.number(frame) for frame in played(looped)] == [0, 1, 0, 1, 0]
    for name in ("a.jpg", "a.png"):
        assert footage(media.write_image(tmp_path / name, media.photograph()), 9) is None


def test_a_real_camera_is_copied(rtsp):
    frames = list(itertools.islice(open_source(rtsp), 8))
    footage = filled(frames).footage(frames[2].time, frames[6].time)
    video = clips.cut(footage)
    assert is_copy(video, footage)
    assert np.array_equal(played(video)[0].rgb(), frames[2].rgb())


def test_a_playlist_is_copied_across_its_segments(tmp_path):
    write_playlist(tmp_path, 15)
    with web_camera(files_of(tmp_path)) as url:
        footage = filled(open_source(url + "/a.m3u8")).footage(0.3, 1.2)
    video = clips.cut(footage)
    assert is_copy(video, footage)
    assert_shows(video, range(3, 13))


def test_an_idle_stream_holds_one_gop_more_than_it_is_asked_to():
    buffer = PacketBuffer(1 << 26)
    for frame in Feed("feed", [Coded("h264", p) for p in media.packets(media.blocks(99))], False):
        buffer.keep_from = frame.time - 0.4
        buffer.add(frame)
        assert frame.time - buffer.earliest() < 0.4 + 5 * 0.04 + 1e-6


def test_a_gop_larger_than_the_buffer_still_gives_a_clip():
    noise = np.random.default_rng(0).integers(0, 255, (60, 64, 96, 3), np.uint8)
    pieces = [Coded("h264", p, n / 10) for n, p in enumerate(media.packets(noise, gop=250))]
    buffer = PacketBuffer(sum(len(piece.data) for piece in pieces) // 2)
    for frame in Feed("feed", pieces, live=False):
        buffer.add(frame)
        assert buffer.size <= buffer.capacity
    assert len(played(clips.cut(buffer.footage(5, 6)))) == 5


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=30))
def test_stamps_are_what_a_muxer_takes(ticks):
    shown, decoded, durations = zip(*clips._stamps(ticks), strict=True)
    assert len(set(shown)) == len(ticks) and min(durations) > 0
    assert all(a < b for a, b in itertools.pairwise(decoded))
    assert all(dts <= pts for dts, pts in zip(decoded, shown, strict=True))
