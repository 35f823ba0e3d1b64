"""Runs shards of a job as an Apache Beam pipeline. Workers and driver meet only through files."""

import contextlib
import hashlib
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dldp_tf.errors import InputError
from dldp_tf.ingest.forecast import Forecast
from dldp_tf.progress import progress
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import read_json, write_json

_FORMAT_VERSION = 1
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ClusterSettings(Settings):
    scheduler: str | None = setting(None, help="The address of a Dask scheduler, such as tcp://127.0.0.1:8786.")
    beam_option: tuple[str, ...] = setting(
        (), repeated=True, help="A Beam pipeline option, such as runner=FlinkRunner. May be repeated."
    )
    shard_size: int = setting(
        4096, minimum=1, maximum=100_000, help="Pictures in one unit of work. A video is a unit of its own."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scheduler and not any(option.lstrip("-").startswith("runner=") for option in self.beam_option):
            raise InputError("name a cluster with --scheduler, or another Beam runner with --beam_option=runner=NAME.")

    def beam_arguments(self) -> list[str]:
        dask = ["runner=apache_beam.runners.dask.dask_runner.DaskRunner", f"dask_client_address={self.scheduler}"]
        options = [*([*dask, "dask_partition_size=1"] if self.scheduler else []), *self.beam_option]
        return [f"--{option.lstrip('-')}" for option in options]


@dataclass(frozen=True)
class Shard:
    """A runner may start a shard again at any time, so its work must be safe to repeat."""

    folder: Path
    items: Sequence[Any]
    work: Callable[[Path, Sequence[Any]], dict[str, Any]]  # fills the folder, and returns a note for the driver

    @classmethod
    def under(cls, parent: Path, items: Sequence[Any], work: Callable, identity: object) -> "Shard":
        """Named after all that decides its result, so that a rerun reuses exactly what is still right."""
        return cls(parent / hashlib.sha256(ascii(identity).encode()).hexdigest()[:24], items, work)

    @property
    def note_file(self) -> Path:
        return self.folder.with_suffix(".json")

    def run(self) -> None:
        if not self.note_file.exists():
            if not self.folder.parent.is_dir():
                raise InputError(f"a worker cannot see {self.folder.parent}; mount it at the same path everywhere.")
            write_json(self.note_file, self.work(self.folder, self.items), _FORMAT_VERSION)


def finished_shards(shards: Sequence[Shard], parent: Path, settings: ClusterSettings) -> Iterator[tuple[Shard, dict]]:
    """Yields each shard and its note in order, while later ones still run. Their files go when all are through."""
    if shards:
        parent.mkdir(parents=True, exist_ok=True)
        total = sum(len(shard.items) for shard in shards)
        forecast, done = Forecast("files", total), 0
        with _running(shards, settings) as ended, progress(label="bulk", unit="files", total=total) as bar:
            for shard in shards:
                while not shard.note_file.exists():
                    if ended.done() and not shard.note_file.exists():
                        ended.result()
                        raise InputError(f"the workers ended, but {shard.note_file} is not visible on this machine.")
                    time.sleep(_POLL_SECONDS)
                yield shard, read_json(shard.note_file, _FORMAT_VERSION)
                bar.update(len(shard.items))
                forecast.reached(done := done + len(shard.items))
            ended.result()
    shutil.rmtree(parent, ignore_errors=True)


@contextlib.contextmanager
def _running(shards: Sequence[Shard], settings: ClusterSettings) -> Iterator[Future]:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    pipeline = beam.Pipeline(options=PipelineOptions(settings.beam_arguments()))
    pipeline | "Shards" >> beam.Create(shards) | "Work" >> beam.Map(Shard.run)
    result = pipeline.run()
    ended: Future = Future()

    def wait() -> None:
        try:
            ended.set_result(result.wait_until_finish())
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    try:
        yield ended
    finally:
        if settings.scheduler:
            # Beam leaves it open; closing also cancels what has not started.
            result.client.close()  # type: ignore[attr-defined]
