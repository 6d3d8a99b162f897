"""Files on this machine."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO, cast

from tfwire.files import system
from tfwire.files.location import ASIDE_PREFIX, Buffer, Entry, Location, Reader, Unreadable

_READING = os.O_RDONLY | system.BINARY
# Writes are cut to this size, because the page cache takes huge pages for larger ones, which can be slow to come by.
_WRITE_BYTES = 1 << 20
# These lie at the top of many a volume, hold nothing of the user's, and cannot be listed.
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


def _identity(path: str) -> tuple[int, int] | None:
    """What stays the same for a file or folder whatever link, mount or letter case it is reached by."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _writes(parts: list[memoryview]) -> Iterator[list[memoryview]]:
    """The same bytes, regrouped into lists of at most `_WRITE_BYTES`."""
    some, room = list[memoryview](), _WRITE_BYTES
    for part in parts:
        while len(part) >= room:
            yield [*some, part[:room]]
            part, some, room = part[room:], [], _WRITE_BYTES
        some.append(part)
        room -= len(part)
    if some:
        yield some


class LocalReader(Reader):
    location: LocalLocation

    def __init__(self, location: LocalLocation) -> None:
        self.location = location
        try:
            self.fd = os.open(location.path, _READING)
        except OSError as error:
            raise location.failure(error) from error

    def read_into(self, buffer: Buffer, offset: int) -> None:
        self.location.read_into(buffer, offset, self.fd)

    def read(self, offset: int, size: int) -> bytes:
        try:
            data = system.read_bytes_at(self.fd, size, offset)
        except OSError as error:
            raise self.location.failure(error) from error
        if len(data) == size:
            return data
        # One call returns at most 2 GiB.
        rest = bytearray(size - len(data))
        self.read_into(rest, offset + len(data))
        return data + rest

    def close(self) -> None:
        os.close(self.fd)


