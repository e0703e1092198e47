"""Live sources. Times are checked from below only, so a slow machine cannot fail them."""

import base64
import socket
import time
from contextlib import closing
from functools import partial
from itertools import islice, takewhile

import pytest

import media
from camera_servers import files_of, mediamtx, web_camera, write_playlist
from stream_hoi import InputError
from stream_hoi.video.feed import Feed
from stream_hoi.video.reconnect import Reconnecting
from stream_hoi.video.source import open_source
from stream_hoi.video.timeline import RateLimit
from stream_hoi.video.upload import chunks

(JPEG,) = media.packets(media.scene(1), "mjpeg")


def camera_at(url):
    return Reconnecting("camera", partial(open_source, url))


@pytest.mark.parametrize("sent_on", [False, True])
@pytest.mark.parametrize("form", ["multipart", "jpegs", "h264"])
def test_a_stream_with_no_times_is_timed_by_arrival(form, sent_on):
    pictures = media.packets(media.scene(14), "libx264" if form == "h264" else "mjpeg", gop=1)

    def answer(request):
        multipart = {"Content_Type": "multipart/x-mixed-replace;boundary=b"}
        request.start(**multipart if form == "multipart" else {})
        for data in pictures:
            if form == "multipart":
                head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(data)
                data = head + data + b"\r\n"
            request.wfile.write(data)
            time.sleep(0.25)

    with web_camera(answer) as url:
        source = open_source(url + "/video")
        frames = list(islice(Feed("feed", chunks(source), live=True) if sent_on else source, 8))
    assert source.live
    assert frames[7].time > 0.8  # At 25 a second it is 0.28.


@pytest.mark.parametrize("name", ["a.h264", "a.ts", "a.mp4"])
def test_a_file_on_a_web_server_is_not_live(tmp_path, name):
    media.write_video(tmp_path / name, media.blocks(5))
    with web_camera(files_of(tmp_path)) as url:
        source = open_source(f"{url}/{name}")
        assert (source.live, source.rate) == (False, 10)
        assert [frame.time for frame in source] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("states_length", [True, False])
@pytest.mark.parametrize(("fps", "rate"), [(None, 2), (5, 5), (1e308, 30)])
def test_a_snapshot_url_is_polled_at_the_rate_asked(fps, rate, states_length):
    requests = []

    def answer(request):
        requests.append(time.monotonic())
        request.start(**{"Content_Length": len(JPEG)} if states_length else {})
        request.wfile.write(JPEG)

    with web_camera(answer) as url:
        camera = camera_at(url + "/snapshot.cgi")
        camera.request_rate(fps)
        frames = list(islice(camera, 4))
    assert len(requests) == 4
    assert requests[-1] - requests[0] > 2.9 / rate
    assert all(map(RateLimit(rate).admits, (frame.time for frame in frames)))
    assert (camera.problem, camera.reconnects) == ("", 0)


def test_a_snapshot_is_known_by_its_content_after_a_long_header():
    note = b"\xff\xe5\xff\xff" + bytes(0xFFFD)
    with web_camera(lambda request: request.reply(JPEG[:2] + note + JPEG[2:])) as url:
        assert [frame.size for frame in open_source(url + "/cgi")] == [(480, 270)]


def test_an_image_file_as_a_camera_is_polled_too(tmp_path):
    image = media.write_image(tmp_path / "a.png", media.photograph())
    assert list(islice(camera_at(image), 2))[1].time > 0.49


class LivePlaylist:
    """An `answer` whose playlist has the last three of the segments that are `published`."""

    def __init__(self, folder, grows):
        write_playlist(folder, 25)
        self.published, self._grows, self._files = 2, grows, files_of(folder)
        self.ended = False

    def __call__(self, request):
        if request.path.endswith(".ts"):
            if self._grows and request.path == f"/a{self.published - 1}.ts":
                self.published = min(self.published + 1, 5)
            return self._files(request)
        first = max(self.published - 3, 0)
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
        lines += [f"#EXTINF:0.5,\na{n}.ts" for n in range(first, self.published)]
        if self.ended:
            lines.append("#EXT-X-ENDLIST")
        return request.reply("\n".join([*lines, ""]).encode())


def test_a_live_playlist_is_played_whole_at_its_own_pace(tmp_path):
    with web_camera(LivePlaylist(tmp_path, grows=True)) as url:
        source = open_source(url + "/a.m3u8")
        began, frames = time.monotonic(), list(islice(source, 22))
    assert source.live
    assert list(map(media.number, frames)) == list(range(22))
    assert [frame.time for frame in frames] == pytest.approx([n / 10 for n in range(22)])
    assert all(frame.arrived - began > frame.time - 0.01 for frame in frames)


