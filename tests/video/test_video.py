import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from dldp_tf import InputError
from dldp_tf.video.decoding import open_video
from dldp_tf.video.frame_folders import ASSUMED_RATE
from dldp_tf.video.settings import VideoSettings


def numbered(number, size=(96, 64)):
    """A frame that spells its number in eight bars, with a red patch at the bottom left."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[: size[1] // 2] = np.repeat(np.unpackbits(np.uint8(number)) * 255, size[0] // 8)[:, None]
    pixels[size[1] // 2 :, : size[0] // 4] = (200, 40, 40)
    return pixels


def spelled(frame):
    step = frame.pixels.shape[1] // 8
    return int(np.packbits(frame.pixels[8, step // 2 :: step, 1] > 127)[0])


def write(path, codec="libx264", count=40, milliseconds=None, rotation=0, size=(96, 64), first=1, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "10", **options})
        stream.width, stream.height = size
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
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


@pytest.mark.parametrize(("rotation", "turn"), [(90, "ROTATE_90"), (180, "ROTATE_180"), (-90, "ROTATE_270")])
def test_rotation_is_applied(tmp_path, rotation, turn):
    video = open_video(write(tmp_path / "a.mp4", count=3, rotation=rotation))
    upright = Image.fromarray(numbered(3)).transpose(Image.Transpose[turn])
    assert (video.width, video.height) == upright.size
    assert np.abs(video.frame(3).pixels - np.asarray(upright, int)).mean() < 5
    assert np.abs(video.frame(3).grey(*upright.size) - np.asarray(upright.convert("L"), int)).mean() < 12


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
