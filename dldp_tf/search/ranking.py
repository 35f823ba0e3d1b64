"""From a query's pictures to a probe, and from a gallery's best rows to matches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.detection.boxes import cut_out
from dldp_tf.errors import InputError
from dldp_tf.ingest.records import Appearance, Findings, Match
from dldp_tf.runtime.embeddings import Embeddings, similarity
from dldp_tf.runtime.model import Model
from dldp_tf.search.reranking import RerankSettings, expert_scorer
from dldp_tf.settings import setting
from dldp_tf.site.threshold import same_person

_RERANKED = 300  # re-ranking is quadratic, and a match comes from the top anyway


@dataclass(frozen=True)
class RankingSettings(RerankSettings):
    top_k: int = setting(10, minimum=1, help="How many matches to show.")

    @property
    def shortlist_length(self) -> int:
        return max(self.top_k, _RERANKED if self.enabled else 0)


@dataclass(frozen=True)
class Shortlist:
    """The best of a gallery, best first."""

    appearances: list[Appearance]
    vectors: np.ndarray  # [N, D], in the probe's domain
    gallery_size: int


def cut_query(picture: Picture, box: Sequence[float]) -> np.ndarray:
    """The person in a scene."""
    pixels = read_picture(picture)
    height, width, _ = pixels.shape
    named = ",".join(f"{side:g}" for side in box)
    if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) < 2:
        raise InputError(f'box is "{named}"; expected x,y,width,height in pixels, such as 120,40,35,90.')
    crop = cut_out(pixels, np.clip(box, -1e6, 1e6))
    if crop.shape[0] * crop.shape[1] < box[2] * box[3] / 2:
        raise InputError(f"box {named} lies mostly outside the {width}x{height} picture; expected x,y,width,height.")
    return crop


def as_probe(query: Picture | Iterable[Picture] | Embeddings, model: Model) -> Embeddings:
    """One or more pictures of one person as a single row."""
    embeddings = query if isinstance(query, Embeddings) else model.embed(query)
    if not len(embeddings):
        raise InputError("the query has no pictures.")
    return embeddings.pooled()


def shortlist_of(batches: Iterable[Findings], probe: Embeddings, length: int) -> Shortlist:
    """Keeps only the best so far, so that memory does not grow with the gallery."""
    kept: list[Appearance] = []
    vectors, scores = np.empty((0, probe.embeddings.shape[2]), np.float32), np.empty(0, np.float32)
    size = 0
    for batch in batches:
        size += len(batch.appearances)
        scores = np.concatenate([scores, similarity(probe, batch.embeddings)[0]])
        vectors = np.concatenate([vectors, batch.embeddings.embeddings[:, probe.domain[0]]])
        kept += batch.appearances
        best = np.argsort(-scores, kind="stable")[:length]
        kept, vectors, scores = [kept[row] for row in best], vectors[best], scores[best]
    return Shortlist(kept, vectors, size)


def rank(shortlist: Shortlist, probe: Embeddings, model: Model, settings: RankingSettings) -> list[Match]:
    domain = int(probe.domain[0])
    scores = np.einsum("nd,d->n", shortlist.vectors, probe.embeddings[0, domain]).clip(-1, 1)
    same = same_person(model.card.threshold, scores, domain, shortlist.gallery_size)  # calibrated on plain cosines
    if settings.enabled and len(scores):
        scores = expert_scorer(probe.embeddings[:, domain], shortlist.vectors, settings)(np.array([0]))[0]
    order = np.argsort(-scores, kind="stable")
    return [
        Match(shortlist.appearances[row], round(float(scores[row]), 6), None if same is None else bool(same[row]))
        for row in order[: settings.top_k]
    ]
