"""Times DGM and VGFL, and takes their peak memory, on made-up features at the size of MARS's training split."""

import resource
import sys
import time
from dataclasses import dataclass

import numpy as np

from dldp_tf.cli.command import run
from dldp_tf.evaluation.methods.distances import TrackletDistance, Unsupervised
from dldp_tf.settings import Settings, setting
from dldp_tf.vgfl.settings import VgflSettings
from tests.made_up import made_up_tracklets


@dataclass(frozen=True)
class Options(Settings):
    frames: int = setting(510_000, minimum=1, help="About this many frames.")
    tracklets: int = setting(8_300, minimum=26, help="Tracklets, over six cameras; a person has about 13.")
    dimensions: int = setting(600, minimum=1, help="Values in a frame's feature.")


def main(options: Options, settings: VgflSettings) -> None:
    random, count = np.random.default_rng(0), options.tracklets
    people, cameras = random.integers(count // 13, size=count), random.integers(6, size=count)
    shares = random.lognormal(0, 0.7, count)
    lengths = np.maximum(np.rint(shares * options.frames / shares.sum()).astype(int), 1)
    train = made_up_tracklets(people, cameras, lengths, options.dimensions, nuisance=1.5)

    def rank1(comparison: TrackletDistance) -> float:
        pooled = comparison.pooled_blocks(part for _, part in train[: min(count, 1000)].blocks())
        scores = comparison.score_rows(pooled, pooled)(slice(None))
        scores[pooled.cameras[:, None] == pooled.cameras] = -np.inf
        return 100 * np.mean(people[scores.argmax(axis=1)] == people[: len(scores)])

    started, busy = time.monotonic(), time.process_time()
    learner = Unsupervised(train, settings)
    learned = learner.by_round(TrackletDistance("fusion", learner.vgfl))[-1]
    seconds, busy = time.monotonic() - started, time.process_time() - busy
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print("| Frames | Tracklets | Seconds | CPU seconds | Peak GB | Rank-1 before | After |\n" + "|---" * 7 + "|")
    figures = f"{seconds:.0f} | {busy:.0f} | {peak:.1f} | {rank1(TrackletDistance()):.1f} | {rank1(learned):.1f}"
    print(f"| {len(train.frames):,} | {count:,} | {figures} |")


if __name__ == "__main__":
    sys.exit(run(main))
