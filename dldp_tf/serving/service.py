"""What the routes for searching, people and footage share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from dldp_tf import reports
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, printable
from dldp_tf.search.index import Index
from dldp_tf.serving import uploads
from dldp_tf.serving.batching import Batcher
from dldp_tf.serving.deployment import Deployment, Served
from dldp_tf.serving.settings import ServerSettings

Key = Annotated[str, Field(max_length=64, description="The `id` of a match or an appearance.")]
GONE = "That match is no longer in the index; search again."


class Body(BaseModel):
    """A field with a slip in its name is refused, not ignored."""

    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Service:
    deployment: Deployment
    batcher: Batcher
    settings: ServerSettings
    reader: Reader  # for its detectors, which it loads on first use

    @property
    def index(self) -> Index:
        return index_of(self.deployment.current)

    def router(self, tag: str) -> APIRouter:
        return APIRouter(prefix="/api", tags=[tag], route_class=uploads.counting_route(self.settings))


def index_of(served: Served) -> Index:
    if served.index is None:
        raise HTTPException(404, "This server has no index to search. Start it with dldp serve --index=FOLDER.")
    return served.index


def stored(index: Index, keys: Iterable[str]) -> list[Appearance]:
    """With their crops."""
    with index.snapshot() as database:
        found = [database.appearance_by_key(key) for key in keys]
    if not all(found):
        raise HTTPException(404, GONE)
    return list(filter(None, found))


def card(seen: Appearance, fields: dict[str, Any]) -> dict[str, Any]:
    """A match's or an appearance's JSON, with what a page needs to show it and to ask for more."""
    return {**fields, "path": printable(seen.source.path), "id": seen.key, "thumbnail": thumbnail(seen)}


def thumbnail(seen: Appearance) -> str:
    return reports.thumbnail(seen.crop, 256)
