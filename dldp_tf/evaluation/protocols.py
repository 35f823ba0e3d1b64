"""What is ranked against what in a data set."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from dldp_tf.data import trials as splitting
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.errors import InputError
from dldp_tf.metrics.ranking import RankingScores, ScoreRows, score_ranking

Tracklet = Sequence[Sample]  # in frame order; a single picture is a tracklet of one


@dataclass(frozen=True, eq=False)
class Trial:
    """One split of a data set."""

    dataset: Dataset
    queries: list[Tracklet]
    gallery: list[Tracklet]

    @functools.cached_property
    def train(self) -> list[Tracklet]:
        """In a set without tracklets, one person's pictures in one camera make one."""
        samples = self.dataset.split("train")
        return splitting.tracklets_of(self.dataset.training_samples() or samples) if samples else []

    def score(self, score_rows: ScoreRows) -> RankingScores:
        return score_ranking(score_rows, first_frames(self.queries), first_frames(self.gallery))


def trials(dataset: Dataset, tracklets: bool | None = None) -> list[Trial]:
    """The splits of the set's protocol. Without any, every picture is ranked against all others.

    `tracklets` says whether those are ranked or single pictures; by default the set's card does.
    """
    if tracklets is None:
        tracklets = splitting.protocol_of(dataset).tracklets
    return [_trial(split, tracklets) for split in splitting.trials(dataset)]


def first_frames(tracklets: Sequence[Tracklet]) -> list[Sample]:
    return [tracklet[0] for tracklet in tracklets]


def _trial(dataset: Dataset, tracklets: bool) -> Trial:
    if any(sample.split for sample in dataset.samples):
        queries, gallery = dataset.split("query"), dataset.split("gallery")
        if not (queries and gallery):
            raise InputError(
                f"{dataset.name} has {len(queries)} query and {len(gallery)} gallery pictures; a test needs both. "
                "Without any split, every picture is ranked against all others."
            )
    else:
        gallery = list(dataset.samples)
        queries = [sample for sample in gallery if sample.person is not None]
    if all(sample.person is None for sample in queries):
        raise InputError(f"{dataset.name} does not say who is in its queries; a test needs the person column.")
    if tracklets:
        return Trial(dataset, _of_one_person(queries), _of_one_person(gallery))
    return Trial(dataset, [(sample,) for sample in queries], [(sample,) for sample in gallery])


def _of_one_person(samples: Sequence[Sample]) -> list[Tracklet]:
    tracklets = splitting.tracklets_of(samples)
    for first, *rest in tracklets:
        if other := next((sample for sample in rest if sample.person != first.person), None):
            raise InputError(
                f'tracklet "{first.tracklet}" of camera {first.camera} shows both "{first.person}" and '
                f'"{other.person}"; give each tracklet of a camera a name of its own.'
            )
    return tracklets
