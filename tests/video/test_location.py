import re
import traceback

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from camera_servers import web_camera
from stream_hoi import InputError
from stream_hoi.video.location import Url, check_location, is_network, without_secrets
from stream_hoi.video.source import open_source


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("rtsp://me:hunter2@cam:554/live?key=k", "rtsp://cam:554/live"),
        ("rtsp://me:hun@ter#2/%:@cam/live#insecure", "rtsp://cam/live"),
        ("rtsp://me:hunter?2@[::1]:554/live", "rtsp://[::1]:554/live"),
        (" RTSP://me:hunter2@cam/live", "rtsp://cam/live"),
        ("http://host/flv?user=a&password=Ab@cd", "http://host/flv"),
        ("http://host:81/flv?user=a&password=Ab@cd", "http://host:81/flv"),
        ("http://me:pw@host/flv?user=a&password=Ab@cd", "http://host/flv"),
        ("http://host:81/flv?u=a&p=Ab@cd", "http://host"),
        ("rtsp://cam:554/user=a_password=b_channel=1", "rtsp://cam:554"),
        ("rtsp://cam/live/password/hunter2", "rtsp://cam/live"),
        ("rtsp://me:12/34@cam/live", "rtsp://me"),
        ("rtsp://me:hunter2cam/live", "rtsp://(address hidden)"),
        ("rtsp://me:hun@ter10.0.0.1/live", "rtsp://(address hidden)"),
        ("rtsp:/me:hunter2@cam/live", "(address hidden)"),
        ("me:hunter2@cam/live", "(address hidden)"),
        ("clips/door 1.mp4", "clips/door 1.mp4"),
        ("upload:0a1b", "upload:0a1b"),
        ("", ""),
    ],
)
def test_only_what_is_known_to_be_safe_is_shown(typed, shown):
    assert without_secrets(typed) == shown


def test_a_file_keeps_its_name_whatever_that_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "12:30@door.mp4").touch()
    for name in "12:30@door.mp4", f"{tmp_path}/gone 12:30.mp4":
        assert without_secrets(name) == name


@pytest.mark.parametrize(
    ("typed", "opened", "verify"),
    [
        ("rtsps://me:a#b@cam/live#insecure", "rtsps://me:a%23b@cam/live", False),
        ("rtsps://me:a#insecure@cam/live", "rtsps://me:a%23insecure@cam/live", True),
        ("RTSP://me:a%40b@cam/Live", "rtsp://me:a%40b@cam/Live", True),
        ("rtsp://me@home.org:a/b@cam/live", "rtsp://me@home.org:a%2Fb@cam/live", True),
        ("rtsp://me:a?key=b@cam/live", "rtsp://me:a%3Fkey%3Db@cam/live", True),
        ("http://me:pw@cam/flv?password=Ab@cd", "http://me:pw@cam/flv?password=Ab@cd", True),
        ("http://cam:81/a@2x.jpg", "http://cam:81/a@2x.jpg", True),
        ("udp://@239.0.0.1:1234", "udp://239.0.0.1:1234", True),
    ],
)
def test_a_url_is_opened_as_it_was_meant(typed, opened, verify):
    url = Url.parse(typed)
    assert (url.with_login, url.verify) == (opened, verify)


@pytest.mark.parametrize(
    "typed", ["rtsp://", "RTSP:///live", "http://me:pw@", "rtsp://cam:99999", "rtsp:/me:pw@cam"]
)
def test_a_url_without_a_host_is_refused_with_the_form_it_should_have(typed):
    assert not is_network(typed)
    with pytest.raises(InputError, match="rtsp://user:password@host"):
        check_location(typed)


# No other part of a URL or a message has these letters, so one that shows has leaked.
LETTERS = "QXZ"
PASSWORDS = st.text(LETTERS + "09@:/?#&=%;. ", min_size=1, max_size=12).filter(
    lambda password: set(password) & set(LETTERS)
)
SCHEMES = ["rtsp://", " rtsp://", "HTTP://", "rtsp:/", "rtsp:", "rtsp//", "", "//", "'rtsp://"]
FORMS = [
    "me:{}@{}/live",
    "me:{}@{}",
    "me:{}@{}/live?channel=1#insecure",
    "{1}/flv?user=me&password={0}",
    "{1}/flv?u=me&p={0}",
    "{1}/user=me_password={0}_channel=1",
    "me:pw@{1}/flv?user=me&password={0}",
    "me:pw@{1}/flv?u=me&p={0}",
]


def leaks(text):
    return set(text) & set(LETTERS)


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.sampled_from(SCHEMES), st.sampled_from(FORMS), PASSWORDS, st.sampled_from(["", ":554"]))
def test_no_password_is_shown(scheme, form, password, port):
    assert not leaks(without_secrets(scheme + form.format(password, "cam.local" + port)))


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.sampled_from(SCHEMES), PASSWORDS, st.sampled_from(["10.0.0.1", "10.0.0.1:554"]))
def test_no_password_is_shown_when_the_at_sign_is_forgotten(scheme, password, host):
    password = password.replace("@", "")  # What follows an @ cannot be told from a host.
    assume(not re.match(r"\d+[/?#]", password))  # Nor can `me:90/` from a host and a port.
    assert not leaks(without_secrets(f"{scheme}me:{password}{host}/live"))


@pytest.fixture(scope="module")
def refusing():
    with web_camera(lambda request: request.reply(status=401)) as url:
        yield url.removeprefix("http://")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(SCHEMES), st.sampled_from(FORMS), PASSWORDS)
def test_no_password_is_in_an_error(refusing, scheme, form, password):
    typed = scheme + form.format(password, refusing)
    if is_network(typed) and Url.parse(typed).address != refusing:
        return  # It reads as another host, which a test must not look up.
    with pytest.raises(InputError) as refusal:
        open_source(typed)
    assert not leaks("".join(traceback.format_exception(refusal.value, limit=0)))
