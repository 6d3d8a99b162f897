"""What the reader and the writer of every format provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple, Protocol, cast

from tfwire.checkpoints.formats import Found
from tfwire.checkpoints.formats.recognize import head_of
from tfwire.checkpoints.formats.slices import Extents
from tfwire.checkpoints.tensors import Array, Shape, TensorInfo, Tensors
from tfwire.errors import AccessError, DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry, Location
from tfwire.files.placeholders import placeholder
from tfwire.protos import VersionDef
from tfwire.protos.tensors import known_shape, to_shape_proto
from tfwire.wire.table import Table

# The version of both TensorFlow formats, as a producer and as a consumer.
VERSION = 1


class UnsupportedError(TfwireError):
    """The file is sound, but uses something that tfwire does not read."""


class TensorReader(ABC):
    """One checkpoint in one format: a listing that is known on opening, and arrays on demand.

    It keeps no file open, and threads may share it.
    """

    info: dict[str, TensorInfo]
    has_checksums = True
    # The sorted table in each of the files that were found, in the formats that have them.
    tables: Sequence[Table] = ()
    # The free text that safetensors and npz can carry.
    metadata: Mapping[str, str] = {}

    def __init__(self, found: Found, mmap: bool) -> None:
        self.found, self.mmap = found, mmap

    @abstractmethod
    def read(self, names: Sequence[str]) -> dict[str, Array]:
        """The arrays of some distinct names from `info`, in any order."""

    def shard_problems(self) -> list[str]:
        """The files that are missing or short, as far as that is known without reading any."""
        return []

    def missing_shards(self) -> dict[str, list[str]]:
        """A message for each file that is missing, with the tensors that need it."""
        return {}

    def file_problems(self) -> list[str]:
        """Damage that reading every tensor would not meet. A table's metaindex, for one, is never used."""
        problems = []
        for file, table in zip(self.found.files, self.tables, strict=False):
            try:
                table.block(table.metaindex)
            except (DamagedFileError, LimitError) as error:
                problems.append(f"{file.location}: {error}")
        return problems


class Destination(NamedTuple):
    """Where and how a writer writes. It is given only the options that its format has."""

    location: Location
    overwrite: bool
    shards: int
    slicing: Mapping[str, Sequence[Extents]]
    metadata: Mapping[str, str]


class WriterModule(Protocol):
    def members(self, location: Location) -> list[Location]:
        """The existing files that writing to this location would replace."""

    def holds_name(self, name: str) -> bool: ...

    def obstacle(self, name: str, tensors: Tensors) -> str | None:
        """What it is about a tensor's values that the format cannot hold, if anything."""

    def write(self, destination: Destination, tensors: Tensors) -> None: ...


def located(error: TfwireError, where: object) -> TfwireError:
    """The error of a parser that knows only bytes, with the file or tensor in front."""
    if isinstance(error, AccessError):
        return error
    return (type(error) if isinstance(error, LimitError | UnsupportedError) else DamagedFileError)(f"{where}: {error}")


@contextmanager
def parsing(file: Entry) -> Iterator[None]:
    """Name the file in errors, and say so if it only stands in for the real one."""
    try:
        yield
    except AccessError:
        raise
    except TfwireError as error:
        if cause := placeholder(head_of(file)) if file.size else "is empty":
            raise DamagedFileError(f"{file.location}: {cause}") from None
        raise located(error, file.location) from None


def check_version(version: VersionDef, where: object) -> None:
    if version.min_consumer > VERSION or version.producer < 0 or VERSION in version.bad_consumers:
        raise TfwireError(
            f"{where}: tfwire reads checkpoints as consumer version {VERSION}, which this one rules out (producer "
            f"{version.producer}, min_consumer {version.min_consumer}, bad_consumers {version.bad_consumers[:10]})"
        )


# Many tensors have the same shape, so they share one message, which must not be changed.
shape_proto = lru_cache(maxsize=1024)(to_shape_proto)


def encode_name(name: str) -> bytes:
    """Surrogates in a name stand for the bytes of a key that is not UTF-8."""
    return name.encode(errors="surrogateescape")


def is_text(name: str) -> bool:
    """Whether a name can be stored as UTF-8, and is not empty."""
    return bool(name) and (name.isascii() or name.encode(errors="ignore").decode() == name)


def checked_shape(sizes: Sequence[object]) -> Shape:
    """A shape that did not come as a message, held to the same limits."""
    if not all(type(size) is int and 0 <= size < 2**63 for size in sizes):
        raise DamagedFileError(f"{str(sizes)[:100]} is not a shape")
    return known_shape(to_shape_proto(cast(Shape, sizes)))
