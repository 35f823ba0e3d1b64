"""Wrote this folder, run inside it with commit a861fc2 on PYTHONPATH: two runs, each stopped by Ctrl-C."""

import shutil
import tempfile
from pathlib import Path

from dldp_tf.cli.main import main
from dldp_tf.data.rendered import render_dataset
from dldp_tf.quiet import start_tensorflow

start_tensorflow()
from dldp_tf.training import loop  # noqa: E402

render_dataset(Path("people"), people=12, cameras=2, pictures_per_camera=1, seed=1).rename("people/people.csv")
save = loop._save
for workdir, stop in {"in_baseline": ("checkpoint.npz", 5), "in_discovery": ("round_0.npz", 2)}.items():

    def save_then_stop(path, state, step, stop=stop):
        save(path, state, step)
        if (path.name, step) == stop:
            raise KeyboardInterrupt

    loop._save = save_then_stop
    with tempfile.TemporaryDirectory() as tfds:
        main(["pipeline", "--flagfile=run.cfg", f"--workdir={workdir}", f"--tfds_dir={tfds}", "--checkpoint_seconds=0"])
    for logs in list(Path(workdir).glob("*/tensorboard")):  # Their names hold the machine's.
        shutil.rmtree(logs)
