"""Which event files a path holds, and the runs that they form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from tfwire.errors import TfwireError, UsageError
from tfwire.events.plugins import FILE_MARK, FILE_PREFIX
from tfwire.files import Entry, Location, PathArg, StorageOptions, locate
from tfwire.files.output import ASIDE_PREFIX
from tfwire.names import NameFilter, Names
from tfwire.records.lookalikes import other_format
from tfwire.units import first_few
from tfwire.wire.records import HEADER_SIZE, LENGTH, MAX_PAYLOAD, header

Logs: TypeAlias = "PathArg | Iterable[PathArg] | Listing"
# macOS sidecars, the copies that rsync is still writing, and our own unfinished output.
_NOT_LOGS = re.compile(rf"/(\._|\.{re.escape(FILE_PREFIX)})[^/]*$|/{re.escape(ASIDE_PREFIX)}")


class NoLogsError(TfwireError):
    """The path exists, but holds no event file."""

    def __init__(self, location: Location, cause: str) -> None:
        super().__init__(location, cause)
        self.location, self.cause = location, cause

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}"


class EventFile(NamedTuple):
    run: str
    # The path below the log directory.
    name: str
    location: Location
    size: int
    version: object


@dataclass(frozen=True)
class Listing:
    # What to call the logs in a message.
    where: str
    files: list[EventFile]

    def split(self) -> Iterator[Listing]:
        """Parts of whole runs for the workers of a cluster: enough to share out, and none much above a gigabyte."""
        size = min(sum(file.size for file in self.files) / 16, 2**30)
        files: list[EventFile] = []
        filled = 0
        for file in self.files:
            if files and file.run != files[-1].run and (filled >= size or len(files) >= 1000):
                yield Listing(self.where, files)
                files, filled = [], 0
            files.append(file)
            filled += file.size
        yield Listing(self.where, files)


def is_event_file(location: Location) -> bool:
    """Go by the name or, for a file that was renamed, by a valid header followed by a wall time."""
    if FILE_MARK in location.name and not _NOT_LOGS.match("/" + location.name):
        return True
    head = location.read(HEADER_SIZE + 1)
    if len(head) <= HEADER_SIZE:
        return False
    (length,) = LENGTH.unpack_from(head)
    return bool(length <= MAX_PAYLOAD and head == header(length) + b"\x09")


def event_files_below(folder: Location) -> list[Entry]:
    return [entry for entry in folder.walk(FILE_MARK) if not _NOT_LOGS.search(entry.location.path, len(folder.path))]


def locate_logs(path: Logs, storage_options: StorageOptions = None) -> list[Location]:
    if isinstance(path, Listing):
        return [file.location for file in path.files]
    paths = [path] if isinstance(path, str | os.PathLike | Location) else list(path)
    if not paths:
        raise UsageError("the list of log paths is empty")
    return [locate(item, storage_options) for item in paths]


def find_files(roots: list[Location], waiting: bool = False) -> list[EventFile]:
    """The event files in reading order: by run, then by name. When `waiting`, finding none is no error."""
    if len({root.at("") for root in roots}) > 1:
        raise UsageError(f"{first_few(roots, 1)}: the paths of one list must be in the same store")
    entries: dict[str, Entry] = {}
    folders = []
    for root in roots:
        top = root.find() if waiting else root.stat()
        if top is None or top.is_dir:
            found, folder = event_files_below(root) if top else [], root
            if not found and not waiting:
                raise NoLogsError(root, f"no event files here or below; their names contain {FILE_MARK!r}")
        elif is_event_file(root):
            found, folder = [top], root.parent
        else:
            raise NoLogsError(root, "not an event file" + (f": it {kind}" if (kind := other_format(root)) else ""))
        # Names come from absolute paths. Locations stay as they were given, which is how messages should show them.
        absolute, given = folder.absolute().public_path.rstrip("/"), folder.public_path
        folders.append(absolute.split("/"))
        entries.update((f"{absolute}/{entry.location.public_path[len(given) :].lstrip('/')}", entry) for entry in found)
    common = "/".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False)))
    files = []
    for path, entry in entries.items():
        name = path[len(common) :].lstrip("/")
        files.append(EventFile(name.rpartition("/")[0] or ".", name, entry.location, entry.size, entry.version))
    return sorted(files, key=attrgetter("run", "name"))


def list_logs(path: Logs, runs: Names = None, storage_options: StorageOptions = None) -> Listing:
    """The files of the chosen runs. A listing that the caller has already is not made again."""
    if not isinstance(path, Listing):
        roots = locate_logs(path, storage_options)
        path = Listing(first_few(roots, 1), find_files(roots))
    if runs is None:
        return path
    where, files, wanted = path.where, path.files, NameFilter(runs)
    wanted.require_matches("run", (file.run for file in files), where)
    return Listing(where, [file for file in files if wanted(file.run)])


def list_runs(path: Logs, *, storage_options: StorageOptions = None) -> dict[str, list[str]]:
    """The runs under a path, by name, each with its event files in reading order."""
    runs: dict[str, list[str]] = {}
    for file in list_logs(path, None, storage_options).files:
        runs.setdefault(file.run, []).append(str(file.location))
    return runs
