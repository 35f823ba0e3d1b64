"""A small site, its server and a browser, for the page's tests."""

import base64
import contextlib
import csv
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from dldp_tf import Index
from dldp_tf.data.boxes import Detections
from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.detection.loading import Detector, DetectorSettings
from dldp_tf.serving import footage_routes
from tests.galleries import pictures_in
from tests.serving.conftest import serving

__all__ = ["browser", "detecting", "own_site", "page", "server", "site", "visit"]

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP_NAME = "=1+1<img src=x onerror=alert(1)>.jpg"
MARKUP_CAMERA = "@<b>hall</b>"
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *_OFFLINE])


@pytest.fixture(scope="module")
def site(model, crops, video, tmp_path_factory):
    """Three people pass the gate from 08:30:58 and the yard from 09:00, Berlin time. A crop has no clock."""
    folder = tmp_path_factory.mktemp("site")
    yard = render_video(folder / "yard.mp4", people=3, frames=40, rate=10, seed=5, camera=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        index = Index(folder / "index", model)
        for camera, start, footage in (("gate", "08:30:58", video), ("yard", "09:00:00", yard)):
            detection = DetectorSettings(detector=str(footage.boxes_file))
            index.add(footage.path, camera=camera, start=f"2026-05-17T{start}", detection=detection)
        index.add(shutil.copy(pictures_in(crops)[-1], folder / MARKUP_NAME), camera=MARKUP_CAMERA)
        yield index
    time.tzset()


@pytest.fixture(scope="module")
def server(site):
    with serving(index=site.folder) as client:
        yield client


@pytest.fixture
def own_site(site, tmp_path):
    return Index(shutil.copytree(site.folder, tmp_path / "index"), site.model)


@contextlib.contextmanager
def watched(context, address):
    """Opens the page. Fails on a script error, an alert, a blocked load or a request to another host."""
    faults = []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or faults.append(sent.url))
    page.goto(address)
    with contextlib.closing(context):
        yield page
    assert not faults


@pytest.fixture
def visit(browser, server):
    """The browser is in another time zone than the server."""
    defaults = {"timezone_id": "America/New_York", "locale": "en-GB", "viewport": {"width": 1100, "height": 800}}
    with contextlib.ExitStack() as pages:
        yield lambda address=server.base_url, **options: pages.enter_context(
            watched(browser.new_context(**defaults | options), str(address))
        )


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture
def detecting(monkeypatch):
    """Makes the server find these boxes in a scene of this width, however far the page has shrunk it."""

    def detect(boxes, width=480):
        class Known(Detector):
            min_score = 0

            def _find(self, pixels, place):
                return Detections.from_rows([[*(side * pixels.shape[1] / width for side in box), 1] for box in boxes])

        monkeypatch.setattr(footage_routes, "scene_detector", lambda reader: Known())

    return detect


def give(page, *files):
    """Chooses files once the page is ready for them."""
    expect(page.locator("#about")).to_contain_text("appearance")
    page.set_input_files("#file", files)


def drop(page, file):
    script = """(b64) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(b64), (letter) => letter.charCodeAt(0))], "dropped.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, base64.b64encode(file.read_bytes()).decode())


def expect_matches(page, matches):
    expect(page.locator(".match .score")).to_have_text(
        ["" if match.confirmed else f"{match.score:.3f}" for match in matches]
    )
    expect(page.locator(".match .name")).to_have_text([match.path.name for match in matches])
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")


def searched_picture(page, action):
    """The last picture of the search that an action sets off."""
    with page.expect_request("**/api/search") as request:
        action()
    return base64.b64decode(request.value.post_data_json["query"][-1]["b64"])


def downloaded(page, label):
    with page.expect_download(timeout=120_000) as download:
        page.get_by_role("button", name=label).click()
    return download.value.path()


def rows_of(content):
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))
