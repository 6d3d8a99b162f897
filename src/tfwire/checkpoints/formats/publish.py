"""Putting the files of a new checkpoint in the place of an old one.

A reader of a TensorFlow prefix takes PREFIX.index first, then a V1 file, then V1 shards. So one rename or removal of
the index switches from old to new, and the prefix opens as one of the two at every moment. Writers of one prefix take
turns at that switch.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import BinaryIO, Self

from tfwire.checkpoints.formats.recognize import INDEX, V1_SHARD, V2_SHARD, data_suffix, is_table, siblings
from tfwire.errors import AccessError, MissingFileError
from tfwire.files import Entry, Location
from tfwire.files.output import aside
from tfwire.files.remote import RemoteLocation


def _is_still_table(file: Entry) -> bool:
    with suppress(MissingFileError):  # Another writer has just replaced the checkpoint.
        return is_table(file)
    return False


def members(prefix: Location) -> list[Location]:
    """The files of any TensorFlow checkpoint at this prefix, of either version, with the index first."""
    found: list[Location] = []
    for entry in siblings(prefix):
        name = entry.location.name
        data, table = V2_SHARD.fullmatch(name), V1_SHARD.fullmatch(name)
        if name == prefix.name + INDEX:
            found.insert(0, prefix + INDEX)
        elif (data and data["prefix"] == prefix.name) or (
            # Other files can have the names that V1 files have.
            (table["prefix"] if table else name) == prefix.name and _is_still_table(entry)
        ):
            found.append(prefix.parent / name)
    return found


def _duplicate(source: Location, target: Location) -> None:
    """Give a file a second name, without moving its bytes through this process if that can be helped."""
    with target.guard():
        if isinstance(source, RemoteLocation):
            source.copy(target)
            return
        try:
            os.link(source.path, target.path)
        except OSError:  # Not every file system has hard links.
            shutil.copyfile(source.path, target.path)


class Publisher:
    """Holds new files aside until all are whole, and deletes them if they are never published.

    `find_members` lists the files of the checkpoint that is at a location now.
    """

    def __init__(
        self, location: Location, overwrite: bool, find_members: Callable[[Location], list[Location]] = members
    ) -> None:
        self._location, self._overwrite, self._find_members = location, overwrite, find_members
        self._unpublished: list[Location] = []
        self._replacing = bool(self._existing())

    def _existing(self) -> list[Location]:
        found = self._find_members(self._location)
        if found and not self._overwrite:
            raise found[0].exists_already()
        return found

    def __enter__(self) -> Self:
        self._location.parent.makedirs()
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._unpublished:
            with suppress(AccessError):
                file.remove()

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        self._unpublished.append(partial := aside(self._location))
        with self._location.guard(), partial.stream("wb") as file:
            yield file
            # The old checkpoint is about to go, so a power cut must not take the new one too.
            if self._replacing and partial.is_local:
                file.flush()
                os.fsync(file.fileno())

    def publish(self, names: Sequence[Location]) -> None:
        """Give the files these names, in the order in which they were written."""
        with self._location.lock():
            old = self._existing()
            # Shards without checksums cannot be told from their predecessors, so the two never stand side by side.
            while len(names) > 1 and old:
                old.pop().remove()
            self._move(dict(zip(self._unpublished, names, strict=True)), old)

    def publish_bundle(self, write_index: Callable[[BinaryIO, int], None]) -> None:
        """Publish the files as the shards of a V2 bundle, whose index is written for a given shard count."""
        prefix, shards = self._location, list(self._unpublished)
        names = [prefix + data_suffix(shard, len(shards)) for shard in range(len(shards))]
        with self.new_file() as file:
            write_index(file, len(shards))
        moves = dict(zip(self._unpublished, [*names, prefix + INDEX], strict=True))
        with prefix.lock():
            old = self._existing()
            if prefix + INDEX in old and not set(names).isdisjoint(old):
                old += self._publish_interim(shards, old, write_index)
            self._move(moves, old)

    def _publish_interim(
        self, shards: list[Location], old: list[Location], write_index: Callable[[BinaryIO, int], None]
    ) -> list[Location]:
        """Free the names of the old shards, by first publishing the new ones under a count that no file there has."""
        taken = {int(match["count"]) for file in old if (match := V2_SHARD.fullmatch(file.name))}
        total = next(total for total in count(len(shards)) if total not in taken)
        with self.new_file() as file:
            write_index(file, total)
        index = self._unpublished[-1]
        interim = [self._location + data_suffix(shard, total) for shard in range(len(shards))]
        for data, name in zip(shards, interim, strict=True):
            self._unpublished.append(name)
            _duplicate(data, name)
        # Once the index is replaced these files are the checkpoint, and must outlive any error.
        del self._unpublished[-len(shards) :]
        index.replace(self._location + INDEX)
        return interim

    def _move(self, moves: dict[Location, Location], old: list[Location]) -> None:
        for partial, name in moves.items():
            if self._overwrite:
                partial.replace(name)
            else:
                partial.move(name)
                # If a later name turns out to be taken, this file must not stay behind as an orphan.
                self._unpublished.append(name)
        self._unpublished.clear()
        new = set(moves.values())
        for file in old:
            if file not in new:
                file.remove()
