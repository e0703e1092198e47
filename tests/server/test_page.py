"""The page, in a real browser. Most tests share one server on the toy model."""

import json
import re
import shutil
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time, timedelta

import pytest
import urllib3
from playwright.sync_api import expect, sync_playwright

import media
from programs import WebServer, eventually, fake_app, installed, on_ports, working
from stream_hoi import LoggedEvent, Query
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries
from stream_hoi.server.app import App
from stream_hoi.server.cameras.edit import CameraEdit
from stream_hoi.server.config import CameraSettings, Config
from stream_hoi.server.events.log import EventLog

MARKUP = "<img src=x onerror=alert(1)>"
HOLDING, PARK = "person holding a camera", "person walking a dog in the park"
TOKEN = "sixteen characters"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=30_000)


@contextmanager
def served(engine, clip, **settings):
    """As `serve --camera door=clip.mp4 -q PHRASE --fps 4`. The app is given its page's `url`."""
    config = Config(port=0, cameras={"door": {"url": str(clip)}}, **settings)
    defaults = Options(parse_queries([HOLDING]), fps=4)
    with closing(App(config, defaults, working(engine))) as app, on_ports(app) as addresses:
        app.url = addresses.page
        yield app


def store_three_days(log):
    """Fifty events on each of the last three days, of a camera that is gone."""
    kinds = [(PARK, "walk", "dog"), ("", "ride", "bicycle"), ("", "carry", "package")]
    for number in range(150):
        query, verb, noun = kinds[number % 3]
        day = datetime.now().date() - timedelta(1 + number // 50)
        started = datetime.combine(day, time(0, 1)).timestamp() + 1500 * (number % 50)
        about = "old", "person", verb, noun, 1, 0.5, started
        start = log.add(LoggedEvent(0, "start", 0, *about, query=query))
        log.add(replace(start, type="end", ended=started + 5))


@pytest.fixture(scope="module")
def app(engine, clip, tmp_path_factory):
    with closing(EventLog(folder := tmp_path_factory.mktemp("page"))) as log:
        store_three_days(log)
    with served(engine, clip, data=folder) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=installed("chromium"), args=QUIET)


@pytest.fixture
def page(app, browser):
    """On the live view. It must raise no error and ask nothing of any other host."""
    with browser.new_context(reduced_motion="reduce") as context:
        opened, faults, fetched = context.new_page(), [], []
        opened.on("pageerror", lambda fault: faults.append(fault))
        opened.on("request", lambda request: fetched.append(request.url))
        opened.on("dialog", lambda dialog: dialog.accept())
        opened.goto(app.url)
        yield opened
    for name in set(app.cameras.by_name) - {"door"}:
        app.cameras.remove(name)
    app.cameras.reset("door")
    for mark in app.marks.find():
        app.marks.undo(mark.id)
    assert faults == []
    assert all(url.startswith((app.url, "data:")) for url in fetched)


@pytest.fixture
def door(app, page):
    """The page, on the camera's own view."""
    page.get_by_role("link", name="Settings").click()
    expect(phrases(page)).to_have_text([HOLDING])
    return page


def phrases(page):
    return page.locator(".phrase .toggle")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def asked(app):
    return {each.text: each for each in app.cameras["door"].settings.queries}


def drop(page, *files):
    """As the desktop does, through the browser's own handling of a drag."""
    data = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 150, "y": 150, "data": data})


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for frame in page.locator("html, dialog[open]").all():
        assert frame.evaluate("frame => frame.scrollWidth <= frame.clientWidth")


def finished_event(app):
    """An event of `door` with its clip. Removing the camera for a moment ends it."""
    (start,) = eventually(lambda: app.dispatcher.open_events()[:1])
    app.cameras.remove("door")
    app.cameras.reset("door")
    eventually(lambda: app.event_log.clip_overlay(start.id))
    return start.id


