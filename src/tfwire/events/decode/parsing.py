"""Handing values to the protobuf runtime, for the payloads that are rare or too rich for the column scanner."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tfwire.arrays import arrow
from tfwire.errors import TfwireError
from tfwire.events.decode.values import scan_values
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Rows
from tfwire.protos import Summary
from tfwire.protos.tensors import to_numpy, to_tensor_proto
from tfwire.wire.scan import Fields
from tfwire.wire.spans import Spans

Row = tuple[Any, ...]


class Content(NamedTuple):
    """How values of one kind become columns."""

    decode: Callable[[LogReader, Rows], tuple[Rows, list[pa.Array]]]
    fields: dict[str, pa.DataType]

    def columns(self, reader: LogReader, chosen: Rows) -> tuple[Rows, list[pa.Array]]:
        """The value behind each row, and the columns. A borrowed one is copied unless its field has that type."""
        with np.errstate(invalid="ignore", over="ignore"):
            rows, columns = self.decode(reader, chosen)
        return rows, [
            arrow.decode(column) if pa.types.is_dictionary(column.type) and column.type != type_ else column
            for column, type_ in zip(columns, self.fields.values(), strict=False)
        ]


def parse_values(
    reader: LogReader, rows: Rows, parse: Callable[[Summary.Value], Iterable[Row]]
) -> tuple[Rows, list[Row]]:
    """Hand each value to the protobuf runtime. Returns what `parse` makes of them, and the value behind each."""
    assert rows.chunk and rows.origin is not None
    messages, parsed, owners = rows.messages, [], []
    for index, (data, kind) in enumerate(zip(messages, rows.kind.tolist(), strict=True)):
        try:
            value = Summary.Value.FromString(data)  # type: ignore[arg-type]
            if kind >= Kind.HPARAMS and not value.metadata.ByteSize():
                series = rows.select(slice(index, index + 1)).series.item()
                value.metadata.MergeFromString(reader.metadata.inherited(series, rows.origin[index]))
            made = list(parse(value))
        except (DecodeError, TfwireError) as error:
            cause = f"not a valid value of {reader.tags.names[rows.tag[index]]!r}: {error}"
            reader.damage.extend(rows.chunk.unreadable(messages[index : index + 1], cause))
        else:
            parsed += made
            owners += [index] * len(made)
    return rows.select(np.array(owners, np.int64)), parsed


def scan_in_usual_form(
    reader: LogReader, rows: Rows, dtype: str, is_usual: Callable[[Fields, NDArray[np.float64]], NDArray[np.bool_]]
) -> tuple[Rows, Fields]:
    """Scan the values again, by themselves, with every tensor in the one form that `to_tensor_proto` gives `dtype`.

    A tensor can be stored in many ways. The runtime converts the few values that `is_usual`, given their fields and
    numbers of elements, turns down, and reports those that are not valid.
    """

    def convert(value: Summary.Value) -> Iterator[Row]:
        if value.HasField("tensor"):
            value.tensor.CopyFrom(to_tensor_proto(to_numpy(value.tensor), dtype))
        elif len(value.histo.bucket_limit) != len(value.histo.bucket):
            raise TfwireError(f"it has {len(value.histo.bucket_limit)} limits for {len(value.histo.bucket)} buckets")
        yield (value.SerializeToString(),)

    values = scan_values(rows.messages)
    usual = is_usual(values, rows.source.elements[rows.origin])
    usual[values.malformed] = False
    if usual.all():
        return rows, values
    assert rows.origin is not None
    converted, parsed = parse_values(reader, rows.select(~usual), convert)
    assert converted.origin is not None
    messages = dict(zip(rows.origin[usual].tolist(), rows.messages[usual], strict=True))
    messages.update(zip(converted.origin.tolist(), (message for (message,) in parsed), strict=True))
    rows = rows.select(np.isin(rows.origin, list(messages)))
    return rows, scan_values(Spans.of(*(messages[origin] for origin in sorted(messages))))
