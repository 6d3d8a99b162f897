"""What every format provides: a listing that is known up front, and arrays on demand."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

from numpy.typing import NDArray

from tfwire.checkpoints import kinds
from tfwire.checkpoints.locate import Found
from tfwire.errors import AccessError, DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry
from tfwire.files.placeholders import placeholder
from tfwire.files.progress import report_progress
from tfwire.protos import VersionDef, dtypes
from tfwire.protos.tensors import known_shape, to_shape_proto
from tfwire.wire.table import Table

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# The version of both formats, as a producer and as a consumer.
VERSION = 1
# Small tensors are read together, up to this many bytes.
BATCH_SIZE = 16 << 20


class TensorInfo(NamedTuple):
    """What the listing says about a tensor."""

    shape: Shape
    # TensorFlow's name: "float32", "bfloat16", "string", "variant".
    dtype: str
    # For strings and variants the stored size, or 0 in V1, which does not list it.
    nbytes: int

    @classmethod
    def of(cls, shape: Shape, dtype: dtypes.DType, stored_size: int = 0) -> TensorInfo:
        return cls(shape, dtype.name, math.prod(shape) * dtype.itemsize or stored_size)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def type(self) -> dtypes.DType:
        return dtypes.BY_NAME[self.dtype]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Tensors(NamedTuple):
    """Tensors to write. `read` takes a few names, and gives an array for each; strings as objects of bytes."""

    info: Mapping[str, TensorInfo]
    read: Callable[[Sequence[str]], Mapping[str, Array]]

    def stream(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        """Each array in turn, holding on to no more than one batch."""
        for batch in batches(self.info, names):
            arrays = dict(self.read(batch))
            for name in batch:
                yield name, arrays.pop(name)


def batches(info: Mapping[str, TensorInfo], names: Iterable[str]) -> Iterator[list[str]]:
    """The names in order, in groups that hold one large tensor or several small ones. Reports their progress."""
    # A tensor of unknown size may be large.
    sizes = {name: info[name].nbytes or BATCH_SIZE * bool(info[name].size) for name in names}
    batch: list[str] = []
    held, done, total = 0, 0, sum(sizes.values())
    for name, size in sizes.items():
        if batch and held + size > BATCH_SIZE:
            yield batch
            report_progress(done := done + held, total)
            batch, held = [], 0
        batch.append(name)
        held += size
    if batch:
        yield batch
    report_progress(total, total)


class Source(ABC):
    """One checkpoint in one format. It keeps no file open, and threads may share it."""

    info: dict[str, TensorInfo]
    has_checksums = True
    # The sorted table in each of the files that were found, in the formats that have them.
    tables: Sequence[Table] = ()
    # The free text that a safetensors file can carry.
    metadata: Mapping[str, str] = {}

    def __init__(self, found: Found, mmap: bool) -> None:
        self.found, self.mmap = found, mmap

    @abstractmethod
    def read(self, names: Sequence[str]) -> dict[str, Array]:
        """The arrays of some distinct names from `info`, in any order."""

    def shard_problems(self) -> list[str]:
        """The files that are missing or short, as far as that is known without reading any."""
        return []

    def file_problems(self) -> list[str]:
        """Damage that reading every tensor would not meet: a table's metaindex has a checksum, but no use."""
        problems = []
        for file, table in zip(self.found.files, self.tables, strict=False):
            try:
                table.block(table.metaindex)
            except (DamagedFileError, LimitError) as error:
                problems.append(f"{file.location}: {error}")
        return problems


def located(error: TfwireError, where: object) -> TfwireError:
    """The error of a parser that knows only bytes, with the file or tensor in front."""
    if isinstance(error, AccessError):
        return error
    return (LimitError if isinstance(error, LimitError) else DamagedFileError)(f"{where}: {error}")


@contextmanager
def parsing(file: Entry) -> Iterator[None]:
    """Name the file in errors, and say so if it only stands in for the real one."""
    try:
        yield
    except AccessError:
        raise
    except TfwireError as error:
        if cause := placeholder(kinds.head_of(file)) if file.size else "is empty":
            raise DamagedFileError(f"{file.location}: {cause}") from None
        raise located(error, file.location) from None


def check_version(version: VersionDef, where: object) -> None:
    if version.min_consumer > VERSION or version.producer < 0 or VERSION in version.bad_consumers:
        raise TfwireError(
            f"{where}: tfwire reads checkpoints as consumer version {VERSION}, which this one rules out (producer "
            f"{version.producer}, min_consumer {version.min_consumer}, bad_consumers {version.bad_consumers[:10]})"
        )


# Many tensors have the same shape. Treat the result as read-only.
shape_proto = lru_cache(maxsize=1024)(to_shape_proto)


def encode_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def checked_shape(sizes: Sequence[object]) -> Shape:
    """A shape that did not come as a message, held to the same limits."""
    if not all(type(size) is int and 0 <= size < 2**63 for size in sizes):
        raise DamagedFileError(f"{str(sizes)[:100]} is not a shape")
    return known_shape(to_shape_proto(cast(Shape, sizes)))
