"""Files on this machine."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, cast

from tfwire.files.location import Buffer, Entry, Location, Reader

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# For larger writes the page cache takes huge pages, which a virtual machine may first have to get from its host.
_WRITE_BYTES = 1 << 20


def _identity(folder: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(folder)
        return status.st_dev, status.st_ino
    return None


def _writes(parts: list[memoryview]) -> Iterator[list[memoryview]]:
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
            self.fd = os.open(location.path, os.O_RDONLY)
        except OSError as error:
            raise location.failure(error) from error

    def read_into(self, buffer: Buffer, offset: int) -> None:
        self.location.read_into(buffer, offset, self.fd)

    def read(self, offset: int, size: int) -> bytes:
        try:
            data = os.pread(self.fd, size, offset)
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
    # Beyond this the threads mostly wait for the GIL.
    concurrency = min(CORES, 8)

    def __str__(self) -> str:
        return self.path or "."

    def __reduce__(self) -> tuple[type[LocalLocation], tuple[str]]:
        """Another process has another working folder."""
        return LocalLocation, (self.absolute().path,)

    def at(self, path: str) -> LocalLocation:
        return LocalLocation(path)

    def absolute(self) -> LocalLocation:
        return LocalLocation(os.path.abspath(self.path))

    def resolved(self) -> LocalLocation:
        return LocalLocation(os.path.realpath(self.path))

    def _entry(self, status: os.stat_result) -> Entry:
        return Entry(self, status.st_size, stat.S_ISDIR(status.st_mode), (status.st_ino, status.st_mtime_ns))

    def stat(self) -> Entry:
        with self.guard():
            return self._entry(os.stat(str(self)))

    def listdir(self) -> list[Entry]:
        with self.guard():
            names = sorted(os.listdir(str(self)))
        return [entry for name in names if (entry := (self / name).find())]

    def walk(self, containing: str = "") -> list[Entry]:
        found: list[Entry] = []
        folders, links = [str(self)], list[str]()
        for folder in folders:
            self._scan(folder, containing, found, folders, links)
        # Links wait until the real folders are done, so that a folder keeps its own name.
        seen = set(map(_identity, folders if links else []))
        links.sort()
        for folder in links:
            if (identity := _identity(folder)) not in seen:
                seen.add(identity)
                self._scan(folder, containing, found, links, links)
        return found

    def _scan(self, folder: str, containing: str, found: list[Entry], folders: list[str], links: list[str]) -> None:
        try:
            for item in os.scandir(folder):
                if item.is_dir(follow_symlinks=False):
                    # Only root may list that one, and it is at the top of many a volume.
                    folders += [item.path] if item.name != "lost+found" else []
                elif item.is_symlink() and not os.path.isfile(item.path):
                    links += [item.path] if os.path.isdir(item.path) else []
                elif containing in item.name and item.is_file():
                    # `suppress` would take as long as the call.
                    try:  # noqa: SIM105
                        found.append(LocalLocation(item.path)._entry(item.stat()))
                    except FileNotFoundError:
                        pass
        except FileNotFoundError:  # Deleted since it was listed.
            pass
        except OSError as error:
            raise self.at(folder).failure(error) from error

    def open(self) -> LocalReader:
        return LocalReader(self)

    def read_into(self, buffer: Any, offset: int, open_fd: int | None = None) -> None:
        try:
            fd = os.open(self.path, os.O_RDONLY) if open_fd is None else open_fd
            try:
                done = count = os.preadv(fd, [buffer], offset)
                while count and done < len(buffer):
                    count = os.preadv(fd, [memoryview(buffer)[done:]], offset + done)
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
        fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            while data:
                data = data[os.write(fd, data) :]
        finally:
            os.close(fd)

    def append(self, file: BinaryIO, parts: list[memoryview]) -> None:
        # A call for each part would wait for the GIL each time.
        for some in _writes(parts):
            if (written := os.writev(file.fileno(), some)) < sum(map(len, some)):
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
            os.replace(self.path, target.path)

    def remove(self) -> None:
        with self.guard():
            if os.path.isdir(self.path) and not os.path.islink(self.path):
                import shutil

                shutil.rmtree(self.path)
            else:
                os.remove(self.path)
