"""What a worker found, as plain files. SQLite's log needs one host, so no worker opens a database."""

import base64
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.ingest.records import Appearance, Findings, InputFile
from dldp_tf.runtime.embeddings import Embeddings

_EMBEDDINGS_FILE = "part.npz"


def save_findings(folder: Path, batches: Sequence[Findings], empty: Embeddings) -> dict[str, Any]:
    """Writes the embeddings of the sources that were read to their end, and returns the rest as JSON."""
    finished = {source.path: source for batch in batches if batch.resume is None for source in batch.sources}
    rows = {path: row for row, path in enumerate(finished)}
    appearances = [seen for batch in batches for seen in batch.appearances]
    kept = [row for row, seen in enumerate(appearances) if seen.source.path in finished]
    Embeddings.concatenate([empty, *(batch.embeddings for batch in batches)])[kept].save(folder / _EMBEDDINGS_FILE)
    return {
        "sources": list(map(_fields, finished.values())),
        "appearances": [_fields(appearances[row], source=rows[appearances[row].source.path]) for row in kept],
        "handover": _plain(batches[-1].handover if batches else None),
    }


def load_findings(folder: Path, saved: dict[str, Any]) -> Findings:
    sources = [InputFile(**_restored_fields(fields)) for fields in saved["sources"]]
    appearances = [
        Appearance(**_restored_fields(fields) | {"source": sources[fields["source"]]})
        for fields in saved["appearances"]
    ]
    # Not through Embeddings.load, whose rounding would make the index differ from a local one.
    with np.load(folder / _EMBEDDINGS_FILE) as arrays:
        embeddings = Embeddings(arrays["embeddings"], arrays["domain_probabilities"], str(arrays["model_id"]))
    return Findings(sources, appearances, embeddings, handover=_restored(saved["handover"]))


def _fields(record: InputFile | Appearance, **instead: int) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)} | instead
    return {name: _plain(value) for name, value in values.items()}


def _restored_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _restored(value) for name, value in fields.items()}


def _plain(value: Any) -> Any:
    match value:
        case Path():
            return ["path", str(value)]
        case bytes():
            return ["bytes", base64.b64encode(value).decode()]
        case tuple():
            return ["tuple", list(map(_plain, value))]
        case np.ndarray():
            return ["array", value.tolist()]
    return value


def _restored(value: Any) -> Any:
    match value:
        case ["path", text]:
            return Path(text)
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["tuple", items]:
            return tuple(map(_restored, items))
        case ["array", rows]:
            return np.array(rows, np.float32)
    return value
