import pytest

from tests.serving.browsing import *  # noqa: F403

FOREIGN = ({"Origin": "http://foreign.invalid"}, {"Host": "foreign.invalid"}, {"Sec-Fetch-Site": "cross-site"})


def changes(client):
    first, *_, last = client.get("/api/people").json()["people"]
    ids = [seen["id"] for seen in client.get(f"/api/people/{first['person']}").json()["appearances"]]
    return {
        f"/api/people/{first['person']}/forget": {"appearances": ids},
        f"/api/people/{first['person']}/split": {"appearances": ids[:1]},
        "/api/people/merge": {"people": [first["person"], last["person"]]},
    }


def test_people_come_a_page_at_a_time(server, site):
    people = site.people()
    page = server.get("/api/people", params={"offset": 1, "limit": 2}).json()
    assert page["count"] == len(people)
    assert [(one["person"], one["count"]) for one in page["people"]] == [
        (p.id, len(p.appearances)) for p in people[1:3]
    ]
    for path, status in (("/999", 404), (f"/{2**70}", 400), ("?camera=roof", 400), ("?since=soon", 400)):
        assert server.get(f"/api/people{path}").status_code == status


def test_the_server_is_read_only_by_default(server):
    for path, body in changes(server).items():
        reply = server.post(path, json=body)
        assert reply.status_code == 403
        assert "--allow_changes" in reply.json()["error"]


def test_a_foreign_page_changes_nothing(serve, own_site):
    client, before = serve(index=own_site.folder, allow_changes=True), own_site.people().as_json()
    for path, body in changes(client).items():
        assert [client.post(path, json=body, headers=headers).status_code for headers in FOREIGN] == [403] * 3
    assert own_site.people().as_json() == before


def test_only_what_the_user_was_shown_is_erased(serve, own_site):
    client = serve(index=own_site.folder, allow_changes=True)
    path, body = next(iter(changes(client).items()))
    ids = body["appearances"]
    assert client.post(path, json={"appearances": ids[:1]}).status_code == 400
    assert client.post(path, json={**body, "keep": ids[:1]}).json() == {"erased": len(ids) - 1}
    assert client.post("/api/matches/missing", json={"ids": ids}).json() == {"missing": ids[1:]}


@pytest.mark.parametrize("asked", ["clip?start=0&end=61", "clip?start=2&end=1", "clip?start=nan", "frame?time=1"])
def test_a_stretch_that_makes_no_sense_is_refused(server, site, asked):
    assert server.get(f"/api/matches/{site.people()[0].best.key}/{asked}").status_code == 400


def test_a_flag_that_cannot_be_obeyed_stops_the_start(dldp, video):
    for flags, message in (
        ({"allow_changes": True}, "no --index"),
        ({"detector": "detr", "person_class": 3}, "--person_class does not apply"),
        ({"detector": "nowhere"}, "nowhere"),
        ({"detector": video.boxes_file}, "cannot find anyone in a new picture"),
    ):
        outcome = dldp("serve", port=0, **flags)
        assert outcome.status == 2
        assert message in outcome.err
