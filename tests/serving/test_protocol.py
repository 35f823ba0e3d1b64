import asyncio
import base64
import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from dldp_tf import InputError, Model
from dldp_tf.data.pictures import read_picture
from dldp_tf.serving import guard
from dldp_tf.serving.batching import Batcher
from dldp_tf.serving.metrics import Metrics
from dldp_tf.serving.settings import TOKEN_VARIABLE, ServerSettings
from tests.galleries import pictures_in, wait_for

MODEL = "/v1/models/dldp"
PREDICT = f"{MODEL}:predict"
TOKEN = "a-token-for-this-test"


def b64(content):
    return {"b64": base64.b64encode(content if isinstance(content, bytes) else content.read_bytes()).decode()}


def blank_png(width, height):
    encoded = io.BytesIO()
    Image.new("1", (width, height)).save(encoded, "PNG")
    return encoded.getvalue()


def metric(client, name, **labels):
    samples = (s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def test_status_and_metadata(client, model):
    healthy = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert client.get(MODEL).json() == client.get(f"{MODEL}/versions/1").json() == {"model_version_status": [healthy]}
    metadata = client.get(f"{MODEL}/metadata").json()
    assert metadata["model_spec"] == {"name": "dldp", "signature_name": "", "version": "1"}
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    assert signatures["serving_default"]["inputs"]["image_bytes"]["dtype"] == "DT_STRING"
    sizes = [dimension["size"] for dimension in signatures["pixels"]["outputs"]["embeddings"]["tensor_shape"]["dim"]]
    assert sizes == ["-1", str(model.card.experts), str(model.card.dimensions)]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("form", ["instances", "inputs"])
@pytest.mark.parametrize(("signature", "name"), [("serving_default", "image_bytes"), ("pixels", "images")])
def test_every_form_of_predict_gives_the_models_outputs(client, model, crops, signature, name, form, named):
    paths = pictures_in(crops)[::12]
    pictures = [read_picture(path, (32, 16)) for path in paths] if signature == "pixels" else paths
    rows = [picture.tolist() if signature == "pixels" else b64(picture) for picture in pictures]
    if named:
        rows = [{name: row} for row in rows] if form == "instances" else {name: rows}
    reply = client.post(f"{MODEL}/versions/1:predict", json={"signature_name": signature, form: rows}).json()
    if form == "instances":
        reply = {"outputs": {key: [row[key] for row in reply["predictions"]] for key in reply["predictions"][0]}}
    expected = model.embed(pictures)
    np.testing.assert_array_equal(np.float32(reply["outputs"].pop("embeddings")), expected.embeddings)
    np.testing.assert_array_equal(
        np.float32(reply["outputs"].pop("domain_probabilities")), expected.domain_probabilities
    )
    assert reply == {"outputs": {"domain": expected.domain.tolist(), "model_id": [model.model_id] * 2}}


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/other:predict", {}, 404, "Servable not found for request: Latest(other)"),
        (f"{MODEL}/versions/7:predict", {}, 404, "Servable not found for request: Specific(dldp, 7)"),
        (f"{MODEL}/labels/stable:predict", {}, 400, "label"),
        (f"{MODEL}:classify", {}, 400, "only predict"),
        (PREDICT, b"{", 400, "JSON Parse error"),
        (PREDICT, [], 400, "exactly one"),
        (PREDICT, {"instances": [], "inputs": []}, 400, "exactly one"),
        (PREDICT, {"instances": []}, 400, "at least one"),
        (PREDICT, {"signature_name": "other", "instances": []}, 400, "not found in signature def"),
        (PREDICT, {"inputs": {"other": []}}, 400, "image_bytes"),
        (PREDICT, {"instances": [{"b64": "*"}]}, 400, "Base64"),
        (PREDICT, {"instances": [{"b64": 1}]}, 400, "Base64"),
        (PREDICT, {"instances": [b64(blank_png(9, 9)), b64(b"text")]}, 400, "Picture 1"),
        (PREDICT, {"instances": [b64(blank_png(9, 9))] * 9}, 413, "the limit is 8"),
        (PREDICT, {"instances": [b64(blank_png(800, 800))] * 2}, 413, "1,000,000 pixels"),
        (PREDICT, {"signature_name": "pixels", "instances": [[[[0, 0, 256]]]]}, 400, "0 to 255"),
        (PREDICT, {"signature_name": "pixels", "instances": [[[[0, 0, -1]]]]}, 400, "0 to 255"),
        (PREDICT, {"signature_name": "pixels", "instances": [[[[0, 0, 0.5]]]]}, 400, "0 to 255"),
        (PREDICT, {"signature_name": "pixels", "instances": [[[[0, 0, 0], [0]]]]}, 400, "shape"),
        ("/api/search", {"query": [{"match": "1"}]}, 404, "--index"),
        ("/api/detect", b64(b"text"), 400, "cannot read"),
    ],
)
def test_errors_have_tensorflow_servings_shape(client, path, body, status, message):
    reply = client.post(path, **{"content" if isinstance(body, bytes) else "json": body})
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert message in reply.json()["error"]


