import io
import os
from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from dldp_tf import InputError
from dldp_tf.data.folders import picture_names
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.video.decoding import open_video
from dldp_tf.video.frame_folders import ASSUMED_RATE
from dldp_tf.video.settings import VIDEO_EXTENSIONS, VideoSettings


def numbered(number, size=(96, 64)):
    """A frame that spells its number in eight bars, with a red patch at the bottom left."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[: size[1] // 2] = np.repeat(np.unpackbits(np.uint8(number)) * 255, size[0] // 8)[:, None]
    pixels[size[1] // 2 :, : size[0] // 4] = (200, 40, 40)
    return pixels


def spelled(frame):
    step = frame.pixels.shape[1] // 8
    return int(np.packbits(frame.pixels[8, step // 2 :: step, 1] > 127)[0])


def write(path, codec="libx264", count=40, milliseconds=None, size=(96, 64), first=1, rate=25, **options):
    with av.open(str(path), "w", options.pop("format", None), options.pop("container_options", None)) as container:
        stream = container.add_stream(codec, rate, {"g": "10", "x265-params": "log-level=none:pools=1", **options})
        stream.width, stream.height = size
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(numbered(first + index, size), "rgb24")
            if milliseconds:
                frame.pts, frame.time_base = milliseconds[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.h264", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.avi", "mjpeg"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx"),
        ("12:30 café %d.mov", "libx264"),
    ],
)
def test_common_formats_give_every_frame_its_number_and_time(tmp_path, name, codec):
    video = open_video(write(tmp_path / name, codec))
    frames = list(video.frames())
    assert (video.width, video.height, video.rate, video.damaged) == (96, 64, 25, 0)
    assert [frame.number for frame in frames] == [spelled(frame) for frame in frames] == list(range(1, 41))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)
    assert np.abs(frames[0].pixels[56, 8] - np.array([200, 40, 40])).max() < 12
    for time in (None, frames[26].time):
        assert [(f.number, spelled(f), f.time) for f in video.frames(27, time)] == [
            (f.number, f.number, pytest.approx(f.time)) for f in frames[26:]
        ]


def test_a_title_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = write(tmp_path / "a.avi", count=3)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert [spelled(frame) for frame in open_video(path).frames()] == [1, 2, 3]


def test_uneven_timestamps_are_kept_unless_a_rate_is_given(tmp_path):
    path = write(tmp_path / "a.mkv", count=5, milliseconds=[5000, 5040, 5400, 9000, 9040])
    assert [frame.time for frame in open_video(path).frames()] == pytest.approx([0, 0.04, 0.4, 4, 4.04])
    assert [frame.time for frame in open_video(path, VideoSettings(frame_rate=2)).frames()] == [0, 0.5, 1, 1.5, 2]


def test_joined_recordings_keep_one_clock_and_their_own_sizes(tmp_path):
    parts = write(tmp_path / "a.ts"), write(tmp_path / "b.ts", first=41, size=(192, 128))
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = list(open_video(tmp_path / "both.ts").frames())
    assert [spelled(frame) for frame in frames] == list(range(1, 81))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(80) / 25)
    assert [frame.pixels.shape for frame in frames] == [(64, 96, 3)] * 40 + [(128, 192, 3)] * 40


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mp4", "libx264")])
def test_a_damaged_packet_is_reported_and_later_frames_keep_their_numbers(tmp_path, caplog, name, codec):
    path = write(tmp_path / name, codec)
    with av.open(str(path)) as container:
        lost = bytes(list(container.demux())[14])
    path.write_bytes(path.read_bytes().replace(lost, b"\xfe" * len(lost)))
    video = open_video(path)
    frames = list(video.frames())
    assert video.damaged >= 1
    assert "damaged" in caplog.text
    assert [(frame.number, spelled(frame)) for frame in frames[-15:]] == [(n, n) for n in range(26, 41)]


def test_a_file_that_was_cut_short_gives_what_it_has_and_says_so(tmp_path, caplog):
    path = write(tmp_path / "a.mkv", "mjpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = open_video(path)
    frames = list(video.frames())
    assert 10 < len(frames) < 30
    assert video.cut_short == f"ends at {len(frames) / 25:.1f} s of 1.6"
    assert "ends at" in caplog.text


def test_files_that_are_not_video_are_refused(tmp_path):
    sound = io.BytesIO()
    with av.open(sound, "w", "wav") as container:
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        frame.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(frame))
    unfinished = write(tmp_path / "whole.mp4").read_bytes()[:900]
    files = {"empty.mp4": b"", "notes.txt": b"some notes\n" * 500, "a.wav": sound.getvalue(), "cut.mp4": unfinished}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in [*files, "missing.mp4"]:
        with pytest.raises(InputError, match=name):
            open_video(tmp_path / name)
    with pytest.raises(InputError, match="no readable frame 41"):
        open_video(tmp_path / "whole.mp4").frame(41)


def write_frames(folder, count=12):
    folder.mkdir(parents=True)
    for number in range(1, count + 1):
        Image.fromarray(numbered(number)).save(folder / f"frame{number}.png")


def test_a_folder_is_read_in_natural_order_past_a_broken_picture(tmp_path, caplog):
    write_frames(tmp_path / "frames")
    (tmp_path / "frames" / "frame3.png").write_bytes(b"broken")
    video = open_video(tmp_path / "frames")
    assert [(frame.number, spelled(frame)) for frame in video.frames()] == [(n, n) for n in range(1, 13) if n != 3]
    assert (video.damaged, video.rate) == (1, ASSUMED_RATE)
    assert "frame3.png" in caplog.text


def test_a_mot_sequence_states_its_rate(tmp_path):
    write_frames(tmp_path / "img1")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nimDir=img1\nframeRate=20\n")
    assert open_video(tmp_path).frame(11).time == open_video(tmp_path / "img1").frame(11).time == 0.5


def test_a_folder_must_hold_one_video(tmp_path):
    write_frames(tmp_path / "left")
    write_frames(tmp_path / "right")
    with pytest.raises(InputError, match="several folders"):
        open_video(tmp_path)
    Image.new("RGB", (20, 50)).save(tmp_path / "left" / "frame5.png")
    with pytest.raises(InputError, match=r"frame5\.png is 20x50"):
        list(open_video(tmp_path / "left").frames())


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.h265", "libx265"), ("a.m2v", "mpeg2video")])
@pytest.mark.parametrize("rate", [5, 30, 50])
def test_a_bare_stream_is_timed_by_its_own_headers(tmp_path, name, codec, rate):
    video = open_video(write(tmp_path / name, codec, count=12, rate=rate))
    assert [frame.time for frame in video.frames()] == pytest.approx(np.arange(12) / rate)
    assert (video.rate, video.duration, video.cut_short) == (rate, 12 / rate, None)


def test_a_bare_stream_may_change_its_rate(tmp_path):
    parts = write(tmp_path / "a.h264", count=10, rate=5), write(tmp_path / "b.h264", count=10, rate=20)
    (tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    steps = np.diff([frame.time for frame in open_video(tmp_path / "both.h264").frames()])
    assert (steps[0], steps[-1]) == pytest.approx((0.2, 0.05))


@pytest.mark.parametrize(("name", "codec", "format"), [("a.mjpg", "mjpeg", "mjpeg"), ("a.3g2", "libx264", None)])
def test_rarer_suffixes_are_listed_and_read(tmp_path, name, codec, format):
    write(tmp_path / name, codec, count=3, format=format)
    (found,) = picture_names(tmp_path, VIDEO_EXTENSIONS)
    assert [spelled(frame) for frame in open_video(tmp_path / found).frames()] == [1, 2, 3]


STREET = next(islice(street_frames(people=2, frames=8, seed=0, size=(192, 128)), 2, None))[0]


def film(path, image, prepare=lambda stream: None, planes=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"})
        stream.width, stream.height = image.size
        stream.pix_fmt = "yuv444p"
        prepare(stream)
        frame = av.VideoFrame.from_image(image) if planes is None else av.VideoFrame.from_ndarray(planes, "yuv444p")
        container.mux(stream.encode(frame) + stream.encode())
    return path


def assert_shows(video, image, tolerance=2):
    frame = video.frame(1)
    assert (video.width, video.height) == frame.size == image.size
    assert np.abs(frame.pixels - np.asarray(image, int)).mean() < tolerance
    half = image.resize((image.width // 2, image.height // 2), Image.Resampling.BILINEAR)
    assert np.abs(frame.resized(*half.size) - np.asarray(half, int)).mean() < tolerance
    assert np.abs(frame.grey(*half.size) - np.asarray(half.convert("L"), int)).mean() < 12


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("rotate", [0, 90])
def test_the_tag_turns_and_mirrors_and_then_the_setting_turns(tmp_path, degrees, mirror, rotate):
    path = film(tmp_path / "a.mp4", STREET, lambda stream: stream.set_display_rotation(degrees, hflip=mirror))
    shown = STREET.rotate(degrees, expand=True)
    shown = ImageOps.mirror(shown) if mirror else shown
    assert_shows(open_video(path, VideoSettings(rotate=rotate)), shown.rotate(-rotate, expand=True))


def test_a_sideways_folder_is_turned_and_an_odd_angle_refused(tmp_path):
    STREET.rotate(-90, expand=True).save(tmp_path / "1.png")
    assert_shows(open_video(tmp_path, VideoSettings(rotate=270)), STREET)
    with pytest.raises(InputError, match="rotate is 45"):
        VideoSettings(rotate=45)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
@pytest.mark.parametrize(("stored", "stretch"), [((96, 128), (2, 1)), ((192, 64), (1, 2))])
def test_anamorphic_video_gets_its_true_shape(tmp_path, name, stored, stretch):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(*stretch)

    path = film(tmp_path / name, STREET.resize(stored), prepare)
    assert open_video(path).stretch == stretch
    assert_shows(open_video(path), STREET, 4)
    assert_shows(open_video(path, VideoSettings(rotate=90)), STREET.rotate(-90, expand=True), 4)


@pytest.mark.parametrize("full_range", [False, True])
def test_ycgco_gets_its_colours(tmp_path, full_range):
    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = 8, 1 + full_range

    rgb = np.asarray(STREET, float) if full_range else 16 + np.asarray(STREET, float) * 219 / 255
    planes = rgb @ np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]).T / 4 + [0, 128, 128]
    planes = np.ascontiguousarray(planes.round().clip(0, 255).astype(np.uint8).transpose(2, 0, 1))
    assert_shows(open_video(film(tmp_path / "a.mkv", STREET, prepare, planes)), STREET)


@pytest.mark.parametrize("matrix", [0, 3, 10, 11, 12, 13, 14])
def test_every_other_colour_matrix_gives_a_picture(tmp_path, matrix):
    path = film(tmp_path / "a.mkv", STREET, lambda stream: setattr(stream.codec_context, "colorspace", matrix))
    assert open_video(path).frame(1).pixels.std() > 10


def test_frames_past_the_limit_are_refused(tmp_path):
    Image.new("L", (8000, 5000)).save(tmp_path / "a.mjpg", "JPEG")
    with pytest.raises(InputError, match="past the limit of 35,651,584 pixels"):
        open_video(tmp_path / "a.mjpg")


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="not a regular file"):
        open_video(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("name", "options"), [("a.avi", {}), ("a.mkv", {}), ("a.mov", {"movflags": "faststart"})], ids=str
)
@pytest.mark.parametrize("frame_rate", [None, 10])
def test_even_a_small_missing_end_is_noticed(tmp_path, name, options, frame_rate):
    path = write(tmp_path / name, "mjpeg", count=250, rate=10, container_options=options)
    with av.open(str(path)) as container:
        end = list(container.demux())[238].pos
    for content, phrase in (path.read_bytes(), None), (path.read_bytes()[:end], "ends at 23.8 s of 25.0"):
        path.write_bytes(content)
        video = open_video(path, VideoSettings(frame_rate=frame_rate))
        list(video.frames(period=5))
        assert video.cut_short == phrase


def test_sound_that_outlasts_the_pictures_is_no_cut(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        pictures, sound = container.add_stream("mjpeg", 25), container.add_stream("pcm_s16le", 8000, layout="mono")
        pictures.width, pictures.height, pictures.pix_fmt = *STREET.size, "yuvj420p"
        container.mux(pictures.encode(av.VideoFrame.from_image(STREET)))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence))
    video = open_video(tmp_path / "a.mkv")
    assert (len(list(video.frames())), video.cut_short) == (1, None)


@pytest.mark.parametrize(
    ("name", "codec", "parameters"),
    [
        ("a.mp4", "libx264", "b-adapt=0"),
        ("a.mkv", "libx264", "b-adapt=0:open-gop=1"),
        ("a.mkv", "libx264", "bframes=0"),
        ("a.mp4", "libx264", "bframes=0:intra-refresh=1:ref=1"),
        ("a.mp4", "libx265", "open-gop=1"),
        ("a.mkv", "libx265", "open-gop=0"),
        ("a.mp4", "libx265", "temporal-layers=3"),
        ("a.h264", "libx264", "b-adapt=0"),
    ],
)
@pytest.mark.parametrize("rate", [7, 30])
def test_a_period_picks_the_nearest_frames_and_spares_no_pixel_of_them(tmp_path, name, codec, parameters, rate):
    options = {f"{codec[3:]}-params": parameters + ":scenecut=0" + ":log-level=none:pools=1" * (codec == "libx265")}
    video = open_video(write(tmp_path / name, codec, count=100, rate=rate, g="21", **options))
    every, some = list(video.frames()), list(video.frames(period=0.4))
    assert [frame.number for frame in some] == sorted({*(np.arange(0, 99, 0.4 * rate).round().astype(int) + 1), 100})
    for frame in some:
        assert frame.time == every[frame.number - 1].time
        assert (frame.pixels == every[frame.number - 1].pixels).all()
    assert not video.damaged
    for position in (1, 5):
        resumed = video.frames(some[position].number, some[position].time, period=0.4)
        assert [(f.number, spelled(f)) for f in resumed] == [(f.number, f.number) for f in some[position:]]


@pytest.mark.parametrize("b_frames", ["0", "3"])
def test_frames_that_no_wanted_one_refers_to_are_not_decoded(tmp_path, b_frames):
    path = write(tmp_path / "a.mp4", count=100, g="20", b_strategy="0", bf=b_frames, sc_threshold="0")
    assert sum(1 for _ in open_video(path)._timed(1, 0, period=0.4)) < 70


def test_sparse_frames_between_the_multiples_of_a_period_are_not_skipped(tmp_path):
    milliseconds = [*range(0, 2000, 10), *range(2200, 10_000, 800)]
    video = open_video(write(tmp_path / "a.mp4", count=210, milliseconds=milliseconds, bf="0", g="4"))
    assert [spelled(frame) for frame in video.frames(period=0.4)][-9:] == list(range(202, 211))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_frames_between_two_times(tmp_path, name):
    video = open_video(write(tmp_path / name))
    for first, last, numbers in (0, 0.1, [1, 2, 3]), (0.9, 1.0, [23, 24, 25, 26]), (1.5, 9, [38, 39, 40]):
        assert [(f.number, spelled(f)) for f in video.frames_between(first, last)] == [(n, n) for n in numbers]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_frames_between_start_with_the_one_on_show(tmp_path, name):
    video = open_video(write(tmp_path / name, count=6, milliseconds=[0, 2000, 2040, 2400, 9000, 9040]))
    assert [spelled(frame) for frame in video.frames_between(8, 9.01)] == [4, 5]
    assert [spelled(frame) for frame in video.frames_between(1, 2.01)] == [1, 2]
