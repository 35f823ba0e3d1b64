import contextlib
import threading

import httpx
import pytest

from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.serving.app import Server
from dldp_tf.serving.settings import TOKEN_VARIABLE, ServerSettings
from tests.galleries import *  # noqa: F403


@contextlib.contextmanager
def serving(model=None, detector=None, **settings):
    """A client of a real server on a free loopback port."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(TOKEN_VARIABLE, raising=False)
        server = Server(
            model, ServerSettings(port=0, **settings), detector and DetectorSettings(detector=str(detector))
        )
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60, verify=False) as client:
            yield client
    finally:
        server.stop()
        thread.join()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as servers:
        yield lambda *arguments, **settings: servers.enter_context(serving(*arguments, **settings))


@pytest.fixture(scope="module")
def client():
    with serving(max_batch=8, max_body_mb=1, max_pixels=1_000_000) as client:
        yield client