def test_a_large_body_is_refused_whether_or_not_it_states_its_size(client):
    for content in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        reply = client.post(PREDICT, content=content)
        assert (reply.status_code, list(reply.json())) == (413, ["error"])


def test_a_client_cannot_name_a_file(client, crops):
    path = str(pictures_in(crops)[0])
    for row in (path, {"image_bytes": path}, {"path": path}, b64(path.encode())):
        assert client.post(PREDICT, json={"instances": [row]}).status_code == 400


def test_concurrent_requests_share_a_batch_and_a_bad_picture_fails_only_its_own(model, crops):
    good = [path.read_bytes() for path in pictures_in(crops)[:4]]
    requests = [good[:1], [good[1], good[1][:900]], good[2:], [b"text"]]
    metrics = Metrics()

    async def together():
        batcher = Batcher(metrics)
        return await asyncio.gather(*(batcher.embed(model, pictures) for pictures in requests), return_exceptions=True)

    first, second, third, fourth = asyncio.run(together())
    assert metrics.registry.get_sample_value("dldp_batch_pictures_count") == 1
    np.testing.assert_array_equal(first.embeddings, model.embed(good[:1]).embeddings)
    np.testing.assert_array_equal(third.embeddings, model.embed(good[2:]).embeddings)
    assert isinstance(fourth, InputError)
    assert str(second).startswith("Picture 1")


def test_overload_is_refused_while_the_accepted_requests_finish(serve, crops, monkeypatch):
    client = serve(max_requests=2)
    body = {"instances": [b64(pictures_in(crops)[0])]}
    release, embed = threading.Event(), Model.embed
    monkeypatch.setattr(Model, "embed", lambda *arguments, **options: release.wait(60) and embed(*arguments, **options))
    with ThreadPoolExecutor(2) as clients:
        accepted = [clients.submit(client.post, PREDICT, json=body)]
        wait_for(lambda: metric(client, "dldp_batch_pictures_sum") == 1)
        accepted.append(clients.submit(client.post, PREDICT, json=body))
        try:
            accepted[1].exception(timeout=0.3)
        except TimeoutError:
            wait_for(lambda: metric(client, "dldp_batch_pictures_sum") == 2)
        refused, health = client.post(PREDICT, json=body), client.get("/health")
        release.set()
    assert (refused.status_code, refused.headers["retry-after"], health.status_code) == (503, "1", 200)
    assert [reply.result().status_code for reply in accepted] == [200, 200]
    assert metric(client, "dldp_requests_total", route="predict", status="200") == 2
    assert metric(client, "dldp_requests_total", status="503") == 1


def test_a_stalled_upload_gives_up_its_place(client, monkeypatch):
    monkeypatch.setattr(guard, "UPLOAD_SECONDS", 0.05)
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        connection.sendall(f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_foreign_page_is_refused(client):
    for headers in ({"Origin": "http://foreign.invalid"}, {"Origin": "null"}, {"Host": "foreign.invalid"}):
        assert client.get(MODEL, headers=headers).status_code == 403
    reply = client.get(MODEL, headers={"Origin": str(client.base_url).rstrip("/")})
    assert (reply.status_code, reply.headers["cross-origin-resource-policy"]) == (200, "same-origin")
    assert "access-control-allow-origin" not in reply.headers


def test_a_token_guards_everything_that_holds_data(serve, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    client = serve(token_file=tmp_path / "token")
    for path in (MODEL, "/api/index", "/api/matches/1/frame", "/metrics", "/openapi.json"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    assert client.get(MODEL, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/").status_code == client.get("/health").status_code == 200


def test_listening_beyond_loopback_needs_a_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert ServerSettings().token() is ServerSettings(host="::1").token() is None
    for host in ("0.0.0.0", "::", ""):
        with pytest.raises(InputError, match="token is required"):
            ServerSettings(host=host).token()
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(InputError, match="at least 16"):
        ServerSettings().token()
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    assert ServerSettings(host="0.0.0.0").token() == TOKEN.encode()


def test_a_taken_port_gets_a_message(dldp, client):
    outcome = dldp("serve", port=client.base_url.port)
    assert outcome.status == 2
    assert "--port" in outcome.err


def test_the_openapi_description_covers_the_routes(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"/v1/models/{name}:predict", "/v1/models/{name}/metadata", "/api/search", "/health"} <= set(paths)
    assert "requestBody" in paths["/v1/models/{name}:predict"]["post"]
    assert client.get("/docs").status_code == 404
