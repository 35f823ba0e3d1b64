import errno

import pytest

from dldp_tf import InputError
from dldp_tf.storage import atomic, read_json, write_json


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    path = tmp_path / "card.json"
    write_json(path, {"name": "old"}, version=1)
    with pytest.raises(type(failure)), atomic(path) as draft:
        draft.write_text("half of the n")
        raise failure
    assert read_json(path, version=1) == {"name": "old"}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 2}', "Upgrade"), ("{", "damaged"), ("[]", "damaged")]
)
def test_newer_and_damaged_files_are_refused(tmp_path, text, message):
    (tmp_path / "card.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_json(tmp_path / "card.json", version=1)
