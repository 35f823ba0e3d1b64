"""Adds sources to an index, reading only what it does not hold yet."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from dldp_tf.index.writer import Writer
from dldp_tf.ingest import inputs
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Findings, Source, skipped_text


@dataclasses.dataclass
class Added:
    """Counts of files, but for `appearances`."""

    new: int = 0
    replaced: int = 0
    relabelled: int = 0
    unchanged: int = 0
    appearances: int = 0
    skipped: dict[Path, str] = dataclasses.field(default_factory=dict)  # with the cause

    def summary(self) -> str:
        counts = {name: getattr(self, name) for name in ("new", "replaced", "relabelled", "unchanged")}
        files = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "new")
        return f"Files: {files}. Appearances added: {self.appearances:,}. {skipped_text(self.skipped)}".strip()


@dataclasses.dataclass
class Plan:
    to_read: list[Source] = dataclasses.field(default_factory=list)
    replaced: set[Path] = dataclasses.field(default_factory=set)
    resumes: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    added: Added = dataclasses.field(default_factory=Added)

    def count(self, stored: Findings) -> None:
        self.added.appearances += len(stored.appearances)
        if stored.resume is None:
            replaced = sum(source.path in self.replaced for source in stored.sources)
            self.added.replaced += replaced
            self.added.new += len(stored.sources) - replaced


def plan_adding(writer: Writer, sources: Sequence[Source], reader: Reader) -> Plan:
    """Finds what must be read, and brings the camera and start of all else up to date."""
    plan = Plan(added=Added(skipped=reader.skipped))
    updates = []

    def consider(source: Source) -> None:
        if not (held := writer.database.source(source.path)):
            plan.to_read.append(source)
            return
        old, resume = held
        labels: dict = {
            "camera": old.camera if source.camera is None else source.camera,
            "start": old.start if source.start is None else source.start,
        }
        stamp = inputs.stamp(source.path)
        read_alike = source.kind == old.kind and (old.kind != "video" or reader.video.frame_rate == old.frame_rate)
        if not (read_alike and (stamp == old.stamp or inputs.is_unchanged(old))):
            plan.to_read.append(dataclasses.replace(source, **labels))
            plan.replaced.add(source.path)
            return
        new = dataclasses.replace(old, stamp=stamp, **labels)
        if resume:
            plan.to_read.append(new)
            plan.resumes[source.path] = resume
            return
        if new != old:
            updates.append(new)
        if (new.camera, new.start) == (old.camera, old.start):
            plan.added.unchanged += 1
        else:
            plan.added.relabelled += 1

    for source in sources:
        reader.attempt(consider, source)
    if updates:
        with writer.database.transaction(write=True):
            for source in updates:
                writer.database.put_source(source, None)
    return plan


def add_sources(writer: Writer, sources: Sequence[Source], reader: Reader) -> Added:
    plan = plan_adding(writer, sources, reader)
    for batch in reader.batches(plan.to_read, plan.resumes):
        writer.store(batch)
        plan.count(batch)
    return plan.added
