"""Requests that are small to send and large to handle, and connections that send none."""

import base64
import contextlib
import socket
import tracemalloc

import numpy as np
import pytest

from dldp_tf.serving import connections, uploads
from tests.serving.conftest import serving
from tests.serving.test_protocol import PREDICT, b64, blank_png

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client():
    with serving() as client:
        yield client


def connect(client, sent=b""):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(sent)
    return connection


def all_received(connection):
    """Returns once the server has closed the connection."""
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while part := connection.recv(4096):
            received += part
    return received


@pytest.mark.parametrize(
    ("path", "opening", "item"),
    [
        ("/api/search", b'{"query":[', b"1,"),
        ("/api/search.csv", b'{"query":[', b"{},"),
        ("/api/search", b'{"query":[{"match":"1"}],"camera":[', b"1,"),
        ("/api/detect", b'{"b64":[', b"[],"),
        (PREDICT, b'{"instances":[', b"[],"),
    ],
)
def test_a_flood_of_values_is_refused_before_it_is_parsed(client, path, opening, item):
    body = opening + item * (2**22 // len(item)) + b"1]}"
    tracemalloc.start()
    try:
        reply = client.post(path, content=body, headers=JSON)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert reply.status_code == 413
    assert peak < 6 * len(body)


def test_a_full_batch_and_many_pixels_are_no_flood(client):
    uploads.check_values(b'{"b64":"","box":[1,2,3,4],"name":"a"},' * 256, uploads.ServerSettings())
    pixels = np.zeros((1, 128, 64, 3), int).tolist()
    assert client.post(PREDICT, json={"signature_name": "pixels", "instances": pixels}).status_code == 200


@pytest.mark.parametrize("size", [(1, 70_000), (70_000, 1)])
def test_a_thin_picture_is_refused_by_its_side(client, size):
    picture = b64(blank_png(*size))
    for path, body in ((PREDICT, {"instances": [picture]}), ("/api/detect", picture)):
        reply = client.post(path, json=body)
        assert reply.status_code == 413
        assert "65,535" in reply.json()["error"]


def test_base64_is_read_as_any_encoder_writes_it():
    rng = np.random.default_rng(0)
    for length in range(1, 200, 7):
        content = rng.bytes(length)
        lines = base64.encodebytes(content).decode()
        url_safe = base64.urlsafe_b64encode(content).decode()
        for text in (lines, lines.replace("\n", "\r\n"), lines.replace("=", ""), url_safe, url_safe.rstrip("=")):
            assert uploads.from_base64(text) == content


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /health HTTP/1.1\r\nHost: loc", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET /health HT"],
)
def test_a_connection_that_never_finishes_its_headers_is_closed(client, monkeypatch, sent):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.2)
    with connect(client, sent) as connection:
        assert all_received(connection).count(b"200 OK") == sent.count(b"\r\n\r\n")


def test_endless_headers_are_cut_off(client, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 600)
    with connect(client, b"GET /health HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        connection.sendall(b"x" * 2**26)


def test_waiting_connections_make_room_for_a_health_check(client, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 600)
    monkeypatch.setattr(connections, "most_waiting", lambda: 10)
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(connect(client, b"GET /health HT")) for _ in range(30)]
        assert [all_received(connection) for connection in stalled[:20]] == [b""] * 20
        assert client.get("/health").status_code == 200