def test_a_playlist_that_stalls_is_reported_and_nothing_is_played_twice(tmp_path):
    with web_camera(playlist := LivePlaylist(tmp_path, grows=False)) as url:
        frames = iter(camera := camera_at(url + "/a.m3u8"))
        seen = list(takewhile(bool, frames))
        assert next(frames) is None
        assert "no new segment" in camera.problem
        playlist.published = 3
        seen += takewhile(bool, frames)
        playlist.ended = True
        assert next(frames) is None
        assert camera.problem == "The stream ended."
    assert list(map(media.number, seen)) == list(range(15))


def test_a_playlist_whose_server_fails_is_an_error(tmp_path):
    playlist, answered = LivePlaylist(tmp_path, grows=True), []

    def answer(request):
        answered.append(request.path)
        return request.reply(status=503) if "/a2.ts" in answered else playlist(request)

    with web_camera(answer) as url, pytest.raises(InputError, match="503"):
        list(open_source(url + "/a.m3u8"))


def test_only_the_variant_that_is_played_is_downloaded(tmp_path):
    write_playlist(tmp_path, 25)
    (tmp_path / "b.m3u8").write_text((tmp_path / "a.m3u8").read_text())
    variants = [f"#EXT-X-STREAM-INF:BANDWIDTH=1000\n{name}.m3u8\n" for name in "ab"]
    (tmp_path / "all.m3u8").write_text("".join(["#EXTM3U\n", *variants]))
    asked = []

    def answer(request):
        asked.append(request.path)
        files_of(tmp_path)(request)

    with web_camera(answer) as url:
        assert len(list(open_source(url + "/all.m3u8"))) == 25
    assert asked.count("/a4.ts") == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}, {"hls_enc": "1"}],
    ids=["ts", "fmp4", "ranges", "encrypted"],
)
def test_an_ended_playlist_is_read_through_redirects_cookies_and_a_login(
    tmp_path, monkeypatch, options
):
    (folder := tmp_path / "deep").mkdir()
    monkeypatch.chdir(folder)
    playlist = write_playlist(folder, 15, **options)
    playlist.write_text(playlist.read_text().replace(f"{folder}/", ""))
    (folder / "all.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\na.m3u8\n")

    def answer(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"me:p@s#s").decode():
            request.reply(status=401, WWW_Authenticate='Basic realm="camera"')
        elif request.path == "/start.m3u8":
            request.reply(status=302, Location="/deep/all.m3u8", Set_Cookie="seen=1; path=/")
        elif request.path.endswith("all.m3u8") or request.headers["Cookie"] == "seen=1":
            files_of(tmp_path)(request)
        else:
            request.reply(status=403)

    with web_camera(answer) as url:
        source = open_source(url.replace("//", "//me:p@s#s@") + "/start.m3u8#insecure")
        assert not source.live
        assert list(map(media.number, source)) == list(range(15))


def test_a_segment_that_an_ended_playlist_lacks_is_an_error(tmp_path):
    write_playlist(tmp_path, 25)
    (tmp_path / "a3.ts").unlink()
    with web_camera(files_of(tmp_path)) as url, pytest.raises(InputError, match="404"):
        list(open_source(url + "/a.m3u8"))


@pytest.mark.parametrize("prefix", ["file:", "file://", "crypto+file:"])
def test_a_playlist_cannot_name_a_local_file(tmp_path, prefix):
    playlist = write_playlist(tmp_path, 5).read_text().replace("\na", f"\n{prefix}{tmp_path}/a")
    with web_camera(lambda r: r.reply(playlist.encode())) as url, pytest.raises(InputError):
        list(open_source(url + "/a.m3u8"))


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_rtsp_connects_by_the_transport_on_offer_however_it_is_typed(tmp_path, transport):
    with mediamtx(tmp_path, transport) as urls:
        typed = " " + urls["rtsp"].replace("rtsp", "RTSP") + "\n"
        with closing(iter(open_source(typed))) as frames:
            assert [frame.size for frame in islice(frames, 3)] == [(96, 64)] * 3


def test_an_rtsp_server_that_never_answers_is_named(monkeypatch):
    monkeypatch.setattr("stream_hoi.video.source._TIMEOUT", (0.3, 0.3))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam"
        with pytest.raises(InputError, match="sent nothing in time"):
            open_source(url)


def test_rtsp_prefers_tcp(tmp_path):
    with mediamtx(tmp_path, "udp", "tcp") as urls:
        open_source(urls["rtsp"]).demuxer.close()
    assert "is reading from path 'live/cam', with TCP" in (tmp_path / "mediamtx.log").read_text()
