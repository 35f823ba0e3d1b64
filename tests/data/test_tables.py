import unicodedata

import pytest

from dldp_tf import InputError
from dldp_tf.data.dataset import Sample
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.tables import write_table
from tests.layouts import save

CLEAN = """path,person,camera,split,frame
in/a.jpg,007,1,train,1
in/b [1].jpg,7,2,query,2
in/é.jpg,NA,1,gallery,3
"""


@pytest.fixture
def read(tmp_path):
    for name in ("a.jpg", "b [1].jpg", "é.jpg"):
        save(tmp_path / "in" / name)

    def read(text, encoding="utf-8"):
        (tmp_path / "people.csv").write_bytes(text.encode(encoding))
        return load_dataset(str(tmp_path / "people.csv"), None).samples

    return read


def by_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def test_values_are_text(read, tmp_path):
    assert read(CLEAN) == (
        Sample(tmp_path / "in/a.jpg", "007", "1", "train", frame=1),
        Sample(tmp_path / "in/b [1].jpg", "7", "2", "query", frame=2),
        Sample(tmp_path / "in/é.jpg", "NA", "1", "gallery", frame=3),
    )


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n").replace("/", "\\"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "capitals": lambda text: text.replace("path,person", "Path,PERSON").replace("train", "Train"),
    "toolkit headings": lambda text: text.replace("path,person,camera", "img_path,pid,Camera ID"),
    "column order": by_line(lambda line: ",".join(line.split(",")[::-1])),
    "extra columns": by_line(lambda line: f'0,{line},"a, b",'),
    "quotes and spaces": by_line(lambda line: '"' + line.replace(",", '", "') + '" '),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n"),
    "title": lambda text: 'Path,,,,\nThe "door; May\n\n' + text,
    "joined to itself": lambda text: text + text,
    "floats": lambda text: text.replace(",3", ",3.0"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it(read, form):
    assert read(FORMS[form](CLEAN)) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("query", "validation", 'row 3: split is "validation"; expected train, query or gallery'),
        ("query", "", "row 3: split is empty"),
        ("7,2", "7,", "row 3: camera is empty"),
        ("7,2,query", ",2,train", "row 3: person is empty"),
        ("in/a", "in/z", 'row 2: there is no picture "in/z.jpg"'),
        ("in/é", "in/a", "rows 2 and 4: in/a.jpg has two sets of labels"),
        (",3", ",1.500", 'row 4: frame is "1.500"'),
        ("007", "Doe, J", "row 2: 6 cells under 5 headings"),
        ("007", '"007', "row 2: a cell runs over several lines"),
        ("NA", "007", 'person "007" is in both train and gallery'),
        ("path", "picture", "has no header"),
        ("frame", "Person", "columns 2 and 5 both mean person"),
        ("person,camera", "who,where", "has no person column"),
    ],
)
def test_a_fault_is_named_with_its_row(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(CLEAN, encoding)


def test_unlabelled_rows_distractors_and_junk(read):
    assert [(s.person, s.tracklet) for s in read("path,camera,tracklet\nin/a.jpg,door,4\n")] == [(None, "4")]
    gallery = read("path,person,split\nin/a.jpg,,gallery\nin/é.jpg,-1,gallery\n")
    assert [(s.person, s.junk) for s in gallery] == [(None, False), (None, True)]


def test_a_written_table_reads_back_and_holds_no_formula(tmp_path):
    names = ["=1+1", "'=1", "-5", "@home", 'a,"b"']
    samples = tuple(Sample(save(tmp_path / f"+{n}.jpg"), name, "-x", None, name, n) for n, name in enumerate(names))
    write_table(tmp_path / "out.csv", samples)
    assert "\n'+0.jpg,'=1+1,'-x,,'=1+1,0" in (tmp_path / "out.csv").read_text()
    assert load_dataset(str(tmp_path / "out.csv"), None).samples == samples


def test_paths_do_not_depend_on_the_current_folder(read, tmp_path, monkeypatch):
    samples = read(CLEAN.replace("in/a", f"{tmp_path}/in/a"))
    monkeypatch.chdir(tmp_path / "in")
    assert load_dataset("../people.csv", None).samples == samples
