import io
import os
import struct
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from dldp_tf import InputError
from dldp_tf.data.pictures import PictureTooLarge, picture_size, read_picture

ROWS, COLUMNS = np.mgrid[:64, :32]
CLEAN = np.stack([ROWS * 4, COLUMNS * 8, 255 - ROWS * 2 - COLUMNS], axis=-1).astype(np.uint8)
IMAGE = Image.fromarray(CLEAN)
GREY = CLEAN[..., 0]


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def rotated(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(IMAGE.rotate(90, expand=True), format, exif=exif)


def error(picture, expected=CLEAN):
    pixels = read_picture(picture)
    assert (pixels.dtype, pixels.shape) == (np.uint8, expected.shape)
    return np.abs(pixels.astype(int) - expected).mean()


FILES = {
    "palette": encoded(IMAGE.quantize(), "PNG"),
    "palette with alpha": encoded(IMAGE.quantize(), "PNG", transparency=bytes([255] * 255 + [0])),
    "alpha": encoded(IMAGE.convert("RGBA"), "PNG"),
    "cmyk": encoded(IMAGE.convert("CMYK"), "JPEG"),
    "progressive": encoded(IMAGE, "JPEG", progressive=True),
    **{format: encoded(IMAGE, format) for format in ("WEBP", "BMP", "TIFF", "GIF")},
    **{f"rotated {format}": rotated(format) for format in ("JPEG", "PNG", "WEBP", "TIFF")},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FILES)
def test_files_give_the_clean_pixels_whatever_their_name(tmp_path, kind):
    (tmp_path / "person.JPG").write_bytes(FILES[kind])
    assert error(FILES[kind]) == error(tmp_path / "person.JPG") < 5


@pytest.mark.parametrize(
    "picture",
    [
        encoded(Image.fromarray(GREY), "PNG"),
        encoded(Image.fromarray(GREY).convert("LA"), "PNG"),
        encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
        encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "TIFF"),
        encoded(Image.fromarray(GREY.astype(np.float32) / 255), "TIFF"),
        GREY,
        GREY[..., None],
    ],
    ids=range(7),
)
def test_grey_at_any_depth(picture):
    assert error(picture, np.dstack([GREY] * 3)) == 0


@pytest.mark.parametrize(
    "picture",
    [
        CLEAN / 255,
        CLEAN.astype(np.float32),
        (CLEAN / 255).astype(np.float16),
        np.where(CLEAN == 255, 1.03, CLEAN / 255),
        CLEAN.astype(int),
        CLEAN.astype(np.uint16) * 257,
        np.dstack([CLEAN, GREY]),
        np.asfortranarray(CLEAN),
        IMAGE,
    ],
    ids=range(9),
)
def test_arrays_are_scaled_once(picture):
    assert error(picture) == 0


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (1200, 1100)])
def test_any_size_is_resized(size):
    pixels = read_picture(encoded(Image.new("RGB", size, (200, 100, 50)), "JPEG"), (128, 64))
    assert pixels.shape == (128, 64, 3)
    assert np.abs(pixels - np.array([200, 100, 50])).max() <= 2


def png_claiming(width, height=None):
    file = bytearray(encoded(IMAGE, "PNG"))
    struct.pack_into(">II", file, 16, width, height or width)
    struct.pack_into(">I", file, 29, zlib.crc32(file[12:29]))
    return bytes(file)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (b"", "empty, damaged"),
        (encoded(IMAGE, "EPS"), "none of the formats"),
        (encoded(IMAGE, "JPEG")[:-100], "truncated"),
        (png_claiming(9000), "past the limit"),
        (png_claiming(60000), "past the limit"),
        ("no such.jpg", "no such.jpg: No such file"),
        (CLEAN.transpose(2, 0, 1), r"shape \(3, 64, 32\)"),
        (CLEAN[:0], "shape"),
        (None, "array of object"),
        ((CLEAN / 255 - 0.45) / 0.22, "values run from -2"),
        (CLEAN / 127.5 - 1, "values run from -1"),
        (CLEAN * np.nan, "nan"),
    ],
    ids=range(12),
)
def test_the_cause_is_named(picture, message):
    with pytest.raises(InputError, match=message):
        read_picture(picture)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FILES)
def test_damage_never_raises_anything_else(kind):
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(30):
        damaged = np.frombuffer(FILES[kind], np.uint8).copy()
        damaged[random.integers(min(len(damaged), 200), size=3)] = random.integers(256, size=3)
        try:
            assert read_picture(damaged.tobytes(), (8, 4)).shape == (8, 4, 3)
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_orientation_gives_what_pillow_gives(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(IMAGE, format, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert error(file, expected) == error(Image.open(io.BytesIO(file)), expected) == 0


@pytest.mark.parametrize(
    "odd_tag", [(0x11A, 2, 3, b"72"), (0x131, 3, 1, b"\1"), (0x8769, 2, 2, b"x"), (0x128, 11, 1, b"")]
)
def test_a_mistyped_exif_tag_leaves_a_photo_upright(odd_tag):
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in ((0x112, 3, 1, b"\6"), odd_tag))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    file = encoded(IMAGE.rotate(90, expand=True), "JPEG", exif=exif)
    assert error(file) == error(Image.open(io.BytesIO(file))) < 4


def test_a_phones_heic_is_upright():
    """The file is CLEAN on its side, with the rotation stated both in its container and in its EXIF, as phones do."""
    path = Path(__file__).with_name("sideways.heic")
    assert error(path) == error(path.read_bytes()) < 4
    with pytest.raises(InputError, match="cannot read"):
        read_picture(path.read_bytes()[:-60])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("format", ["png", "tiff"])
def test_a_sensors_bits_in_a_16_bit_file(format, bits):
    deep = np.rint(CLEAN / 255 * (2**bits - 1)).astype(np.uint16)
    assert error(encoded(Image.fromarray(deep[..., 0]), format), np.dstack([GREY] * 3)) == 0
    encoder = av.CodecContext.create(format, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 32, 64, "rgb48be" if format == "png" else "rgb48le"
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(deep, "rgb48le")) + encoder.encode()
    assert error(bytes(packet)) == 0


def test_a_dark_picture_that_was_widened_to_16_bits_stays_dark():
    assert error((CLEAN // 20).astype(np.uint16) * 257, CLEAN // 20) == 0


def test_the_header_alone_gives_the_size_or_a_refusal():
    assert picture_size(png_claiming(5000, 300)) == (5000, 300)
    for read in (picture_size, read_picture):
        with pytest.raises(PictureTooLarge, match="1x49000000"):
            read(png_claiming(1, 49_000_000))


def test_a_pipe_or_a_device_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").symlink_to(os.devnull)
    for name in ("a.jpg", "b.jpg"):
        with pytest.raises(InputError, match=f"{name}: it is not a regular file"):
            read_picture(tmp_path / name)