def test_from_adding_a_camera_to_its_events_after_its_removal(page, rtsp):
    name, url = page.get_by_label("Name", exact=True), page.get_by_label("URL")
    name.fill("  ")
    url.fill(rtsp)
    url.press("Enter")
    expect(page.locator("main").get_by_role("alert")).to_have_text("Give the camera a name.")
    expect(url).to_have_value(rtsp)
    name.fill(MARKUP)
    press(page, "Add camera")
    card = page.locator(".camera", has_text=MARKUP)
    expect(card).to_contain_text("fps")
    expect(card.locator(".box span").first).to_contain_text(HOLDING)
    assert_fits_a_phone(page)

    card.get_by_role("link", name="Settings").click()
    expect(page.locator(".event", has_text=MARKUP).first).to_contain_text(HOLDING)
    press(page, "Remove camera")
    expect(page.locator(".camera")).to_have_count(1)
    page.get_by_role("link", name="History").click()
    page.get_by_label("Camera").select_option(MARKUP)
    page.reload()
    expect(page.get_by_label("Camera")).to_have_value(MARKUP)
    expect(page.locator(".event img").first).to_have_js_property("naturalWidth", 480)
    expect(page.locator(".event", has_not_text=MARKUP)).to_have_count(0)


def test_phrases_are_added_explained_and_refused_as_they_were_typed(app, door):
    entry = door.get_by_label("New phrase")
    entry.click()
    door.keyboard.type("person riding a bike\ndog:run\nstill typ")
    expect(phrases(door)).to_have_text([HOLDING, "person riding a bike", "dog:run"])
    expect(entry).to_have_value("still typ")
    expect(door.locator(".phrase").nth(1)).to_contain_text(
        Query.parse("person riding a bike").explain()
    )
    assert asked(app)["dog:run"].action

    problem = door.get_by_role("region", name="Phrases").get_by_role("alert")
    for text, refusal in (("person holding a cup " * 16, "over 200"), ("ride:", "no object")):
        entry.clear()
        door.keyboard.insert_text(text)
        entry.press("Enter")
        expect(problem).to_contain_text(refusal)
        expect(entry).to_have_value(text)
    assert len(asked(app)) == 3
    assert_fits_a_phone(door)


def test_the_model_s_phrases_are_listed_and_replaced_only_if_the_box_says_so(app, door):
    vocabulary = app.backend.engine.model.vocabulary
    for is_replaced, kept in ((True, ()), (False, vocabulary)):
        app.cameras.set("door", CameraSettings(queries=[{"action": "dog:run"}]))
        expect(phrases(door)).to_have_text([*vocabulary, "dog:run"])
        door.get_by_label("Replace the model's own phrases").set_checked(is_replaced)
        door.get_by_label("New phrase").fill(HOLDING)
        press(door, "Watch for it")
        expect(phrases(door)).to_have_text([*kept, "dog:run", HOLDING])


def test_quick_and_double_clicks_remove_just_what_was_clicked(app, door):
    others = ["hold:cup", "hold:bag", "hold:pen", "hold:hat"]
    app.cameras.edit("door", CameraEdit(add=others, rules={"hold:cup": {"min_duration": 7}}))
    expect(phrases(door)).to_have_count(5)
    remove = door.locator(".phrase .close")
    remove.evaluate_all("buttons => buttons.slice(3).forEach((each) => each.click())")
    expect(phrases(door)).to_have_text([HOLDING, *others[:2]])

    remove.nth(1).click()
    expect(phrases(door)).to_have_text([HOLDING, "hold:bag"])
    door.mouse.down(click_count=2)  # The second half of a double click, now on the neighbour.
    door.mouse.up(click_count=2)
    press(door, "Undo")
    expect(phrases(door)).to_have_text([HOLDING, "hold:bag", "hold:cup"])
    assert asked(app)["hold:cup"].min_duration == 7

    remove.evaluate_all("buttons => buttons.forEach((each) => each.click())")
    expect(door.get_by_text("This camera looks for nothing.")).to_be_visible()
    assert app.cameras["door"].queries == ()


