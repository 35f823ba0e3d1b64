import json

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from dldp_tf import InputError
from dldp_tf.models.hub import REVISIONS, find_pretrained

NEWEST = "f" * 40
PINNED = "timm/resnet18.a1_in1k"


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The revisions that a made-up hub is asked for."""
    revisions = []

    def download(name, file, revision):
        if name.startswith("nobody/"):
            raise FileNotFoundError(name)
        revisions.append(revision)
        snapshot = tmp_path / (NEWEST if revision == "main" else revision)
        snapshot.mkdir(exist_ok=True)
        (snapshot / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1]}}))
        safetensors.numpy.save_file({"kernel": np.ones(2)}, snapshot / "model.safetensors")
        return snapshot / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return revisions


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [(PINNED, REVISIONS[PINNED], REVISIONS[PINNED]), (f"{PINNED}@abc", "abc", "abc"), ("some/other", "main", NEWEST)],
)
def test_all_files_come_from_one_revision(asked, name, first, later):
    pretrained = find_pretrained(name)
    assert list(pretrained.weights()) == ["kernel"]
    assert (asked[0], set(asked[1:]), pretrained.revision) == (first, {later}, later)
    assert (pretrained.mean, pretrained.deviation) == ((0, 0, 0), (1, 1, 1))


def test_a_failed_download_names_the_way_out(asked):
    with pytest.raises(InputError, match="give a folder"):
        find_pretrained("nobody/nothing")
