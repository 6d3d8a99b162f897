"""Scalars as tables while their logs grow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfwire.arrays import Flags, Index
from tfwire.events.kinds import Kind
from tfwire.events.live.changes import Changes, Watcher
from tfwire.events.live.index import LiveIndex
from tfwire.events.live.polling import polls
from tfwire.events.points import Points
from tfwire.events.reader import table_schema
from tfwire.events.runs import Logs, locate_logs
from tfwire.events.scalars import FIELDS, scalar_table
from tfwire.events.selection import Selection
from tfwire.events.steps import StepRange, Steps

if TYPE_CHECKING:
    from tfwire.events.points import Located
    from tfwire.files import StorageOptions
    from tfwire.names import Names

# Between two polls of a local folder.
_SECONDS = 1.0


class _Given:
    """The records of one file that have been given out. A fingerprint is a record's offset and checksum in one."""

    def __init__(self) -> None:
        self._parts: list[Index] = []
        self._highest = -1

    @property
    def first(self) -> int:
        return int(self._parts[0][0])

    def add(self, fingerprints: Index) -> Flags:
        """Note some fingerprints, which rise. Returns which of them are new."""
        new = np.ones(len(fingerprints), bool)
        if fingerprints[0] <= self._highest or len(self._parts) > 256:
            self._parts = [known := np.concatenate(self._parts)]
            new = ~np.isin(fingerprints, known[(known >= fingerprints[0]) & (known <= fingerprints[-1])])
        self._parts.append(fingerprints[new])
        self._highest = max(self._highest, int(fingerprints[-1]))
        return new


class Follower:
    """Each call of `poll` gives the scalars that are new since the last."""

    def __init__(
        self,
        path: Logs,
        *,
        runs: Names = None,
        tags: Names = None,
        steps: Steps = None,
        strict: bool = False,
        with_file: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        self.schema = table_schema(FIELDS, with_file)
        self.watcher = Watcher(locate_logs(path, storage_options), runs, strict=strict)
        self._selection, self._with_file = Selection([Kind.SCALARS], tags, steps), with_file
        # By the file's name.
        self._given: dict[str, _Given] = {}
        # The names of files that are gone, by their first fingerprint. A file that moved is known again by that.
        self._gone: dict[int, list[str]] = defaultdict(list)

    def poll(self) -> pa.Table:
        tables = [pa.Table.from_batches([], self.schema)]
        self.watcher.read(lambda changes: self._read(changes, tables))
        self.watcher.warn()
        return pa.concat_tables(tables).unify_dictionaries()

    def _read(self, changes: Changes, tables: list[pa.Table]) -> None:
        for name in changes.gone:
            if name in self._given:
                self._gone[self._given[name].first].append(name)
        parts = []
        try:
            for batch in self.watcher.scan(self._selection, changes):
                located = batch.select(self._selection.steps(batch.points.step)).located()
                parts.append(located.points.select(self._new(located, changes)))
        finally:
            # The watcher counts these as read, also if a later chunk fails and the rest is tried again.
            if parts:
                tables.append(scalar_table(self._selection, [Points.join(parts)], changes.files * self._with_file))

    def _new(self, located: Located, changes: Changes) -> Flags:
        files, fingerprints = located.points.file, located.offset << 32 | located.checksum
        new = np.ones(len(files), bool)
        for start, stop in pairwise([*np.flatnonzero(np.diff(files, prepend=-1)).tolist(), len(files)]):
            given = self._given_of(changes.files[files[start]].name, int(fingerprints[start]))
            new[start:stop] = given.add(fingerprints[start:stop])
        return new

    def _given_of(self, name: str, first: int) -> _Given:
        earlier_names = self._gone.get(first, [])
        if name in earlier_names:
            earlier_names.remove(name)
        elif earlier_names and (moved := self._given.pop(earlier_names.pop(0), None)):
            self._given[name] = moved
        return self._given.setdefault(name, _Given())


def follow_scalars(
    path: Logs,
    *,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    strict: bool = False,
    with_file: bool = False,
    interval: float | None = None,
    idle_timeout: float | None = None,
    storage_options: StorageOptions = None,
) -> Iterator[pa.Table]:
    """Tables of new scalars as the logs grow, starting with all that is there. Each point comes exactly once.

    It looks every `interval` seconds, by default each second or as often as a remote store allows. It ends after
    `idle_timeout` seconds without a new point, or never. A path or filter that matches nothing yet is waited for.
    The other options are those of `read_scalars`.
    """
    follower = Follower(
        path, runs=runs, tags=tags, steps=steps, strict=strict, with_file=with_file, storage_options=storage_options
    )
    return filter(len, polls(follower.poll, follower.watcher.interval(interval, _SECONDS), idle_timeout))


def watch_scalars(
    path: Logs,
    *,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    strict: bool = False,
    interval: float | None = None,
    idle_timeout: float | None = None,
) -> Iterator[pa.Table]:
    """After each poll, all scalars that the logs hold now, with a file column. It is the same table until they change.

    The options are those of `follow_scalars`. The rows are ordered by tag, then as in `read_scalars`.
    """
    watcher, wanted = Watcher(locate_logs(path), runs, strict=strict), StepRange(steps)
    index, table = LiveIndex(watcher, [Kind.SCALARS], tags), pa.Table.from_batches([], table_schema(FIELDS, True))
    shown = index.snapshot.scalars

    def poll() -> bool:
        index.update()
        watcher.warn()
        return index.snapshot.scalars is not shown

    for changed in polls(poll, watcher.interval(interval, _SECONDS / 2), idle_timeout):
        if changed:
            shown, table = index.snapshot.scalars, index.snapshot.scalar_table(wanted)
        yield table