class LocalLocation(Location):
    is_local = True
    concurrency = system.THREADS

    def __str__(self) -> str:
        """As the system spells it, which on Windows is with backslashes."""
        return self.path.replace("/", os.sep) or "."

    def __reduce__(self) -> tuple[type[LocalLocation], tuple[str]]:
        """Another process has another working folder."""
        return LocalLocation, (self.absolute().path,)

    def at(self, path: str) -> LocalLocation:
        return LocalLocation(path)

    def absolute(self) -> LocalLocation:
        return LocalLocation(system.with_slashes(os.path.abspath(self.path)))

    def resolved(self) -> LocalLocation:
        return LocalLocation(system.with_slashes(os.path.realpath(self.path)))

    def _entry(self, status: os.stat_result) -> Entry:
        return Entry(self, status.st_size, stat.S_ISDIR(status.st_mode), (status.st_ino, status.st_mtime_ns))

    def stat(self) -> Entry:
        # `guard` would take longer than the call, which a live viewer makes for every file, again and again.
        try:
            return self._entry(os.stat(self.path or "."))
        except OSError as error:
            raise self.failure(FileNotFoundError() if system.is_impossible_name(error) else error) from error

    def listdir(self) -> list[Entry]:
        with self.guard():
            names = sorted(os.listdir(str(self)))
        return [entry for name in names if (entry := (self / name).find())]

    def exists(self) -> bool:
        return os.path.lexists(str(self))

    def walk(self, containing: str = "", unreadable: list[Unreadable] | None = None) -> list[Entry]:
        walk = _Walk(self.path or ".", containing, unreadable)
        walk.scan_folders()
        walk.scan_links()
        return walk.found

    def contents(self) -> dict[Location, bool]:
        walk = _Walk(self.path or ".", "", None)
        walk.scan_folders()
        found = [entry.location for entry in walk.found]
        return {one: os.path.islink(one.path) for one in found} | {self.at(path): True for path in walk.links}

    def linked_folders(self) -> list[Location]:
        if not os.path.isdir(str(self)):
            return []
        # No name has a slash, so no file is looked at.
        walk = _Walk(self.path or ".", "/", [])
        walk.scan_folders()
        walk.scan_links()
        return [self.at(path) for path in walk.links]

    def first_held(self, others: Iterable[Location]) -> Location | None:
        """This goes by identity, since links, mounts and letter case give a file many names."""
        if (mine := _identity(str(self))) is None:
            return None

        @cache
        def is_held(path: str) -> bool:
            return _identity(path) == mine or ((parent := os.path.dirname(path)) != path and is_held(parent))

        real_folder = cache(os.path.realpath)
        for other in others:
            if other.is_local:
                # A link is lost with the folder that it lies in, and its content with the folder that it leads to.
                folder, name = os.path.split(str(other))
                places = [os.path.realpath(str(other))] if name in ("", ".", "..") else []
                places = places or [os.path.join(real_folder(folder), name)]
                if os.path.islink(places[0]):
                    places.append(os.path.realpath(places[0]))
                if any(map(is_held, places)):
                    return other
        return None

    def open(self) -> LocalReader:
        return LocalReader(self)

    def read_into(self, buffer: Any, offset: int, open_fd: int | None = None) -> None:
        try:
            fd = os.open(self.path, _READING) if open_fd is None else open_fd
            try:
                done = count = system.read_at(fd, buffer, offset)
                while count and done < len(buffer):
                    count = system.read_at(fd, memoryview(buffer)[done:], offset + done)
                    done += count
            finally:
                if open_fd is None:
                    os.close(fd)
        except OSError as error:
            raise self.failure(error) from error
        if done < len(buffer):
            raise self.short_read(offset, len(buffer))

    def stream(self, mode: str = "rb") -> BinaryIO:
        with self.guard():
            return cast(BinaryIO, open(self.path, mode))

    def read(self, limit: int | None = None) -> bytes:
        # A pipe has no size.
        with self.guard(), self.stream() as file:
            return file.read(-1 if limit is None else limit)

    def write(self, data: memoryview) -> None:
        # A file object makes further system calls, which counts with thousands of images.
        fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.BINARY, 0o666)
        try:
            while data:
                data = data[os.write(fd, data) :]
        finally:
            os.close(fd)

    def append(self, file: BinaryIO, parts: list[memoryview]) -> None:
        # A call for each part would wait for the GIL each time.
        for some in _writes(parts):
            if (written := system.write_gathered(file.fileno(), some)) < sum(map(len, some)):
                file.write(b"".join(some)[written:])
                file.flush()

    def map(self) -> memoryview:
        import mmap

        with self.guard(), self.stream() as file:
            size = os.fstat(file.fileno()).st_size
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"")

    def makedirs(self) -> None:
        with self.guard():
            os.makedirs(str(self), exist_ok=True)

    def replace(self, target: Location) -> None:
        with target.guard():
            system.replace(self.path, target.path)

    def move(self, target: Location) -> None:
        with target.guard():
            try:
                system.move(self.path, target.path)
            except FileExistsError:
                raise target.exists_already() from None

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)

    def copy_mode(self, other: Location) -> None:
        with self.guard(), suppress(FileNotFoundError):
            os.chmod(self.path, stat.S_IMODE(os.stat(other.path).st_mode))

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self.guard(), system.locked((self.parent / f"{ASIDE_PREFIX}{self.name[:200]}.lock").path):
            yield

    def remove(self) -> None:
        with self.guard():
            if os.path.isdir(self.path) and not os.path.islink(self.path):
                import shutil

                shutil.rmtree(self.path)
            else:
                os.remove(self.path)


class _Walk:
    """One search below a folder. Links wait until the real folders are done, so that a folder keeps its own name."""

    def __init__(self, top: str, containing: str, unreadable: list[Unreadable] | None) -> None:
        self.found: list[Entry] = []
        # The links to folders.
        self.links: list[str] = []
        self._folders, self._containing, self._unreadable = [top], containing, unreadable

    def scan_folders(self) -> None:
        for folder in self._folders:
            self._scan(folder, self._folders)

    def scan_links(self) -> None:
        seen = set(map(_identity, self._folders if self.links else []))
        self.links.sort()
        for folder in self.links:
            if (identity := _identity(folder)) not in seen:
                seen.add(identity)
                self._scan(folder, self.links)

    def _scan(self, folder: str, waiting: list[str]) -> None:
        start = folder.rstrip("/") + "/"
        try:
            items = list(os.scandir(folder))
        except OSError as error:
            return self._failed(folder, error)
        for item in items:
            try:
                if item.is_dir(follow_symlinks=False) and not system.is_junction(item):
                    if item.name not in _SYSTEM_FOLDERS:
                        waiting.append(start + item.name)
                elif item.is_dir():
                    self.links.append(start + item.name)
                elif self._containing in item.name and item.is_file():
                    self.found.append(LocalLocation(start + item.name)._entry(system.status_of(item)))
            except OSError as error:
                self._failed(start + item.name, error)

    def _failed(self, path: str, error: OSError) -> None:
        # What was deleted since it was listed is no longer part of the folder, and a link in a circle holds nothing.
        if isinstance(error, FileNotFoundError) or error.errno == errno.ELOOP:
            return
        location = LocalLocation(path)
        if self._unreadable is None or path == self._folders[0]:
            raise location.failure(error) from error
        self._unreadable.append(Unreadable(location, location.failure(error)))
