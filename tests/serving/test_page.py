"""The page in headless Chromium, as a user meets it."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import threading
import zipfile
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from dldp_tf import Index
from dldp_tf.data.boxes import cut_out
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.rendered.recordings import record_segments
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.search.cases import MATCH_COLUMNS
from dldp_tf.search.frames import frame_at
from dldp_tf.search.report import write_search_report
from tests.galleries import pictures_in, wait_for
from tests.serving.browsing import *  # noqa: F403
from tests.serving.browsing import (
    MARKUP_CAMERA,
    MARKUP_NAME,
    PHONE,
    downloaded,
    drop,
    expect_matches,
    give,
    rows_of,
    searched_picture,
)
from tests.serving.test_protocol import TOKEN

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.fixture
def query(crops):
    return pictures_in(crops)[0]


@pytest.fixture
def scene(scenes, detecting):
    boxes = sorted(scenes.boxes[3].values())
    detecting(boxes)
    return pictures_in(scenes.path)[3], boxes


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def difference(sent, expected):
    """Mean levels between the picture that was searched and the one that was meant."""
    pixels = read_picture(sent)
    assert pixels.shape[1] / pixels.shape[0] == pytest.approx(expected.shape[1] / expected.shape[0], rel=0.05)
    return np.abs(pixels.astype(int) - read_picture(expected, pixels.shape[:2])).mean()


def on_screen(page, x, y):
    """Where a pixel of the 480-wide scene is."""
    area = page.locator("#scene canvas").bounding_box()
    return area["x"] + x * area["width"] / 480, area["y"] + y * area["width"] / 480


def main_path(page, site, query, video):
    """From a picture to a played match and a case."""
    give(page, query)
    expect_matches(page, matches := site.search(query, 20))
    rank = next(rank for rank, match in enumerate(matches, 1) if match.path == video.path)
    press(page, f"Open match {rank} in its frame")
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 480)
    press(page, "Play")
    expect(page.locator("#viewer video")).to_have_js_property("videoWidth", 480)
    wait_for(lambda: page.locator("#viewer video").evaluate("video => video.currentTime") > 0)
    page.keyboard.press("Escape")
    press(page, f"Confirm match {rank}")
    expect_matches(page, site.search(query, 20, confirmed=[matches[rank - 1].appearance.key]))
    page.get_by_label("yard", exact=True).check()  # which hides the confirmed match
    expect(page.locator(".match .camera")).to_have_text(["yard"] * 3)
    press(page, "Hand over…")
    with zipfile.ZipFile(downloaded(page, "Download the case")) as case:
        [row] = rows_of(case.read("case/matches.csv"))
        assert set(row) > set(MATCH_COLUMNS)
        assert (row["rank"], row["judged_by"]) == (str(rank), "user")
        assert float(row["score"]) == pytest.approx(matches[rank - 1].score, abs=1e-3)
        assert "7 appearances with no filter" in case.read("case/report.html").decode()
        assert sorted(case.namelist()) == [f"case/{name}" for name in (row["file"], "matches.csv", "report.html")]
        assert (row["sha256"], row["others_blurred"]) == (hashlib.sha256(video.path.read_bytes()).hexdigest(), "True")
        with av.open(case.open(f"case/{row['file']}")) as clip:
            assert sum(1 for _ in clip.decode(video=0)) >= 30
    page.keyboard.press("Escape")


def test_the_main_path_behind_a_tls_proxy_with_a_token(visit, serve, site, query, video, tmp_path):
    if not NGINX:
        pytest.skip("needs nginx")
    (tmp_path / "token").write_text(TOKEN)
    server = serve(index=site.folder, token_file=tmp_path / "token")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "site.key", "-out", "site.crt"], cwd=tmp_path, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    recipe = re.search(r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/serving.md").read_text(), re.DOTALL)[1]
    recipe = recipe.replace("443", f"127.0.0.1:{port}").replace("8501", str(server.base_url.port))
    folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} {recipe} }}"
    )
    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            wait_for((tmp_path / "nginx.pid").exists)
            address = f"https://127.0.0.1:{port}/dldp/"
            assert server.get(f"{address}api/people").status_code == 401
            page = visit(address, ignore_https_errors=True)
            page.get_by_label("Token", exact=True).fill(TOKEN)
            page.keyboard.press("Enter")
            main_path(page, site, query, video)
        finally:
            proxy.terminate()


# Matches


def test_choices_refine_the_search_and_the_route_follows_them(page, site, query):
    expect(page.locator("#about")).to_contain_text("7 appearances from 3 cameras")
    drop(page, query)
    expect_matches(page, matches := site.search(query, 20))
    stranger = [m for m in matches if m.appearance.frame and not m.same_person][-1]
    page.get_by_label(f"Confirm match {matches.index(stranger) + 1}").dblclick(delay=60)
    expect_matches(page, matches := site.search(query, 20, confirmed=[stranger.appearance.key]))
    expect(page.locator("#confirmed li")).to_have_count(1)
    expect(page.locator("#route li", has_text="✓ confirmed")).to_contain_text(stranger.appearance.source.camera)

    expect(page.locator("#status")).to_contain_text("1 confirmed by you")
    rows = rows_of(downloaded(page, "Download CSV").read_bytes())
    assert [(row["score"], row["same_person"]) for row in rows if row["judged_by"] == "user"] == [("", "")]
    assert tuple(rows[0]) == MATCH_COLUMNS
    assert {row["same_person"] for row in rows} <= {"True", "False", ""}

    keys = [match.appearance.key for match in matches]
    press(page, f"Reject match {keys.index(stranger.appearance.key) + 1}")
    expect_matches(page, matches := site.search(query, 20, rejected=[stranger.appearance.key]))
    assert len(matches) == 6
    expect(page.locator("#route li")).to_have_count(sum(bool(m.same_person and m.appearance.frame) for m in matches))
    page.locator("#rejected").get_by_text("Undo").click()
    expect_matches(page, matches := site.search(query, 20))

    press(page, "Search from this, match 3")
    expect_matches(page, site.search(matches[2].appearance.crops, 20))
    page.get_by_label("Only the same person").check()
    expect_matches(page, [match for match in site.search(matches[2].appearance.crops, 20) if match.same_person])


def test_the_csv_is_what_is_on_the_screen_and_names_stay_text(visit, serve, own_site, crops, query):
    page = visit(serve(index=own_site.folder).base_url)
    give(page, query)
    expect(page.locator(".match")).to_have_count(7)
    page.get_by_label("Order").select_option("time")
    expect(page.locator(".match .camera")).to_have_text(["gate"] * 3 + ["yard"] * 3 + [MARKUP_CAMERA])
    expect(page.locator(".match .name").last).to_have_text(MARKUP_NAME)
    own_site.add(crops / "0001")
    rows = rows_of(downloaded(page, "Download CSV").read_bytes())
    assert [f"#{row['rank']}" for row in rows] == page.locator(".match .rank").all_inner_texts()
    starts = ["08:30:58", "08:30:59", "08:31:00", "09:00:00", "09:00:01", "09:00:02"]
    assert [row["first_clock"] for row in rows] == [*(f"2026-05-17T{start}+02:00" for start in starts), ""]
    assert rows[0]["time_zone"] in page.locator("#zone").inner_text()
    assert rows[-1]["camera"] == f"'{MARKUP_CAMERA}"


def test_times_are_shown_filtered_and_named_in_one_zone(page, query):
    give(page, query)
    page.get_by_label("Order").select_option("time")
    expect(page.locator("#zone")).to_contain_text("CEST (UTC+02:00)")
    page.get_by_label("Until date").fill("2026-05-16")
    expect(page.locator("#empty")).to_contain_text("Nothing matches these filters")
    page.get_by_label("Until date").fill("2026-05-17")
    expect(page.locator(".match")).to_have_count(6)
    expect(page.locator("#search .gaps")).to_contain_text("clock")
    page.get_by_label("Until time").fill("08:30:59")
    expect(page.locator(".match .when")).to_have_text(
        ["2026-05-17 08:30:58 to 08:31:00", "2026-05-17 08:30:59 to 08:31:01"]
    )
    page.get_by_label("From time").fill("08:31:01")
    expect(page.get_by_role("alert")).to_contain_text("no date")
    page.get_by_label("From date").focus()
    page.keyboard.type(page.evaluate("new Date(2026, 4, 17).toLocaleDateString()").replace("/", "")[:2])
    page.get_by_label("Order").focus()
    expect(page.get_by_role("alert")).to_contain_text("From date is not complete")
    page.get_by_label("From date").fill("2026-05-17")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"08:31:01, is after Until.*CEST"))
    page.get_by_label("Until time").fill("08:31:01")
    expect(page.locator(".match .when")).to_have_text([re.compile("08:30:59 to"), re.compile("08:31:00 to")])
    press(page, "Clear filters")
    expect(page.locator(".match")).to_have_count(7)
    page.get_by_label("From date").focus()
    page.keyboard.type("01012026")
    expect(page.get_by_label("From date")).to_have_value("2026-01-01")
    page.keyboard.type("11")
    assert len(page.get_by_label("From date").input_value()) in (0, 10)
    page.get_by_label("gate", exact=True).check()
    press(page, "Start over")
    expect(page.get_by_label("gate", exact=True)).not_to_be_checked()
    expect(page.get_by_label("From date")).to_have_value("")


def test_the_query_survives_cancel_reload_and_back(page, site, crops, scene):
    first, second = pictures_in(crops)[:2]
    give(page, first)
    expect_matches(page, site.search(first, 20))
    give(page, second)
    expect_matches(page, both := site.search([first, second], 20))
    for leave in (lambda: press(page, "Cancel"), lambda: page.keyboard.press("Escape"), page.go_back):
        give(page, scene[0])
        expect(page.locator("#picker")).to_be_visible()
        leave()
        expect(page.locator("#picker")).to_be_hidden()
        expect(page.locator("#query li")).to_have_count(2)
    page.reload()
    expect_matches(page, both)
    press(page, "Search from this, match 2")
    expect(page.locator("#query li")).to_have_count(1)
    page.go_back()
    expect_matches(page, both)
    page.goto(f"{page.url}health")
    page.go_back()
    expect_matches(page, both)
    press(page, "Start over")
    assert "b64" not in page.evaluate("sessionStorage.page")


def test_what_is_erased_leaves_the_query_and_the_filters(visit, serve, own_site, query, video):
    page = visit(serve(index=own_site.folder).base_url)
    give(page, query)
    page.get_by_label("gate", exact=True).check()
    page.get_by_label("From date").fill("2026-05-17")
    expect_matches(page, own_site.search(query, 20, camera="gate"))
    press(page, "Confirm match 1")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    own_site.remove([source.path for source in own_site.sources() if source.kind == "video"])
    press(page, "Matches")
    expect(page.locator(".match .name")).to_have_text([MARKUP_NAME])
    expect(page.locator("#notice")).to_contain_text("no longer in the index")
    expect(page.locator("#confirmed")).to_be_hidden()


# Pictures


def test_a_person_in_a_scene_is_chosen_clicked_drawn_or_typed(page, scene):
    file, boxes = scene
    pixels, (x, y, width, height) = read_picture(file), boxes[1]
    give(page, file)
    assert difference(searched_picture(page, page.get_by_label("Person 1 of").click), cut_out(pixels, boxes[0])) < 1

    def drag(across, down):
        page.get_by_text("Pick person").click()
        expect(page.locator("#found li")).to_have_count(len(boxes))
        page.mouse.move(*on_screen(page, x + width // 2, y + height // 2))
        page.mouse.down()
        page.mouse.move(*on_screen(page, x + width // 2 + across, y + height // 2 + down), steps=2)
        page.mouse.up()

    assert difference(searched_picture(page, lambda: drag(10, 10)), cut_out(pixels, boxes[1])) < 1
    drawn = cut_out(pixels, (x + width // 2, y + height // 2, 20, 40))
    assert difference(searched_picture(page, lambda: drag(20, 40)), drawn) < 1
    page.get_by_text("Pick person").press("Enter")
    page.get_by_label("Left", exact=True).click()
    for key in [*"10", "Tab", *"20", "Tab", *"40", "Tab", *"90"]:
        page.keyboard.press(key)
    typed = searched_picture(page, lambda: page.keyboard.press("Enter"))
    assert difference(typed, cut_out(pixels, (10, 20, 40, 90))) < 1
    expect(page.locator("#query li")).to_have_count(1)


def test_a_huge_photo_is_shrunk_and_cropped_in_the_browser(visit, serve, site, scene, tmp_path):
    file, boxes = scene
    photo = Image.open(file).resize((480 * 20, 270 * 20), Image.Resampling.NEAREST)
    photo.save(tmp_path / "photo.bmp")  # 52 megapixels in 155 MB
    page = visit(serve(index=site.folder, max_body_mb=1).base_url)
    give(page, tmp_path / "photo.bmp")
    sent = searched_picture(page, page.get_by_label("Person 2 of").click)
    assert difference(sent, cut_out(read_picture(file), boxes[1])) < 6
    expect(page.locator(".match")).to_have_count(7)
    (tmp_path / "photo.bmp").unlink()


@pytest.mark.parametrize("name", ["turned.webp", "turned.jpg", "turned.tiff"])
def test_a_rotated_picture_is_shown_and_searched_upright(page, query, tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(query).transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
    assert difference(searched_picture(page, lambda: give(page, tmp_path / name)), read_picture(query)) < 6
    assert page.locator("#query img").evaluate("image => image.naturalHeight > image.naturalWidth")


def test_a_query_can_be_a_moment_in_a_video(page, video, detecting):
    detecting([box := video.boxes[25][3]])
    expected = cut_out(frame_at(video.path, 2.5), box)
    seek = "(video, time) => new Promise((done) => { video.pause(); video.onseeked = done; video.currentTime = time })"
    give(page, video.path)
    expect(page.locator("#moment")).to_be_visible()
    page.locator("#moment video").evaluate(seek, 2.55)
    press(page, "Use this moment")
    assert difference(searched_picture(page, page.get_by_label("Person 1 of").click), expected) < 8

    page.get_by_label("Order").select_option("time")
    page.locator(".match .open").first.click()
    press(page, "Play")
    expect(page.locator("#viewer video")).to_have_js_property("videoWidth", 480)
    page.locator("#viewer video").evaluate(seek, 2.55)
    press(page, "Search for someone in this frame")
    assert difference(searched_picture(page, page.get_by_label("Person 1 of").click), expected) < 4


# People


def test_people_are_browsed_by_camera_and_time_and_searched_from(page, site):
    people = site.people()
    expect(page.locator("#people .card strong")).to_have_text([f"Person {person.id}" for person in people])
    expect(page.locator("#merge")).to_be_hidden()
    page.get_by_label("Until date").fill("2026-05-17")
    page.get_by_label("Until time").fill("08:30:58")
    expect(page.locator("#people .card")).to_have_count(1)
    expect(page.locator("#people .gaps")).to_contain_text("clock")
    page.get_by_label("yard", exact=True).check()
    expect(page.locator("#people .empty")).to_contain_text("Nobody matches")
    press(page, "Clear filters")
    person = people[0]
    press(page, f"Open person {person.id}")
    expect(page.locator("#person .route strong")).to_have_text([seen.source.camera for seen in person.appearances])
    expect(page.locator("#person [role=status]")).to_contain_text("stayed")
    expect(page.locator("#erase")).to_be_hidden()
    press(page, "Search from this person")
    expect(page.locator(".match .link").first).to_have_text(f"Person {person.id}")


def test_people_are_merged_split_and_erased_after_a_confirmation(visit, serve, own_site):
    page = visit(serve(index=own_site.folder, allow_changes=True).base_url)
    people = own_site.people()
    pair = people[0], next(person for person in people if MARKUP_CAMERA in person.cameras)
    for person in pair:
        page.get_by_label(f"Tick person {person.id}").check()
    press(page, "Merge 2 people")
    expect(page.locator("#person .card")).to_have_count(count := sum(len(person.appearances) for person in pair))
    assert len(own_site.people()) == len(people) - 1
    page.get_by_label("Tick appearance 1").check()
    press(page, "Split off the ticked")
    expect(page.locator("#person .card")).to_have_count(1)
    assert len(own_site.people()) == len(people)
    page.go_back()
    expect(page.locator("#person .card")).to_have_count(count - 1)

    press(page, "Erase…")
    page.keyboard.press("Enter")
    expect(page.locator("#erasing")).to_be_hidden()
    assert len(own_site) == 7
    press(page, "Erase…")
    page.locator("#erase-now").click()
    expect(page.locator("#notice")).to_contain_text(f"Erased {count - 1} appearance")
    assert len(own_site) == 7 - (count - 1)
    expect(page.locator("#people .card")).to_have_count(len(own_site.people()))


# Phones, keyboards and failures


def test_on_a_phone_results_and_errors_are_in_sight_and_fingers_work(visit, scene, tmp_path):
    page, (file, boxes) = visit(**PHONE), scene
    give(page, file)
    expect(page.locator("#found li")).to_have_count(len(boxes))
    assert min(page.get_by_label("Person 1 of").bounding_box()[side] for side in ("width", "height")) >= 44
    touch = page.context.new_cdp_session(page)

    def swipe():
        for kind, at in (
            ("touchStart", (100, 20)),
            ("touchMove", (130, 90)),
            ("touchMove", (160, 160)),
            ("touchEnd", ()),
        ):
            points = [dict(zip("xy", on_screen(page, *at), strict=True))] if at else []
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    swipe()
    expect(page.locator("#picker")).to_be_visible()
    x, y, _, height = boxes[0]
    beside = searched_picture(page, lambda: page.touchscreen.tap(*on_screen(page, x - 10, y + height / 2)))
    assert difference(beside, cut_out(read_picture(file), boxes[0])) < 1
    expect(page.locator(".match").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_text("Pick person").click()
    page.get_by_label("Draw a box with a finger").check()
    assert read_picture(searched_picture(page, swipe)).shape[:2] == pytest.approx((140, 60), abs=3)
    expect(page.locator(".match")).to_have_count(7)
    page.locator(".match").last.scroll_into_view_if_needed()
    (tmp_path / "notes.jpg").write_text("no picture")
    give(page, tmp_path / "notes.jpg")
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg is not a picture")
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_on_a_phone_a_view_that_is_chosen_comes_into_sight(visit, query):
    page = visit(**PHONE)
    give(page, query)
    expect(page.locator(".match")).to_have_count(7)
    page.locator("#filter-panel").evaluate("panel => panel.open = true")
    press(page, "People")
    expect(page.locator("#people .card").first).to_be_in_viewport()


def test_enter_on_reject_never_goes_on_to_confirm(page, query):
    give(page, query)
    page.get_by_label("Reject match 2").focus()
    for left in (6, 5):
        page.keyboard.press("Enter")
        expect(page.locator(".match")).to_have_count(left)
        expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
        expect(page.get_by_label("Reject match 2")).to_be_focused()
    expect(page.locator("#confirmed")).to_be_hidden()


def test_a_source_that_has_moved_is_not_offered_for_playing(visit, serve, model, video, query, tmp_path):
    index, copy = Index(tmp_path / "index", model), Path(shutil.copy(video.path, tmp_path))
    index.add(copy, detection=DetectorSettings(detector=str(video.boxes_file)))
    copy.unlink()
    give(page := visit(serve(index=index.folder).base_url), query)
    press(page, "Open match 1 in its frame")
    expect(page.locator("#viewer [role=status]")).to_contain_text("moved or changed")
    expect(page.locator("#play")).to_be_hidden()
    expect(page.locator("#pick-here")).to_be_hidden()


def test_no_label_of_a_reports_timeline_is_cut_off(browser, site, query, tmp_path):
    write_search_report(tmp_path / "report.html", site.results(query))
    with browser.new_page(**PHONE) as page:
        page.set_content((tmp_path / "report.html").read_text())
        page.add_style_tag(content=".axis span { display: block !important }")
        axis, labels = page.locator(".axis").bounding_box(), page.locator(".axis time").all()
        assert len(labels) > 2
        for box in (label.bounding_box() for label in labels):
            assert axis["x"] <= box["x"] <= axis["x"] + axis["width"] - box["width"] + 1


def test_the_first_match_is_a_few_keys_away(page, query):
    give(page, query)
    expect(page.locator(".match")).to_have_count(7)
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Open match 1 in")).to_be_focused()
    page.reload()
    expect(page.locator(".match")).to_have_count(7)
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_label("Open match 1 in")).to_be_focused()


def test_a_wrong_token_is_asked_for_again(visit, serve, site, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    page = visit(serve(index=site.folder, token_file=tmp_path / "token").base_url)
    field = page.get_by_label("Token", exact=True)
    field.fill("пароль")
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    press(page, "Try again")
    expect(field).to_be_visible()
    page.reload()
    for token, then in (("пароль", "Latin letters"), ("wrong", "was not accepted"), (TOKEN, "7 appearances")):
        field.fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(then)).to_be_visible()


def test_a_failed_search_shows_no_old_matches_and_can_be_tried_again(page, site, crops, scenes):
    first, second = pictures_in(crops)[:2]
    give(page, first)
    expect(page.locator(".match")).to_have_count(7)
    page.clock.install()
    page.route("**/api/search", lambda route: None)
    searched_picture(page, lambda: give(page, second))
    expect(page.locator(".match")).to_have_count(0)
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_contain_text("did not answer within 30 seconds")
    page.route("**/api/search", lambda route: route.abort())
    press(page, "Try again")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.unroute_all(behavior="ignoreErrors")
    press(page, "Try again")
    expect_matches(page, site.search([first, second], 20))


def test_errors_name_the_file_and_a_missing_detector_leaves_a_way_on(visit, serve, site, scenes, monkeypatch):
    monkeypatch.setattr("dldp_tf.ingest.reading.Reader.detector_for", lambda *_: Path("no weights").read_bytes())
    page = visit(serve(index=site.folder, max_pixels=5000).base_url)
    give(page, scene := pictures_in(scenes.path)[0])
    expect(page.locator("#picker-status")).to_contain_text(re.compile("detector is not available.*Drag a box"))
    press(page, "Use the whole picture")
    expect(page.get_by_role("alert")).to_contain_text(f"With {scene.name}, the request passes the limit")


def test_a_track_across_recorded_segments_is_played_and_handed_over_whole(visit, serve, site, query, tmp_path):
    segments = list(record_segments(tmp_path / "gate", datetime(2026, 5, 17), people=1, frames=60, segment_frames=20))
    for segment in segments:
        os.utime(segment, (1, 1))
    index, stop = Index(tmp_path / "index", site.model), threading.Event()
    stop.wait = lambda timeout=None: stop.set()  # after one look at the folder
    list(
        index.follow(tmp_path / "gate", detection=DetectorSettings(detector=f"{tmp_path}/gate/{{name}}.txt"), stop=stop)
    )
    page = visit(serve(index=index.folder).base_url)
    give(page, query)
    press(page, "Open match 1 in its frame")
    for button, segment in (("Play", 0), ("Later", 1), ("Earlier", 0)):
        press(page, button)
        expect(page.locator("#viewer [role=status]")).to_contain_text(segments[segment].name)
    press(page, "Close")
    press(page, "Confirm match 1")
    press(page, "Hand over…")
    page.get_by_label("Blur other people").uncheck()
    with zipfile.ZipFile(downloaded(page, "Download the case")) as case:
        rows = [(row["sha256"], row["others_blurred"]) for row in rows_of(case.read("case/matches.csv"))]
    assert rows == [(hashlib.sha256(segment.read_bytes()).hexdigest(), "False") for segment in segments[:2]]


def test_each_of_several_piled_boxes_can_be_chosen(page, scene, detecting):
    detecting(piled := [(100, 60, 60, 160), (101, 61, 58, 158), (102, 62, 40, 100)])
    give(page, scene[0])
    for number, box in enumerate(piled, 1):
        sent = searched_picture(page, page.get_by_label(f"Person {number} of 3").click)
        assert read_picture(sent).shape[:2] == (box[3], box[2])
        page.get_by_text("Pick person").click()
