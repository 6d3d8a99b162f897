"""Files behind an fsspec URL."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from tfwire.errors import AccessError, TfwireError
from tfwire.files.location import Buffer, Entry, Location, Reader
from tfwire.files.workers import ordered_map

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*)\?[^\s'\"]*")


def redact(text: str) -> str:
    """Remove passwords and signed query strings from the URLs in a text."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


class RemoteReader(Reader):
    location: RemoteLocation

    def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        with self.location.guard():
            data: bytes = self.location.fs.cat_file(self.location.path, start=offset, end=offset + size)
        if len(data) > size:  # A web server that ignores ranges sends the whole file.
            data = data[offset : offset + size]
        if len(data) != size:
            raise self.location.short_read(offset, size)
        return data

    def read_into(self, buffer: Buffer, offset: int) -> None:
        view = memoryview(cast(bytes, buffer))
        view[:] = self.read(offset, len(view))

    def close(self) -> None:
        """Every read is a request of its own, so nothing is open."""


class RemoteLocation(Location):
    is_local = False
    concurrency = 32

    def __init__(self, fs: Any, path: str, prefix: str, suffix: str) -> None:
        super().__init__(path)
        self.fs = fs
        # What stands around the path in the URL, as in zip://PATH::s3://bucket/logs.zip.
        self.prefix, self.suffix = prefix, suffix

    def __str__(self) -> str:
        return redact(self.prefix + self.path + self.suffix)

    @property
    def public_path(self) -> str:
        return redact(self.path)

    def at(self, path: str) -> RemoteLocation:
        return RemoteLocation(self.fs, path, self.prefix, self.suffix)

    def absolute(self) -> RemoteLocation:
        return self

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except TfwireError:
            raise
        except Exception as error:  # Each store raises the types of its own client library.
            # The cause is left off because a traceback would print its URL unredacted.
            raise self.failure(error) from None

    def _describe(self, error: Exception) -> str:
        return redact(super()._describe(error))

    def _entry(self, info: Mapping[str, Any]) -> Entry:
        version = info.get("ETag") or info.get("mtime") or info.get("created")
        # On a web server, a folder is a page of links.
        is_dir = info["type"] == "directory" or info.get("mimetype") == "text/html"
        if info.get("size") is None and not is_dir:
            raise AccessError(f"{self.at(info['name'])}: the server does not tell its size; download it first")
        return Entry(self.at(info["name"].rstrip("/")), info.get("size") or 0, is_dir, version)

    def _entries(self, listed: Iterable[Mapping[str, Any]]) -> list[Entry]:
        """A listing without sizes costs a request for each file."""
        infos = list(listed)
        unsized = [info["name"] for info in infos if info.get("size") is None and info["type"] == "file"]
        asked = dict(zip(unsized, ordered_map(self.fs.info, unsized, self.concurrency), strict=True))
        return [self._entry(asked.get(info["name"], info)) for info in infos]

    def stat(self) -> Entry:
        with self.guard():
            self.fs.invalidate_cache()
            return self._entry(self.fs.info(self.path))._replace(location=self)

    def listdir(self) -> list[Entry]:
        with self.guard():
            self.fs.invalidate_cache()
            entries = self._entries(self.fs.ls(self.path, detail=True))
            return sorted(entries, key=lambda entry: entry.location.path)

    def walk(self, containing: str = "", unreadable: object = None) -> list[Entry]:
        with self.guard():
            self.fs.invalidate_cache()
            found = self.fs.find(self.path, detail=True).values()
            return self._entries(info for info in found if containing in info["name"].rpartition("/")[2])

    def open(self) -> RemoteReader:
        return RemoteReader(self)

    def stream(self, mode: str = "rb") -> BinaryIO:
        with self.guard():
            return cast(BinaryIO, self.fs.open(self.path, mode))

    def map(self) -> memoryview:
        return memoryview(self.read())

    def makedirs(self) -> None:
        with self.guard():
            self.fs.makedirs(self.path, exist_ok=True)

    def replace(self, target: Location) -> None:
        for entry in self.walk():
            moved = target + entry.location.path[len(self.path) :]
            with moved.guard():
                self.fs.cp_file(entry.location.path, moved.path)
        self.remove()

    def remove(self) -> None:
        for entry in self.walk():
            with self.guard():
                self.fs.rm_file(entry.location.path)


def locate_url(url: str, storage_options: Mapping[str, Any]) -> RemoteLocation:
    import fsspec

    try:
        fs, path = fsspec.core.url_to_fs(url, **storage_options)
    except Exception as error:  # For a missing protocol, fsspec's message names the package to install.
        raise AccessError(redact(f"{url}: {error}")) from None
    first, chained, rest = url.partition("::")
    prefix = "" if "://" in path else first.partition("://")[0] + "://"
    return RemoteLocation(fs, path.rstrip("/"), prefix, chained + rest)
