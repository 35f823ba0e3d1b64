"""A run folder. Stages meet only through its files, and each remembers what it was made from."""

import contextlib
import dataclasses
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.storage import atomic, exclusive, private_folder, read_json, write_json, write_text

FORMAT_VERSION = 2
RECORD_FILE = "stage.json"
WEIGHTS_FILE = "weights.safetensors"
_FLAGS_FILE = "flags.cfg"
_LOG_FILE = "log.txt"
_MODEL_FLAGS = ("teacher", "start_from")  # recorded as the models' ids


@dataclasses.dataclass(frozen=True)
class Stage:
    """One folder of a run."""

    folder: Path

    @property
    def logs(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def kept(self) -> Path:
        """Copies of what the stage began with."""
        return self.folder / "kept"

    @property
    def has_work(self) -> bool:
        bookkeeping = (RECORD_FILE, _FLAGS_FILE, _LOG_FILE, self.logs.name, self.kept.name)
        return any(path.name not in bookkeeping for path in self.folder.glob("[!.]*"))

    @property
    def finished(self) -> bool:
        return (self.folder / RECORD_FILE).exists() and "results" in self._record()

    @property
    def flags(self) -> dict[str, Any]:
        return self._record()["flags"]

    @property
    def inputs(self) -> dict[str, Any]:
        return self._record()["inputs"]

    @property
    def results(self) -> dict[str, Any]:
        if not self.finished:
            raise InputError(f"{self.folder} is not finished; run that stage first, or `dldp pipeline`.")
        return self._record()["results"]

    def check(self, flags: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
        """Stops if the folder holds work that was done with other flags or from other inputs."""
        if not self.has_work:
            return
        if not (self.folder / RECORD_FILE).exists():
            raise InputError(f"{self.folder} holds files that are not a run's; give another --workdir.")
        record = self._record()
        before, now = record["flags"] | record["inputs"], _as_stored({**flags, **inputs})
        changed = [name for name in now if name in before and _essence(name, before[name]) != _essence(name, now[name])]
        changes = [_describe(name, before[name], now[name]) for name in changed]
        if changes:
            raise InputError(
                f"{self.folder} was made differently: {'; '.join(changes)}. "
                "Go back to the earlier values, give a new --workdir, or delete that folder."
            )

    @contextlib.contextmanager
    def working(self, flags: Mapping[str, Any], inputs: Mapping[str, Any]) -> Iterator[None]:
        """Checks, locks and records the stage, and copies the log into it."""
        with exclusive(self.folder):
            self.check(flags, inputs)
            if not self.has_work and (self.folder / RECORD_FILE).exists():  # The flags may be others now.
                shutil.rmtree(self.kept, ignore_errors=True)
            if not self.finished:
                write_json(self.folder / RECORD_FILE, {"flags": flags, "inputs": inputs}, FORMAT_VERSION)
                write_text(self.folder / _FLAGS_FILE, _flagfile(flags))
            for leftover in self.folder.glob(".partial-*"):
                shutil.rmtree(leftover)
            logger, handler = logging.getLogger("dldp_tf"), logging.FileHandler(self.folder / _LOG_FILE, "a", "utf-8")
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            logger.addHandler(handler)
            try:
                yield
            finally:
                logger.removeHandler(handler)
                handler.close()

    def finish(self, results: Mapping[str, Any]) -> None:
        write_json(self.folder / RECORD_FILE, self._record() | {"results": results}, FORMAT_VERSION)

    def arrays(self, name: str, compute: Callable[[], Mapping[str, Any]] | None = None) -> dict[str, np.ndarray]:
        """Arrays kept in the folder; `compute` makes them the first time."""
        path = self.folder / f"{name}.npz"
        if compute and not path.exists():
            computed = compute()
            with atomic(path) as draft, draft.open("wb") as file:
                np.savez(file, **computed)
        with np.load(path) as stored:
            return dict(stored)

    def _record(self) -> dict[str, Any]:
        path = self.folder / RECORD_FILE
        record = read_json(path, FORMAT_VERSION)
        for version in range(json.loads(path.read_bytes())["format_version"], FORMAT_VERSION):
            record = _MIGRATIONS[version](record)
        return record


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Adds the flags that came with version 2, at the values that do what version 1 did."""
    flags = record["flags"]
    if "camera_effects" in flags:
        flags["query_effects"] = 0.0
    if "teacher" in flags:
        flags |= {"similarity_imitation": 0.0, "online_teacher": False, "colour_seed": 0}
        flags |= {"unlabelled": [], "unlabelled_per_batch": None}
    return record


_MIGRATIONS = {1: _from_version_1}


class Run:
    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            raise InputError("--workdir is required: the folder that keeps the run.")
        self.folder = folder
        self.baseline = Stage(folder / "baseline")
        self.discovery = Stage(folder / "discovery")

    def create(self) -> None:
        """It will hold pictures of people."""
        private_folder(self.folder)

    def expert(self, domain: int) -> Stage:
        return Stage(self.folder / "experts" / str(domain))


def flags_of(*settings: Any) -> dict[str, Any]:
    return {name: value for part in settings for name, value in dataclasses.asdict(part).items()}


def _as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values, default=os.fspath))


def _essence(name: str, value: Any) -> Any:
    """A set is known by its fingerprint, whatever it is called."""
    return [entry.rpartition(" ")[2] for entry in value] if name in ("data", "unlabelled") else value


def _describe(name: str, before: Any, now: Any) -> str:
    if name in ("data", "unlabelled") and (differing := {entry.rpartition(" ")[0] for entry in set(before) ^ set(now)}):
        return f"the pictures or labels of {', '.join(sorted(differing))} differ"
    if name in _MODEL_FLAGS and before and now:
        return (
            f"{name} was the model {before} and is now {now} (if that was a bundled model, install the release that "
            f"began this run into another folder, and give --{name}=THAT/dldp_tf/bundled/NAME)"
        )
    return f"{name} was {before} and is now {now}"


def _flagfile(flags: Mapping[str, Any]) -> str:
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    texts = {name: ",".join(map(str, value)) if isinstance(value, tuple) else value for name, value in given.items()}
    return "".join(f"--{name}={text}\n" for name, text in texts.items())
