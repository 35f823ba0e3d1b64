import pytest

import dldp_tf
from tests.galleries import *  # noqa: F403
from tests.galleries import RELEASED


@pytest.fixture(scope="session")
def tiny_model():
    """A hundred times as fast as a bundled one, for tests of bookkeeping."""
    return dldp_tf.load(RELEASED / "model")


@pytest.fixture
def site(tiny_model, tmp_path):
    return dldp_tf.Index(tmp_path / "site", tiny_model)


@pytest.fixture
def run(dldp, site):
    """`dldp index` on `site`."""

    def call(**flags):
        model = {"model": site.model.folder} if "input" in flags and not site.folder.exists() else {}
        return dldp("index", index=site.folder, **model, **flags)

    return call
