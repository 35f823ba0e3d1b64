"""Finds one person in a gallery: pictures, videos, folders of them, or an index."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.ingest.flags import refuse_idle_flags
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import is_index
from dldp_tf.search.files import shortlist_of
from dldp_tf.search.framing import SOME_CROPS
from dldp_tf.search.queries import QuerySettings, query_crops
from dldp_tf.search.ranking import RankingSettings, rank
from dldp_tf.search.results import Results
from dldp_tf.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchSettings(RankingSettings, QuerySettings):
    gallery: Path = setting(help="Where to look: a folder of pictures or videos, a video, a table, or an index.")


def search(
    settings: SearchSettings, kinds: InputSettings, filters: Filters, reader: Reader, given: Collection[str] = ()
) -> Results:
    """`given` names the flags that the user wrote for reading the gallery; one that would change nothing is refused."""
    if is_index(settings.gallery):
        from dldp_tf.search.index import Index  # FAISS is slow to import.

        index = Index(settings.gallery, reader.model)
        query = query_crops(settings, reader, index.some_crops)
        results = index.results_for(query, settings, filters)
        return dataclasses.replace(results, query=query)
    sources = reader.sources([settings.gallery], kinds)
    if filters:
        raise InputError(f"{settings.gallery} is not an index, so it has no cameras or clock times to filter by.")
    refuse_idle_flags(given, sources, reader)
    query = query_crops(settings, reader, lambda: [one.path for one in sources if one.kind == "crop"][:SOME_CROPS])
    shortlist = shortlist_of(reader.batches(sources), reader.model.embed(query), reader.model, settings)
    if not shortlist.gallery_size and all(source.path in reader.skipped for source in sources):
        raise InputError(f"nothing in {settings.gallery} could be read.")
    return Results(
        settings.gallery,
        shortlist.gallery_size,
        rank(shortlist, settings),
        reader.coverage,
        shortlist.judge.uses_site,
        settings.false_alarm_rate,
        query=query,
    )
