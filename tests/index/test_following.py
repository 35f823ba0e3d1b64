"""Recorded segments, against the same footage as one video."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import threading
from datetime import datetime

import numpy as np
import pytest

from dldp_tf import Index
from dldp_tf.data.rendered.recordings import record_segments
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index import following, recordings, writer
from dldp_tf.index.plans import Request
from dldp_tf.tracking import appearances
from tests.commands import command_line
from tests.galleries import appearances_in, interrupted_after, traces_in, wait_for

PATTERN = "%Y%m%d-%H%M%S"
START = datetime(2026, 5, 17, 8)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Six seconds in three segments. Each of three people is in view for three seconds, so each crosses a cut."""
    folder = tmp_path_factory.mktemp("recorded")
    segments = list(record_segments(folder, START, people=3, frames=60, segment_frames=20))
    return segments, DetectorSettings(detector=f"{folder}/{{name}}.txt")


@pytest.fixture
def gate(recorded, tmp_path):
    (folder := tmp_path / "gate").mkdir()
    for segment in recorded[0]:
        os.utime(shutil.copy(segment, folder), (1, 1))
    return folder


class Rounds(threading.Event):
    """Stops a follower after some looks at its folders, and does the given steps between them."""

    def __init__(self, *steps):
        super().__init__()
        self._steps = list(steps)

    def wait(self, timeout=None):
        self._steps.pop(0)() if self._steps else self.set()


def follow(index, folder, recorded, *steps, **options):
    return list(index.follow(folder, detection=recorded[1], stop=Rounds(*steps), **{"start": PATTERN} | options))


def spans(index):
    """Each appearance's first and last time, from the start of the recording."""
    starts = {source.path: 2 * n for n, source in enumerate(sorted(index.sources(), key=lambda source: source.path))}
    shifted = [np.add([seen.first_time, seen.last_time], starts[seen.source.path]) for seen in appearances_in(index)]
    return sorted(np.round(shifted, 1).tolist())


@pytest.fixture(scope="module")
def true_spans(recorded):
    frames = {}
    for n, segment in enumerate(recorded[0]):
        for frame, person, *_ in np.loadtxt(segment.with_suffix(".txt"), delimiter=","):
            frames.setdefault(person, []).append(20 * n + frame - 1)
    return sorted([min(seen) / 10, max(seen) / 10] for seen in frames.values())


@pytest.mark.parametrize("start", [PATTERN, None])
def test_tracks_are_joined_across_segments(site, gate, recorded, true_spans, start):
    told = follow(site, gate, recorded, start=start)
    assert spans(site) == true_spans
    assert {source.camera for source in site.sources()} == {"gate"}
    with site.snapshot() as database:
        now = [database.appearance_by_key(seen.key) for seen in told]
        assert all(len(database.legs(seen)) > 1 for seen in now)
    assert sorted(seen.key for seen in now) == sorted(seen.key for seen in appearances_in(site))
    found, embeddings = site.contents()
    np.testing.assert_allclose(
        embeddings[0].embeddings, site.model.embed(found[0].crops).pooled().embeddings, atol=1e-6
    )
    assert follow(site, gate, recorded) == []


def test_segments_with_a_gap_between_them_are_not_joined(site, gate, recorded):
    boxes = shutil.copytree(recorded[0][0].parent, gate.parent / "boxes")
    for minute, segment in enumerate(sorted(gate.iterdir())):
        segment.rename(gate / f"20260517-09{minute:02}00{segment.suffix}")
        (boxes / f"{segment.stem}.txt").rename(boxes / f"20260517-09{minute:02}00.txt")
    follow(site, gate, (None, DetectorSettings(detector=f"{boxes}/{{name}}.txt")))
    assert all(seen.last_time < 2 for seen in appearances_in(site))


def test_erasing_a_segment_takes_just_its_part_of_each_track(site, gate, recorded, tmp_path, tiny_model):
    first = min(gate.iterdir())
    (alone := Index(tmp_path / "alone", tiny_model)).add(first, detection=recorded[1])
    traces = [crop[650:690] for seen in appearances_in(alone) for crop in seen.crops]
    follow(site, gate, recorded)
    assert traces_in(site.folder, traces)
    site.remove(first)
    assert not traces_in(site.folder, traces)
    found, embeddings = site.contents()
    assert len(found) == 3
    for seen, vector in zip(found, embeddings.embeddings, strict=True):
        np.testing.assert_allclose(vector, tiny_model.embed(seen.crops).pooled().embeddings[0], atol=1e-6)
    assert (follow(site, gate, recorded), len(site.sources())) == ([], 2)


