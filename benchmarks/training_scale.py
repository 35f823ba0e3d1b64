"""Peak memory of every training stage on a million pictures of 50,000 people.

    python benchmarks/training_scale.py

A thousand rendered pictures are linked in a thousand times, as other people each time. The network is tiny and the
steps are few, but the table, the sampler, the classifier, the stored features and the embeddings have their full sizes.
"""

import dataclasses
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path

from commands import measure

from dldp_tf.cli.command import run
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.sources import load_dataset
from dldp_tf.quiet import start_tensorflow
from dldp_tf.settings import Settings, setting

SIZE = (32, 16)


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    thousands: int = setting(1000, minimum=1, help="Thousands of pictures.")
    build: bool = setting(False, help="Build the whole TFDS copy, where otherwise one shard is linked many times.")


def make_data(folder: Path, options: Options) -> None:
    base = load_dataset(str(render_dataset(folder / "base", people=50, cameras=4, pictures_per_camera=5, seed=0)), None)
    with (folder / "all.csv").open("w") as table:
        table.write("path,person,camera\n")
        for copy in range(options.thousands):
            (folder / str(copy)).symlink_to("base")
            for sample in base.samples:
                name = Path(str(sample.picture)).relative_to(base.root)
                table.write(f"{copy}/{name},{copy}-{sample.person},{sample.camera}\n")
    if not options.build:
        start_tensorflow()
        from dldp_tf.training.builder import DldpPeople, build
        from dldp_tf.training.pool import training_split

        shard = Path(str(build(training_split(base), "base", SIZE, folder / "tfds").files[0]))
        whole = Path(DldpPeople(dataset=str(folder / "all.csv"), size=SIZE, data_dir=folder / "tfds").data_dir)
        shutil.copytree(shard.parent, whole, ignore=shutil.ignore_patterns(shard.name))
        for copy in range(options.thousands):
            (whole / f"dldp_people-train.tfrecord-{copy:05d}-of-{options.thousands:05d}").hardlink_to(shard)


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # In a process of its own, since a command's peak is never below that of its parent.
        maker = multiprocessing.get_context("spawn").Process(target=make_data, args=(folder, options))
        maker.start()
        maker.join()
        flags = {"flagfile": "demo.cfg", "height": SIZE[0], "width": SIZE[1], "stripes": 2, "dimensions": 128}
        flags |= {"datasets": folder / "all.csv", "tfds_dir": folder / "tfds", "workdir": folder / "run"}
        flags |= {"held_out": 0.05, "validations": 1, "refit_head": True, "domains": 2, "kmeans_runs": 1}
        flags |= {"discovery_rounds": 1, **{f"{stage}_steps": 20 for stage in ("baseline", "discovery", "expert")}}
        cost = measure("pipeline", **flags | {"mining_steps": 5})
    print(f"{1000 * options.thousands:,} pictures: {cost.gigabytes:.2f} GB at most, {cost.cpu_seconds:.0f} CPU seconds")


if __name__ == "__main__":
    sys.exit(run(main))
