"""One read of some logs, with the options that every public reader takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, TypedDict

import pyarrow as pa

from tfwire.arrays import Flags
from tfwire.arrays.streams import Stream
from tfwire.events.decode.batch import Batch
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, Verdicts, whole_runs
from tfwire.events.restarts import latest_points
from tfwire.events.runs import EventFile, Logs, list_logs
from tfwire.events.selection import Selection
from tfwire.events.steps import Steps
from tfwire.files import StorageOptions
from tfwire.names import Names
from tfwire.options import refuse_unknown
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog

if TYPE_CHECKING:
    from concurrent.futures import Executor

NAME = pa.dictionary(pa.int32(), pa.string())


def table_schema(fields: Iterable[tuple[str, pa.DataType]], with_file: bool) -> pa.Schema:
    keys = [("run", NAME), ("tag", NAME), ("step", pa.int64()), ("wall_time", pa.float64())]
    return pa.schema([*keys, *fields, *([("file", NAME)] if with_file else [])])


class Options(TypedDict, total=False):
    """The keyword arguments that every reader takes; `read_scalars` describes them."""

    runs: Names
    tags: Names
    steps: Steps
    latest: bool
    strict: bool
    with_file: bool
    executor: Executor | None
    storage_options: StorageOptions


def takes_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For a function with `**options`: an unknown keyword is then reported under that function's own name."""
    known = {*inspect.signature(function).parameters, *Options.__annotations__} - {"options"}

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        refuse_unknown(function.__name__, keywords, known)
        return function(*arguments, **keywords)

    return checked


class LogReader(Selection):
    """One read of some logs as they are now. Call `finish` after it."""

    def __init__(
        self,
        path: Logs,
        kinds: Collection[Kind],
        *,
        runs: Names = None,
        tags: Names = None,
        steps: Steps = None,
        latest: bool = False,
        strict: bool = False,
        with_file: bool = False,
        executor: Executor | None = None,
        storage_options: StorageOptions = None,
        helpers: Executor | None = None,
    ) -> None:
        super().__init__(kinds, tags, steps)
        listing = list_logs(path, runs, storage_options)
        self.where, self.event_files = listing.where, listing.files
        self.latest, self.with_file, self.executor = latest, with_file, executor
        self.damage = DamageLog(strict, listing.unreadable)
        self.chunks = ChunkReader(listing.files, self.damage, helpers=helpers)
        # With `latest`: how many of the points so far a restart had replaced.
        self.superseded = 0

    @property
    def named_files(self) -> list[EventFile]:
        """What `key_columns` needs for the file column, if that was asked for."""
        return self.event_files if self.with_file else []

    def schema(self, fields: Iterable[tuple[str, pa.DataType]]) -> pa.Schema:
        return table_schema(fields, self.with_file)

    def finish(self) -> None:
        """Raise if no file could be read or a tag filter matched nothing, and warn of damage."""
        self.chunks.require_readable()
        self.require_tags(self.seen_tags, self.where)
        self.damage.warn()

    def stream(
        self, fields: Iterable[tuple[str, pa.DataType]], batches: Iterable[pa.RecordBatch]
    ) -> pa.RecordBatchReader:
        def finishing() -> Generator[pa.RecordBatch]:
            yield from batches
            self.finish()

        return Stream(self.schema(fields), finishing())

    def points(self) -> Iterator[Points]:
        """The chosen points. With `latest`, it holds one run at a time."""
        parts = self.scan_points(self.chunks, self.executor)
        if self.latest:
            parts = (points.select(keep) for points, keep in self._with_latest(self, parts))
        return map(self.in_steps, parts)

    def batches(self) -> Iterator[Batch]:
        """The chosen points with their messages. There is one batch for each chunk, even if it has no point."""
        latest = self._latest_of_all() if self.latest else None
        for batch in self.scan_batches(self.chunks, self.executor):
            if latest:
                batch = batch.select(latest.of(batch.points))
            yield batch if self.steps.everything else batch.select(self.steps(batch.points.step))

    def _latest_of_all(self) -> Verdicts:
        """This takes a scan of its own, since holding back the batches of a run would hold its files in memory."""
        selection = Selection(self.kinds, None if self.tag_filter.everything else self.tag_filter.patterns)
        parts = selection.scan_points(ChunkReader(self.event_files, DamageLog(self.damage.strict)), self.executor)
        return Verdicts(self.event_files, self._with_latest(selection, parts))

    def _with_latest(self, selection: Selection, parts: Iterable[Points]) -> Iterator[tuple[Points, Flags]]:
        for points in map(Points.join, whole_runs(parts)):
            keep, replaced = latest_points(points, selection.sessions)
            self.superseded += replaced
            yield points, keep
