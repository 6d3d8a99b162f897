"""From chunks of records to points: numbering runs and tags, settling each value's kind, and the filters."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import changes, run_starts
from tfwire.errors import DamagedFileError
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.metadata import FirstMetadata, Inherited
from tfwire.events.decode.values import NOT_AN_EVENT, Values, decode_values, parse_records
from tfwire.events.kinds import Kind
from tfwire.events.points import Located, Points
from tfwire.events.sessions import Sessions
from tfwire.events.steps import StepRange, Steps
from tfwire.names import NameFilter, Names
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.records.places import Chunk, RecordFile, fetch_records

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import EventFile

# About how many bytes of records `fetch` holds at a time.
_FETCH_BYTES = 8 << 20


class Tags:
    """Numbers the tags of all chunks."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._encoded = arrow.binary([])

    def number(self, encoded: pa.Array) -> NDArray[np.int32]:
        numbers = arrow.places_in(encoded, self._encoded)
        if len(places := np.flatnonzero(numbers == len(self.names))):
            # Tables list their tags in order, so they need no renumbering if the first chunk had every tag.
            places = places[arrow.sort_order(arrow.take(encoded, places))]
            new = arrow.take(encoded, places)
            numbers[places] = np.arange(len(self.names), len(self.names) + len(new))
            self.names += [name.decode(errors="backslashreplace") for name in new.to_pylist()]
            self._encoded = pa.concat_arrays([self._encoded, new])
        return numbers


