"""A table of scalars as plain arrays."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import compact, group_rows, name_codes
from tfwire.errors import TfwireError, UsageError
from tfwire.events.analysis.repeats import Repeats, Slots, cause_of_repeats, check_repeats
from tfwire.events.analysis.statistics import Floats
from tfwire.events.analysis.vocabulary import is_bookkeeping
from tfwire.events.restarts import surviving_rows


def _without_views(field: pa.Field) -> pa.Field:
    """Polars hands over string views, which Arrow cannot take rows from."""
    if pa.types.is_dictionary(field.type) and field.type.value_type == pa.string_view():
        return field.with_type(pa.dictionary(field.type.index_type, pa.string()))
    return field.with_type(pa.string()) if field.type == pa.string_view() else field


def as_table(rows: Any, caller: str) -> pa.Table:
    """An Arrow table from one, from a stream, or from a pandas or Polars frame."""
    if hasattr(rows, "iloc"):
        # The index of a filtered frame would otherwise become a column.
        rows = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    elif not hasattr(rows, "__arrow_c_stream__"):
        example = f"{caller}(read_scalars(path), ...)"
        raise UsageError(f"{caller} takes a table, as in {example}, not a {type(rows).__name__}")
    table = rows if isinstance(rows, pa.Table) else pa.table(rows)
    schema = pa.schema(map(_without_views, table.schema))
    return table if schema == table.schema else table.cast(schema)


def with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)


class ScalarColumns:
    """The columns of a table from `read_scalars` or `group_runs`. Names are numbered in their sorted order."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.is_grouped = "group" in table.column_names and "run" not in table.column_names
        self.owner_column = "group" if self.is_grouped else "run"
        self.owners, self.owner = name_codes(self.column(self.owner_column))
        self.tags, self.tag = name_codes(self.column("tag"))
        self.step: Index = arrow.to_numpy(self.column("step")).astype(np.int64, copy=False)

    def column(self, name: str) -> pa.ChunkedArray:
        if name not in self.table.column_names:
            raise UsageError(f"the table has no column {name!r}; pass one from read_scalars")
        return self.table[name]

    def floats(self, name: str) -> Floats:
        """A null is NaN, since pandas makes no difference between them."""
        column = self.column(name)
        values = arrow.to_numpy(column).astype(np.float64, copy=False)
        return np.where(arrow.is_valid(column), values, np.nan) if column.null_count else values

    @cached_property
    def value(self) -> Floats:
        return self.floats("value")

    @cached_property
    def series(self) -> Index:
        series: Index = self.owner.astype(np.int64) * len(self.tags) + self.tag
        return series

    @cached_property
    def wall_time(self) -> Floats:
        """Zeros, if the table has none."""
        return self.floats("wall_time") if "wall_time" in self.table.column_names else np.zeros(len(self.step))

    @cached_property
    def file(self) -> Index | None:
        return name_codes(self.table["file"])[1] if "file" in self.table.column_names else None

    def of_tag(self, number: int) -> ScalarColumns:
        return ScalarColumns(arrow.take(self.table, np.flatnonzero(self.tag == number)))

    def survivors(self) -> Flags:
        """Which rows no restart superseded."""
        return surviving_rows(self.owner, self.tag, self.step, self.wall_time, self.file)

    def lines(self, column: Floats) -> dict[str, dict[str, tuple[Index, Floats]]]:
        """By run, then by tag: the steps, and the column's values at them."""
        (order, sizes), owners, tags = group_rows(self.series), self.owners.to_pylist(), self.tags.to_pylist()
        bounds, steps, column = arrow.offsets_of(sizes), self.step.take(order), column.take(order)
        found: dict[str, dict[str, tuple[Index, Floats]]] = defaultdict(dict)
        for key, (start, stop) in zip(self.series[order[bounds[:-1]]].tolist(), pairwise(bounds.tolist()), strict=True):
            found[owners[key // len(tags)]][tags[key % len(tags)]] = steps[start:stop], column[start:stop]
        return found

    def has_repeats(self) -> bool:
        steps, step = compact(self.step)
        return len(compact(compact(self.series)[1] * len(steps) + step)[0]) < len(step)

    def _refusal(self, row: int) -> TfwireError:
        own = self.series == self.series[row]
        times, files = self.wall_time[own], None if self.file is None else self.file[own]
        return TfwireError(
            f"run {self.owners[self.owner[row]].as_py()!r} has several values of {self.tags[self.tag[row]].as_py()!r} "
            f"at step {self.step[row]}: {cause_of_repeats(self.step[row], self.step[own], times, files)}"
        )

    def one_per_step(self, repeats: Repeats | None) -> tuple[Index, Floats]:
        """The rows that stand for each series' steps, in that order, and their values.

        Without `repeats`, values that differ are refused, except for bookkeeping such as a runtime, whose last counts.
        """
        check_repeats(repeats)
        slots = Slots.of(self.series, self.step)
        rows = slots.rows(repeats or "last")
        if repeats is None and len(rows) < len(self.step):
            matters = ~np.array([is_bookkeeping(tag) for tag in self.tags.to_pylist()])
            if len(conflicts := rows[slots.differ(self.value) & matters[self.tag[rows]]]):
                raise self._refusal(int(conflicts[0]))
        return rows, slots.values(self.value, repeats or "last")
