"""Times `dldp search` and `dldp index` on Market-1501's training crops, from each command's start to its exit."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.data.sources import load_dataset
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="The folder that holds Market-1501.")


def training_crops(data_root: Path) -> list[Path]:
    return [Path(str(sample.picture)) for sample in load_dataset("market1501", data_root).split("train")]


def command(stage: str, **flags: object) -> list[str]:
    return [sys.executable, "-m", "dldp_tf.cli.main", stage, *(f"--{name}={value}" for name, value in flags.items())]


def seconds(stage: str, **flags: object) -> float:
    started = time.perf_counter()
    subprocess.run(command(stage, **flags), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main(options: Options) -> None:
    crops = training_crops(options.data_root)
    query, everything = crops[0], crops[0].parent
    with tempfile.TemporaryDirectory() as temporary:
        (few := Path(temporary, "few")).mkdir()
        for crop in crops[:100]:
            shutil.copy(crop, few)
        index = Path(temporary, "index")
        rows = {
            "Search a folder of 100 crops": statistics.median(
                seconds("search", query=query, gallery=few) for _ in "123"
            ),
            f"Search a folder of {len(crops):,}": seconds("search", query=query, gallery=everything),
            "Index that folder": seconds("index", input=everything, index=index),
            "Index it again, unchanged": seconds("index", input=everything, index=index),
            "Search that index": seconds("search", query=query, gallery=index),
        }
    print("| Command | Seconds |\n|---|---|", *(f"| {name} | {value:.2f} |" for name, value in rows.items()), sep="\n")


if __name__ == "__main__":
    sys.exit(run(main))
