"""Which event files a path holds, and the runs that they form."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.events.plugins import FILE_MARK, FILE_PREFIX
from tfwire.files import Entry, Location, PathArg, StorageOptions, Unreadable, locate_all
from tfwire.files.location import ASIDE_PREFIX
from tfwire.names import NameFilter, Names
from tfwire.records.lookalikes import other_format
from tfwire.units import first_few
from tfwire.wire.records import HEADER_SIZE, LENGTH, MAX_PAYLOAD, header

type Logs = PathArg | Iterable[PathArg] | Listing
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
    """The event files that some paths held when they were listed, in reading order."""

    # What to call the logs in a message.
    where: str
    files: list[EventFile]
    # The sub-folders that could not be listed, so that runs may be missing. Every read must name them.
    unreadable: list[Unreadable] = field(default_factory=list)

    def split(self) -> Iterator[Listing]:
        """Parts of whole runs for the workers of a cluster: enough to share out, and none much above a gigabyte.

        No part has the unreadable folders, which the caller names once.
        """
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


def starts_with_event(location: Location) -> bool:
    """Whether a file starts with a valid record header followed by a wall time, as every event file does."""
    head = location.read(HEADER_SIZE + 1)
    if len(head) <= HEADER_SIZE:
        return False
    (length,) = LENGTH.unpack_from(head)
    return bool(length <= MAX_PAYLOAD and head == header(length) + b"\x09")


def is_event_file(location: Location) -> bool:
    """Go by the name or, for a file that was renamed, by the content."""
    return (FILE_MARK in location.name and not _NOT_LOGS.match("/" + location.name)) or starts_with_event(location)


def locate_logs(path: Logs, storage_options: StorageOptions = None) -> list[Location]:
    if isinstance(path, Listing):
        return [file.location for file in path.files]
    return locate_all(path, storage_options)


def find_files(
    roots: list[Location],
    waiting: bool = False,
    unreadable: list[Unreadable] | None = None,
    walked: Mapping[Location, list[Entry]] | None = None,
) -> list[EventFile]:
    """The event files in reading order: by run, then by name.

    Args:
        waiting: Finding none is no error, as they may yet be written.
        unreadable: Takes the sub-folders that cannot be listed, as in `Location.walk`.
        walked: For roots that the caller has walked already, the files with `FILE_MARK` in their names.
    """
    if len({root.at("") for root in roots}) > 1:
        raise UsageError(f"{first_few(roots, 1)}: the paths of one list must be in the same store")
    below: list[tuple[Location, list[Entry]]] = []
    for root in roots:
        top = root.find() if waiting else root.stat()
        if top is None or top.is_dir:
            marked = walked[root] if walked and root in walked else root.walk(FILE_MARK, unreadable) if top else []
            found, folder = [file for file in marked if not _NOT_LOGS.search(file.location.path, len(root.path))], root
            if not found and not waiting:
                if unreadable:
                    raise unreadable[0].error
                raise NoLogsError(root, f"no event files here or below; their names contain {FILE_MARK!r}")
        elif is_event_file(root):
            found, folder = [top], root.parent
        else:
            raise NoLogsError(root, "not an event file" + (f": it {kind}" if (kind := other_format(root)) else ""))
        below.append((folder, found))
    return _in_runs(below)


def _in_runs(below: list[tuple[Location, list[Entry]]]) -> list[EventFile]:
    """Name the files below some folders, starting from the deepest folder that holds them all."""
    # Names come from absolute paths. Locations stay as they were given, which is how messages should show them.
    paths = [folder.absolute().public_path.rstrip("/").split("/") for folder, _ in below]
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
    files = {}
    for (folder, entries), parts in zip(below, paths, strict=True):
        start, given = "".join(f"{part}/" for part in parts[shared:]).lstrip("/"), len(folder.public_path)
        for location, size, _, version in entries:
            name = start + location.public_path[given:].lstrip("/")
            files[name] = EventFile(name.rpartition("/")[0] or ".", name, location, size, version)
    return sorted(files.values(), key=attrgetter("run", "name"))


def has_logs(location: Location) -> bool:
    try:
        return bool(find_files([location], waiting=True, unreadable=[]))
    except NoLogsError:
        return False


def list_logs(path: Logs, runs: Names = None, storage_options: StorageOptions = None) -> Listing:
    """The files of the chosen runs. A listing that the caller has already is not made again."""
    if not isinstance(path, Listing):
        roots, unreadable = locate_logs(path, storage_options), list[Unreadable]()
        path = Listing(first_few(roots, 1), find_files(roots, unreadable=unreadable), unreadable)
    if runs is None:
        return path
    wanted = NameFilter(runs)
    wanted.require_matches("run", (file.run for file in path.files), path.where)
    return replace(path, files=[file for file in path.files if wanted(file.run)])


def list_runs(path: Logs, *, storage_options: StorageOptions = None) -> dict[str, list[str]]:
    """The runs under a path, by name, each with its event files in reading order."""
    listing, runs = list_logs(path, None, storage_options), dict[str, list[str]]()
    for folder in listing.unreadable:
        warnings.warn(f"{folder.error}; any runs in it are missing", TfwireWarning, stacklevel=2)
    for file in listing.files:
        runs.setdefault(file.run, []).append(str(file.location))
    return runs
