"""Embedding and indexing in shards, with the very functions that one machine uses."""

import dataclasses
import functools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.bulk.cluster import ClusterSettings, Shard, finished_shards
from dldp_tf.data.folders import picture_names
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index.adding import Added, add_sources, plan_adding
from dldp_tf.index.own_model import kept_model
from dldp_tf.index.writer import SHARDS_FOLDER, writing
from dldp_tf.ingest.inputs import stamp
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import KINDS, Findings, Source
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.search.index import Index
from dldp_tf.video.settings import VideoSettings


def bulk_embed(model: Model, images: Path, output: Path, settings: ClusterSettings) -> Embeddings:
    """Writes what `dldp embed` would."""
    names = picture_names(images)
    if not names:
        raise InputError(f"{images} holds no pictures.")
    paths = [images.resolve() / name for name in names]
    parent = output.absolute().with_name(f"{output.name}.{SHARDS_FOLDER}")
    work = functools.partial(_embed_shard, model.folder.resolve(), model.model_id)
    shards = [
        Shard.under(parent, some, work, (model.model_id, some, list(map(stamp, some))))
        for some in _chunks(paths, settings.shard_size)
    ]
    parts = []
    for shard, note in finished_shards(shards, parent, settings):
        if "error" in note:
            shard.note_file.unlink()
            raise InputError(note["error"])
        parts.append(Embeddings.load(shard.folder / "part.npz"))
    embeddings = dataclasses.replace(Embeddings.concatenate(parts), paths=np.array(names))
    embeddings.save(output)
    return embeddings


def bulk_index(folder: Path, sources: Sequence[Source], reader: Reader, settings: ClusterSettings) -> Added:
    """Leaves the index as `dldp index` would. Each shard is a small index, merged in one commit."""
    folder, model = folder.resolve(), reader.model
    detection = reader.detection
    if Path(detection.detector).exists():
        detection = dataclasses.replace(detection, detector=str(Path(detection.detector).resolve()))
    work = functools.partial(_index_shard, kept_model(folder, model.model_id), model.model_id, detection, reader.video)
    with writing(folder, model) as writer:
        plan = plan_adding(writer, sources, reader)
        reader.check(plan.to_read)
        shards = []
        for kind in KINDS:
            stamps = {source: reader.attempt(_stamp_of, source) for source in plan.to_read if source.kind == kind}
            readable = [source for source, found in stamps.items() if found]
            for some in _chunks(readable, 1 if kind == "video" else settings.shard_size):
                identity = model.model_id, detection, reader.video, some, [stamps[source] for source in some]
                shards.append(Shard.under(folder / SHARDS_FOLDER, some, work, identity))
        for shard, note in finished_shards(shards, folder / SHARDS_FOLDER, settings):
            for path, cause in note["skipped"].items():
                reader.skip(Path(path), cause)
            part = Index(shard.folder, model)
            if read := [source for source in part.sources() if source.path not in reader.skipped]:
                batch = Findings(read, *part.contents())
                writer.store(batch)
                plan.count(batch)
            shutil.rmtree(shard.folder)
    return plan.added


def _stamp_of(source: Source) -> str:
    return stamp(source.path)


def _chunks(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@functools.lru_cache(maxsize=1)
def _worker_model(folder: Path, model_id: str) -> Model:
    model = Model(folder)
    if model.model_id != model_id:
        raise InputError(f'a worker has model "{model.model_id}" at {folder}, not "{model_id}"; install the same one.')
    return model


def _embed_shard(model_folder: Path, model_id: str, folder: Path, paths: Sequence[Path]) -> dict[str, Any]:
    try:
        _worker_model(model_folder, model_id).embed(paths).save(folder / "part.npz")
    except InputError as error:
        return {"error": str(error)}
    return {}


def _index_shard(
    model_folder: Path,
    model_id: str,
    detection: DetectorSettings,
    video: VideoSettings,
    folder: Path,
    sources: Sequence[Source],
) -> dict[str, Any]:
    reader = Reader(_worker_model(model_folder, model_id), detection, video, for_index=True)
    with writing(folder, reader.model, shard=True) as writer:
        skipped = add_sources(writer, sources, reader).skipped
    return {"skipped": {str(path): cause for path, cause in skipped.items()}}
