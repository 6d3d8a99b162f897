"""Reading and writing through an fsspec file system."""

import io
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Self, cast

from tfwire.errors import AccessError, MissingFileError
from tfwire.files.location import Entry, Location, Unreadable
from tfwire.files.remote import listing
from tfwire.files.remote.base import UrlLocation, redact
from tfwire.files.remote.client import Client
from tfwire.files.remote.copies import Copy
from tfwire.files.remote.stores import Info, is_gzip_encoded, version_of
from tfwire.files.remote.upload import Upload
from tfwire.files.workers import ordered_map

# A copy that the store has not finished after a minute, and a second for each of these, is taken to have failed.
_COPY_BYTES_PER_SECOND = 1 << 20


class RemoteLocation(UrlLocation):
    def __init__(self, client: Client, path: str, names_folder: bool = False) -> None:
        super().__init__(path)
        self.client = client
        self.concurrency, self.poll_interval = client.store.requests, client.store.poll_interval
        # A flat store can have a file and a folder of one name. A URL that ends in a slash means the folder.
        self._names_folder = names_folder

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.client, self.path, self._names_folder), self.client.whole_files.get(self.path)

    def __setstate__(self, whole_file: tuple[object, int]) -> None:
        """A worker in another process has not seen the listing, which told that this file has no ranges."""
        self.client.whole_files[self.path] = whole_file

    def __str__(self) -> str:
        return redact(self.client.prefix + self.path + self.client.suffix)

    @property
    def fs(self) -> Any:
        return self.client.fs

    @property
    def public_path(self) -> str:
        return redact(self.path)

    def at(self, path: str) -> Self:
        return type(self)(self.client, path)

    @contextmanager
    def _calling(self, writing: bool = False) -> Iterator[Any]:
        with self.guard(), self.client.turn(writing):
            yield self.fs

    def resolved(self) -> Self:
        if real_path := self.client.store.real_path:
            with suppress(MissingFileError), self._calling() as fs:
                return self.at(real_path(fs, self.path))
        return self

    def _identity(self) -> str:
        """The same text for each spelling of one URL, such as s3:// and s3a://."""
        return f"{self.client.name}://{self.fs.storage_options.get('host', '')}/{self.resolved().path.strip('/')}/"

    def first_held(self, others: Iterable[Location]) -> Location | None:
        folder = self._identity()
        remote = (other for other in others if isinstance(other, RemoteLocation))
        return next((other for other in remote if other._identity().startswith(folder)), None)

    # Listing

    def _forget(self, below: bool) -> None:
        """Drop the client's cached listings of this path's folder, or of all `below` it. Dropping more is harmless."""
        self.fs.invalidate_cache()

    def info(self) -> Info:
        with self._calling() as fs:
            self._forget(below=False)
            return cast(Info, fs.info(self.path))

    def children(self) -> list[Info]:
        """What the store lists in this folder, under names that have no slash at the end."""
        with self._calling() as fs:
            self._forget(below=True)
            infos = fs.ls(self.path, detail=True)
        if self.client.store.flat and [info["name"] for info in infos] == [self.path]:
            # adlfs lists nothing else where a blob has the folder's name.
            infos = [listing.child_holding(info, self.path) for info in self._keys_below()]
        return listing.inside(self.path, infos)

    def _keys_below(self) -> list[Info]:
        with self._calling() as fs:
            self._forget(below=True)
            found = self.client.store.find(fs, self.path)
        top = self.path.rstrip("/") + "/"
        return listing.without_markers([info for name, info in found.items() if name.startswith(top)])

    def _all_below(self, unreadable: list[Unreadable] | None) -> list[Info]:
        with suppress(MissingFileError):
            return self._keys_below() if self.client.store.flat else listing.descend(self, self.children(), unreadable)
        return []

    def _entry(self, info: Info) -> Entry:
        if info["type"] == "directory":
            return Entry(self, 0, True, None)
        size, version = info.get("size"), version_of(info)
        if size is not None and not is_gzip_encoded(info):
            self.client.whole_files.pop(self.path, None)
            return Entry(self, size, False, version)
        # Only the download tells the size.
        known = self.client.whole_files.get(self.path)
        if not known or known[0] != version:
            # Without a version, the copy gets a key that nothing will match.
            key = object() if version is None else version
            known = self.client.whole_files[self.path] = (key, self._whole(key).size)
        return Entry(self, known[1], False, version)

    def _entries(self, infos: Iterable[Info], unreadable: list[Unreadable] | None) -> list[Entry]:
        entries: list[Entry] = []
        # The listing does not tell the sizes of these, which costs a request for each.
        unsized = []
        for info in infos:
            place = self.at(info["name"])
            if "/../" in f"/{place.below(self)}/":
                # Output is named after input, and would land outside its folder.
                listing.report(place, AccessError(f"{place}: has '..' in its name; rename it"), unreadable)
            elif info["type"] == "link":
                entries += filter(None, [place.find()])
            elif info["type"] == "file" and (info.get("size") is None or is_gzip_encoded(info)):
                unsized.append(place)
            else:
                entries.append(place._entry(info))
        return entries + [entry for _, entry in listing.ask_each(type(self).stat, unsized, unreadable)]

    def stat(self) -> Entry:
        info = self.info()
        if self.client.store.flat and info["type"] == "file" and (self._names_folder or not info["size"]):
            with suppress(MissingFileError):
                if self.children():
                    return Entry(self, 0, True, None)
        return self._entry(info)

    def listdir(self) -> list[Entry]:
        return sorted(self._entries(self.children(), None), key=lambda entry: entry.location.path)

    def walk(self, containing: str = "", unreadable: list[Unreadable] | None = None) -> list[Entry]:
        files = listing.follow_links(self, self._all_below(unreadable), unreadable)
        named = (info for info in files if containing in info["name"].rpartition("/")[2])
        # On a web server, a link that looked like a file may lead to a page.
        return [entry for entry in self._entries(named, unreadable) if not entry.is_dir]

    def contents(self) -> dict[Location, bool]:
        stored = (info for info in self._all_below(None) if info["type"] != "directory")
        return {self.at(info["name"]): info["type"] == "link" for info in stored}

    # Reading

    @property
    def address(self) -> str:
        """What the file system calls this file."""
        return self.path

    def fetch(self, offset: int, size: int) -> bytes:
        if whole_file := self.client.whole_files.get(self.path):
            return self._whole(whole_file[0]).read(offset, size)
        with self._calling() as fs:
            return self.client.store.read(fs, self.address, offset, offset + size)

    def _whole(self, version: object) -> Copy:
        def download() -> io.BytesIO:
            with self._calling() as fs:
                return io.BytesIO(fs.cat_file(self.address))

        with self.guard():
            return self.client.copies[self.path, version].fill(download)

    # Writing

    def _create(self, mode: str) -> BinaryIO:
        return cast(BinaryIO, Upload(self, mode))

    def makedirs(self) -> None:
        if not self.client.store.flat:
            with self._calling(writing=True) as fs:
                fs.makedirs(self.path, exist_ok=True)

    def copy(self, target: Location) -> None:
        """Give this file a second name in its store, without moving its bytes through this process if possible."""
        with target.guard():
            try:
                with self.client.turn(writing=True):
                    self.fs.cp_file(self.path, target.path)
            except NotImplementedError:
                with self.stream() as source, target.stream("wb") as file:
                    shutil.copyfileobj(source, file, 8 << 20)
        if self.client.store.copies_later:
            size = self.stat().size
            deadline = time.monotonic() + 60 + size / _COPY_BYTES_PER_SECOND
            # The target is empty until the copy is done, and deleting the source before that would end the copy.
            while target.stat().size != size:
                if time.monotonic() > deadline:
                    raise AccessError(f"{target}: the store did not finish copying {self} there")
                time.sleep(0.1)

    def _each(self, action: Callable[[RemoteLocation], None], files: list[RemoteLocation]) -> None:
        for _ in ordered_map(action, files, self.concurrency):
            pass

    def _stored(self) -> tuple[list[RemoteLocation], list[RemoteLocation]]:
        """The files and links that this path is or holds, and its folders, each before those inside it."""
        if not self.stat().is_dir:
            return [self], []
        infos = self._all_below(None)
        files = [self.at(info["name"]) for info in infos if info["type"] != "directory"]
        return files, [self, *(self.at(info["name"]) for info in infos if info["type"] == "directory")]

    def _rename(self, target: Location) -> None:
        with target.guard(), self.client.turn(writing=True):
            try:
                self.fs.mv(self.path, target.path)
            except Exception:
                if not (there := target.find()) or there.is_dir:
                    raise
                # A server on Windows renames only to a free name, so the old file steps aside.
                self.fs.mv(target.path, old := f"{self.path}.old")
                try:
                    self.fs.mv(self.path, target.path)
                except BaseException:
                    self.fs.mv(old, target.path)
                    raise
                self.fs.rm_file(old)

    def replace(self, target: Location) -> None:
        if self.client.store.renames:
            return self._rename(target)
        files, folders = self._stored()
        try:
            for folder in folders:
                (target + folder.path[len(self.path) :]).makedirs()
            self._each(lambda file: file.copy(target + file.path[len(self.path) :]), files)
        except BaseException:
            # Half a folder would pass for the whole output.
            for file in files if folders else []:
                with suppress(AccessError):
                    (target + file.path[len(self.path) :]).remove()
            raise
        self._remove(files, folders)

    def remove(self) -> None:
        self._remove(*self._stored())

    def _remove(self, files: list[RemoteLocation], folders: list[RemoteLocation]) -> None:
        def remove_file(file: RemoteLocation) -> None:
            with file._calling(writing=True) as fs:
                fs.rm_file(file.path)

        self._each(remove_file, files)
        for folder in reversed(folders):
            folder.remove_if_empty()

    def remove_if_empty(self) -> None:
        # Some clients' `rmdir` takes a folder's files along, so it must not be the one to check.
        with suppress(AccessError):
            if not self.client.store.flat and not self.children():
                with self._calling(writing=True) as fs:
                    fs.rmdir(self.path)
