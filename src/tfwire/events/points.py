"""Logged values as columns of numbers, which every table and picture is made from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import pair, places_within, run_starts
from tfwire.errors import AccessError
from tfwire.records.places import Places, RecordFile

# Row numbers, a mask or a slice.
type Chosen = NDArray[Any] | slice


def series_of(run: NDArray[Any], tag: NDArray[Any]) -> Index:
    """One number for each pair of run and tag."""
    series: Index = run.astype(np.int64) << 32 | tag
    return series


class Points(NamedTuple):
    """A row for each logged value, in the order written."""

    # The `Selection` that scanned the values has the names of runs and tags, and the facts about sessions.
    run: NDArray[np.int32]
    tag: NDArray[np.int32]
    session: NDArray[np.int32]
    # The position in the list of files that was scanned.
    file: NDArray[np.int32]
    step: Index
    wall_time: NDArray[np.float64]
    # This means nothing where the kind is not scalars.
    scalar: NDArray[np.float64]
    kind: NDArray[np.int8]

    @classmethod
    def empty(cls) -> Points:
        return cls._make(np.empty(0, type_) for type_ in ("i4", "i4", "i4", "i4", "i8", "f8", "f8", "i1"))

    @classmethod
    def join(cls, parts: Sequence[Points]) -> Points:
        return parts[0] if len(parts) == 1 else cls._make(map(np.concatenate, zip(cls.empty(), *parts, strict=True)))

    @property
    def series(self) -> Index:
        return series_of(self.run, self.tag)

    @property
    def series_by_kind(self) -> Index:
        """As `series`, with the kinds of one tag told apart. These numbers hold only within these points."""
        return pair(pair(self.run, self.tag), self.kind)

    def file_counts(self) -> tuple[NDArray[np.int32], Index]:
        """The files that these points come from, and how many each has."""
        starts = run_starts(self.file)
        return self.file[starts], np.diff(starts, append=len(self.file))

    def select(self, chosen: Chosen) -> Points:
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
            if chosen.all():
                return self
            chosen = np.flatnonzero(chosen)
        return Points._make(column[chosen] for column in self)


class Located(NamedTuple):
    """Points with the places of their records, from which `Selection.fetch` reads the values again."""

    points: Points
    # Of each value's record.
    offset: Index
    size: Index
    checksum: NDArray[np.uint32]
    # How many values come before this one in its record.
    within: Index

    @classmethod
    def empty(cls) -> Located:
        return cls._make([Points.empty(), *(np.empty(0, type_) for type_ in ("i8", "i8", "u4", "i8"))])

    @classmethod
    def join(cls, parts: Sequence[Located]) -> Located:
        points, *columns = zip(cls.empty(), *parts, strict=True)
        return cls._make([Points.join(points), *map(np.concatenate, columns)])

    @property
    def places(self) -> Places:
        return Places(self.points.file.astype(np.int64), self.offset, self.size)

    def select(self, chosen: Chosen) -> Located:
        return Located._make([self.points.select(chosen), *(column[chosen] for column in self[1:])])


class Verdicts:
    """What a first scan decided about each point, for a second scan of the same files.

    The points are counted file by file, so that a file which vanishes in between does not misalign the others.
    """

    def __init__(self, files: Sequence[RecordFile], parts: Iterable[tuple[Points, Flags]]) -> None:
        counts, flags = np.zeros(len(files), np.int64), [np.ones(0, bool)]
        for points, decided in parts:
            numbers, sizes = points.file_counts()
            counts[numbers] += sizes
            flags.append(decided)
        bounds = arrow.offsets_of(counts)
        self._files, self._flags, self._next, self._ends = files, np.concatenate(flags), bounds[:-1].copy(), bounds[1:]

    def of(self, points: Points) -> Flags:
        """The verdicts on the second scan's next points."""
        files, counts = points.file_counts()
        rows = self._next[files].repeat(counts) + places_within(counts)
        self._next[files] += counts
        if len(changed := files[self._next[files] > self._ends[files]]):
            raise AccessError(f"{self._files[changed[0]].location}: changed while it was being read, so try again")
        return self._flags.take(rows)


def whole_runs(parts: Iterable[Points]) -> Iterator[list[Points]]:
    """Regroup the points of consecutive chunks so that no run is in two groups."""
    held: list[Points] = []
    for points in parts:
        if not len(points.run):
            continue
        if held and points.run[-1] != held[-1].run[-1]:
            cut = int(np.searchsorted(points.run, points.run[-1]))
            yield [*held, points.select(slice(cut))]
            held, points = [], points.select(slice(cut, None))
        held.append(points)
    if held:
        yield held
