"""Reading logs as they grow."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index
from tfwire.errors import AccessError
from tfwire.events.decode.batch import Batch
from tfwire.events.kinds import Kind
from tfwire.events.points import Located, Points
from tfwire.events.reader import table_schema
from tfwire.events.runs import EventFile, Logs, find_files, locate_logs
from tfwire.events.scalars import FIELDS, scalar_table
from tfwire.events.selection import Selection
from tfwire.events.steps import Steps
from tfwire.names import NameFilter, Names
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.wire.records import CHECKSUM

if TYPE_CHECKING:
    from tfwire.files import StorageOptions


class _Progress:
    """How far one file has been read."""

    def __init__(self) -> None:
        self.state: object = None
        self.offset = 0
        # The checksum of the record that ends at the offset. If the file no longer has it there, it is another file.
        self.anchor = b""
        # The position and checksum of each record that gave rows, which tell the old ones in a replaced file.
        self.delivered: list[Index] = []
        # Records that start before this may have been delivered.
        self.horizon = 0

    def start(self, file: EventFile) -> int:
        if self.offset and file.size >= self.offset:
            with file.location.open() as reader:
                if reader.read(self.offset - CHECKSUM.size, CHECKSUM.size) == self.anchor:
                    return self.offset
        return 0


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
        self._roots, self._runs = [root.absolute() for root in locate_logs(path, storage_options)], NameFilter(runs)
        self._selection = Selection([Kind.SCALARS], tags, steps)
        self._strict, self._with_file = strict, with_file
        self._progress: dict[str, _Progress] = {}

    def _changed(self) -> list[EventFile]:
        return [
            file
            for file in find_files(self._roots, waiting=True)
            if self._runs(file.run)
            and ((known := self._progress.get(file.location.path)) is None or known.state != (file.size, file.version))
        ]

    def poll(self) -> pa.Table:
        files = self._changed()
        while True:
            try:
                return self._read(files)
            except AccessError:
                # A file that changed under the read is no failure. Nothing was noted, so it can be read again.
                tried, files = files, self._changed()
                if files == tried:
                    raise

    def _read(self, files: list[EventFile]) -> pa.Table:
        progress = [self._progress.setdefault(file.location.path, _Progress()) for file in files]
        starts = [known.start(file) for known, file in zip(progress, files, strict=True)]
        reader = ChunkReader(files, DamageLog(self._strict), starts, growing=True)
        batches, anchors = [], dict[int, bytes]()
        delivered: list[tuple[_Progress, Index]] = []
        for batch in self._selection.scan_batches(reader):
            anchors.update(_anchors(batch))
            located = batch.select(self._selection.steps(batch.points.step)).located()
            batches.append(_undelivered(located, progress, delivered))
        for known, prints in delivered:
            known.delivered.append(prints)
            if len(known.delivered) > 256:
                known.delivered = [np.concatenate(known.delivered)]
        for number, (known, file, offset) in enumerate(zip(progress, files, reader.reached, strict=True)):
            known.state, known.anchor = (file.size, file.version), anchors.get(number, known.anchor)
            known.offset, known.horizon = offset, max(offset, known.horizon)
        reader.damage.warn()
        if not files:
            return pa.Table.from_batches([], self.schema)
        return scalar_table(self._selection, [Points.join(batches)], files if self._with_file else [])


def _anchors(batch: Batch) -> Iterator[tuple[int, bytes]]:
    chunk = batch.chunk
    for number, count, end in zip(chunk.pieces.file.tolist(), chunk.counts, chunk.counts.cumsum(), strict=True):
        if count:
            yield number, CHECKSUM.pack(batch.parsed.records.checksums[end - 1])


def _undelivered(located: Located, progress: list[_Progress], delivered: list[tuple[_Progress, Index]]) -> Points:
    positions = located.offset
    prints, fresh = positions << 32 ^ located.checksum, np.ones(len(positions), bool)
    bounds = np.searchsorted(located.points.file, np.arange(len(progress) + 1)).tolist()
    for known, start, stop in zip(progress, bounds, bounds[1:], strict=False):
        if start < stop:
            if positions[start] < known.horizon and known.delivered:
                old = np.concatenate(known.delivered)
                fresh[start:stop] = ~np.isin(
                    prints[start:stop], old[(old >= prints[start:stop].min()) & (old <= prints[start:stop].max())]
                )
            delivered.append((known, prints[start:stop][fresh[start:stop]]))
    return located.points.select(fresh)


def follow_scalars(
    path: Logs,
    *,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    strict: bool = False,
    with_file: bool = False,
    interval: float = 1.0,
    idle_timeout: float | None = None,
    storage_options: StorageOptions = None,
) -> Iterator[pa.Table]:
    """Tables of new scalars as the logs grow, starting with all that is there. Each point comes exactly once.

    It looks every `interval` seconds, and ends after `idle_timeout` seconds without a new point, or never.
    A path or filter that matches nothing yet is waited for. The other options are those of `read_scalars`.
    """
    follower = Follower(
        path, runs=runs, tags=tags, steps=steps, strict=strict, with_file=with_file, storage_options=storage_options
    )
    return follow(follower, interval, idle_timeout)


def follow(follower: Follower, interval: float, idle_timeout: float | None) -> Iterator[pa.Table]:
    active = time.monotonic()
    while True:
        if len(table := follower.poll()):
            yield table
            active = time.monotonic()
        elif idle_timeout is not None and time.monotonic() - active >= idle_timeout:
            return
        time.sleep(interval if idle_timeout is None else min(interval, idle_timeout))
