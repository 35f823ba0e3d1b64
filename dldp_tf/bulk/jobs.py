"""Embedding and indexing in shards, with the very reader that one machine uses."""

import dataclasses
import functools
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.bulk.cluster import ClusterSettings, Shard, finished_shards
from dldp_tf.bulk.shard_files import load_findings, save_findings
from dldp_tf.data.folders import picture_names
from dldp_tf.errors import InputError
from dldp_tf.index.adding import add_files
from dldp_tf.index.plans import Added, Request
from dldp_tf.index.writer import SHARDS_FOLDER
from dldp_tf.ingest.inputs import stamp
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import KINDS, Findings, InputFile
from dldp_tf.runtime.card import LITERT_FILE
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic, private_folder


def bulk_embed(reader: Reader, images: Path, output: Path, settings: ClusterSettings) -> Embeddings:
    """Writes what `dldp embed` would."""
    names = {images.resolve() / name: name for name in picture_names(images)}
    if not names:
        raise InputError(f"{images} holds no pictures.")
    home = _shards_folder(output.absolute().with_name(f"{output.name}.{SHARDS_FOLDER}"), settings)
    parts = [
        dataclasses.replace(found.embeddings, paths=np.array([names[source.path] for source in found.sources]))
        for found in _read_on_cluster([InputFile(path, "crop") for path in names], reader, home, settings)
    ]
    if not parts:
        raise InputError(f"nothing in {images} could be read.")
    embeddings = Embeddings.concatenate(parts)
    embeddings.save(output)
    return embeddings


def bulk_index(
    folder: Path, model: Model, inputs: Sequence[Path], request: Request, settings: ClusterSettings
) -> Added:
    """Leaves the index as `dldp index` would. Each shard is merged in one commit."""
    folder = folder.resolve()
    home = _shards_folder(folder / SHARDS_FOLDER, settings)
    return add_files(
        folder, model, inputs, request, lambda reader, plan: _read_on_cluster(plan.to_read, reader, home, settings)
    )


def _shards_folder(usual: Path, settings: ClusterSettings) -> Path:
    """Jobs that share a workdir each get a folder of their own in it."""
    if not settings.workdir:
        return usual
    return settings.workdir.resolve() / f"{SHARDS_FOLDER}-{hashlib.sha256(os.fsencode(usual)).hexdigest()[:8]}"


def _read_on_cluster(
    sources: Sequence[InputFile], reader: Reader, home: Path, settings: ClusterSettings
) -> Iterator[Findings]:
    """What `reader.batches` gives, and in the same order, but with each video whole."""
    reader.check(sources)
    model = reader.model
    model_folder = home / f"model-{model.model_id}"
    work = functools.partial(_read_shard, model_folder, reader.for_index)
    sizes = {"video": 1, "tracklet": max(settings.shard_size // 16, 1)}
    shards = []
    for kind in KINDS:
        stamped = [
            (dataclasses.replace(source, settings=reader.settings_of(source)), changed)
            for source in sources
            if source.kind == kind and (changed := reader.attempt(stamp, source))
        ]
        size = sizes.get(kind, settings.shard_size)
        for some in (stamped[start : start + size] for start in range(0, len(stamped), size)):
            shards.append(Shard.under(home, [source for source, _ in some], work, (model.model_id, some)))
    if shards and not model_folder.exists():
        if settings.workdir:
            private_folder(settings.workdir)
        with atomic(model_folder) as draft:
            draft.mkdir()
            model.card.write(draft)
            shutil.copyfile(model.folder / LITERT_FILE, draft / LITERT_FILE)
    for shard, note in finished_shards(shards, home, settings):
        for path, cause in note["skipped"].items():
            reader.skip(Path(path), cause)
        found = load_findings(shard.folder, note)
        reader.coverage.cut_short |= {source.path: source.cut_short for source in found.sources if source.cut_short}
        if found.sources:
            yield found
        if reader.for_index:  # The index has it now. An .npz is only written at the end.
            shard.discard()


@functools.lru_cache(maxsize=1)
def _worker_model(folder: Path) -> Model:
    return Model(folder)


def _read_shard(model_folder: Path, for_index: bool, folder: Path, sources: Sequence[InputFile]) -> dict[str, Any]:
    reader = Reader(_worker_model(model_folder), for_index=for_index)
    note = save_findings(folder, list(reader.batches(sources, checked=True)), reader.model.embed([]))
    return note | {"skipped": {str(path): cause for path, cause in reader.skipped.items()}}
