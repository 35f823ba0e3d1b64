"""Compares ways to pool a track's crops into one vector, on dirty tracks and on the tracker's real output.

    python benchmarks/vgfl_pooling.py --data_root=DATA --workdir=runs/pooling

Market-1501's training people give tracklets of up to eight crops, of which some are spoiled. VGFL is fitted to one
half of the people, spoiled alike, and all are scored on the other half. PETS09 is tracked in stretches of 100 frames,
which stand in for cameras; there VGFL is fitted to the very tracks that are scored. Its labels give a new
number to whoever comes back, which lowers every method's score.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from pets import pets_truth, true_person
from tabulate import tabulate
from video_search import write_video

from dldp_tf.classic.tracklets import Tracklets, group_sums, numbered
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.trials import tracklets_of
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.evaluation.methods.distances import Unsupervised
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model, load
from dldp_tf.settings import setting
from dldp_tf.tracking.appearances import find_tracks
from dldp_tf.vgfl.settings import VgflSettings
from dldp_tf.video.decoding import open_video

MOST_CROPS = 8  # as the tracker keeps
STRETCH = 100
Spoiler = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds Market-1501 and pets09-s2l1.")
    workdir: Path = setting(help="Gets the stretches of video.")
    people: int = setting(400, minimum=20, maximum=751, help="Of Market-1501's training split, in all.")
    spoiled: float = setting(0.3, minimum=0, maximum=1, help="The share of a dirty track's crops that is spoiled.")


@dataclasses.dataclass(frozen=True)
class Tracks:
    crops: Embeddings
    lengths: np.ndarray
    cameras: np.ndarray
    people: np.ndarray

    def tracklets(self) -> Tracklets:
        return Tracklets(unit_length(self.crops.embeddings.sum(axis=1)), self.lengths, self.cameras)


def hidden(crop: np.ndarray, stranger: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A stranger passes in front, and covers 40% to 70% from one side."""
    width, result = round(crop.shape[1] * random.uniform(0.4, 0.7)), crop.copy()
    result[:, :width] = stranger[:, -width - 8 : -8]
    return result if random.random() < 0.5 else result[:, ::-1]


def loose(crop: np.ndarray, _: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The box is too large and off centre. The crop's own edges stand in for what lies around it."""
    margins = (random.uniform(0, 0.5, (2, 2)) * np.array(crop.shape[:2])[:, None]).astype(int)
    return np.pad(crop, [*margins, (0, 0)], "edge")


def wrong(_: np.ndarray, stranger: np.ndarray, __: np.random.Generator) -> np.ndarray:
    return stranger


def market_halves(options: Options, model: Model) -> Iterator[tuple[str, Tracks, Tracks]]:
    samples = load_dataset("market1501", options.data_root).split("train")
    chosen = np.random.default_rng(0).permutation(sorted({str(s.person) for s in samples}))[: options.people]
    halves = [market_tracks(tracklets_of(s for s in samples if s.person in half), options, model)
              for half in map(set, np.array_split(chosen, 2))]  # fmt: skip
    for (name, train), (_, test) in zip(*halves, strict=True):
        yield f"Market-1501, {name}", train, test


def market_tracks(tracklets: list, options: Options, model: Model) -> Iterator[tuple[str, Tracks]]:
    tracklets = [tracklet[:: -(-len(tracklet) // MOST_CROPS)] for tracklet in tracklets if len(tracklet) >= 3]
    crops = [read_picture(sample.picture) for tracklet in tracklets for sample in tracklet]
    cameras, people = (numbered(getattr(one[0], name) for one in tracklets) for name in ("camera", "person"))
    clean = Tracks(model.embed(crops), np.array([len(one) for one in tracklets]), cameras, people)
    yield "clean", clean
    owners, random = clean.tracklets().owners, np.random.default_rng(1)
    spoilers: list[Spoiler] = [hidden, loose, wrong]
    for spoil in spoilers:
        rows = np.flatnonzero(random.random(len(crops)) < options.spoiled)
        nearby = (np.flatnonzero((cameras[owners] == cameras[owners[r]]) & (owners != owners[r])) for r in rows)
        dirty = clean.crops[np.arange(len(crops))]
        spoiled = model.embed(
            [spoil(crops[r], crops[random.choice(n)], random) for r, n in zip(rows, nearby, strict=True)]
        )
        dirty.embeddings[rows], dirty.domain_probabilities[rows] = spoiled.embeddings, spoiled.domain_probabilities
        yield spoil.__name__, dataclasses.replace(clean, crops=dirty)


def pets_tracks(options: Options, model: Model, detection: DetectorSettings) -> Tracks:
    frames, truth = list_pictures(options.data_root / "pets09-s2l1" / "frames"), pets_truth(options.data_root)
    options.workdir.mkdir(parents=True, exist_ok=True)
    found = []
    for stretch, first in enumerate(range(0, len(frames), STRETCH)):
        if not (video := options.workdir / f"from-{first + 1}.mp4").exists():
            write_video(video, frames[first : first + STRETCH])
        detector = load_detector(dataclasses.replace(detection, detector=detection.detector.format(name=video.stem)))
        for track in find_tracks(open_video(video), detector, model):
            if person := true_person(truth, track.frames + first, track.boxes):
                found.append((track.embeddings[np.argsort([crop.frame for crop in track.crops])], stretch, person))
    crops, stretches, people = zip(*found, strict=True)
    return Tracks(
        Embeddings.concatenate(crops), np.array([len(c) for c in crops]), numbered(stretches), np.array(people)
    )


def pooled_ways(train: Tracks, test: Tracks) -> dict[str, np.ndarray]:
    vgfl, tracklets = Unsupervised(train.tracklets(), VgflSettings()).vgfl, test.tracklets()
    return {
        "mean": tracklets.pool(),
        "VGFL's weights": group_sums(tracklets.frames, tracklets.owners, vgfl.adaptable(tracklets)[1]),
        "VGFL whole": vgfl.fuse(tracklets),
        "agreement": test.crops.pooled(test.lengths).embeddings.sum(axis=1),
    }


def average_precisions(vectors: np.ndarray, tracks: Tracks) -> np.ndarray:
    """Of each track that has a match, against the tracks of the other cameras."""
    precisions = []
    for scores, camera, person in zip(vectors @ vectors.T, tracks.cameras, tracks.people, strict=True):
        others = tracks.cameras != camera
        ranks = 1 + np.flatnonzero(tracks.people[others][np.argsort(-scores[others])] == person)
        if len(ranks):
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return 100 * np.array(precisions)


def main(options: Options, detection: DetectorSettings) -> None:
    model, rows = load(options.model), []
    pets = pets_tracks(options, model, detection)
    for name, train, test in (*market_halves(options, model), ("PETS09, tracked", pets, pets)):
        scores = {way: average_precisions(unit_length(v), test) for way, v in pooled_ways(train, test).items()}
        mean = scores.pop("mean")
        gains = {way: f"{(s - mean).mean():+.1f} ± {(s - mean).std() / len(s) ** 0.5:.1f}" for way, s in scores.items()}
        rows.append({"Tracks": name, "Queries": len(mean), "mAP of the mean": f"{mean.mean():.1f}", **gains})
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    sys.exit(run(main))
