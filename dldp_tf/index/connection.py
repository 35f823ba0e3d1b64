"""Opens an index's SQLite file: old or new, writable or not, on a local disk or a shared one."""

import contextlib
import os
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from dldp_tf.index import migrations
from dldp_tf.index.database import Database
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.ingest.records import DATABASE_FILE
from dldp_tf.storage import atomic, check_version

_SHARED_FILE_SYSTEMS = (
    "9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "fuse.", "gfs2", "glusterfs", "gpfs", "lustre", "nfs", "ocfs2",
    "smb", "virtiofs", "webdav",
)  # fmt: skip


def create(folder: Path, model_id: str) -> None:
    with (
        atomic(folder / DATABASE_FILE) as draft,
        contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as connection,
    ):
        connection.execute("PRAGMA synchronous = OFF")  # `atomic` syncs it once
        migrations.migrate(connection)
        connection.execute(
            "INSERT INTO state (uid, revision, model_id) VALUES (?, '', ?)", (secrets.token_hex(4), model_id)
        )
        if not is_shared(folder):
            connection.execute("PRAGMA journal_mode = WAL")


@contextlib.contextmanager
def connect(folder: Path, *, write: bool = False) -> Iterator[Database]:
    """Only the holder of the index's lock may `write`, which first brings an old index up to date."""
    path = folder.absolute() / DATABASE_FILE
    if not path.is_file():
        raise UnreadableIndexError(f"{folder} is not an index: it has no {DATABASE_FILE}. Make one with dldp index.")
    try:
        with contextlib.closing(_open(path)) as connection:
            version = migrations.version_of(connection)
            check_version(path, version, migrations.FORMAT_VERSION)
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
            if write:
                if is_shared(folder):
                    # The write-ahead log lives in one host's memory. The rollback journal needs only file locks.
                    connection.execute("PRAGMA journal_mode = DELETE")
                migrations.migrate(connection)
            elif version < migrations.FORMAT_VERSION:
                migrations.view_as_newest(connection)
            yield Database(connection)
    except sqlite3.DatabaseError as error:
        raise UnreadableIndexError(f"{path}: {error}.") from error


def is_shared(folder: Path) -> bool:
    """Whether it lies on a file system that other hosts may use too."""
    import psutil  # Readers never ask.

    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    place = folder.resolve()
    return next((mounts[p] for p in (place, *place.parents) if p in mounts), "").startswith(_SHARED_FILE_SYSTEMS)


def _open(path: Path) -> sqlite3.Connection:
    def opened(option: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{path.as_uri()}?{option}", uri=True, timeout=60, isolation_level=None)

    connection = opened("mode=rw")
    if os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        return connection
    try:
        migrations.version_of(connection)
    except sqlite3.OperationalError as error:
        connection.close()
        if not error.sqlite_errorname.startswith(("SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN")):
            raise
        return opened("immutable=1")  # SQLite tried to start a log beside the file.
    return connection
