from contextlib import closing
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import media
from stream_hoi import Chunk, InputError
from stream_hoi.video.feed import Feed
from stream_hoi.video.render import open_renderer
from stream_hoi.video.source import open_source
from stream_hoi.video.upload import chunks


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("a.ts", "libx264"), ("a.avi", "mjpeg")],
)
def test_every_frame_comes_in_order_with_its_time(tmp_path, name, codec):
    frames = list(open_source(media.write_video(tmp_path / name, media.blocks(12), codec)))
    assert [frame.index for frame in frames] == list(range(12))
    assert [frame.time for frame in frames] == pytest.approx([n / 10 for n in range(12)])
    assert [f.rgb().mean() for f in frames] == pytest.approx([20 + 8 * n for n in range(12)], abs=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "50%d of: it.png"])
def test_an_image_is_a_stream_of_one_frame(tmp_path, name):
    (frame,) = open_source(media.write_image(tmp_path / name, picture := media.photograph()))
    assert difference(frame.rgb(), picture) < 2


def write_turned(path, stored, turns, mirrored):
    with av.open(path, "w") as muxer:
        stream = muxer.add_stream("libx264", 10, width=stored.shape[1], height=stored.shape[0])
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored), "rgb24")
        muxer.mux(stream.encode(picture) + stream.encode())
    return path


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_shown_as_its_display_matrix_says(tmp_path, turns, mirrored):
    upright = next(media.scene(1))
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns)
    video = write_turned(tmp_path / "phone.mp4", stored, turns, mirrored)
    remuxed = open_source(video)
    remuxed.file = None  # As for a URL that is sent on to a server.
    for (frame,) in open_source(video), Feed("feed", chunks(remuxed), live=False):
        assert frame.size == (480, 270)
        assert difference(frame.rgb(), upright) < 4


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_shown_as_its_exif_tag_says(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(next(media.scene(1))).save(tmp_path / name, exif=exif, quality=95)
    with Image.open(tmp_path / name) as image:
        shown = ImageOps.exif_transpose(image)
    (frame,) = open_source(tmp_path / name)
    assert frame.size == shown.size
    assert difference(frame.rgb(), np.asarray(shown)) < 2


def test_a_tiled_picture_is_refused_and_not_cut_to_one_tile(tmp_path):
    picture = media.write_tiled_avif(tmp_path / "a.avif", media.photograph((64, 64)))
    with pytest.raises(InputError, match=r"2 tiles.*Export it as JPEG"):
        open_source(picture)
    with pytest.raises(InputError, match="2 tiles"):
        list(Feed("feed", [Chunk(picture.read_bytes())], live=False))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tags_that_are_not_utf_8_do_not_stop_a_file(tmp_path, name):
    with av.open(video := tmp_path / name, "w") as muxer:
        stream = muxer.add_stream("libx264", 10, width=96, height=64)
        muxer.metadata["title"] = stream.metadata["title"] = "caf?? door"
        picture = av.VideoFrame.from_ndarray(next(media.blocks(1)), "rgb24")
        muxer.mux(stream.encode(picture) + stream.encode())
    content = video.read_bytes()
    assert b"caf??" in content
    video.write_bytes(content.replace(b"caf??", b"caf\xe9\xff"))
    remuxed = open_source(video)
    remuxed.file = None
    assert len(list(open_source(video))) == len(list(Feed("feed", chunks(remuxed), False))) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.png"])
def test_a_rendering_can_be_read_back(tmp_path, name):
    source = open_source(media.write_video(tmp_path / "in.mp4", media.blocks(3)))
    with closing(open_renderer(tmp_path / name, source.rate)) as renderer:
        for frame in source:
            renderer.add(frame, SimpleNamespace(time=frame.time, interactions=[], actions=[]))
    rendered = [media.number(frame) for frame in open_source(tmp_path / name)]
    assert rendered == ([0] if name == "a.png" else [0, 1, 2])


@pytest.mark.parametrize(
    ("space", "levels"), [("ITU709", "MPEG"), ("ITU709", "JPEG"), ("ITU601", "JPEG")]
)
def test_colours_follow_the_video_s_matrix_and_range(tmp_path, space, levels):
    colour = np.full((64, 96, 3), (30, 200, 60), np.uint8)
    frame = av.VideoFrame.from_ndarray(colour, "rgb24")
    frame = frame.reformat(format="yuv420p", dst_colorspace=space, dst_color_range=levels)
    with av.open(tmp_path / "a.mp4", "w") as muxer:
        stream = muxer.add_stream("libx264", 10, width=96, height=64)
        stream.codec_context.colorspace = {"ITU709": 1, "ITU601": 6}[space]
        stream.codec_context.color_range = {"MPEG": 1, "JPEG": 2}[levels]
        muxer.mux(stream.encode(frame) + stream.encode())
    (decoded,) = open_source(tmp_path / "a.mp4")
    assert difference(decoded.rgb(), colour) < 3


def test_a_stretch_keeps_the_file_s_times(tmp_path):
    video = media.write_video(tmp_path / "a.mp4", media.blocks(25), gop_size=5)
    frames = list(open_source(video).between(1.25, 1.55))
    assert [frame.time for frame in frames] == pytest.approx([1.3, 1.4, 1.5])
    assert frames[0].rgb().mean() == pytest.approx(20 + 8 * 13, abs=3)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "No such file"), (b"", "not a video"), (b"not a video" * 99, "not a video")],
)
def test_an_unreadable_file_is_named(tmp_path, content, complaint):
    file = tmp_path / "door.mp4"
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(InputError, match=f"door.mp4: .*{complaint}"):
        list(open_source(file))


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_in_a_hurry_b_frames_are_left_out_and_the_rest_are_unchanged(tmp_path, codec):
    video = media.write_video(tmp_path / "b.mp4", media.scene(40), codec, max_b_frames=3)
    every = [(frame.index, frame.time, frame.rgb().tobytes()) for frame in open_source(video)]
    source, some = open_source(video), []
    for frame in source:
        source.hurry(5 <= frame.index < 25)
        some.append((frame.index, frame.time, frame.rgb().tobytes()))
    assert set(some) < set(every)
    assert (some[:6], some[-5:], source.damaged) == (every[:6], every[-5:], 0)