def test_a_score_is_shown_below_its_threshold(app, door):
    for label, value in (("Threshold", "1"), ("Duration (s)", "2.5")):
        door.get_by_label(label, exact=True).fill(value)
        door.keyboard.press("Enter")
    eventually(lambda: (rule := asked(app).get(HOLDING)) and rule.min_duration == 2.5)
    expect(door.locator(".watching .box")).to_have_count(0)
    expect(door.locator(".phrase:not(.over) .score")).to_have_text(re.compile(r"0\.(?!00)"))

    door.get_by_label(f"Threshold of {HOLDING}").press("ArrowLeft")
    eventually(lambda: asked(app)[HOLDING].threshold == 0.99)
    door.get_by_label("Threshold", exact=True).fill("60")
    door.keyboard.press("Enter")
    expect(door.locator(".toast")).to_contain_text("from 0.01 to 1")
    press(door, "Use the default threshold")
    expect(door.locator(".phrase.over")).to_be_visible()


def test_a_zone_is_drawn_moved_renamed_and_deleted(app, door):
    expect(door.get_by_alt_text("Live picture")).to_have_js_property("naturalWidth", 480)
    press(door, "Draw a zone")
    box = door.get_by_alt_text("Live picture").bounding_box()

    def at(x, y):
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    for corner in ((0.2, 0.3), (0.8, 0.3), (0.5, 0.7)):
        door.mouse.click(*at(*corner))
    door.mouse.down()
    door.mouse.move(*at(0.5, 1.1))
    door.mouse.up()
    press(door, "Save zone")
    expect(door.get_by_text("Give the zone a name.")).to_be_visible()
    door.get_by_label("Zone name").fill(MARKUP)
    press(door, "Save zone")
    expect(door.locator(".zone-names")).to_have_text(MARKUP)
    corners = [value for corner in app.cameras["door"].settings.zones[MARKUP] for value in corner]
    assert corners == pytest.approx([0.2, 0.3, 0.8, 0.3, 0.5, 1], abs=0.01)

    press(door, "Edit")
    door.get_by_label("Zone name").fill("porch")
    press(door, "Save zone")
    expect(door.locator(".phrase select")).to_have_value("porch")
    press(door, "Delete")
    expect(door.locator(".zone-names span")).to_have_count(0)
    assert asked(app)[HOLDING].zone is None


def test_a_url_is_edited_without_its_password_being_shown(app, door):
    url = door.get_by_label("URL")
    with WebServer(lambda _: (401, b""), {"WWW-Authenticate": 'Basic realm="a"'}) as camera:
        url.fill(camera.url.replace("//", "//me:hunter2@") + "/a.jpg")
        url.press("Enter")
        expect(door.locator(".watching .message")).to_contain_text("Check the user name")
        expect(url).to_have_value(f"{camera.url}/a.jpg")
        url.fill(f"{camera.url}/b.jpg")
        url.press("Enter")
        eventually(lambda: re.search(r"me:hunter2@.*/b", app.cameras["door"].settings.url))
    details = urllib3.request("GET", f"{app.url}api/camera?name=door").data.decode()
    assert "hunter2" not in door.content() + details
    press(door, "Reset to the configuration")
    expect(door.locator(".title .status")).to_have_text("Live")


def test_dropped_files_each_show_their_progress_and_their_error(page, clip, tmp_path):
    (notes := tmp_path / "notes.mp4").write_text("not a video")
    recording = shutil.copy(clip, tmp_path / "at 9.41\u202fAM.mp4")
    page.set_viewport_size({"width": 360, "height": 400})
    expect(page.locator(".camera")).to_have_count(1)
    page.get_by_label("URL").scroll_into_view_if_needed()
    network = page.context.new_cdp_session(page)
    speed = {"offline": False, "latency": 0, "downloadThroughput": -1}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", speed | {"uploadThroughput": 4000})
    drop(page, clip, notes, recording)
    expect(page.locator(".toast.sending").first).to_contain_text(re.compile(r"clip.mp4: \d+%"))
    network.send("Network.emulateNetworkConditions", speed | {"uploadThroughput": -1})
    names = ["door", "clip.mp4", "at 9.41 AM.mp4"]
    expect(page.locator(".camera h2")).to_have_text(names)
    expect(page.locator(".toast.failed")).to_contain_text("notes.mp4: it is not a video")
    expect(page.locator(".toast.failed")).to_be_in_viewport()
    expect(page.locator(".toast.sending")).to_have_count(0)
    drop(page, clip)
    expect(page.locator(".camera h2")).to_have_text([*names, "clip.mp4 (2)"])


