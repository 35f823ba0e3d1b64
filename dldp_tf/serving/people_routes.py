"""The people in the index: browsing them and, where the server allows changes, correcting and erasing them."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from starlette.exceptions import HTTPException

from dldp_tf.errors import InputError
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.search.index import Index
from dldp_tf.search.people import Person
from dldp_tf.serving.service import Body, Key, Service, card, stored, thumbnail

PersonId = Annotated[int, Field(ge=0, lt=2**63)]


class Merge(Body):
    people: list[PersonId] = Field(min_length=2)


class Split(Body):
    appearances: list[Key] = Field(min_length=1, description="Those that are someone else.")


class Forget(Body):
    appearances: list[Key] = Field(min_length=1, description="All that the user was shown of this person.")
    keep: list[Key] = Field([], description="Those among them to leave in the index.")


def people_routes(service: Service) -> APIRouter:
    router = service.router("People")
    one_at_a_time = threading.Lock()

    def allowed() -> None:
        if not service.settings.allow_changes:
            raise HTTPException(403, "This server is read-only. Start it with --allow_changes to change the index.")

    @router.get("/people")
    def people(
        camera: Annotated[list[str], Query(default_factory=list)],
        since: str | None = None,
        until: str | None = None,
        offset: Annotated[int, Query(ge=0, lt=2**62)] = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 60,
    ) -> dict[str, Any]:
        """One page of the people whom the filters leave, each with a `thumbnail`, and their `count` in all."""
        index = service.index
        page = index.people(camera=camera, since=since, until=until, offset=offset, limit=limit)
        best = stored(index, [person.best.key or "" for person in page])
        return {
            "people": [{**_summary(one), "thumbnail": thumbnail(seen)} for one, seen in zip(page, best, strict=True)],
            "count": page.total,
            "not_covered": page.coverage.as_json(),
            "not_covered_text": page.coverage.text(),
        }

    @router.get("/people/{id}")
    def person(id: PersonId) -> dict[str, Any]:
        """A person's `appearances`, earliest first. An id that was merged away leads to the merged person."""
        index = service.index
        found = _person(index, id)
        appearances = stored(index, [seen.key or "" for seen in found.appearances])
        return {**_summary(found), "appearances": [card(seen, seen.as_json()) for seen in appearances]}

    @router.post("/people/merge", dependencies=[Depends(allowed)])
    def merge(request: Merge) -> dict[str, Any]:
        """Makes one person of several."""
        with one_at_a_time:
            return _summary(service.index.merge_people(request.people))

    @router.post("/people/{id}/split", dependencies=[Depends(allowed)])
    def split(id: PersonId, request: Split) -> dict[str, Any]:
        """Makes a new person of some appearances."""
        with one_at_a_time:
            return _summary(service.index.split_person(id, request.appearances))

    @router.post("/people/{id}/forget", dependencies=[Depends(allowed)])
    def forget(id: PersonId, request: Forget) -> dict[str, Any]:
        """Erases a person, as `dldp forget` does. It is refused if their appearances are no longer those shown."""
        with one_at_a_time:
            return {"erased": service.index.forget(id, keep=request.keep, expected=request.appearances)}

    return router


def _person(index: Index, id: int) -> Person:
    try:
        return index.person(id)
    except UnreadableIndexError:
        raise
    except InputError as error:
        raise HTTPException(404, str(error)) from error


def _summary(person: Person) -> dict[str, Any]:
    fields = person.as_json()
    return {"count": len(fields.pop("appearances")), **fields}
