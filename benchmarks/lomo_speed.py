"""Times LOMO from files, decoding and resizing included, on 2,000 of Market-1501's training pictures."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.classic.lomo import SIZE, lomo
from dldp_tf.cli.command import run
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="The folder that holds Market-1501.")


def main(options: Options) -> None:
    samples = load_dataset("market1501", options.data_root).split("train")[:2000]
    started = time.perf_counter()
    for sample in samples:
        lomo(read_picture(sample.picture, SIZE))
    print(f"LOMO: {len(samples) / (time.perf_counter() - started):.0f} pictures a second")


if __name__ == "__main__":
    sys.exit(run(main))
