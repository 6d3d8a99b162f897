"""Putting a new checkpoint in the place of an old one, so that the prefix opens as one of them at every moment.

Readers take PREFIX.index first, then a V1 file, then V1 shards. So one rename or removal of the index is the switch,
and all that the new checkpoint needs is in place before it.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import BinaryIO, Self

from tfwire.checkpoints import kinds
from tfwire.checkpoints.kinds import INDEX, V1_SHARD, V2_SHARD, data_suffix
from tfwire.checkpoints.locate import siblings
from tfwire.errors import AccessError
from tfwire.files import Location
from tfwire.files.output import aside, exists_already
from tfwire.files.remote import RemoteLocation


def members(prefix: Location) -> list[Location]:
    """The files of any checkpoint at this prefix, of either version, with the index first."""
    found: list[Location] = []
    for entry in siblings(prefix):
        name = entry.location.name
        data, table = V2_SHARD.fullmatch(name), V1_SHARD.fullmatch(name)
        if name == prefix.name + INDEX:
            found.insert(0, prefix + INDEX)
        elif (data and data["prefix"] == prefix.name) or (
            # Other files can have the names that V1 files have.
            (table["prefix"] if table else name) == prefix.name and kinds.is_table(entry)
        ):
            found.append(prefix.parent / name)
    return found


def _duplicate(source: Location, target: Location) -> None:
    """Give a file a second name, without moving its bytes through this process if that can be helped."""
    with target.guard():
        if isinstance(source, RemoteLocation):
            source.fs.cp_file(source.path, target.path)
            return
        try:
            os.link(source.path, target.path)
        except OSError:  # Not every file system has hard links.
            shutil.copyfile(source.path, target.path)


class Publisher:
    """Holds the new files aside until all are whole, and deletes them if they are never published."""

    def __init__(self, prefix: Location, overwrite: bool) -> None:
        self._prefix, self._overwrite = prefix, overwrite
        self._aside: list[Location] = []
        self._replacing = bool(self.existing())

    def existing(self) -> list[Location]:
        found = members(self._prefix)
        if found and not self._overwrite:
            raise exists_already(found[0])
        return found

    def __enter__(self) -> Self:
        self._prefix.parent.makedirs()
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._aside:
            with suppress(AccessError):
                file.remove()

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        self._aside.append(partial := aside(self._prefix))
        with self._prefix.guard(), partial.stream("wb") as file:
            yield file
            # The old checkpoint is about to go, so a power cut must not take the new one too.
            if self._replacing and partial.is_local:
                file.flush()
                os.fsync(file.fileno())

    def publish_table(self) -> None:
        """Publish the one file written as a V1 checkpoint."""
        old = self.existing()
        self._move({self._aside[0]: self._prefix}, old)

    def publish_bundle(self, write_index: Callable[[BinaryIO, int], None]) -> None:
        """Publish the files written as the shards of a bundle, whose index is written for a given shard count."""
        prefix, shards = self._prefix, list(self._aside)
        names = [prefix + data_suffix(shard, len(shards)) for shard in range(len(shards))]
        with self.new_file() as file:
            write_index(file, len(shards))
        moves = dict(zip(self._aside, [*names, prefix + INDEX], strict=True))
        old = self.existing()
        if prefix + INDEX in old and not set(names).isdisjoint(old):
            # The old index reads the very names that the new shards need. To free them, first publish the new
            # bundle under a shard count that no file there has.
            taken = {int(match["count"]) for file in old if (match := V2_SHARD.fullmatch(file.name))}
            total = next(total for total in count(len(shards)) if total not in taken)
            with self.new_file() as file:
                write_index(file, total)
            for shard, data in enumerate(shards):
                old.append(prefix + data_suffix(shard, total))
                self._aside.append(old[-1])
                _duplicate(data, old[-1])
            # From the switch on they are the checkpoint, and must outlive any error.
            del self._aside[-len(shards) :]
            self._aside[-1].replace(prefix + INDEX)
        self._move(moves, old)

    def _move(self, moves: dict[Location, Location], old: list[Location]) -> None:
        for partial, name in moves.items():
            partial.replace(name)
        self._aside.clear()
        new = set(moves.values())
        for file in old:
            if file not in new:
                file.remove()
