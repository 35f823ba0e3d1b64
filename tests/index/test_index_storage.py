"""The stored vectors against a plain dictionary, through merges, compression, removals and kills."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from dldp_tf import Embeddings, Index, InputError
from dldp_tf.index import removing, writer
from dldp_tf.ingest.records import Appearance, Findings, InputFile
from dldp_tf.runtime.embeddings import unit_length
from tests.galleries import start_python

ENDLESS_WRITER = """
import itertools, sys
from pathlib import Path
import dldp_tf
from dldp_tf.index import writer
from tests.index.test_index_storage import batch_of

writer.EXACT_ROWS = 20
model = dldp_tf.load()
with writer.writing(Path(sys.argv[1]), model) as open_writer:
    for first in itertools.count(int(sys.argv[2]), 3):
        open_writer.store(batch_of(model, range(first, first + 3)))
        print(first + 3, flush=True)
"""


def embeddings_of(model, seeds):
    shape = model.card.experts, model.card.dimensions
    vectors = unit_length(np.array([np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in seeds]))
    return Embeddings(vectors, vectors[:, :, 0], model.model_id)


def batch_of(model, names, seeds=None):
    sources = [InputFile(Path(f"/{name}"), "crop", camera=str(name % 2)) for name in names]
    return Findings(sources, list(map(Appearance, sources)), embeddings_of(model, names if seeds is None else seeds))


@pytest.mark.parametrize(("exact_rows", "tolerance"), [(10_000, 1e-5), (40, 5e-3)])
def test_any_history_gives_the_scores_of_what_is_left(model, tmp_path, monkeypatch, exact_rows, tolerance):
    monkeypatch.setattr(writer, "EXACT_ROWS", exact_rows)
    rng = np.random.default_rng(0)
    index, seeds = Index(tmp_path, model), {}
    for step in range(20):
        with writer.writing(tmp_path, model) as open_writer:
            names = rng.choice(150, rng.integers(1, 50), replace=False).tolist()
            seeds |= {name: 1000 * step + name for name in names}
            open_writer.store(batch_of(model, names, [seeds[name] for name in names]))
            if step % 4 == 3:
                removing.remove(open_writer, [Path(f"/{names[0]}")])
                del seeds[names[0]]
            probe = embeddings_of(model, [10**6 + step])
            expert, camera = probe.domain[0], ["1"] * (step % 2)
            scores = embeddings_of(model, seeds.values()).embeddings[:, expert] @ probe.embeddings[0, expert]
            expected = {name: score for name, score in zip(seeds, scores, strict=True) if name % 2 or not camera}
            found = index.search(probe, 5, camera=camera, site=False)
            assert [m.score for m in found] == pytest.approx(sorted(expected.values())[::-1][:5], abs=tolerance)
            assert [m.score for m in found] == pytest.approx([expected[int(m.path.name)] for m in found], abs=tolerance)
    assert len(index) == len(seeds) == sum(len(np.load(file)) for file in tmp_path.glob("segments/*/ids.npy"))


def test_compressed_vectors_do_not_depend_on_the_batches(model, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "EXACT_ROWS", 25)
    for size in (4, 60):
        with writer.writing(tmp_path / str(size), model) as open_writer:
            for first in range(0, 60, size):
                open_writer.store(batch_of(model, range(first, first + size)))
    small, large = (Index(tmp_path / str(size), model).contents()[1].embeddings for size in (4, 60))
    exact = embeddings_of(model, range(60)).embeddings
    np.testing.assert_array_equal(small, large)
    np.testing.assert_array_equal(small[50:], exact[50:])
    assert 0 < np.abs(small[:50] - exact[:50]).max() < 0.005


def test_readers_work_beside_a_writer_and_a_kill_loses_nothing_confirmed(model, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "WAIT_SECONDS", 0)
    index, stored = Index(tmp_path, model), 0
    root = Path(__file__).parents[2]
    for seconds in (0.05, 0.13, 0.21):
        with start_python("-c", ENDLESS_WRITER, tmp_path, stored, stdout=subprocess.PIPE, cwd=root) as process:
            try:
                confirmed = int(process.stdout.readline())
                with pytest.raises(InputError, match="being written"):
                    index.remove("/0")
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    assert index.search(embeddings_of(model, [confirmed - 1]))[0].path.name == str(confirmed - 1)
            finally:
                process.kill()
            confirmed = max([confirmed, *map(int, process.stdout.read().split())])
        found, embeddings = index.contents()
        stored = len(found)
        assert stored in (confirmed, confirmed + 3)
        assert [seen.source.path.name for seen in found] == list(map(str, range(stored)))
        np.testing.assert_allclose(embeddings.embeddings, embeddings_of(model, range(stored)).embeddings, atol=0.005)
    with writer.writing(tmp_path) as open_writer:
        named = {segment.name for segment in open_writer.database.segments()}
    assert {path.name for path in (tmp_path / "segments").iterdir()} == named
