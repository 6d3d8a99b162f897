"""The first metadata of each series, which must be remembered from chunk to chunk."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.events.decode.keys import METADATA
from tfwire.events.decode.values import UNKNOWN, Values, kind_by_layout
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, series_of
from tfwire.wire.scan import Fields


class Inherited(NamedTuple):
    """The metadata that the values of one chunk take if they have none themselves."""

    messages: dict[int, bytes]
    # For the series that this chunk is the first to describe: the row that does so.
    described_at: dict[int, int]

    def message(self, series: int, row: int) -> bytes:
        return b"" if row < self.described_at.get(series, 0) else self.messages.get(series, b"")


class FirstMetadata:
    """Some writers describe a tag only once in a run, so a value without metadata takes the first that its tag had."""

    def __init__(self) -> None:
        # The described series, sorted, and their kinds. The last entry is a sentinel, which keeps searches in range.
        self._series = np.array([2**63 - 1])
        self._kinds = np.array([Kind.TENSORS], np.int8)
        # Each series' serialised SummaryMetadata. Only scans that `remember` fill this.
        self.messages: dict[int, bytes] = {}

    def remember(self, points: Points, described: Index, values: Fields) -> Inherited:
        """Keep the metadata of the rows that `resolve` found to be the first description of their series."""
        if not len(described):
            return Inherited(self.messages, {})
        series = series_of(points.run[described], points.tag[described]).tolist()
        series_at = dict(zip(described.tolist(), series, strict=True))
        # A message can be stored in several parts, which merge.
        rows, parts = values.every(METADATA)
        chosen = np.isin(rows, described)
        for row, part in zip(rows[chosen].tolist(), parts[chosen], strict=True):
            self.messages[series_at[row]] = self.messages.get(series_at[row], b"") + part
        return Inherited(self.messages, dict(zip(series, series_at, strict=True)))

    def _place(self, series: Index) -> tuple[Index, Flags]:
        places = np.searchsorted(self._series, series)
        return places, self._series[places] == series

    def _learn(self, series: Index, declared: NDArray[np.int8], ignored: Index) -> tuple[Index, Index]:
        """Note the series that this chunk describes for the first time. Returns them, and where it does so."""
        describes = declared != UNKNOWN
        describes[ignored] = False
        described = series if describes.all() else series[describes]
        new = np.sort(arrow.distinct(described))
        new = new[~self._place(new)[1]]
        if not len(new):
            return new, new
        first = np.full(len(new) + 1, len(series))
        found = arrow.places_in(arrow.from_numpy(described), arrow.from_numpy(new))
        np.minimum.at(first, found, np.flatnonzero(describes))
        first = first[:-1]
        places, _ = self._place(new)
        self._series = np.insert(self._series, places, new)
        self._kinds = np.insert(self._kinds, places, declared[first])
        return new, first

    def resolve(self, run: NDArray[np.int32], tag: NDArray[np.int32], values: Values) -> tuple[NDArray[np.int8], Index]:
        """The kind of every value in the next chunk, and the rows that describe a series for the first time."""
        if values.declared is None and values.fits is None:
            return values.kind, values.step[:0]
        series = series_of(run, tag)
        new, first = (
            (series[:0], series[:0])
            if values.declared is None
            else self._learn(series, values.declared, values.ignored)
        )
        pending = np.flatnonzero(values.kind == UNKNOWN)
        if values.fits is None or not len(pending):
            return values.kind, first
        distinct = arrow.encode(arrow.from_numpy(series[pending]))
        keys, codes = arrow.to_numpy(distinct.dictionary), arrow.to_numpy(distinct.indices)
        places, known = self._place(keys)
        inherited = np.where(known, self._kinds[places], np.int8(Kind.TENSORS)).take(codes)
        if len(new):
            # Metadata does not apply to earlier values, or the result would depend on where chunks end.
            since = np.zeros(len(self._series), np.int64)
            since[self._place(new)[0]] = first
            inherited[pending < since[places].take(codes)] = Kind.TENSORS
        kind = values.kind.copy()
        kind[pending] = kind_by_layout(inherited, values.fits[pending])
        return kind, first
