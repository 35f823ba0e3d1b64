"""An index as users call it: what it stores, and the searches over that."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.index.database import Database
from dldp_tf.index.filters import Filters
from dldp_tf.index.learning import SiteCache
from dldp_tf.index.own_model import require_model
from dldp_tf.index.people import person_ids
from dldp_tf.index.segments import Block, UnreadableIndexError, best_rows, vectors_of
from dldp_tf.index.store import Place, as_text
from dldp_tf.index.stored_site import ENTRY, VECTOR
from dldp_tf.ingest.records import Match
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model, as_pictures
from dldp_tf.search.framing import SOME_CROPS, frame_query
from dldp_tf.search.people_index import PeopleIndex
from dldp_tf.search.ranking import RankingSettings, Shortlist, rank
from dldp_tf.search.results import Results
from dldp_tf.search.verdicts import Judge, Query, one_in_view
from dldp_tf.site.learning import FEWEST_ROWS
from dldp_tf.site.probes import GUIDES, place
from dldp_tf.site.sightings import common_vectors
from dldp_tf.site.threshold import FALSE_ALARM_RATE

Sought = Picture | Iterable[Picture] | Embeddings | None

_ATTEMPTS = 8  # a writer may replace a segment between a reader's look at the list and at the files
_KEPT_SCOPES = 6
_HIDDEN_RIVALS = 500


@dataclasses.dataclass(frozen=True, eq=False)
class _Scope:
    """The rows that some filters leave."""

    allowed: np.ndarray | None  # a mask over ids, or None for all
    size: int


class Index(PeopleIndex):
    """A folder that remembers who appeared where, and learns its site.

    Any number of threads and processes may read an index while one writes. The first `add` makes the folder.

    >>> index = Index("site")
    >>> added = index.add("hall", camera="hall")
    >>> index.search("person.jpg", top_k=5)[0].same_person
    True
    """

    def __init__(self, folder: Place, model: Model | Place | None = None) -> None:
        super().__init__(folder, model)
        self._site = SiteCache(self.folder)
        self._scopes: dict[tuple[str, Filters], _Scope] = {}

    def search(self, query: Sought, top_k: int = 10, **options: Any) -> list[Match]:
        """The matches of `results`, which takes the same arguments and also tells what was not searched."""
        return self.results(query, top_k, **options).matches

    def results(
        self,
        query: Sought,
        top_k: int = 10,
        *,
        pick: int | None = None,
        box: Sequence[float] | None = None,
        camera: str | Sequence[str] = (),
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        rerank: bool = False,
        site: bool = True,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        confirmed: Sequence[str] = (),
        rejected: Sequence[str] = (),
    ) -> Results:
        """The appearances most like one person, with their route and what the search did not cover.

        Args:
            query: One or more pictures of the person, or their embeddings. It may be None beside `confirmed`.
                A picture is framed: bars come off, a loose box is tightened, and a scene gives its one person.
            top_k: How many matches to return.
            pick: In a scene of several people, the number of the one who is meant, from the left and from 1.
            box: Instead of `pick`, that person's x, y, width and height.
            camera: Keeps only these cameras' rows. Like `since` and `until`, it changes no score and no verdict.
            since: Keeps only rows that last until this clock time or later.
            until: Keeps only rows that have begun by this clock time.
            rerank: Reorders the best 300 by k-reciprocal neighbours.
            site: False ranks by the plain model.
            false_alarm_rate: The share of searches for an absent person in which a stranger may pass.
            confirmed: The keys of appearances that are known to be the person. Each counts as one more picture.
            rejected: The keys of appearances that are known not to be, which are left out.
        """
        settings = RankingSettings(top_k=top_k, rerank=rerank, site=site, false_alarm_rate=false_alarm_rate)
        cameras = (camera,) if isinstance(camera, str) else tuple(camera)
        filters = Filters(camera=cameras, since=as_text(since), until=as_text(until))
        pictures = [] if query is None or isinstance(query, Embeddings) else list(as_pictures(query))
        if len(pictures) != 1 and (pick is not None or box is not None):
            raise InputError(f"pick and box need a query of one picture, and this one has {len(pictures)}.")
        if not isinstance(query, Embeddings):
            query = [frame_query(picture, self.some_crops, pick, box) for picture in pictures]
        return self.results_for(query, settings, filters, confirmed, rejected)

    def some_crops(self) -> list[bytes]:
        """A few of those stored, which show how a query should be framed."""
        with self.snapshot() as database:
            return [crop for id in database.ids_after(0, SOME_CROPS) for crop in database.crops(id)[:1]]

    def results_for(
        self,
        query: Sought,
        settings: RankingSettings,
        filters: Filters,
        confirmed: Sequence[str] = (),
        rejected: Sequence[str] = (),
    ) -> Results:
        """As `results`, with every setting of `dldp search`, for a query that is framed already."""
        pictures = query if isinstance(query, Embeddings) else self.model.embed([] if query is None else query)
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(UnreadableIndexError), self.snapshot() as database:
                return self._results(database, pictures, settings, filters, confirmed, rejected)
        with self.snapshot() as database:
            return self._results(database, pictures, settings, filters, confirmed, rejected)

    def release_replaced_files(self) -> None:
        super().release_replaced_files()
        with self.snapshot() as database:
            self._site.release(database)

    def _results(
        self,
        database: Database,
        pictures: Embeddings,
        settings: RankingSettings,
        filters: Filters,
        confirmed: Sequence[str],
        rejected: Sequence[str],
    ) -> Results:
        for model_id in (self.model.model_id, pictures.model_id):
            require_model(self.folder, database.state().model_id, model_id)
        segments, rate = database.segments(), settings.false_alarm_rate
        self._files.keep_only(segments)
        stored = list(map(self._files.block, segments))
        chosen = _ids_of(database, confirmed)
        barred = [id for key in rejected if (id := database.appearance_id(key)) and id not in chosen]
        query = Query.of(pictures, vectors_of(stored, chosen) if len(chosen) else None)
        scope, gaps = self._scope(database, filters), self.coverage_in(database, filters)
        if not stored:
            return Results(self.folder, 0, [], gaps, False, rate, filters)
        judge, blocks, expert, held = self._judge(database, stored, query, settings.site)

        def judged(ids: np.ndarray, vectors: np.ndarray, *, crops: bool = True) -> list[Match]:
            found = judge.matches(database.appearances(ids, crops=crops), vectors[:, expert], rate)
            return [
                dataclasses.replace(
                    match, person=person, confirmed=id in chosen, same_person=id in chosen or match.same_person
                )
                for id, match, person in zip(ids.tolist(), found, person_ids(database, ids), strict=True)
            ]

        def best(within: _Scope, count: int) -> tuple[np.ndarray, np.ndarray]:
            allowed = held if within.allowed is None else within.allowed
            ids, vectors = best_rows(blocks, expert, judge.vector, count + len(barred), allowed)
            kept = np.flatnonzero(~np.isin(ids, barred))[:count]
            return ids[kept], vectors[kept]

        ids, vectors = best(scope, settings.shortlist_length)
        matches, known = judged(ids, vectors), judged(chosen, vectors_of(blocks, chosen))
        hidden = known
        if (filters.since or filters.until) and any(match.same_person and match.appearance.track for match in matches):
            at_any_time = self._scope(database, Filters(camera=filters.camera))
            hidden = known + judged(*best(at_any_time, len(ids) + _HIDDEN_RIVALS), crops=False)
        matches = rank(Shortlist(one_in_view(matches, hidden), vectors[:, expert], judge, scope.size), settings)
        return Results(self.folder, scope.size, matches, gaps, judge.uses_site, rate, filters, confirmed=known)

    def _judge(
        self, database: Database, stored: list[Block], query: Query, use_site: bool
    ) -> tuple[Judge, list[Block], int, np.ndarray | None]:
        """With the blocks that it scores, which of their experts, and a mask if they hold rows that have gone."""
        everything = self._scope(database, Filters())
        if not (site := use_site and everything.size and self._site.current(database)):
            expert, few = int(query.probe.domain[0]), use_site and everything.size < FEWEST_ROWS
            gallery = vectors_of(stored, database.ids_within(Filters()))[:, expert] if few else None
            return Judge.plain(query, self.model.card.threshold, everything.size, gallery), stored, expert, None
        entry = site.lessons.space(common_vectors(query.probe.embeddings))
        _, guides = best_rows(site.blocks, ENTRY, entry[0], GUIDES, site.held)
        placed = place(entry, entry @ guides[:, ENTRY].T, guides[None, :, VECTOR])
        judge = Judge.on_site(query, placed, site.lessons.calibration, self.model.card.threshold)
        return judge, site.blocks, VECTOR, site.held

    def _scope(self, database: Database, filters: Filters) -> _Scope:
        """The latest few are kept, as people try many queries under one filter."""
        state = database.state()
        key = state.uid + state.revision, filters
        if (scope := self._scopes.get(key)) is None:
            self._check(database, filters)
            allowed, size = None, sum(segment.rows for segment in database.segments())
            if filters or state.stale_vectors:
                ids = database.ids_within(filters)
                allowed, size = np.zeros(ids.max(initial=0) + 2, bool), len(ids)
                allowed[ids] = True
            scope = _Scope(allowed, size)
            self._scopes = dict([*self._scopes.items(), (key, scope)][-_KEPT_SCOPES:])
        return scope


def _ids_of(database: Database, keys: Sequence[str]) -> np.ndarray:
    ids = {key: database.appearance_id(key) for key in keys}
    if missing := [key for key, id in ids.items() if id is None]:
        raise InputError(f'the confirmed match "{missing[0]}" is no longer in the index; leave it out.')
    return np.array(list(dict.fromkeys(ids.values())), np.int64)
