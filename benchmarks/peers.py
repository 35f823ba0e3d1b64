"""The bundled models against torchreid's OSNets on the same cores: embedding, training and scoring.

    python benchmarks/peers.py --flagfile=default.cfg --data_root=DATA

The first run installs the peers, about 6 GB, into benchmarks/.peers.
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from commands import copy_crops
from environments import HERE, peers_python

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.sources import load_dataset
from dldp_tf.metrics.ranking import score_ranking
from dldp_tf.quiet import start_tensorflow
from dldp_tf.runtime.card import BUNDLED_MODELS, CARD_FILE
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training.settings import Recipe

CROPS = 2048
ROUNDS = 5


def embedding_rate(folder: Path, name: str) -> float:
    model = dldp_tf.load(name)
    model.embed(sorted(folder.iterdir())[:32])
    started = time.perf_counter()
    return len(model.embed_folder(folder)) / (time.perf_counter() - started)


def scoring_seconds(data_root: Path, file: Path) -> float:
    """Market-1501's labels, with made-up vectors. They are also written to `file` for the peer."""
    dataset, random = load_dataset("market1501", data_root), np.random.default_rng(0)
    queries, gallery = ([s for s in dataset.split(side) if not s.junk] for side in ("query", "gallery"))
    centres = random.standard_normal((1502, 128), np.float32)
    arrays = {}
    for name, prefix, samples in (("queries", "query", queries), ("gallery", "gallery", gallery)):
        people = arrays[f"{prefix}_people"] = np.array([int(sample.person or 0) for sample in samples])
        arrays[f"{prefix}_cameras"] = np.array([int(sample.camera) for sample in samples])
        arrays[name] = unit_length(centres[people] + 1.5 * random.standard_normal((len(people), 128), np.float32))
    np.savez(file, **arrays)
    started = time.perf_counter()
    score_ranking(lambda rows: arrays["queries"][rows] @ arrays["gallery"].T, queries, gallery).summary()
    return time.perf_counter() - started


def training_rate(recipe: Recipe, folder: Path) -> float:
    """The recipe's real steps, decoding and augmentation included, once they are compiled.

    Its teacher's one pass over the pool comes before the steps, so random vectors stand in for it.
    """
    start_tensorflow()
    from dldp_tf.training import baseline
    from dldp_tf.training.pipeline import start
    from dldp_tf.training.run import Run

    times = []

    def timed_schedule(rate: float, steps: int) -> object:
        return lambda step: times.append(time.perf_counter()) or rate

    job = dataclasses.replace(recipe.job, workdir=folder, validations=0)
    recipe, pool = start("train_baseline", dataclasses.replace(recipe, job=job))
    shape = ((1 + recipe.teaching.recoloured) * len(pool.training), recipe.network.dimensions)
    vectors = unit_length(np.random.default_rng(0).random(shape, np.float32))
    Run(folder).baseline.arrays("teacher", lambda: {"vectors": vectors})
    baseline.cosine_schedule = timed_schedule
    short = dataclasses.replace(recipe, baseline=dataclasses.replace(recipe.baseline, baseline_steps=20))
    baseline._train(Run(folder), short, pool)
    return recipe.batches.batch_size / float(np.mean(np.diff(times[2:])))


def main(recipe: Recipe) -> None:
    python, pipe = peers_python(), subprocess.PIPE
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        crops = copy_crops(recipe.data.data_root, CROPS, folder / "crops")[0].parent
        scoring = scoring_seconds(recipe.data.data_root, folder / "test.npz")
        command = [python, HERE / "peer_worker.py", crops, folder / "test.npz"]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as worker:

            def ask(job: str) -> Any:
                print(job, file=worker.stdin, flush=True)
                return json.loads(worker.stdout.readline())

            models = sorted(card.parent.name for card in BUNDLED_MODELS.glob(f"*/{CARD_FILE}"))
            # In turns, so that a slow minute on a shared machine falls on both sides.
            rounds = [ask("embedding") | {name: embedding_rate(crops, name) for name in models} for _ in range(ROUNDS)]
            peer_scoring, peer_training = ask("scoring"), ask("training")
        training = training_rate(recipe, folder / "run")
    rates = {name: [found[name] for found in rounds] for name in rounds[0]}
    rows = [
        (f"Embedding with `{model}`, pictures a second", peer, rates[model], rates[peer])
        for model in models
        for peer in rates
        if peer not in models
    ]
    rows.append(("Training, pictures a second", "OSNet x0.25 at 128x48, torchreid", [training], [peer_training]))
    if peer_scoring:
        rows.append(("Scoring Market-1501, runs a minute", "torchreid, compiled", [60 / scoring], [60 / peer_scoring]))
    print("| Job | Peer | dldp | Peer's | Ratio | In single rounds |\n|---|---|---:|---:|---:|---:|")
    for job, peer, ours, theirs in rows:
        own, other, ratios = np.median(ours), np.median(theirs), np.divide(ours, theirs)
        print(f"| {job} | {peer} | {own:.1f} | {other:.1f} | {own / other:.2f} | {min(ratios):.2f}-{max(ratios):.2f} |")


if __name__ == "__main__":
    sys.exit(run(main))
