from contextlib import closing, contextmanager

import pytest
import trustme

import media
from camera_servers import files_of, mediamtx, web_camera, write_playlist
from stream_hoi import InputError
from stream_hoi.video.source import open_source

AUTHORITY = trustme.CA()
KINDS = ["https", "redirect", "hls", "hls segments", "rtsps", "rtmps"]


@contextmanager
def cameras(folder, name):
    """Each kind's URL, where the certificate is the authority's for that name."""
    certificate = AUTHORITY.issue_cert(name)
    media.write_video(folder / "a.mp4", media.blocks(5))
    playlist = write_playlist(folder, 10).read_text()

    def leading_to_tls(request):
        if request.path == "/a.m3u8":
            request.reply(playlist.replace("\na", f"\n{secure}/a").encode())
        else:
            request.reply(status=302, Location=secure + request.path)

    with (
        web_camera(files_of(folder), certificate) as secure,
        web_camera(leading_to_tls) as plain,
        mediamtx(folder, "tcp", certificate=certificate) as urls,
    ):
        web = f"{secure}/a.mp4", f"{plain}/a.mp4", f"{secure}/a.m3u8", f"{plain}/a.m3u8"
        yield dict(zip(KINDS, [*web, urls["rtsps"], urls["rtmps"]], strict=True))


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    with cameras(tmp_path_factory.mktemp("right"), "127.0.0.1") as urls:
        yield urls


@pytest.fixture(scope="module")
def misnamed(tmp_path_factory):
    with cameras(tmp_path_factory.mktemp("misnamed"), "another.example") as urls:
        yield urls


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    with cameras(tmp_path_factory.mktemp("named"), "localhost") as urls:
        yield urls


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "roots.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))


def first_size(url):
    with closing(iter(open_source(url))) as frames:
        return next(frames).size


@pytest.mark.parametrize("kind", KINDS)
def test_a_certificate_from_a_trusted_root_is_accepted(right, trusted, kind):
    assert first_size(right[kind]) == (96, 64)


@pytest.mark.parametrize("kind", ["https", "hls", "rtsps", "rtmps"])
def test_a_host_is_verified_by_its_name_too(named, misnamed, trusted, kind):
    assert first_size(named[kind].replace("127.0.0.1", "localhost")) == (96, 64)
    with pytest.raises(InputError, match=r"Hostname mismatch.*#insecure"):
        first_size(misnamed[kind].replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_issuer_is_refused_with_the_remedy(right, monkeypatch, kind):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(InputError, match=r"certificate is not trusted.*#insecure"):
        first_size(right[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_a_certificate_for_another_host_is_refused(misnamed, trusted, kind):
    with pytest.raises(InputError, match=r"mismatch.*#insecure"):
        first_size(misnamed[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_the_url_can_waive_verification(misnamed, kind):
    assert first_size(misnamed[kind] + "#insecure") == (96, 64)


def test_missing_roots_are_named(right, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(InputError, match="SSL_CERT_FILE does not name"):
        first_size(right["https"])