class Selection:
    """What is learned about a log directory while it is scanned. It lasts from one scan to the next."""

    def __init__(self, kinds: Collection[Kind], tags: Names = None, steps: Steps = None) -> None:
        self.kinds, self.tag_filter, self.steps = kinds, NameFilter(tags), StepRange(steps)
        self.runs: dict[str, int] = {}
        self.tags, self.metadata, self.sessions = Tags(), FirstMetadata(), Sessions()
        self._wanted_kind = np.array([kind in kinds for kind in Kind])
        self._wanted_tag = np.zeros(0, bool)
        self._seen_tag = np.zeros(0, bool)

    def scan_points(self, reader: ChunkReader[EventFile], executor: Executor | None = None) -> Generator[Points]:
        """The points of the chosen kinds and tags, whatever their step, a chunk at a time."""
        runs = self._open(reader)
        with closing(reader.read(decode_values, executor)) as chunks:
            for chunk in chunks:
                points, wanted, _ = self._points(reader, runs, chunk, chunk.content)
                yield points.select(wanted)

    def scan_batches(self, reader: ChunkReader[EventFile], executor: Executor | None = None) -> Generator[Batch]:
        """The same points with their messages. There is one batch for each chunk, even if it has no point."""
        runs = self._open(reader)
        with closing(reader.read(parse_records, executor)) as chunks:
            for chunk in chunks:
                points, wanted, described = self._points(reader, runs, chunk, chunk.content.columns)
                inherited = self.metadata.remember(points, described, chunk.content.values)
                yield Batch(points, np.arange(len(wanted)), chunk, self.tags.names, inherited, reader.damage).select(
                    wanted
                )

    def _open(self, reader: ChunkReader[EventFile]) -> NDArray[np.int32]:
        """The run of each file. A file that is read from its start is taken for a new one."""
        runs = np.array([self.runs.setdefault(file.run, len(self.runs)) for file in reader.files], np.int32)
        names = [file.name for file in reader.files]
        self.sessions.forget(name for name, start in zip(names, reader.reached, strict=True) if not start)
        self.sessions.open(names, runs)
        return runs

    def _points(
        self, reader: ChunkReader[EventFile], runs: NDArray[np.int32], chunk: Chunk[Any], values: Values
    ) -> tuple[Points, Flags, Index]:
        """Every value of a chunk, which of them are wanted, and the rows that first describe their series."""
        reader.found_values(len(values.tag), chunk)
        if values.malformed:
            reader.damage.extend(chunk.invalid(values.malformed, NOT_AN_EVENT))
        files, counts = chunk.pieces.file, np.diff(np.searchsorted(values.record, arrow.offsets_of(chunk.counts)))
        names = [file.name for file in reader.files[files[0] : files[-1] + 1]]
        sessions = self.sessions.assign(
            names, chunk.counts, values.record, values.purges, values.step, values.wall_time
        )
        run, tag = runs[files].repeat(counts), self.tags.number(values.tag_names).take(values.tag)
        # Where each run is one file and one session, the three have the same numbers and can share their memory.
        session, file = (
            run if np.array_equal(numbers, runs[files]) else _spread(numbers, sizes)
            for numbers, sizes in (sessions, (files.astype(np.int32), counts))
        )
        kind, described = self.metadata.resolve(run, tag, values)
        points = Points(run, tag, session, file, values.step, values.wall_time, values.scalar, kind)
        return points, self._wanted(points, values.ignored), described

    def _wanted(self, points: Points, ignored: Index) -> Flags:
        wanted: Flags = (
            points.kind == next(iter(self.kinds)) if len(self.kinds) == 1 else self._wanted_kind.take(points.kind)
        )
        wanted[ignored] = False
        if not self.tag_filter.everything:
            if new := self.tags.names[len(self._wanted_tag) :]:
                self._wanted_tag = np.append(self._wanted_tag, list(map(self.tag_filter, new)))
                self._seen_tag = np.append(self._seen_tag, np.zeros(len(new), bool))
            self._seen_tag[points.tag[wanted]] = True
            wanted &= self._wanted_tag.take(points.tag)
        return wanted

    def fetch(self, files: Sequence[RecordFile], located: Located, damage: DamageLog) -> Iterator[Batch]:
        """Read values again from their places, in the order given. `files` has what `points.file` numbers.

        Each batch has one kind. A record that is not the one that was located raises `DamagedFileError`.
        """
        kinds, filled = located.points.kind, located.size.cumsum() // _FETCH_BYTES
        for start, stop in pairwise([*run_starts(kinds, filled).tolist(), len(kinds)]):
            yield self._fetch(files, located.select(slice(start, stop)), damage)

    def _fetch(self, files: Sequence[RecordFile], located: Located, damage: DamageLog) -> Batch:
        (file, offset, _), within = located.places, located.within
        # Values that follow each other in one record share one read of it.
        begins = changes(file, offset)
        begins[1:] |= within[1:] <= within[:-1]
        read = fetch_records(files, located.places.select(begins))
        if len(changed := file[begins][read.content.checksums != located.checksum[begins]]):
            raise DamagedFileError(f"{files[changed[0]].location}: has been replaced since it was read")
        chunk = Chunk(read.pieces, read.locations, read.counts, parse_records(read.content))
        rows = np.searchsorted(chunk.content.columns.record, begins.cumsum() - 1) + within
        return Batch(located.points, rows, chunk, self.tags.names, Inherited(self.metadata.messages, {}), damage)

    def in_steps(self, points: Points) -> Points:
        return points if self.steps.everything else points.select(self.steps(points.step))

    @property
    def seen_tags(self) -> list[str]:
        """With a tag filter: the tags that it has been offered."""
        return [self.tags.names[number] for number in np.flatnonzero(self._seen_tag)]

    def require_tags(self, seen: Iterable[str], where: str) -> None:
        kind = f"tag among the {next(iter(self.kinds))}" if len(self.kinds) == 1 else "tag"
        self.tag_filter.require_matches(kind, seen, where)

    def key_columns(self, parts: Sequence[Points], files: Sequence[EventFile] = ()) -> Iterator[dict[str, pa.Array]]:
        """For each part, the columns that every table has, and a file column if the scanned `files` are given.

        All parts share sorted dictionaries of the names that are in use.
        """
        coded = {
            "run": _dictionaries([points.run for points in parts], list(self.runs)),
            "tag": _dictionaries([points.tag for points in parts], self.tags.names),
        }
        if files:
            coded["file"] = _dictionaries([points.file for points in parts], [file.name for file in files])
        for points in parts:
            columns = {name: next(arrays) for name, arrays in coded.items()}
            yield {**columns, "step": arrow.from_numpy(points.step), "wall_time": arrow.from_numpy(points.wall_time)}


def _spread(numbers: NDArray[np.int32], counts: Index) -> NDArray[np.int32]:
    """As `numbers.repeat(counts)`, but read-only and free of cost where there is one number."""
    return np.broadcast_to(numbers, counts[0]) if len(numbers) == 1 else numbers.repeat(counts)


def _dictionaries(columns: list[NDArray[np.int32]], names: list[str]) -> Iterator[pa.DictionaryArray]:
    in_use = np.zeros(len(names), bool)
    for numbers in columns:
        if in_use.all():
            break
        # The rows of a run are consecutive, and the first chunk mostly has every tag.
        in_use[numbers[changes(numbers)]] = True
    used = np.flatnonzero(in_use)
    texts = arrow.strings([names[number] for number in used.tolist()])
    order = arrow.sort_order(texts)
    texts, codes = arrow.take(texts, order), np.zeros(len(names), np.int32)
    codes[used[order]] = np.arange(len(used))
    unchanged = np.array_equal(codes[used], used)
    for numbers in columns:
        yield arrow.dictionary(numbers if unchanged else codes.take(numbers), texts)
