import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import dldp_tf
from dldp_tf.data.boxes import Detections, iou
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.search import framing
from dldp_tf.search.borders import within_borders
from dldp_tf.search.framing import SeveralPeopleError, frame_query

RED = (255, 0, 0)


class RedPeople(dldp_tf.Detector):
    """Each red patch is a person, so that these tests try the rules and not the weights."""

    min_score = 0.5

    def _find(self, pixels, place):
        from scipy import ndimage

        patches = ndimage.find_objects(ndimage.label((pixels[..., 0] > 200) & (pixels[..., 1] < 60))[0])
        return Detections.from_rows([[x.start, y.start, x.stop - x.start, y.stop - y.start, 1] for y, x in patches])


@pytest.fixture
def red(monkeypatch):
    monkeypatch.setattr(framing, "_detector", lambda size: RedPeople())


def picture(width, height, *boxes):
    pixels = np.random.default_rng(0).integers(70, 190, (height, width, 3), np.uint8)
    for x, y, across, down in boxes:
        pixels[y : y + down, x : x + across] = RED
    return pixels


def is_close_on_one_person(crop):
    found = RedPeople().detect(crop).boxes
    return len(found) == 1 and iou(found, np.array([[0, 0, *crop.shape[1::-1]]]))[0, 0] > 0.7


def test_an_ordinary_crop_is_left_alone(crops):
    for path in list_pictures(crops)[:8]:
        np.testing.assert_array_equal(frame_query(path), read_picture(path))


@pytest.mark.parametrize("colour", ["black", "white", "#2050a0"])
@pytest.mark.parametrize("border", [(32, 0), (0, 20), (40, 9, 3, 30)])
def test_bars_and_borders_come_off_exactly(red, colour, border):
    crop = picture(64, 128, (10, 6, 44, 116))
    framed = ImageOps.expand(ImageOps.expand(Image.fromarray(crop), border, colour), 5, "yellow")
    np.testing.assert_array_equal(frame_query(framed), crop)


def test_a_plain_wall_is_no_border(red):
    crop = Image.new("RGB", (64, 128), "#e6e6e6")
    ImageDraw.Draw(crop).ellipse((12, 6, 52, 122), RED)
    np.testing.assert_array_equal(frame_query(crop), crop)


def test_a_loose_box_is_tightened_past_a_bystander(red):
    assert is_close_on_one_person(frame_query(picture(300, 600, (80, 110, 150, 380), (0, 150, 30, 330))))


@pytest.mark.parametrize("size", [(640, 360), (360, 640)])
def test_a_scene_gives_its_one_person_and_lists_several(red, size):
    one, other = (250, 100, 40, 100), (40, 200, 50, 120)
    assert is_close_on_one_person(frame_query(picture(*size, one)))
    with pytest.raises(SeveralPeopleError, match=r"1\. box 40,200,50,120\n  2\. box 250,100,40,100"):
        frame_query(picture(*size, one, other))
    assert frame_query(picture(*size, one, other), pick=2).shape[0] == 108
    with pytest.raises(dldp_tf.InputError, match="pick is 3, but it shows 2"):
        frame_query(picture(*size, one, other), pick=3)


@pytest.mark.parametrize("size", [(110, 190), (140, 250), (200, 200), (300, 225)])
def test_a_scene_no_larger_than_a_crop_is_still_a_scene(red, size):
    one, other, cut_off = (58, 50, 40, 90), (12, 60, 36, 85), (0, 60, 20, 85)
    assert is_close_on_one_person(frame_query(picture(*size, one)))
    with pytest.raises(SeveralPeopleError):
        frame_query(picture(*size, one, other))
    assert frame_query(picture(*size, cut_off)).shape[1] == size[0]


def test_a_person_at_the_side_of_a_wide_snippet_is_no_upper_body(red):
    assert is_close_on_one_person(frame_query(picture(150, 128, (3, 6, 54, 116))))


