"""The interface that local paths and URLs share. Paths are literal: nothing here expands a glob."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

from tfwire.errors import AccessError, MissingFileError, OutputExistsError, TfwireError

if TYPE_CHECKING:
    from numpy import uint8
    from numpy.typing import NDArray

type PathArg = str | os.PathLike[str] | Location
type StorageOptions = Mapping[str, Any] | None
type Buffer = bytes | bytearray | memoryview | NDArray[uint8]
# How the names of unfinished output and of lock files start. Readers pass over these.
ASIDE_PREFIX = ".tfwire-"


class Entry(NamedTuple):
    """What a listing knows about one file or folder."""

    location: Location
    size: int
    is_dir: bool
    # Changes when the file is written or replaced.
    version: object


class Unreadable(NamedTuple):
    """A folder that could not be listed, or a file that could not be opened."""

    location: Location
    error: AccessError


class Reader(ABC):
    """An open file that threads can read at any offset. It returns all that was asked for, or raises."""

    def __init__(self, location: Location) -> None:
        self.location = location

    @abstractmethod
    def read_into(self, buffer: Buffer, offset: int) -> None:
        """Fill a writable, contiguous buffer of bytes from `offset`."""

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Location(ABC):
    """A file or folder, local or remote. It can be pickled, and `str` shows it without credentials.

    Its `path` has forward slashes on every system. What is not abstract here is right for a store without links,
    modes or locks.
    """

    is_local: bool
    # How many requests are worth keeping in flight.
    concurrency: int
    # The shortest time between two looks for changes, in seconds.
    poll_interval: float = 0.0

    def __init__(self, path: str) -> None:
        self.path = path

    @abstractmethod
    def at(self, path: str) -> Location:
        """Another path on the same file system."""

    @abstractmethod
    def absolute(self) -> Location: ...

    def resolved(self) -> Location:
        """The absolute path, without links."""
        return self

    @abstractmethod
    def stat(self) -> Entry:
        """Describe this path, or raise `MissingFileError`."""

    @abstractmethod
    def listdir(self) -> list[Entry]:
        """The files and folders directly inside, by name."""

    @abstractmethod
    def walk(self, containing: str = "", unreadable: list[Unreadable] | None = None) -> list[Entry]:
        """Every file below this folder whose name contains the text, in no particular order.

        A sub-folder or file that cannot be looked at is added to `unreadable`. Without that list, it is an error.
        """

    def contents(self) -> dict[Location, bool]:
        """The files below this folder and the links there that lead somewhere, each with whether it is a link."""
        return {entry.location: False for entry in self.walk()}

    def linked_folders(self) -> list[Location]:
        """The folders that a `walk` reaches through links."""
        return []

    @abstractmethod
    def open(self) -> Reader: ...

    @abstractmethod
    def stream(self, mode: str = "rb") -> BinaryIO:
        """A sequential binary file. Use it under `guard`, and prefer `output_file` for writing."""

    @abstractmethod
    def map(self) -> memoryview:
        """The whole file, read-only: mapped where it is local, fetched otherwise."""

    @abstractmethod
    def makedirs(self) -> None: ...

    @abstractmethod
    def replace(self, target: Location) -> None:
        """Move this file onto `target`, atomically where it is local. A folder moves only to a free name."""

    def move(self, target: Location) -> None:
        """Move this file or folder to a free name, or raise `OutputExistsError`."""
        if target.exists():
            raise target.exists_already()
        self.replace(target)

    @abstractmethod
    def remove(self) -> None:
        """Delete this file, or this folder with all in it, which must be one that tfwire made."""

    def remove_if_empty(self) -> None:  # noqa: B027
        """Delete this folder unless something is in it. On an object store, an empty folder is gone by itself."""

    def copy_mode(self, other: Location) -> None:  # noqa: B027
        """Take the permissions of another file, if that exists, so that what was private stays private."""

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Take turns with the other threads and processes that lock this name, where the file system has locks."""
        yield

    def first_held(self, others: Iterable[Location]) -> Location | None:
        """The first of `others` that is this very file or folder, or lies below it."""
        return next((other for other in others if f"{other}/".startswith(f"{self}/")), None)

    def below(self, folder: Location) -> str:
        """The rest of this path after that of a folder which it starts with."""
        return self.public_path[len(folder.public_path) :].lstrip("/")

    @property
    def public_path(self) -> str:
        """The path without credentials, for making names from."""
        return self.path

    @property
    def container(self) -> Location:
        """The file that has this one's bytes: the archive for one of its members, and otherwise itself."""
        return self

    @property
    def name(self) -> str:
        return self.public_path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return self.at(os.path.dirname(self.path))

    def __truediv__(self, name: str) -> Location:
        return self.at(f"{self.path.rstrip('/')}/{name}" if self.path else name)

    def __add__(self, suffix: str) -> Location:
        return self.at(self.path + suffix)

    def find(self) -> Entry | None:
        """As `stat`, but None where the path does not exist."""
        try:
            return self.stat()
        except MissingFileError:
            return None

    def exists(self) -> bool:
        """Whether the name is taken, if only by a link that leads nowhere."""
        return self.find() is not None

    def read(self, limit: int | None = None) -> bytes:
        """The whole file, or at most its first `limit` bytes."""
        size = self.stat().size
        with self.open() as reader:
            return reader.read(0, size if limit is None else min(size, limit))

    def read_into(self, buffer: Buffer, offset: int) -> None:
        """One read, for a caller that goes through thousands of small files."""
        with self.open() as reader:
            reader.read_into(buffer, offset)

    def write(self, data: memoryview) -> None:
        """Store a new file under this very name, so only inside an `output_folder`, and under its `guard`."""
        with self.stream("wb") as file:
            file.write(data)

    def append(self, file: BinaryIO, parts: list[memoryview]) -> None:
        """Write to this location's open `stream`, and in no other way. No more than a few parts may be tiny."""
        for part in parts:
            file.write(part)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn the file system's failures into errors that name this path."""
        try:
            yield
        except TfwireError, BrokenPipeError:
            raise
        except OSError as error:
            raise self.failure(error) from error

    def exists_already(self) -> OutputExistsError:
        return OutputExistsError(f"{self}: exists already; pass --force (overwrite=True) to replace it")

    def short_read(self, offset: int, size: int) -> AccessError:
        return AccessError(
            f"{self}: could not read bytes {offset} to {offset + size}; "
            "the file changed or the transfer broke off, so try again"
        )

    def failure(self, error: Exception) -> AccessError:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            failure: AccessError = MissingFileError(f"{self}: no such file or folder")
        else:
            failure = AccessError(f"{self}: {self._describe(error)}")
        failure.errno = getattr(error, "errno", None)
        return failure

    def _describe(self, error: Exception) -> str:
        return getattr(error, "strerror", None) or str(error) or type(error).__name__

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(self.path)
