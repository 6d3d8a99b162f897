"""The one change detection: which event files have grown, been replaced or gone, and how far each has been read."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tfwire.errors import AccessError, MissingFileError
from tfwire.events.live.polling import Pace
from tfwire.events.runs import EventFile, Listing, NoLogsError, find_files
from tfwire.files import Location, Unreadable
from tfwire.names import NameFilter, Names
from tfwire.records import chunks
from tfwire.records.damage import DAMAGED, Damage, DamageLog
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH, MAX_PAYLOAD, header

if TYPE_CHECKING:
    from tfwire.events.decode.batch import Batch
    from tfwire.events.selection import Selection

# The shares of a core for listing the folders, which finds new files, and for checking the known files in between.
_LISTING_SHARE, _CHECKING_SHARE = 0.012, 0.018
_RETRY_SECONDS = 5
_UNFINISHED = "cut off, unless they are still being written"


@dataclass
class _Progress:
    """How far one file has been read."""

    file: EventFile
    # The size and version at which it was read to its end.
    state: tuple[int, object] | None = None
    # The end of its last intact record, and that record's checksum. A file without it there is another file.
    offset: int = 0
    anchor: bytes = b""
    has_grown: bool = False

    def is_continued_by(self, file: EventFile) -> bool:
        if not self.offset or file.size < self.offset:
            return not self.offset
        with file.location.open() as reader:
            return reader.read(self.offset - CHECKSUM.size, CHECKSUM.size) == self.anchor

    def tail(self) -> Iterator[Damage]:
        """The bytes after the last intact record, unless they begin a record that a writer is known to be at."""
        location, start, size = self.file.location, self.offset, self.file.size
        with location.open() as reader:
            head = reader.read(start, min(size - start, HEADER_SIZE))
        length = LENGTH.unpack_from(head)[0] if len(head) == HEADER_SIZE else None
        could_be_record = length is None or (length <= MAX_PAYLOAD and head == header(length))
        if not could_be_record or start + HEADER_SIZE + (length or 0) + CHECKSUM.size <= size:
            yield Damage(str(location), start, size, DAMAGED)
        elif not self.has_grown:
            yield Damage(str(location), start, size, _UNFINISHED)


class Changes(NamedTuple):
    # The files that have bytes to read, in reading order, and where those begin.
    files: list[EventFile]
    starts: list[int]
    # By name, the files whose earlier rows no longer hold. A renamed file is gone, and new under its other name.
    gone: list[str]
    replaced: list[str]


class Watcher:
    """Watches the event files in and below some paths, which need not exist yet.

    Args:
        paths: With a listing, its files are taken to be finished, and the folders are never listed.
        lenient: As the viewer is: pass over a path that is another kind of file, allow paths in several stores, and
            note what follows each file's last intact record.
    """

    def __init__(
        self, paths: list[Location] | Listing, runs: Names = None, *, strict: bool = False, lenient: bool = False
    ) -> None:
        self._listing = paths if isinstance(paths, Listing) else None
        self._roots = [] if isinstance(paths, Listing) else [root.absolute() for root in paths]
        self._runs, self._strict, self._lenient = NameFilter(runs), strict, lenient
        self._progress: dict[str, _Progress] = {}
        self._listing_pace, self._checking_pace = Pace(_LISTING_SHARE), Pace(_CHECKING_SHARE)
        self._unreadable, self._told = DamageLog(), set[Damage]()
        # By file. A tail may yet be completed, so it is kept apart from the damage that is certain.
        self._damage, self._tails = dict[str, list[Damage]](), dict[str, list[Damage]]()
        # The files that could not be read: why, and when to try again. A cure changes neither size nor version.
        self.failures: dict[str, tuple[AccessError, float]] = {}

    def interval(self, chosen: float | None, usual: float) -> float:
        """The seconds between two polls. Unless the user has chosen, remote stores get the pause that they ask for."""
        return max([usual, *(root.poll_interval for root in self._roots)]) if chosen is None else chosen

    def damage(self, tails: bool = False) -> list[Damage]:
        """All that is wrong with the files that are there now."""
        return list(chain(self._unreadable.found, *self._damage.values(), *(self._tails.values() if tails else ())))

    def warn(self) -> None:
        """Warn of the damage that no earlier call has."""
        log = DamageLog()
        log.extend(one for one in self.damage() if one not in self._told)
        self._told.update(log.found)
        log.warn()

    def read(self, take: Callable[[Changes], None], sparing: bool = False) -> None:
        """Look for changes, and pass any to `take`, which must `scan` them.

        With `sparing`, looks at a large local folder are left out so that idle polls stay cheap.
        """
        for name in [name for name, (_, due) in self.failures.items() if due <= time.monotonic()]:
            self._progress[name].state = None
        tried = None
        while any(changes := self._compare(self._look(sparing and tried is None))):
            try:
                return take(changes)
            except AccessError as error:
                # A file that changed under the read is no failure, so it counts only if nothing has changed.
                if changes.files == tried:
                    failed = [file for file in changes.files if str(error).startswith(f"{file.location}: ")]
                    if not failed:
                        raise
                    self._pass_over(failed[0], error)
                tried = changes.files

    def _pass_over(self, file: EventFile, error: AccessError) -> None:
        """One file that fails must not hide the others."""
        log, progress = DamageLog(self._strict), self._progress[file.name]
        log.add_unreadable(file.location, error, progress.offset, file.size)
        self._damage[file.name] = self._damage_so_far(file.name) + log.found
        self.failures[file.name], progress.state = (error, time.monotonic() + _RETRY_SECONDS), (file.size, file.version)

    def _damage_so_far(self, name: str) -> list[Damage]:
        """What lies past a file's offset is read again, and would be reported twice."""
        return [one for one in self._damage.get(name, ()) if one.stop <= self._progress[name].offset]

    def _look(self, sparing: bool) -> list[EventFile] | None:
        """The files as they are now, or None if they seem to be as they were."""
        if not sparing or self._listing_pace.due or not all(root.is_local for root in self._roots):
            with self._listing_pace.timed():
                return self._list()
        if not self._checking_pace.due:
            return None
        with self._checking_pace.timed():
            files, changed = [], False
            try:
                for progress in self._progress.values():
                    file, entry = progress.file, progress.file.location.stat()
                    if (entry.size, entry.version) != progress.state:
                        file, changed = file._replace(size=entry.size, version=entry.version), True
                    files.append(file)
            except AccessError:  # It may have moved.
                return self._list()
        return files if changed else None

    def _list(self) -> list[EventFile]:
        unreadable: list[Unreadable] = self._listing.unreadable if self._listing else []
        files = self._listing.files if self._listing else self._find(unreadable)
        self._unreadable = DamageLog(self._strict)
        for folder in unreadable:
            self._unreadable.add_unreadable(folder.location, folder.error)
        # A folder that cannot be listed just now has not lost its files.
        hidden = tuple(f"{folder.location.path}/" for folder in unreadable)
        kept = [one.file for one in self._progress.values() if one.file.location.path.startswith(hidden)] * bool(hidden)
        return (files if self._runs.everything else [file for file in files if self._runs(file.run)]) + kept

    def _find(self, unreadable: list[Unreadable]) -> list[EventFile]:
        stores = defaultdict(list)
        for root in self._roots:
            stores[root.at("") if self._lenient else None].append(root)
        files = []
        for roots in stores.values():
            try:
                found = find_files(roots, waiting=True, unreadable=unreadable)
            except NoLogsError as error:
                if not self._lenient:
                    raise
                self._roots.remove(error.location)
                return self._find(unreadable)
            # Names start at the common parent of a store's paths, so they could be the same in two stores.
            files += found if len(stores) == 1 else [_named_by_path(file) for file in found]
        return files

    def _compare(self, files: list[EventFile] | None) -> Changes:
        changes, known = Changes([], [], [], []), self._progress
        if files is None:
            return changes
        for file in files:
            if (progress := known.get(file.name)) is None or progress.state != (file.size, file.version):
                try:
                    continued = progress is not None and progress.is_continued_by(file)
                except MissingFileError:
                    pass  # The next look will find it gone.
                except AccessError as error:
                    self._pass_over(file, error)
                else:
                    changes.files.append(file)
                    changes.starts.append(progress.offset if progress and continued else 0)
                    changes.replaced.extend([file.name] if progress and not continued else [])
        changes.gone.extend(sorted(known.keys() - {file.name for file in files}))
        for name in (*changes.gone, *changes.replaced):
            for by_name in (known, self._damage, self._tails, self.failures):
                by_name.pop(name, None)
        for file in changes.files:
            progress = known.setdefault(file.name, _Progress(file))
            progress.has_grown |= file.size > progress.file.size
            progress.file = file
        return changes

    def scan(self, selection: Selection, changes: Changes) -> Generator[Batch]:
        """The new values. Each batch counts as read once it is given, so the caller may stop at any time."""
        log, progress = DamageLog(self._strict), [self._progress[file.name] for file in changes.files]
        # A batch keeps its whole chunk and every parsed message, so smaller chunks lower the peak.
        size = chunks.CHUNK_BYTES // 2
        reader = chunks.ChunkReader(changes.files, log, changes.starts, self._listing is None, chunk_bytes=size)
        for name in self._damage.keys() & {file.name for file in changes.files}:
            self._damage[name] = self._damage_so_far(name)
        try:
            with closing(selection.scan_batches(reader)) as batches:
                for batch in batches:
                    counts, checksums = batch.chunk.counts, batch.parsed.records.checksums
                    lasts = checksums[counts.cumsum()[counts > 0] - 1].tolist()
                    for number, checksum in zip(batch.chunk.pieces.file[counts > 0].tolist(), lasts, strict=True):
                        progress[number].offset = reader.reached[number]
                        progress[number].anchor = CHECKSUM.pack(checksum)
                    yield batch
        finally:
            names = {str(file.location): file.name for file in changes.files if log.found}
            for damage in log.found:
                self._damage.setdefault(names[damage.file], []).append(damage)
        for number, (file, known) in enumerate(zip(changes.files, progress, strict=True)):
            self._tails.pop(file.name, None)
            self.failures.pop(file.name, None)
            if error := reader.failures.get(number):
                # One that has gone is dropped by the next look, unless it is back by then.
                pause = 0 if isinstance(error, MissingFileError) else _RETRY_SECONDS
                self.failures[file.name] = error, time.monotonic() + pause
            elif self._lenient and known.offset < file.size:
                self._tails[file.name] = list(known.tail())
            known.state = file.size, file.version


def _named_by_path(file: EventFile) -> EventFile:
    return file._replace(run=str(file.location.parent), name=str(file.location))
