"""What must be remembered from chunk to chunk: the tags seen, and the first metadata of each series."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.events.decode.values import METADATA, UNKNOWN, Values, kind_by_layout
from tfwire.events.kinds import Kind


def series_of(run: NDArray[Any], tag: NDArray[Any]) -> Index:
    """One number for each pair of run and tag."""
    series: Index = run.astype(np.int64) << 32 | tag
    return series


class Tags:
    """Numbers the tags of all chunks."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._encoded = arrow.binary([])

    def number(self, encoded: pa.Array) -> NDArray[np.int32]:
        numbers = arrow.places_in(encoded, self._encoded)
        if len(places := np.flatnonzero(numbers == len(self.names))):
            # Tables list their tags in order, and need no renumbering if the first chunk had them all.
            places = places[arrow.sort_order(arrow.take(encoded, places))]
            new = arrow.take(encoded, places)
            numbers[places] = np.arange(len(self.names), len(self.names) + len(new))
            self.names += [name.decode(errors="backslashreplace") for name in new.to_pylist()]
            self._encoded = pa.concat_arrays([self._encoded, new])
        return numbers


class FirstMetadata:
    """Some writers describe a tag only once in a run, so a value without metadata takes the first that its tag had."""

    def __init__(self) -> None:
        # Sorted, with an entry at the end that no search can pass.
        self._series = np.array([2**63 - 1])
        self._kinds = np.array([Kind.TENSORS], np.int8)
        # The serialised messages by series, kept for readers that see the values' source.
        self._messages: dict[int, bytes] = {}
        # Where the latest chunk described a series for the first time.
        self._described_at: dict[int, int] = {}

    def inherited(self, series: int, row: int) -> bytes:
        """The serialised metadata that a value of the latest chunk takes if it has none itself."""
        return b"" if row < self._described_at.get(series, 0) else self._messages.get(series, b"")

    def _place(self, series: Index) -> tuple[Index, NDArray[np.bool_]]:
        places = np.searchsorted(self._series, series)
        return places, self._series[places] == series

    def _learn(self, series: Index, values: Values) -> tuple[Index, Index]:
        """Note the series that this chunk describes for the first time. Returns them, and where it does so."""
        assert values.declared is not None
        describes = values.declared != UNKNOWN
        describes[values.ignored] = False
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
        self._kinds = np.insert(self._kinds, places, values.declared[first])
        if values.source:
            self._described_at = dict(zip(new.tolist(), first.tolist(), strict=True))
            rows, pieces = values.source.values.every(METADATA)
            chosen = np.isin(rows, first)
            for key, piece in zip(series[rows[chosen]].tolist(), pieces[chosen], strict=True):
                self._messages[key] = self._messages.get(key, b"") + piece
        return new, first

    def resolve(self, run: NDArray[np.int32], tag: NDArray[np.int32], values: Values) -> NDArray[np.int8]:
        """The kind of every value in the next chunk."""
        self._described_at = {}
        if values.declared is None and values.fits is None:
            return values.kind
        series = series_of(run, tag)
        new, first = (series[:0], series[:0]) if values.declared is None else self._learn(series, values)
        pending = np.flatnonzero(values.kind == UNKNOWN)
        if values.fits is None or not len(pending):
            return values.kind
        distinct = arrow.encode(arrow.from_numpy(series[pending]))
        keys, codes = arrow.to_numpy(distinct.dictionary), arrow.to_numpy(distinct.indices)
        places, known = self._place(keys)
        inherited = np.where(known, self._kinds[places], np.int8(Kind.TENSORS)).take(codes)
        if len(new):
            # Metadata does not reach back, or the result would depend on where chunks end.
            since = np.zeros(len(self._series), np.int64)
            since[self._place(new)[0]] = first
            inherited[pending < since[places].take(codes)] = Kind.TENSORS
        kind = values.kind.copy()
        kind[pending] = kind_by_layout(inherited, values.fits[pending])
        return kind
