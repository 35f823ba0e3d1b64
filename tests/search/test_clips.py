"""Clips, checked against the renderer's true boxes and the source's own pixels."""

import dataclasses
from fractions import Fraction

import av
import numpy as np
import pytest

from dldp_tf import InputError
from dldp_tf.data.boxes import cut_out
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.search.clips import write_clip
from dldp_tf.search.frames import frame_at


def decoded(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def tracks_in(path, boxes_file, model):
    reader = Reader(model, DetectorSettings(detector=str(boxes_file)))
    found = [seen for batch in reader.batches([InputFile(path, "video")]) for seen in batch.appearances]
    return reader, sorted(found, key=lambda seen: seen.first_time)


def detail_kept(shown, original, box):
    """How much of the fine pattern inside a box is left: 1 if untouched, 0 if blurred away."""
    x, y, width, height = box
    a, b = (np.diff(cut_out(p, (x + 2, y + 2, width - 4, height - 4)).mean(axis=2), axis=1) for p in (shown, original))
    return (a * b).sum() / (b * b).sum()


def is_outlined(pixels, box):
    x, y, width, height = box
    strip = pixels[y + height // 2, max(x - 7, 0) : x + 3].astype(int)
    return (strip[:, 1] - strip[:, 2]).max() > 80 and strip[:, 0].max() > 170 and width > 0


def apart(a, b, gap=12):
    return a[0] + a[2] + gap < b[0] or b[0] + b[2] + gap < a[0]


def details(clip, first_time, video, subject):
    """The detail that is left of the subject and of the others, in the frames where they stand apart."""
    source, own, others = decoded(video.path), [], []
    for time, pixels in decoded(clip):
        number = round((first_time + time) * 10)
        boxes, original = video.boxes[number], source[number][1]
        rest = [box for person, box in boxes.items() if person != subject]
        if subject not in boxes or all(apart(box, boxes[subject]) for box in rest):
            others += [detail_kept(pixels, original, box) for box in rest]
            if subject in boxes:
                own.append(detail_kept(pixels, original, boxes[subject]))
                assert is_outlined(pixels, boxes[subject]), number
    assert len(own) > 5
    assert len(others) > 5
    return own, others


@pytest.fixture(scope="module")
def tracked(video, model):
    return tracks_in(video.path, video.boxes_file, model)


@pytest.mark.parametrize(("blur", "trail"), [(True, True), (True, False), (False, True)])
def test_the_box_follows_the_person_and_only_the_others_are_blurred(video, tracked, tmp_path, blur, trail):
    reader, (_, seen, _) = tracked
    clip = write_clip(tmp_path / "a.mp4", seen if trail else dataclasses.replace(seen, trail=None), reader, blur=blur)
    assert (clip.first_time, clip.last_time) == pytest.approx((0, 3.9))
    own, others = details(tmp_path / "a.mp4", clip.first_time, video, subject=2)
    assert min(own) > 0.7
    assert max(others) < 0.2 if blur else min(others) > 0.7


def test_someone_whom_the_detector_misses_is_blurred_for_moving(video, model, tmp_path):
    lines = video.boxes_file.read_text().splitlines(keepends=True)
    (tmp_path / "one.txt").write_text("".join(line for line in lines if line.split(",")[1] == "2"))
    reader, [seen] = tracks_in(video.path, tmp_path / "one.txt", model)
    clip = write_clip(tmp_path / "a.mp4", seen, reader, blur=True)
    own, others = details(tmp_path / "a.mp4", clip.first_time, video, subject=2)
    assert min(own) > 0.7
    assert max(others) < 0.3


def test_any_codec_and_size_becomes_h264_with_the_sources_times(video, model, tmp_path):
    with av.open(str(tmp_path / "odd.avi"), "w") as container:
        stream = container.add_stream("mjpeg", Fraction(7))
        stream.width, stream.height, stream.pix_fmt = 479, 269, "yuvj444p"
        for _, pixels in decoded(video.path):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels[:269, :479].copy(), "rgb24")))
        container.mux(stream.encode())
    reader, tracks = tracks_in(tmp_path / "odd.avi", video.boxes_file, model)
    write_clip(tmp_path / "a.mp4", tracks[1], reader, blur=False, span=(2, 3))
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert (container.streams.video[0].name, container.streams.video[0].pix_fmt) == ("h264", "yuv420p")
    frames = decoded(tmp_path / "a.mp4")
    assert [time for time, _ in frames] == pytest.approx(np.arange(8) / 7, abs=1e-3)
    assert is_outlined(frames[0][1], video.boxes[14][2])


def test_a_moment_is_the_frame_that_a_player_shows(video):
    frames = decoded(video.path)
    for seconds, number in ((0, 0), (1.2, 12), (2.59, 25), (3.95, 39)):
        assert np.abs(frame_at(video.path, seconds).astype(int) - frames[number][1]).mean() < 0.5
    with pytest.raises(InputError, match=r"no frame at 60 s; it lasts 4\.0 s"):
        frame_at(video.path, 60)


def test_without_a_detector_a_clip_is_never_passed_off_as_blurred(video, tracked, tmp_path):
    reader, (_, seen, _) = tracked
    reader = Reader(reader.model, DetectorSettings(detector="gone"))
    seen = dataclasses.replace(seen, source=InputFile(video.path, "video"), trail=None)
    with pytest.raises(InputError, match="gone"):
        write_clip(tmp_path / "a.mp4", seen, reader, blur=True)
    assert is_outlined(np.asarray(write_clip(tmp_path / "a.mp4", seen, reader, blur=False).still), map(int, seen.box))
