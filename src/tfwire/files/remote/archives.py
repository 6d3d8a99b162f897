"""Members of zip and tar files, under URLs such as zip://logs::archive.zip.

fsspec's file systems for these are not used. Its tar shares one file position among all threads, its zip unpacks a
member from the start for every range, and both look through all members to list one folder.
"""

import bz2
import gzip
import lzma
import os
import posixpath
import tarfile
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from tfwire.errors import DamagedFileError, MissingFileError, TfwireError
from tfwire.files.location import Entry, Location, Unreadable
from tfwire.files.remote.base import ReadOnly, ranged_file
from tfwire.files.remote.copies import Copies, Copy

# By the first bytes of a compressed tar.
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# A read that ends within these first bytes only wants to know what a file is, and does not unpack all of it.
_HEAD_BYTES = 4096
# A longer chain of links is taken for a loop.
_MOST_LINKS = 40


def member_path(name: str) -> str:
    """A member's name without "./" or backslashes. As when unpacking, "/" and ".." cannot lead above the top."""
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _read_range(file: Location, offset: int, size: int) -> bytes:
    with file.open() as reader:
        return reader.read(offset, size)


class _Index(ABC):
    """The members of one version of an archive."""

    # The size of each file, by path.
    sizes: dict[str, int]

    def __init__(self, file: Entry) -> None:
        self.file, self._pid = file, os.getpid()
        self._read: Callable[[int, int], bytes] = partial(_read_range, file.location)
        self._list_members()
        # The paths in each folder. Archives need not have members for their folders.
        self.folders: dict[str, set[str]] = {"": set()}
        for path in self.sizes:
            while path and path not in (inside := self.folders.setdefault(posixpath.dirname(path), set())):
                inside.add(path)
                path = posixpath.dirname(path)

    @property
    def is_inherited(self) -> bool:
        """After a fork, the temporary copies share their file positions with the parent's."""
        return self._pid != os.getpid()

    @abstractmethod
    def _list_members(self) -> None: ...

    @abstractmethod
    def read(self, path: str, offset: int, size: int) -> bytes: ...


class _ZipIndex(_Index):
    def _list_members(self) -> None:
        self._zip, self._copies = zipfile.ZipFile(ranged_file(self._read, self.file.size)), Copies()
        self._members = {member_path(m.filename): m for m in self._zip.infolist() if m.filename[-1:] not in "/\\"}
        self.sizes = {path: member.file_size for path, member in self._members.items()}

    def read(self, path: str, offset: int, size: int) -> bytes:
        member = self._members[path]
        if offset + size <= _HEAD_BYTES or size == member.file_size:
            with self._zip.open(member) as file:
                return file.read(offset + size)[offset:]
        # Stored members are copied as well, since only reading to the end tests a member's checksum.
        return self._copies[path].fill(lambda: self._zip.open(member)).read(offset, size)


class _TarIndex(_Index):
    def _list_members(self) -> None:
        size = self.file.size
        head = self._read(0, min(size, 8))
        if unpack := next((unpack for magic, unpack in _UNPACKERS.items() if head.startswith(magic)), None):
            copy = Copy().fill(lambda: unpack(ranged_file(self._read, self.file.size)))
            self._read, size = copy.read, copy.size
        self._tar, self._lock = tarfile.TarFile(fileobj=ranged_file(self._read, size)), threading.Lock()
        members = {member_path(member.name): member for member in self._tar}
        # `tarfile` takes a damaged or missing header for the end, which is properly a block of zeros.
        end = self._tar.offset
        if end + tarfile.BLOCKSIZE > size or any(self._read(end, tarfile.BLOCKSIZE)):
            raise tarfile.ReadError(f"it breaks off after {len(members)} members")
        self._members = {path: file for path in members if (file := self._file_behind(path, members))}
        self.sizes = {path: member.size for path, member in self._members.items()}

    @staticmethod
    def _file_behind(path: str, members: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
        for _ in range(_MOST_LINKS):
            member = members.get(path)
            if not member or not (member.islnk() or member.issym()):
                return member if member and member.isreg() else None
            path = member_path(posixpath.join(posixpath.dirname(path) if member.issym() else "", member.linkname))
        return None

    def read(self, path: str, offset: int, size: int) -> bytes:
        member = self._members[path]
        if not member.issparse():
            return self._read(member.offset_data + offset, max(0, min(size, member.size - offset)))
        with self._lock:
            file = self._tar.extractfile(member)
            assert file
            file.seek(offset)
            return file.read(size)


class Archive:
    """What the locations in one archive share."""

    def __init__(self, kind: str, file: Location) -> None:
        self.kind, self.file = kind, file
        self._lock = threading.Lock()
        self._index: _Index | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.kind, self.file)

    def index(self, fresh: bool) -> _Index:
        """With `fresh`, the members are listed again if the archive has changed."""
        if self._index and self._index.is_inherited:
            self._index, self._lock = None, threading.Lock()
        if self._index and not fresh:
            return self._index
        file = self.file.stat()
        with self._lock, self.unpacking(self.file):
            if not self._index or self._index.file != file:
                self._index = (_ZipIndex if self.kind == "zip" else _TarIndex)(file)
            return self._index

    @contextmanager
    def unpacking(self, where: Location) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            # `zipfile` reports any failure to read the end of the file as a bad archive.
            if isinstance(error.__context__, TfwireError):
                raise error.__context__ from None
            raise DamagedFileError(f"{where}: is not a sound {self.kind} archive: {error}") from None


class ArchiveLocation(ReadOnly):
    what = "into an archive"

    def __init__(self, archive: Archive, path: str) -> None:
        super().__init__(path)
        self.archive = archive
        self.concurrency, self.poll_interval = archive.file.concurrency, archive.file.poll_interval

    def __str__(self) -> str:
        return f"{self.archive.kind}://{self.path}::{self.archive.file}"

    def at(self, path: str) -> ArchiveLocation:
        return ArchiveLocation(self.archive, path)

    @property
    def container(self) -> Location:
        return self.archive.file.container

    def _entry(self, index: _Index) -> Entry:
        if self.path in index.folders:
            return Entry(self, 0, True, None)
        if self.path not in index.sizes:
            raise MissingFileError(f"{self}: no such file or folder")
        return Entry(self, index.sizes[self.path], False, (index.file.size, index.file.version))

    def _index(self) -> _Index:
        with self.guard():
            return self.archive.index(fresh=True)

    def stat(self) -> Entry:
        return self._entry(self._index())

    def listdir(self) -> list[Entry]:
        if self.path not in (index := self._index()).folders:
            raise self.failure(NotADirectoryError())
        return [self.at(path)._entry(index) for path in sorted(index.folders[self.path])]

    def walk(self, containing: str = "", unreadable: list[Unreadable] | None = None) -> list[Entry]:
        index, top = self._index(), f"{self.path}/" if self.path else ""
        paths = (path for path in index.sizes if path.startswith(top) and containing in path.rpartition("/")[2])
        return [self.at(path)._entry(index) for path in paths]

    def fetch(self, offset: int, size: int) -> bytes:
        index = self.archive.index(fresh=False)
        if self.path not in index.sizes:
            raise FileNotFoundError
        with self.archive.unpacking(self):
            return index.read(self.path, offset, size)
