"""Wrote `version_1/`, from rendered people. It runs only with commit a861fc2 on PYTHONPATH:

    PYTHONPATH=CHECKOUT python -P tests/released/make_version_1.py

The files stand for what users have stored, so they are never written again.
"""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import dldp_tf
from dldp_tf.cli.main import main
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.rendered_scenes import render_scenes, render_video
from dldp_tf.footage import appearances
from dldp_tf.retrieval.writer import Writer

TINY = (
    "--backbone=small --height=32 --width=16 --stripes=2 --dimensions=16 --crop_margin=4,2 --batch_size=16 "
    "--held_out=0.3 --baseline_steps=150 --baseline_rate=0.003 --head_rate_factor=1 --domains=2 --kmeans_runs=2 "
    "--discovery_steps=3 --discovery_rounds=2 --expert_steps=3 --mining_steps=2"
)


def dldp(line):
    return main(line.split())


def stop_half_way(line):
    """Runs a command until one track is stored while another is in view."""
    appearances.appearance_batches = functools.partial(appearances.appearance_batches, batch_seconds=0)
    store = Writer.store

    def store_and_stop(writer, batch):
        store(writer, batch)
        if batch.appearances:
            raise KeyboardInterrupt

    Writer.store = store_and_stop
    assert dldp(line) == 130


work = Path(tempfile.gettempdir()) / "version_1"
kept, footage = work / "kept", work / "kept" / "footage"
table = render_dataset(work / "people", people=40, cameras=2, pictures_per_camera=2, seed=1)
assert dldp(f"pipeline {TINY} --datasets={table} --tfds_dir={work}/tfds --workdir={work}/run") == 0
shutil.copytree(work / "run" / "model", kept / "model")

render_dataset(footage / "crops", people=3, cameras=2, pictures_per_camera=1, seed=5).unlink()
scenes = render_scenes(footage / "scenes", people=2, scenes=4, seed=6, size=(320, 180))
whole = render_video(footage / "whole.mp4", people=2, frames=30, seed=7, size=(320, 180))
half = render_video(footage / "half.mp4", people=3, frames=40, seed=8, size=(320, 180))
for name in ("default", "accurate"):
    assert dldp(f"embed --model={name} --images={footage}/crops --output={kept}/golden-{name}.npz") == 0
assert dldp(f"embed --model={kept}/model --images={footage}/crops --output={kept}/embeddings.npz") == 0

add = f"index --index={kept}/index --model={kept}/model --input"
assert dldp(f"{add}={footage}/crops") == 0
assert dldp(f"{add}={scenes.path} --scenes --detector={scenes.boxes_file} --camera=yard") == 0
gate = "--camera=gate --start=2026-05-17T08:30:00+00:00 --frame_rate=5"
assert dldp(f"{add}={whole.path} --detector={whole.boxes_file} {gate}") == 0
stop_half_way(f"{add}={half.path} --detector={half.boxes_file} --camera=hall --lost_seconds=0.3")

matches = dldp_tf.Index(kept / "index").search(min((footage / "crops").rglob("*.jpg")), top_k=99)
(kept / "matches.json").write_text(json.dumps([match.as_json() for match in matches], indent=1) + "\n")
(kept / "index" / ".lock").unlink(missing_ok=True)
shutil.copytree(kept, Path(__file__).parent / "version_1")
