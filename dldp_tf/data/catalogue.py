"""Which benchmarks are on this machine, and whether they are complete."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.data.cards import Card, card_names, named_card
from dldp_tf.data.dataset import SPLITS, Dataset
from dldp_tf.data.sources import MissingDatasetError, from_card
from dldp_tf.errors import InputError
from dldp_tf.metrics.ranking import AnswerKey

_SINGULAR = {"people": "person", **{f"{noun}s": noun for noun in ("picture", "camera", "tracklet", "distractor")}}


@dataclass(frozen=True)
class Presence:
    card: Card
    dataset: Dataset | None
    problem: str = ""  # why a set that is there cannot be read

    def __str__(self) -> str:
        if self.dataset:
            return describe(self.dataset)
        return f"{self.card.name}: {self.problem or 'not found. ' + self.card.download}"


def survey(data_root: Path) -> Iterator[Presence]:
    """Looks for the set of every packaged card."""
    for card in map(named_card, card_names()):
        try:
            yield Presence(card, from_card(card, data_root))
        except MissingDatasetError:
            yield Presence(card, None)
        except InputError as error:
            yield Presence(card, None, str(error))


def counts(dataset: Dataset) -> dict[str, int]:
    """What a card's `expected` may name. `pictures` are those of known people; a split's count has all of its own."""
    samples = dataset.samples
    splits = Counter(sample.split for sample in samples)
    return {
        "pictures": sum(sample.person is not None for sample in samples),
        "people": len({sample.person for sample in samples} - {None}),
        "cameras": len({sample.camera for sample in samples} - {None}),
        "tracklets": len({(sample.camera, sample.tracklet) for sample in samples if sample.tracklet is not None}),
        "distractors": sum(sample.person is None and not sample.junk for sample in samples),
        "junk": sum(sample.junk for sample in samples),
        **{split: splits[split] for split in SPLITS},
    }


def count_differences(dataset: Dataset) -> list[str]:
    """Where a whole set differs from its card. A trial is a part of one, and has no expected counts."""
    if not dataset.card or dataset.name != dataset.card.name:
        return []
    found = counts(dataset)
    return [
        f"{name}: found {found.get(name, 0):,}, expected {expected:,}"
        for name, expected in dataset.card.expected.items()
        if found.get(name) != expected
    ]


def unmatched_queries(dataset: Dataset) -> str:
    """A line about the queries that a test would leave out; empty if there are none."""
    queries = dataset.split("query")
    judge = AnswerKey(queries, dataset.split("gallery"))
    unmatched = sum(not len(judge.right_and_junk(query)[0]) for query in queries)
    if not unmatched:
        return ""
    rule = "A match is a gallery picture with the query's person label, from another camera."
    if unmatched < len(queries):
        return (
            f"{dataset.name}: {unmatched:,} of {len(queries):,} queries have no match, and will not be scored. {rule}"
        )
    return f"{dataset.name}: no query has a match, so no model can be evaluated on it. {rule}"


def describe(dataset: Dataset) -> str:
    """One line of counts, with any differences from the card."""
    found = (f"{n:,} {_SINGULAR.get(name, name) if n == 1 else name}" for name, n in counts(dataset).items() if n)
    line = f"{dataset.name}: " + ", ".join(found)
    differences = count_differences(dataset)
    return f"{line} (differs from its card: {'; '.join(differences)})" if differences else line