def test_an_empty_scene_is_not_searched_as_a_person(red):
    with pytest.raises(dldp_tf.InputError, match="nobody was found"):
        frame_query(picture(640, 360))


def test_an_upper_body_is_padded_unless_the_gallery_is_square_too(red):
    half = picture(64, 64, (10, 6, 44, 58))
    padded = frame_query(half, lambda: [picture(64, 128)])
    assert padded.shape == (128, 64, 3) and (padded[:64] == half).all()
    assert frame_query(half, lambda: [picture(224, 224)]).shape == half.shape


def test_every_interface_frames_its_query(dldp, crops, model, tmp_path, caplog):
    path = list_pictures(crops)[3]
    ImageOps.expand(Image.open(path), 30, "white").save(tmp_path / "screenshot.png")
    index = dldp_tf.Index(tmp_path / "site", model)
    index.add(crops)
    for gallery in (crops, index.folder):
        clean, framed = (
            dldp("search", query=q, gallery=gallery, json=True) for q in (path, tmp_path / "screenshot.png")
        )
        assert framed.json()["matches"] == clean.json()["matches"]
    assert caplog.text.count("was framed") == caplog.text.count("screenshot.png was framed") == 2
    assert index.search(tmp_path / "screenshot.png") == index.search(path)


@pytest.mark.parametrize("colour", ["#2050a0", "#20c040"])
def test_the_lines_that_compression_tints_come_off_with_a_bar(colour):
    crop = Image.fromarray(np.random.default_rng(0).integers(110, 150, (128, 64, 1), np.uint8).repeat(3, axis=2))
    ImageOps.pad(crop, (134, 128), color=colour).save(file := io.BytesIO(), "JPEG", quality=90)
    assert 61 <= frame_query(file.getvalue()).shape[1] <= 64


@pytest.mark.parametrize("quality", [50, 75])
@pytest.mark.parametrize("colour", ["black", "white", "#2050a0"])
def test_bars_come_off_wherever_they_end_in_a_jpeg_block(colour, quality):
    coarse = np.random.default_rng(0).integers(70, 190, size=(16, 8, 3), dtype=np.uint8)
    crop = Image.fromarray(coarse).resize((64, 128))
    for bar in range(24, 40):
        ImageOps.expand(crop, (bar, 0), colour).save(file := io.BytesIO(), "JPEG", quality=quality)
        left, _, width, height = within_borders(read_picture(file.getvalue()))
        assert (left, left + width, height) == pytest.approx((bar, bar + 64, 128), abs=4)


@pytest.mark.parametrize(("score", "people"), [(0.55, 1), (0.9, 2)])
def test_a_doubtful_box_inside_a_person_is_nobody_else(monkeypatch, score, people):
    class Nested(RedPeople):
        def _find(self, pixels, place):
            found = super()._find(pixels, place)
            x, y, width, height = found.boxes[0]
            return Detections.from_rows([[x, y, width, height, 0.9], [x, y + height / 2, width, height / 2, score]])

    monkeypatch.setattr(framing, "_detector", lambda size: Nested())
    assert len(framing._people(picture(640, 360, (250, 100, 40, 100)))) == people


def test_python_picks_a_person_by_number_or_box(red, crops, model, tmp_path):
    index = dldp_tf.Index(tmp_path / "site", model)
    index.add(crops)
    scene = picture(640, 360, (250, 100, 40, 100), (40, 200, 50, 120))
    assert index.search(scene, pick=2) == index.search(model.embed(frame_query(scene, pick=2)))
    assert index.search(scene, box=(40, 200, 50, 120)) == index.search(model.embed(scene[200:320, 40:90]))
    for query, options in ((scene, {"box": (1, 1, 9, 20)}), ([scene, scene], {}), (model.embed(scene), {})):
        with pytest.raises(dldp_tf.InputError, match="pick"):
            index.search(query, pick=1, **options)
