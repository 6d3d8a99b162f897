"""Arrow columns as the NumPy arrays of a batch."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.datasets.fit import flat, offsets
from tfwire.datasets.types import is_list, kind_of, shape_of
from tfwire.errors import UsageError

type Ragged = Literal["padded", "offsets"]
type Batch = dict[str, NDArray[Any]]


class Layout(NamedTuple):
    ragged: Ragged = "padded"
    # What stands for padding and for absent values: one number, or a value for each of some features.
    fill: Any = 0

    def filler(self, field: pa.Field) -> Any:
        element = shape_of(field.type)[1]
        if isinstance(self.fill, Mapping) and field.name in self.fill:
            return self.fill[field.name]
        if kind_of(element) == "bytes":
            return "" if element in (pa.string(), pa.large_string()) else b""
        return 0 if isinstance(self.fill, Mapping) else self.fill

    def check(self, schema: pa.Schema) -> None:
        if self.ragged not in ("padded", "offsets"):
            raise UsageError(f"ragged must be 'padded' or 'offsets', not {self.ragged!r}")
        for name in self.fill if isinstance(self.fill, Mapping) else ():
            if name not in schema.names:
                raise UsageError(f"fill names {name!r}, which is not a column")
        for field in schema:
            for key in _extra_keys(field, self.ragged):
                if key in schema.names:
                    raise UsageError(f"a batch needs the key {key!r} for {field.name!r}; leave one out with columns=")


def _levels(field: pa.Field) -> int:
    """How many levels of lists are ragged, or lie above one that is."""
    shape = shape_of(field.type)[0]
    return max((level + 1 for level, size in enumerate(shape) if size is None), default=0)


def _extra_keys(field: pa.Field, ragged: Ragged) -> list[str]:
    word = "lengths" if ragged == "padded" else "offsets"
    keys = [f"{field.name}.{word}{f'_{level}' if level else ''}" for level in range(_levels(field))]
    return keys + [f"{field.name}.present"] * field.nullable


def _filled(shape: tuple[int, ...], filler: Any, dtype: Any, name: str) -> NDArray[Any]:
    try:
        return np.full(shape, np.array(filler, dtype), dtype)
    except OverflowError, ValueError:
        raise UsageError(
            f"{name!r} is {dtype}, which cannot hold {filler!r}; give fill= a value for each feature"
        ) from None


def _fixed_values(lists: pa.Array) -> pa.Array:
    size = lists.type.list_size
    return lists.values[lists.offset * size : (lists.offset + len(lists)) * size]


class Arrays:
    """One column in NumPy: its values, and the offsets of each ragged level. It is cut into batches."""

    def __init__(self, column: pa.Array, field: pa.Field, layout: Layout) -> None:
        self._name, self._keys = field.name, _extra_keys(field, layout.ragged)
        self._padded, self._filler = layout.ragged == "padded", layout.filler(field)
        self._present = arrow.is_valid(column).copy() if field.nullable else None
        self._offsets: list[Index] = []
        for _ in range(_levels(field)):
            if isinstance(column.type, pa.FixedSizeListType):
                self._offsets.append(np.arange(len(column) + 1) * column.type.list_size)
                column = _fixed_values(column)
            else:
                self._offsets.append(offsets(column).astype(np.int64))
                column = flat(column)
        shape: tuple[Any, ...] = (len(column), *shape_of(column.type)[0])
        while is_list(column.type):
            column = _fixed_values(column)
        numeric = kind_of(column.type) in ("int64", "float")
        values = arrow.to_numpy(column) if numeric else column.to_numpy(zero_copy_only=False)
        if column.null_count:
            values = np.where(arrow.is_valid(column), values, _filled((), self._filler, values.dtype, field.name))
        # PyTorch warns of an array that is read-only.
        self._values = np.require(values, requirements="W").reshape(shape)

    def add_to(self, batch: Batch, start: int, stop: int) -> None:
        """Put a range of rows into a batch."""
        present = [] if self._present is None else [self._present[start:stop]]
        levels = []
        for bounds in self._offsets:
            levels.append(bounds[start : stop + 1] - bounds[start])
            start, stop = bounds[start], bounds[stop]
        values = self._values[start:stop]
        if self._padded and levels:
            values, levels = self._pad(values, [np.diff(bounds) for bounds in levels])
        batch[self._name] = values
        if self._keys:
            batch.update(zip(self._keys, levels + present, strict=True))

    def _pad(self, values: NDArray[Any], levels: list[Index]) -> tuple[NDArray[Any], list[Index]]:
        # `used` marks the places of the padded array that hold something, and gains an axis with each level.
        used, padded_levels = np.ones(len(levels[0]), bool), []
        for lengths in levels:
            padded_levels.append(padded := np.zeros(used.shape, np.int64))
            padded[used] = lengths
            used = np.arange(lengths.max(initial=0)) < padded[..., None]
        result = _filled((*used.shape, *values.shape[1:]), self._filler, values.dtype, self._name)
        result[used] = values
        return result, padded_levels


class Rows:
    """Decoded records, ready to be cut into batches."""

    def __init__(self, rows: pa.RecordBatch, layout: Layout) -> None:
        self._columns = [Arrays(column, field, layout) for column, field in zip(rows.columns, rows.schema, strict=True)]

    def batch(self, start: int, stop: int) -> Batch:
        batch: Batch = {}
        for column in self._columns:
            column.add_to(batch, start, stop)
        return batch
