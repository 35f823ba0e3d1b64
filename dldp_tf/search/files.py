"""Searches files as they are read, with no index."""

from collections.abc import Iterable

import numpy as np

from dldp_tf.ingest.records import Appearance, Findings
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.search.ranking import RankingSettings, Shortlist
from dldp_tf.search.verdicts import Judge, Query, one_in_view
from dldp_tf.site.learning import learn
from dldp_tf.site.neighbours import nearest
from dldp_tf.site.probes import GUIDES, place
from dldp_tf.site.sightings import Sightings, common_vectors

_SPARE_ROWS = 2000  # that keep their crops, as the site may yet move them to the top


def shortlist_of(
    batches: Iterable[Findings], pictures: Embeddings, model: Model, settings: RankingSettings
) -> Shortlist:
    """Keeps two vectors of every row, but the crops of only the best so far."""
    query = Query.of(pictures)
    probe = query.probe
    expert, length = int(probe.domain[0]), settings.shortlist_length
    kept: dict[int, tuple[Appearance, np.ndarray]] = {}
    with_crops: list[tuple[float, int]] = []
    common, cameras, spans, views = [common_vectors(probe.embeddings)[:0]], [], [], {}  # type: ignore[var-annotated]
    for batch in batches:
        common.append(common_vectors(batch.embeddings.embeddings))
        for seen, vector in zip(batch.appearances, batch.embeddings.embeddings[:, expert].copy(), strict=True):
            source, row = seen.source, len(cameras)
            kept[row] = seen, vector
            if seen.crops:
                with_crops.append((-float(vector @ probe.embeddings[0, expert]), row))
            # A video comes from one camera. A folder of pictures may as well hold one person, so it counts as none.
            cameras.append(source.camera or (source.path if source.kind == "video" else None))
            view = views.setdefault(source.path, len(views)) if seen.box else np.nan
            spans.append((view, seen.first_time or 0, seen.last_time or 0))
        with_crops.sort()
        while len(with_crops) > length + _SPARE_ROWS:
            del kept[with_crops.pop()[1]]
    sightings, rows = Sightings.of(np.concatenate(common), cameras, np.reshape(spans, (-1, 3))), list(kept)
    if learned := settings.site and learn(sightings):
        lessons, vectors = learned
        entry = lessons.space(common_vectors(probe.embeddings))
        guides, cosines = nearest(entry, lessons.space(sightings.vectors), GUIDES)
        placed, vectors = place(entry, cosines, vectors[guides]), vectors[rows]
        judge = Judge.on_site(query, placed, lessons.calibration, model.card.threshold)
    else:
        vectors = np.reshape([vector for _, vector in kept.values()], (-1, model.card.dimensions))
        judge = Judge.plain(query, model.card.threshold, len(sightings), vectors if settings.site else None)
    best = np.argsort(-np.einsum("nd,d->n", vectors, judge.vector), kind="stable")[:length]
    matches = judge.matches([kept[rows[position]][0] for position in best], vectors[best], settings.false_alarm_rate)
    return Shortlist(one_in_view(matches), vectors[best], judge, len(sightings))
