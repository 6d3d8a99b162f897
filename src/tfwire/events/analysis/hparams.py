"""Hyperparameters: every recorded set, and the set that belongs to each run."""

from __future__ import annotations

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from google.protobuf.json_format import MessageToDict

from tfwire.arrays import arrow
from tfwire.errors import TfwireWarning
from tfwire.events.decode.parsing import parse_values
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader
from tfwire.names import Names, unused_name
from tfwire.protos import Summary
from tfwire.protos.hparams import HParamsPluginData
from tfwire.units import first_few

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import Logs
    from tfwire.files import StorageOptions

# Sub-runs that are parts of their parent: Keras's splits, and those that torch names after the time.
_PART = re.compile(r"train|validation|eval|test|\d+\.\d+")


def _recorded_set(value: Summary.Value) -> Iterator[tuple[dict[str, Any]]]:
    content = HParamsPluginData.FromString(value.metadata.plugin_data.content)
    if content.HasField("session_start_info"):
        yield ({name: _python(chosen) for name, chosen in content.session_start_info.hparams.items()},)


def _python(value: Any) -> Any:
    field = value.WhichOneof("kind")
    if field in ("list_value", "struct_value"):
        try:
            return json.dumps(MessageToDict(value), sort_keys=True)
        except ValueError:  # It holds a NaN.
            return str(value)
    return None if field in (None, "null_value") else getattr(value, field)


def _column(values: list[Any]) -> pa.Array:
    def whole(value: Any) -> Any:
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value

    types = {type(whole(value)) for value in values} - {type(None)}
    for allowed, type_ in (
        ({str}, pa.string()),
        ({bool}, pa.bool_()),
        ({int}, pa.int64()),
        ({int, float}, pa.float64()),
    ):
        if types <= allowed:
            return arrow.from_python(values, type_)
    return arrow.strings([None if value is None else str(whole(value)) for value in values])


def read_hparams(
    path: Logs,
    *,
    runs: Names = None,
    strict: bool = False,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> pa.Table:
    """A row for each recorded set of hyperparameters: the run, then a column for each name.

    A column is boolean, integer or float where all its values are, and text otherwise.
    """
    reader = LogReader(
        path, [Kind.HPARAMS], runs=runs, strict=strict, executor=executor, storage_options=storage_options
    )
    owners, sets = [], []
    for chosen in reader.batches():
        batch, parsed = parse_values(chosen, _recorded_set)
        owners += batch.points.run.tolist()
        sets += [values for (values,) in parsed]
    reader.finish()
    columns = {"run": arrow.dictionary(np.array(owners, np.int32), arrow.strings(list(reader.runs)))}
    columns["run"] = arrow.encode(arrow.decode(columns["run"]))
    for name in sorted({name for values in sets for name in values}):
        columns[unused_name(name, "hparams/", columns)] = _column([values.get(name) for values in sets])
    return pa.table(columns)


class HparamsByRun:
    """Finds each run's row in a table from `read_hparams`."""

    def __init__(self, hparams: pa.Table) -> None:
        self.columns = hparams.drop_columns("run")
        # By run: the row of each distinct set. Lightning logs the same set several times.
        self._own: dict[str, dict[str, int]] = defaultdict(dict)
        self._children: dict[str, list[str]] = defaultdict(list)
        for row, values in enumerate(hparams.to_pylist()):
            self._own[values.pop("run")].setdefault(repr(values), row)
        for run in self._own:
            self._children[run.rpartition("/")[0] or "."] += [run] if run != "." else []
        self._ambiguous: set[str] = set()

    def row(self, run: str) -> int | None:
        """The run's own set, else that of its sub-runs, its parent, or the parent's other parts."""
        parent, _, name = run.rpartition("/")
        parent = parent or "."
        parts = [other for other in self._children.get(parent, ()) if _PART.fullmatch(other.rpartition("/")[2])]
        # A folder named after the time may also stand beside the sub-runs of add_scalars.
        siblings = parts if _PART.fullmatch(name) else [part for part in parts if part[-1].isdigit()]
        for holders in ([run], self._children.get(run, []), [parent], siblings):
            sets = {key: row for holder in holders for key, row in self._own.get(holder, {}).items()}
            if len(sets) > 1:
                self._ambiguous.add(run)
            if sets:
                return None if len(sets) > 1 else next(iter(sets.values()))
        return None

    def columns_for(self, runs: pa.Array) -> list[pa.Array]:
        encoded = arrow.encode(runs)
        rows = arrow.from_python([self.row(run) for run in encoded.dictionary.to_pylist()], pa.int64())
        per_run = [arrow.take(arrow.combine(column), rows) for column in self.columns.columns]
        return [
            arrow.take(arrow.encode(column) if column.type == pa.string() else column, encoded.indices)
            for column in per_run
        ]

    def warn(self) -> None:
        if runs := sorted(self._ambiguous):
            listed = first_few(list(map(repr, runs)), 10)
            message = f"several sets of hyperparameters fit {listed}, so those columns are empty there"
            warnings.warn(
                f"{message}; `export --kind hparams` (read_hparams) lists all sets", TfwireWarning, stacklevel=3
            )


def _joined(batches: Iterable[pa.RecordBatch], schema: pa.Schema, lookup: HparamsByRun) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.RecordBatch.from_arrays([*batch.columns, *lookup.columns_for(batch["run"])], schema=schema)
    lookup.warn()


def join_hparams(rows: pa.Table | pa.RecordBatchReader, hparams: pa.Table) -> Any:
    """Add the hyperparameters of each row's run to a table or a stream. A run with several sets gets none."""
    lookup, schema = HparamsByRun(hparams), rows.schema
    for name, column in zip(lookup.columns.column_names, lookup.columns_for(arrow.strings([])), strict=True):
        schema = schema.append(pa.field(unused_name(name, "hparams/", schema.names), column.type))
    if isinstance(rows, pa.Table):
        return pa.Table.from_batches(_joined(rows.to_batches(), schema, lookup), schema).unify_dictionaries()
    return pa.RecordBatchReader.from_batches(schema, _joined(rows, schema, lookup))
