import os
import stat

import numpy as np
import pytest

from dldp_tf import Embeddings, InputError, reports
from dldp_tf.outputs import EMBEDDINGS, REPORT, TRACKS, check_distinct, check_output
from dldp_tf.storage import private_folder


@pytest.fixture
def written(tmp_path):
    """A file of each kind, under names that say nothing."""
    paths = {REPORT: tmp_path / "a", EMBEDDINGS: tmp_path / "b", TRACKS: tmp_path / "c"}
    reports.write_report(paths[REPORT], "templates/base.html", title="found")
    Embeddings(np.ones((1, 1, 2), np.float32), np.ones((1, 1), np.float32)).save(paths[EMBEDDINGS])
    paths[TRACKS].write_text("1,1,10.00,-2.50,30.00,80.00,0.990,-1,-1,-1\n")
    return paths


def test_an_output_replaces_its_own_kind_and_no_other(written):
    for kind, path in written.items():
        check_output(path, kind)
        for other in written.keys() - {kind}:
            with pytest.raises(InputError, match=f"is not {other.name}"):
                check_output(path, other)


def test_a_users_file_of_the_same_format_is_left_alone(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>\n<title>My page</title>")
    (tmp_path / "gt.txt").write_text("1,1,912,484,97,109,1,1,0.8\n")
    np.savez(tmp_path / "mine.npz", weights=np.ones(3))
    for name, kind in {"index.html": REPORT, "gt.txt": TRACKS, "mine.npz": EMBEDDINGS}.items():
        with pytest.raises(InputError, match="choose another name"):
            check_output(tmp_path / name, kind)


def test_an_input_is_never_replaced_under_any_name(written, tmp_path):
    (tmp_path / "link").symlink_to(written[TRACKS])
    with pytest.raises(InputError, match="also an input"):
        check_output(written[TRACKS], TRACKS, [None, "detr", tmp_path / "link"])
    with pytest.raises(InputError, match="two outputs"):
        check_distinct(written[TRACKS], None, tmp_path / "link")


def test_a_place_that_cannot_take_a_file_is_refused(written, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", written[REPORT] / "below.html"):
        with pytest.raises(InputError, match="folder"):
            check_output(path, REPORT)


def test_only_a_folder_that_dldp_makes_is_private(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o775)
    for name, mode in {"shared": 0o775, "new/site": 0o700}.items():
        private_folder(tmp_path / name)
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == mode
