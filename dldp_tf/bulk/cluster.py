"""Runs shards of a job as an Apache Beam pipeline. Workers and driver meet only through files."""

import contextlib
import hashlib
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import read_json, write_json

_FORMAT_VERSION = 1
_POLL_SECONDS = 0.1
# These runners download a program to run the job with, unless an option names one that is there already.
_OWN_PROGRAMS = {
    "prism": "prism_location",
    "flink": "flink_job_server_jar",
    "spark": "spark_job_server_jar",
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusterSettings(Settings):
    scheduler: str | None = setting(None, help="The address of a Dask scheduler, such as tcp://127.0.0.1:8786.")
    beam_option: tuple[str, ...] = setting(
        (), repeated=True, help="A Beam pipeline option, such as runner=DirectRunner. May be repeated."
    )
    workdir: Path | None = setting(
        None,
        help="A folder that this machine and every worker see at one path, for unmerged work. "
        "Default: inside the index, or beside the output.",
    )
    shard_size: int = setting(
        4096, minimum=1, maximum=100_000, help="Pictures in one unit of work. A video is a unit of its own."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        options = self._options()
        if self.scheduler and "runner" in options:
            raise InputError("--scheduler names a Dask cluster, and runner= another runner; give one of them.")
        if (needed := _OWN_PROGRAMS.get(self._runner())) and needed not in options:
            raise InputError(
                f"{options['runner']} would download a program and run it; "
                f"name your own copy with --beam_option={needed}=PATH."
            )
        if not self.scheduler and "runner" not in options:
            raise InputError("name a cluster with --scheduler, or another Beam runner with --beam_option=runner=NAME.")

    def beam_arguments(self) -> list[str]:
        dask = ["runner=apache_beam.runners.dask.dask_runner.DaskRunner", f"dask_client_address={self.scheduler}"]
        options = [*([*dask, "dask_partition_size=1"] if self.scheduler else []), *self.beam_option]
        if self._runner() in ("direct", "switchingdirect"):
            # DirectRunner would download Prism. This is the runner that it falls back on.
            options.append("runner=FnApiRunner")
        return [f"--{option.lstrip('-')}" for option in options]

    def _options(self) -> dict[str, str]:
        return dict(option.lstrip("-").partition("=")[::2] for option in self.beam_option)

    def _runner(self) -> str:
        """Beam takes a name in any letter case, with or without its module and the word "Runner"."""
        return self._options().get("runner", "").rpartition(".")[2].lower().removesuffix("runner")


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

    def discard(self) -> None:
        """Frees its space. The note stays, emptied, so that a runner that repeats the shard finds it done."""
        write_json(self.note_file, {"merged": True}, _FORMAT_VERSION)
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self) -> None:
        if not self.note_file.exists():
            if not self.folder.parent.is_dir():
                raise InputError(
                    f"a worker cannot see {self.folder.parent}; name a folder that every machine has at the same "
                    "path with --workdir."
                )
            write_json(self.note_file, self.work(self.folder, self.items), _FORMAT_VERSION)


def finished_shards(shards: Sequence[Shard], parent: Path, settings: ClusterSettings) -> Iterator[tuple[Shard, dict]]:
    """Yields each shard and its note in order, while later ones still run. Their files go when all are through."""
    if shards:
        parent.mkdir(parents=True, exist_ok=True)
        for shard in shards:
            if not shard.folder.exists():  # merged by an earlier run, and wanted again
                shard.note_file.unlink(missing_ok=True)
        total = sum(len(shard.items) for shard in shards)
        with _running(shards, settings) as ended, progress(label="bulk", unit="files", total=total) as bar:
            for shard in shards:
                while not shard.note_file.exists():
                    if ended.done() and not shard.note_file.exists():
                        ended.result()
                        raise InputError(f"the workers ended, but {shard.note_file} is not visible on this machine.")
                    time.sleep(_POLL_SECONDS)
                yield shard, read_json(shard.note_file, _FORMAT_VERSION)
                bar.update(len(shard.items))
            ended.result()
    shutil.rmtree(parent, ignore_errors=True)


@contextlib.contextmanager
def _running(shards: Sequence[Shard], settings: ClusterSettings) -> Iterator[Future]:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from distributed import KilledWorker

    pipeline = beam.Pipeline(options=PipelineOptions(settings.beam_arguments()))
    pipeline | "Shards" >> beam.Create(shards) | "Work" >> beam.Map(Shard.run)
    result = pipeline.run()
    ended: Future = Future()
    if settings.scheduler and not result.client.nthreads():  # type: ignore[attr-defined]
        _log.warning("%s has no workers yet; waiting for one.", settings.scheduler)

    def wait() -> None:
        try:
            ended.set_result(result.wait_until_finish())
        except KilledWorker as error:
            ended.set_exception(InputError(_killed_text(error.last_worker)))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    try:
        yield ended
    finally:
        if settings.scheduler:
            # Beam leaves it open; closing also cancels what has not started.
            result.client.close()  # type: ignore[attr-defined]


def _killed_text(worker: Any) -> str:
    limit = f", which Dask held to {worker.memory_limit / 1e9:.1f} GB" if worker.memory_limit else ""
    return (
        f"one shard ended several workers in turn, last {worker.address}{limit}. The usual cause is memory: start "
        "workers with --memory-limit=0.9, as Dask's default is the RAM divided by the cores. "
        "Finished shards are kept; run the same command to go on."
    )
