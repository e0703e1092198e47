"""The page, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from programs import Server, installed
from stream_hoi import Client, Query

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def server(toy_onnx, own_cache):
    with Server("--engine", toy_onnx, "--fps", 3, "-q", "ride:horse") as running:
        yield running


@pytest.fixture
def page(server):
    with sync_playwright() as driver, Client(server.address) as client:
        opened = driver.chromium.launch(
            executable_path=installed("chromium"), args=QUIET
        ).new_page()
        faults, fetched = [], []
        opened.on("pageerror", faults.append)
        opened.on("request", lambda request: fetched.append(request.url))
        opened.goto(server.page)
        yield opened
        for camera in client.describe().cameras:
            client.remove_camera(camera.settings.name)
        assert faults == []
        assert all(url.startswith((server.page, "data:")) for url in fetched)


def test_from_adding_a_camera_to_an_event_with_its_snapshot(page, rtsp):
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("URL").fill(rtsp)
    page.get_by_role("button", name="Add camera").click()
    card = page.locator("#cameras article")
    expect(card.locator("h2")).to_have_text(MARKUP)
    expect(card.locator(".health")).to_contain_text("frames a second")

    card.get_by_label("Phrase").fill("ride:")
    card.get_by_role("button", name="Watch for it").click()
    expect(card.locator(".problem")).to_contain_text("names no object")
    card.get_by_label("Phrase").fill("person holding a camera")
    card.get_by_role("button", name="Watch for it").click()
    meaning = Query.parse("person holding a camera").explain()
    expect(card.locator(".meaning")).to_contain_text(meaning)
    expect(card.locator(".phrases li")).to_have_attribute("title", meaning)
    expect(card.locator(".box span").first).to_contain_text("person holding a camera")
    page.get_by_label("Search events").fill("camera")
    expect(page.locator(".event").first).to_contain_text(f"person holding a camera{MARKUP}")
    expect(page.locator(".event img").first).to_have_js_property("naturalWidth", 480)

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 360
    page.get_by_label("Search events").fill("bicycle")
    expect(page.locator("#events")).to_have_text("No events.")
    page.on("dialog", lambda dialog: dialog.accept())
    card.get_by_role("button", name="Remove").click()
    expect(card).to_have_count(0)


def test_a_chosen_video_plays_and_another_file_is_refused(page, clip, tmp_path):
    (notes := tmp_path / "notes.mp4").write_text("not a video")
    page.locator("#video").set_input_files(notes)
    expect(page.locator("#add .problem")).to_contain_text("not a video")
    page.locator("#video").set_input_files(clip)
    expect(page.get_by_alt_text("Live picture")).to_have_js_property("naturalWidth", 480)