def test_a_chosen_video_plays(page, clip):
    page.locator("input[type=file]").set_input_files(clip)
    picture = page.locator(".camera", has_text="clip.mp4").get_by_alt_text("Live picture")
    expect(picture).to_have_js_property("naturalWidth", 480)


def test_the_history_is_filtered_counted_and_paged_and_a_reload_keeps_that(app, page):
    page.goto(f"{app.url}#history?camera=old")
    count = page.locator("main").get_by_role("status")
    expect(count).to_have_text(re.compile(r"1.48 of 150 events"))
    press(page, "Yesterday")
    expect(count).to_have_text(re.compile(r"1.48 of 50 events"))
    press(page, "Older")
    page.reload()
    expect(count).to_have_text(re.compile(r"49.50 of 50 events"))
    expect(page.locator(".event")).to_contain_text(["Yesterday", "Yesterday"])

    for typed, shown in ((PARK, PARK), ("bike", "ride bicycle"), ("pack", "carry package")):
        page.get_by_label("Search").fill(typed)
        expect(page.locator(".event strong").first).to_have_text(shown)
    page.get_by_label("To time").fill("01:00")
    page.reload()
    expect(count).to_have_text("1 event")
    expect(page.get_by_label("Search")).to_have_value("pack")
    page.get_by_label("Search").fill("pack " * 65)
    expect(page.locator("main").get_by_role("alert")).to_contain_text("up to 200 characters")
    assert_fits_a_phone(page)


def test_an_event_plays_with_its_boxes_and_is_marked_by_key_and_by_click(app, page):
    number = finished_event(app)
    page.goto(f"{app.url}#history?event={number}")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("dl")).to_contain_text(re.compile(r"door.*\d\ss.*0\.\d\d", re.S))
    expect(dialog.get_by_alt_text("Best frame")).to_have_js_property("naturalWidth", 480)
    expect(dialog.locator("video")).to_have_js_property("videoWidth", 480)
    first = app.event_log.clip_overlay(number).boxes[0].time
    dialog.locator("video").evaluate("(video, t) => (video.pause(), video.currentTime = t)", first)
    expect(dialog.locator(".box span")).to_contain_text(HOLDING)

    for key, text in (("w", "Marked wrong"), ("u", "None"), ("r", "Marked right")):
        page.keyboard.press(key)
        expect(dialog.get_by_role("status")).to_contain_text(text)
    press(dialog, "Wrong")
    expect(dialog.get_by_role("status")).to_contain_text("Marked wrong")
    assert [(mark.event, mark.verdict) for mark in app.marks.find()] == [(number, "wrong")]
    assert_fits_a_phone(page)

    dialog.get_by_role("link", name="door").click()
    expect(page.locator(".outcome")).to_contain_text("of 1 wrong event")
    page.get_by_label("Threshold", exact=True).fill("1")
    expect(page.locator(".outcome")).to_contain_text("stopped 1 of 1 wrong event")
    page.get_by_label("Threshold", exact=True).fill("0.01")
    page.get_by_label("Duration (s)").fill("0")
    expect(page.locator(".outcome")).to_contain_text("stopped 0 of 1 wrong event")


def test_a_missed_moment_and_a_card_s_mark_are_listed_and_undone(app, page):
    expect(page.locator(".camera .box").first).to_be_visible()
    press(page, "Missed something")
    page.get_by_role("button", name="Person 1", exact=True).dispatch_event("click")
    press(page, "Mark as missed")
    expect(page.locator(".toast")).to_contain_text(f"Marked as missed: {HOLDING}")
    page.locator(".events").hover()
    press(page.locator(".event", has_text="door").first, "Right")
    expect(page.locator(".event .right[aria-pressed=true]")).to_have_count(1)

    page.get_by_role("link", name="Marks").click()
    expect(page.locator(".mark .badge")).to_have_text(["right", "missed"])
    expect(page.locator(".mark img").last).to_have_js_property("naturalWidth", 480)
    assert_fits_a_phone(page)
    press(page.locator(".mark").first, "Undo")
    expect(page.locator(".mark .badge")).to_have_text(["missed"])
    assert [mark.verdict for mark in app.marks.find()] == ["missed"]