def test_a_forgotten_track_stays_out_of_all_its_segments(site, gate, recorded, tmp_path, tiny_model):
    follow(site, gate, recorded)
    (whole := Index(tmp_path / "whole", tiny_model)).add(gate, detection=recorded[1])
    seen = appearances_in(site)[0]
    with site.snapshot() as database:
        legs = len(database.legs(seen))
    site.erase([seen.key])
    assert site.add(gate, detection=DetectorSettings(detector=recorded[1].detector, min_score=0.1)).replaced == 3
    assert len(site) == len(whole) - legs


@pytest.mark.parametrize("commits", [7, 25])
def test_it_goes_on_after_a_kill(site, gate, recorded, true_spans, monkeypatch, commits):
    batches = functools.partial(appearances.appearance_batches, batch_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(appearances, "appearance_batches", batches)
        patch.setattr(writer.Writer, "put", interrupted_after(commits, writer.Writer.put))
        follow(site, gate, recorded)
    assert site.coverage().unfinished_inputs
    follow(site, gate, recorded)
    assert (spans(site), site.coverage().text()) == (true_spans, "")


def test_others_can_write_while_it_reads(site, gate, recorded, monkeypatch):
    monkeypatch.setattr(writer, "WAIT_SECONDS", 0)
    batches, first = appearances.appearance_batches, min(gate.iterdir())

    def erase_meanwhile(video, *arguments, **options):
        for number, stretch in enumerate(batches(video, *arguments, **options | {"batch_seconds": 0})):
            if (video.path, number) == (first, 3):
                site.remove(first)
            yield stretch

    monkeypatch.setattr(appearances, "appearance_batches", erase_meanwhile)
    follow(site, gate, recorded)
    assert [source.path for source in site.sources()] == sorted(gate.iterdir())[1:]


def test_a_segment_waits_until_it_is_finished(site, recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "SETTLE_SECONDS", 1e-6)
    monkeypatch.setattr(recordings, "QUIET_SECONDS", 1e6)
    (folder := tmp_path / "gate").mkdir()
    counts = []
    record = [functools.partial(shutil.copy, segment, folder) for segment in recorded[0]]

    def count():
        counts.append(len(site.sources()))

    def fall_silent():
        count()
        monkeypatch.setattr(recordings, "QUIET_SECONDS", 1e-6)

    follow(site, folder, recorded, record[0], count, count, record[1], count, fall_silent, count)
    assert counts == [0, 0, 1, 1, 2]


def test_a_segment_whose_boxes_come_late_is_tried_again(site, gate, recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "RETRY_SECONDS", 0)

    def deliver():
        assert site.coverage().skipped.count == 3
        shutil.copytree(recorded[0][0].parent, tmp_path / "boxes")

    told = follow(site, gate, (None, DetectorSettings(detector=f"{tmp_path}/boxes/{{name}}.txt")), deliver)
    assert (len(told), site.coverage().text()) == (3, "")


def test_old_segments_are_erased_or_never_read(site, gate, recorded, monkeypatch):
    clock = [START.timestamp() + 3600 + 3]
    monkeypatch.setattr("time.time", lambda: clock[0])
    monkeypatch.setattr(following, "_TIDY_SECONDS", 0)
    held = []

    def wait():
        held.append(len(site.sources()))
        clock[0] += 2

    follow(site, gate, recorded, wait, wait, wait, older_than="1h")
    assert (held, len(site), site.coverage().erased) == ([2, 1, 0], 0, 3)


def test_it_prunes_what_the_recorder_deletes_but_outlasts_a_missing_folder(site, gate, recorded, monkeypatch):
    monkeypatch.setattr(following, "_TIDY_SECONDS", 0)
    steps = min(gate.iterdir()).unlink, lambda: shutil.rmtree(gate)
    request = Request({"detector": recorded[1].detector})
    assert len(list(site.follow_as_asked([gate], request, prune=True, stop=Rounds(*steps)))) == 3
    assert len(site.sources()) == 2


def test_the_command_prints_a_line_for_each_appearance(site, gate, recorded, tiny_model):
    hall = shutil.copytree(gate, gate.with_name("hall"))
    flags = {"index": site.folder, "model": tiny_model.folder, "input": [gate, hall], "follow": True}
    command = command_line("index", flags | {"detector": recorded[1].detector, "start": PATTERN})
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        lines = [json.loads(process.stdout.readline()) for _ in range(6)]
        wait_for(lambda: len(site.sources()) == 6)
        process.kill()
        assert not process.stdout.read()
    assert sorted(line["camera"] for line in lines) == ["gate"] * 3 + ["hall"] * 3
    assert {"key", "path", "box", "clock", "first_time"} <= lines[0].keys()
