"""The one scan behind every table: files to chunks, chunks to rows of values, then the filters."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.events.decode.values import Source, Values, decode_values
from tfwire.events.kinds import Kind
from tfwire.events.restarts import survivors
from tfwire.events.runs import EventFile, Logs, list_logs
from tfwire.events.series import FirstMetadata, Tags, series_of
from tfwire.events.steps import StepRange, Steps
from tfwire.files import StorageOptions
from tfwire.names import NameFilter, Names
from tfwire.records.chunks import Chunk, ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.wire.spans import Spans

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


class Rows(NamedTuple):
    """Values in the order written. Runs, files and tags are numbers that the reader has names for."""

    run: NDArray[np.int32]
    tag: NDArray[np.int32]
    step: Index
    wall_time: NDArray[np.float64]
    scalar: NDArray[np.float64]
    kind: NDArray[np.int8]
    # Only with `with_file`.
    file: NDArray[np.int32] | None
    # Only with `with_source`: each value's row in its chunk, and that chunk.
    origin: Index | None
    chunk: Chunk[Values] | None

    def select(self, chosen: NDArray[Any] | slice) -> Rows:
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
            if chosen.all():
                return self
            chosen = np.flatnonzero(chosen)
        return Rows._make(column[chosen] if isinstance(column, np.ndarray) else column for column in self)

    @classmethod
    def empty(cls) -> Rows:
        types = (np.int32, np.int32, np.int64, np.float64, np.float64, np.int8)
        return cls._make([*(np.empty(0, type_) for type_ in types), None, None, None])

    @property
    def series(self) -> Index:
        return series_of(self.run, self.tag)

    @property
    def source(self) -> Source:
        assert self.chunk and self.chunk.content.source
        return self.chunk.content.source

    @property
    def messages(self) -> Spans:
        """Each Summary.Value as it is stored."""
        assert self.origin is not None
        return self.source.values.messages[self.origin]


def joined(batches: Sequence[Rows]) -> Rows:
    """Batches without a source as one."""
    return Rows._make(None if parts[0] is None else np.concatenate(parts) for parts in zip(*batches, strict=True))


def whole_runs(batches: Iterable[Rows]) -> Iterator[list[Rows]]:
    """Regroup batches so that no run is in two groups."""
    held: list[Rows] = []
    for rows in batches:
        if not len(rows.run):
            continue
        if held and rows.run[-1] != held[-1].run[-1]:
            cut = int(np.searchsorted(rows.run, rows.run[-1]))
            yield [*held, rows.select(slice(cut))]
            held, rows = [], rows.select(slice(cut, None))
        held.append(rows)
    if held:
        yield held


def _with_survivors(batches: Iterable[Rows]) -> Iterator[tuple[Rows, NDArray[np.bool_]]]:
    for group in whole_runs(batches):
        series = np.concatenate([rows.series << 3 | rows.kind for rows in group])
        keep = survivors(series, np.concatenate([rows.step for rows in group]))
        for rows in group:
            # Every set of hyperparameters is logged at step 0 under one tag.
            yield rows, keep[: len(rows.run)] | (rows.kind == Kind.HPARAMS)
            keep = keep[len(rows.run) :]


class Selection:
    """Numbers for the names of a log directory, which last from one scan of it to the next."""

    def __init__(self, kinds: Collection[Kind], tags: Names = None, steps: Steps = None) -> None:
        self.kinds, self.tag_filter, self.steps = kinds, NameFilter(tags), StepRange(steps)
        self.runs: dict[str, int] = {}
        self.files: dict[str, int] = {}
        self.tags, self.metadata = Tags(), FirstMetadata()
        self._wanted_kind = np.array([kind in kinds for kind in Kind])
        self._wanted_tag = np.zeros(0, bool)
        self._seen_tag = np.zeros(0, bool)

    def scan(
        self, reader: ChunkReader, *, with_file: bool, with_source: bool, executor: Executor | None = None
    ) -> Iterator[Rows]:
        """The values of the chosen kinds and tags, a chunk at a time."""
        event_files = cast("list[EventFile]", reader.files)
        runs = np.array([self.runs.setdefault(file.run, len(self.runs)) for file in event_files], np.int32)
        named = event_files if with_file else ()
        files = np.array([self.files.setdefault(file.name, len(self.files)) for file in named], np.int32)
        for chunk in reader.read(partial(decode_values, with_source), executor):
            values = chunk.content
            reader.found_values(len(values.tag), chunk)
            if values.malformed:
                reader.damage.extend(chunk.unreadable(values.malformed))
            numbers = slice(chunk.task.first_file, chunk.task.first_file + len(values.counts))
            run, tag = runs[numbers].repeat(values.counts), self.tags.number(values.tag_names).take(values.tag)
            rows = Rows(
                run,
                tag,
                values.step,
                values.wall_time,
                values.scalar,
                self.metadata.resolve(run, tag, values),
                files[numbers].repeat(values.counts) if with_file else None,
                np.arange(len(run)) if with_source else None,
                chunk if with_source else None,
            )
            yield rows.select(self._wanted(rows, values.ignored))

    def _wanted(self, rows: Rows, ignored: Index) -> NDArray[np.bool_]:
        wanted: NDArray[np.bool_] = (
            rows.kind == next(iter(self.kinds)) if len(self.kinds) == 1 else self._wanted_kind.take(rows.kind)
        )
        wanted[ignored] = False
        if not self.tag_filter.everything:
            if new := self.tags.names[len(self._wanted_tag) :]:
                self._wanted_tag = np.append(self._wanted_tag, list(map(self.tag_filter, new)))
                self._seen_tag = np.append(self._seen_tag, np.zeros(len(new), bool))
            self._seen_tag[rows.tag[wanted]] = True
            wanted &= self._wanted_tag.take(rows.tag)
        return wanted

    def in_steps(self, rows: Rows) -> Rows:
        return rows if self.steps.everything else rows.select(self.steps(rows.step))

    @property
    def seen_tags(self) -> list[str]:
        """With a tag filter: the tags that it has been offered."""
        return [self.tags.names[number] for number in np.flatnonzero(self._seen_tag)]

    def require_tags(self, seen: Iterable[str], where: str) -> None:
        kind = f"tag among the {next(iter(self.kinds))}" if len(self.kinds) == 1 else "tag"
        self.tag_filter.require_matches(kind, seen, where)

    def key_columns(self, batches: Sequence[Rows]) -> Iterator[dict[str, pa.Array]]:
        """For each batch, the columns that every table has. They share sorted dictionaries of the names in use."""
        names = {"run": list(self.runs), "tag": self.tags.names, "file": list(self.files)}
        coded = {
            name: _dictionaries([getattr(rows, name) for rows in batches], texts)
            for name, texts in names.items()
            if batches and getattr(batches[0], name) is not None
        }
        for rows in batches:
            columns = {name: next(arrays) for name, arrays in coded.items()}
            yield {**columns, "step": arrow.from_numpy(rows.step), "wall_time": arrow.from_numpy(rows.wall_time)}


def _dictionaries(columns: list[NDArray[np.int32]], names: list[str]) -> Iterator[pa.DictionaryArray]:
    in_use = np.zeros(len(names), bool)
    for numbers in columns:
        in_use[arrow.distinct(numbers)] = True
    used = np.flatnonzero(in_use)
    texts = arrow.strings([names[number] for number in used.tolist()])
    order = arrow.sort_order(texts)
    texts, codes = arrow.take(texts, order), np.zeros(len(names), np.int32)
    codes[used[order]] = np.arange(len(used))
    unchanged = np.array_equal(codes[used], used)
    for numbers in columns:
        # In place, as a copy of every column would raise the peak.
        yield arrow.dictionary(numbers if unchanged else codes.take(numbers, out=numbers, mode="clip"), texts)


class LogReader(Selection):
    """One read of some logs as they are now."""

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
    ) -> None:
        super().__init__(kinds, tags, steps)
        listing = list_logs(path, runs, storage_options)
        self.where, self.event_files = listing.where, listing.files
        self.latest, self.with_file, self.executor, self.damage = latest, with_file, executor, DamageLog(strict)

    def schema(self, fields: Iterable[tuple[str, pa.DataType]]) -> pa.Schema:
        return table_schema(fields, self.with_file)

    def finish(self) -> None:
        """What can only be said once all has been read."""
        self.require_tags(self.seen_tags, self.where)
        self.damage.warn()

    def stream(
        self, fields: Iterable[tuple[str, pa.DataType]], batches: Iterable[pa.RecordBatch]
    ) -> pa.RecordBatchReader:
        def finishing() -> Iterator[pa.RecordBatch]:
            yield from batches
            self.finish()

        return pa.RecordBatchReader.from_batches(self.schema(fields), finishing())

    def all_rows(self, with_source: bool, helpers: Executor | None = None) -> Iterator[Rows]:
        """The values of the chosen kinds and tags, whatever their step."""
        reader = ChunkReader(self.event_files, self.damage, helpers=helpers)
        return self.scan(reader, with_file=self.with_file, with_source=with_source, executor=self.executor)

    def rows(self, with_source: bool = False) -> Iterator[Rows]:
        """The chosen values. With `with_source`, there is one batch for each chunk, even if it is empty."""
        batches = self.all_rows(with_source)
        if self.latest and with_source:
            batches = (rows.select(keep) for rows, keep in self.with_survivors(batches))
        elif self.latest:
            batches = (rows.select(keep) for rows, keep in _with_survivors(batches))
        yield from map(self.in_steps, batches)

    def with_survivors(self, batches: Iterator[Rows]) -> Iterator[tuple[Rows, NDArray[np.bool_]]]:
        """Apply the restart rule by a pass of its own, as holding back a run would hold its whole files in memory."""
        first_pass = Selection(self.kinds, None if self.tag_filter.everything else self.tag_filter.patterns)
        reader = ChunkReader(self.event_files, DamageLog(self.damage.strict))
        light = first_pass.scan(reader, with_file=False, with_source=False, executor=self.executor)
        keep = np.concatenate([np.ones(0, bool), *(keep for _, keep in _with_survivors(light))])
        for rows in batches:
            yield rows, keep[: len(rows.run)]
            keep = keep[len(rows.run) :]