def test_a_clip_is_served_in_ranges(app):
    number = finished_event(app)
    video = app.event_log.clip(number).video
    size = len(video)
    for wanted, status, content_range, body in (
        ("bytes=2-5", 206, f"bytes 2-5/{size}", video[2:6]),
        ("bytes=0-", 206, f"bytes 0-{size - 1}/{size}", video),
        ("bytes=-3", 206, f"bytes {size - 3}-{size - 1}/{size}", video[-3:]),
        (f"bytes=9-{2 * size}", 206, f"bytes 9-{size - 1}/{size}", video[9:]),
        ("bytes=0-1,4-5", 200, None, video),
        (f"bytes={size}-", 416, f"bytes */{size}", None),
    ):
        answer = urllib3.request("GET", f"{app.url}api/clips/{number}", headers={"Range": wanted})
        assert (answer.status, answer.headers.get("Content-Range")) == (status, content_range)
        assert body in (None, answer.data)
    assert urllib3.request("GET", f"{app.url}api/clips/999999").status == 404


def test_a_signed_link_needs_no_token_and_opens_only_its_own_event(tmp_path):
    with fake_app(tmp_path, token=TOKEN, cameras={"door": {"url": "rtsp://127.0.0.1:1/a"}}) as app:
        for number in (1, 2):
            app.backend.jobs[0].emit("start", number)
        eventually(lambda: app.event_log.last_id == 2)
        with on_ports(app) as at:
            link = json.loads(app.links.payload(app.event_log.event(1)))["snapshot_url"]
            answer = urllib3.request("GET", link)
            assert answer.data == b"jpeg"
            assert answer.headers["Cross-Origin-Resource-Policy"] == "cross-origin"
            for other in ("/2/", "/99/"):
                assert urllib3.request("GET", link.replace("/1/", other)).status == 404
            for path in ("api/snapshots/1", "api/clips/1", "shared/1"):
                assert urllib3.request("GET", at.page + path).status == 401


def test_the_browser_asks_for_the_token_and_every_card_shows_a_stopped_server(
    engine, clip, browser
):
    def answer(event):
        """What a user types at the browser's prompt: first a wrong token."""
        prompts.append(event["authChallenge"]["realm"])
        password = "a guess" if len(prompts) == 1 else TOKEN
        login = {"response": "ProvideCredentials", "username": "", "password": password}
        reply = {"requestId": event["requestId"], "authChallengeResponse": login}
        session.send("Fetch.continueWithAuth", reply)

    prompts = []
    with browser.new_context() as context:
        page = context.new_page()
        session = context.new_cdp_session(page)
        session.on("Fetch.authRequired", answer)
        session.on(
            "Fetch.requestPaused",
            lambda event: session.send("Fetch.continueRequest", {"requestId": event["requestId"]}),
        )
        patterns = [{"resourceType": "Document"}]
        session.send("Fetch.enable", {"handleAuthRequests": True, "patterns": patterns})
        with served(engine, clip, token=TOKEN) as app:
            page.goto(app.url)
            expect(page.locator(".camera")).to_have_count(1)
            drop(page, media.write_image(clip.with_name("still.jpg"), media.photograph()))
            expect(page.locator(".camera:has(.box) .status")).to_have_text(["Live", "Looping"])
            assert prompts == ["stream-hoi", "stream-hoi"]
        expect(page.locator(".camera .status")).to_have_text(["No server", "No server"])
        expect(page.locator(".camera .box")).to_have_count(0)
        expect(page.locator("#problems")).to_contain_text("not answering")
