"""Pictures and vectors that stay on disk in TFRecord files, and are read by row, from NumPy or within tf.data."""

import dataclasses
import io
import os
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import tensorflow as tf
from PIL import Image

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.storage import atomic

Size = tuple[int, int]  # height, width

_HEADER, _FOOTER = 12, 4  # bytes around a record: its length, and checksums


@dataclasses.dataclass(frozen=True, eq=False)
class Records:
    files: tuple[str | IO[bytes], ...]  # paths, or temporary files that last as long as they are held here
    places: np.ndarray  # [N, 3]: each row's file, offset and length

    def __len__(self) -> int:
        return len(self.places)

    def subset(self, rows: np.ndarray | slice) -> Self:
        return dataclasses.replace(self, places=self.places[rows])

    def followed_by(self, other: Self) -> Self:
        places = np.concatenate([self.places, other.places + np.array([len(self.files), 0, 0])])
        return dataclasses.replace(self, files=self.files + other.files, places=places)

    def reader(self) -> Callable[[tf.Tensor], tf.data.Dataset]:
        """From a row to a data set of that one record."""
        names, places = tf.constant([_name(file) for file in self.files], tf.string), tf.constant(self.places)

        def read(row: tf.Tensor) -> tf.data.Dataset:
            file, offset, _ = tf.unstack(tf.gather(places, row))
            # `TFRecordDataset` cannot seek, though its operation can. A buffer would read past the record.
            records = tf.raw_ops.TFRecordDatasetV2(
                filenames=tf.gather(names, file), compression_type="", buffer_size=0, byte_offsets=offset
            )
            return tf.data.experimental.from_variant(records, tf.TensorSpec((), tf.string)).take(1)

        return read

    def _contents(self) -> Iterator[bytes]:
        for run in np.split(self.places, np.flatnonzero(np.diff(self.places[:, 0])) + 1) if len(self) else []:
            with Path(_name(self.files[run[0, 0]])).open("rb") as file:
                for _, offset, length in run:
                    yield os.pread(file.fileno(), length, offset + _HEADER)


@dataclasses.dataclass(frozen=True, eq=False)
class Pictures(Records):
    """Examples whose `image` is a PNG file of `size`. It is indexed like an array of those files' bytes."""

    size: Size

    @classmethod
    def open(cls, paths: Sequence[Path], size: Size) -> Self:
        files = tuple(map(str, paths))
        return cls(files, _find_places(files), size)

    @classmethod
    def of(cls, pictures: Iterable[Picture], size: Size, folder: Path | None = None, count: int | None = None) -> Self:
        """Any pictures as a model of that input size sees them, in a nameless file, of which a kill leaves nothing."""
        if isinstance(pictures, cls) and pictures.size == size:
            return pictures
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        with tf.io.TFRecordWriter(_name(file)) as writer:
            for picture in progress(pictures, label="preparing", unit="pictures", total=count):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(as_png(read_picture(picture, size)))
                writer.write(example.SerializeToString())
        return cls((file,), _find_places([file]), size)

    def __getitem__(self, rows: Any) -> Any:
        return next(iter(self.subset(np.array([rows])))) if isinstance(rows, int | np.integer) else self.subset(rows)

    def __iter__(self) -> Iterator[bytes]:
        for record in self._contents():
            yield tf.train.Example.FromString(record).features.feature["image"].bytes_list.value[0]

    def decode(self, record: tf.Tensor) -> tf.Tensor:
        """Float pixels [height, width, 3] in 0..255."""
        image = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature((), tf.string)})["image"]
        return tf.cast(tf.ensure_shape(tf.io.decode_png(image, 3), (*self.size, 3)), tf.float32)


class Vectors(Records):
    """Rows of float32. It is indexed like an array [N, F], by a slice or by row numbers."""

    @classmethod
    def kept(cls, path: Path, compute: Callable[[], Iterable[np.ndarray]]) -> Self:
        """Those in the file; `compute` yields them the first time, in blocks of rows."""
        if not path.exists():
            with atomic(path) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
                for block in compute():
                    for row in np.asarray(block, "<f4"):
                        writer.write(row.tobytes())
        return cls((str(path),), _find_places([str(path)]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.places[0, 2]) // 4

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.frombuffer(b"".join(self.subset(rows)._contents()), "<f4").reshape(-1, self.shape[1])

    def decode(self, record: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.io.decode_raw(record, tf.float32), self.shape[1:])


def as_png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def blocks_of(rows: int, size: int = 4096) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, rows, size))


def _name(file: str | IO[bytes]) -> str:
    return file if isinstance(file, str) else f"/dev/fd/{file.fileno()}"


def _find_places(files: Sequence[str | IO[bytes]]) -> np.ndarray:
    def places() -> Iterator[tuple[int, int, int]]:
        for number, name in enumerate(map(_name, files)):
            with Path(name).open("rb") as file:
                offset, end = 0, os.fstat(file.fileno()).st_size
                while offset + _HEADER <= end:
                    (length,) = struct.unpack("<Q", os.pread(file.fileno(), 8, offset))
                    yield number, offset, length
                    offset += _HEADER + length + _FOOTER
            if offset != end:
                raise InputError(
                    f"{name} is cut short; delete it, or for a TFDS copy its folder, to have it made again."
                )

    return np.fromiter(places(), np.dtype((np.int64, 3)))
