"""Times a model's commands on Market-1501's training crops, from each one's start to its exit."""

import functools
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from commands import copy_crops, measure

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.settings import setting


@dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds Market-1501.")


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        few, many, index = (Path(temporary, name) for name in ("few", "many", "index"))
        query = copy_crops(options.data_root, 100, few)[0]
        copy_crops(options.data_root, 1000, many)
        timed = functools.partial(measure, model=options.model or "default")
        costs = {
            "`dldp --help`": sorted(measure("--help") for _ in range(3))[1],
            "Search a folder of 100 crops": sorted(timed("search", query=query, gallery=few) for _ in range(3))[1],
            "Index 1,000 crops": timed("index", input=many, index=index),
            "Index them again, unchanged": timed("index", input=many, index=index),
            "Search that index": timed("search", query=query, gallery=index),
        }
    print("| Command | Seconds | Peak memory |\n|---|---:|---:|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.seconds:.2f} | {cost.gigabytes:.2f} GB |")


if __name__ == "__main__":
    sys.exit(run(main))
