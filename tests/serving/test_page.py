"""The search page in headless Chromium."""

import base64
import csv
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from dldp_tf import Index
from dldp_tf.detection.boxes import Detections
from dldp_tf.detection.loading import Detector, DetectorSettings
from dldp_tf.search.ranking import cut_query
from dldp_tf.serving import search_routes
from tests.galleries import model_like, pictures_in, threshold_at

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP_NAME = "=1+1<img src=x onerror=alert(1)>.jpg"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture(scope="module")
def index(model, crops, video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    index = Index(folder / "index", model_like(model, folder / "model", threshold=threshold_at(model, 0.9995)))
    index.add(crops / "0001", camera="yard", start="2026-05-17T09:00:00+00:00")
    index.add(shutil.copy(pictures_in(crops)[-1], folder / MARKUP_NAME), camera="@<b>hall</b>")
    detection = DetectorSettings(detector=str(video.boxes_file))
    index.add(video.path, camera="gate", start="2026-05-17T08:00:00+00:00", detection=detection)
    return index


@pytest.fixture
def visit(serve, browser, index):
    """Opens the page. The test fails on a script error, a dialog, a blocked load or a request to another host."""
    faults = []
    context = browser.new_context(timezone_id="UTC", locale="en-GB", viewport={"width": 1000, "height": 700})

    def visit(**settings):
        address = str(serve(str(index.model.folder), **{"index": index.folder, **settings}).base_url)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or faults.append(sent.url))
        page.goto(address)
        return page

    yield visit
    context.close()
    assert not faults


def expect_matches(page, matches):
    expect(page.locator(".match .score")).to_have_text([f"{match.score:.3f}" for match in matches])
    expect(page.locator(".match .name")).to_have_text([match.path.name for match in matches])


def test_dropping_filtering_opening_and_searching_again(visit, index, crops):
    page, query = visit(), pictures_in(crops)[0]
    expect(page.locator("#empty")).to_contain_text("Drop in a picture")
    drop = """async (b64) => {
        const dataTransfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(b64), (letter) => letter.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], "person.jpg", { type: "image/jpeg" }));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, base64.b64encode(query.read_bytes()).decode())
    expect_matches(page, index.search(query))
    expect(page.locator(".match").first).to_contain_text(re.compile(r"same person\s+yard\s+17/05/2026, 09:00:00"))
    page.get_by_label("Order").select_option("time")
    expect(page.locator(".match .camera")).to_have_text(["gate"] * 3 + ["yard"] * 4 + ["@<b>hall</b>"])
    page.get_by_label("Order").select_option("score")
    page.get_by_label("Until").fill("2026-05-17T08:30")
    at_gate = index.search(query, camera="gate")
    expect_matches(page, at_gate)
    page.get_by_label("yard").check()
    expect(page.locator("#empty")).to_contain_text("Nothing matches these filters")
    page.get_by_label("yard").uncheck()

    page.get_by_label("Open match 1 in").click()
    expect(page.locator("#frame img")).to_have_js_property("naturalWidth", 480)
    page.keyboard.press("Escape")
    page.get_by_text("Add to query").first.click()
    expect_matches(page, both := index.search([query, *at_gate[0].appearance.crops], camera="gate"))
    page.get_by_text("Search again").last.click()
    expect_matches(page, index.search(both[-1].appearance.crops, camera="gate"))
    page.get_by_label("Only the same person").check()
    expect(page.locator(".match .score")).to_have_text(["1.000"])


def test_a_person_in_a_scene_is_clicked_drawn_or_typed(visit, index, scenes, monkeypatch):
    scene, boxes = pictures_in(scenes.path)[3], sorted(scenes.boxes[3].values())

    class TrueBoxes(Detector):
        min_score = 0

        def _find(self, pixels, place):
            return Detections.from_rows([[*box, 1] for box in boxes])

    monkeypatch.setattr(search_routes, "load_detector", lambda settings: TrueBoxes())
    page = visit()
    page.set_input_files("#file", scene)
    page.get_by_label(f"Person 2 of {len(boxes)}").click()
    expect_matches(page, index.search(cut_query(scene, boxes[1])))

    page.get_by_text("Pick person").click()
    expect(page.locator("button.box")).to_have_count(len(boxes))
    corner = page.locator("#scene img").bounding_box()
    x, y = boxes[1][0] + 5, boxes[1][1] + 5  # a drag that starts on a detected person is still a drag
    page.mouse.move(corner["x"] + x, corner["y"] + y)
    page.mouse.down()
    page.mouse.move(corner["x"] + x + 20, corner["y"] + y + 50, steps=3)
    page.mouse.up()
    expect_matches(page, index.search(cut_query(scene, [x, y, 20, 50])))

    page.get_by_text("Pick person").press("Enter")
    expect(page.locator("button.box")).to_have_count(len(boxes))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_matches(page, index.search(cut_query(scene, boxes[0])))
    page.get_by_text("Pick person").press("Enter")
    page.get_by_label("Left", exact=True).focus()
    for key in [*"10", "Tab", *"20", "Tab", *"40", "Tab", *"90", "Enter"]:
        page.keyboard.press(key)
    expect_matches(page, index.search(cut_query(scene, [10, 20, 40, 90])))


def test_names_stay_text_in_a_narrow_window_and_in_the_csv(visit, index, crops):
    page, query = visit(), pictures_in(crops)[-1]
    page.set_viewport_size({"width": 320, "height": 640})
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab")
        expect(page.get_by_text("Choose pictures")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(query)
    expect(page.locator(".match .name").first).to_have_text(MARKUP_NAME)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    with page.expect_download() as download:
        page.get_by_text("Download CSV").press("Enter")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["path"] for row in rows] == [str(match.path) for match in index.search(query)]
    assert rows[0]["camera"] == "'@<b>hall</b>"


def test_errors_say_what_to_do(visit, crops, scenes, tmp_path):
    (tmp_path / "token").write_text("a-token-for-this-test")
    page = visit(token_file=tmp_path / "token")
    for token, then in (("wrong", "was not accepted"), ("a-token-for-this-test", "Drop in a picture")):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(then)).to_be_visible()
    page.set_input_files("#file", tmp_path / "token")
    expect(page.get_by_role("alert")).to_contain_text("token is not a picture")
    page.set_input_files("#file", pictures_in(scenes.path)[0])
    expect(page.locator("#picker-status")).to_contain_text(re.compile("detector is not available.*Drag a box"))
    page.get_by_text("Use the whole picture").click()
    expect(page.locator(".match")).to_have_count(8)
    page.context.set_offline(True)
    page.set_input_files("#file", pictures_in(crops)[0])
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".match")).to_have_count(0)
