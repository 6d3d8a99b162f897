"""Handing values to the protobuf runtime, for the payloads that are rare or too rich for the column scanner."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tfwire.arrays import arrow
from tfwire.errors import LimitError, TfwireError
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.values import scan_values
from tfwire.events.kinds import Kind
from tfwire.protos import Summary
from tfwire.protos.tensors import string_bytes, to_numpy, to_tensor_proto
from tfwire.wire.scan import Fields
from tfwire.wire.spans import Spans

type Row = tuple[Any, ...]
# A tensor repeats its last string to fill its shape. Logs hold many tensors, so each may add only this many bytes.
MAX_REPEATED_BYTES = 1 << 16
_OF_STRINGS = (Kind.IMAGES, Kind.AUDIO, Kind.TEXT)


class Content(NamedTuple):
    """How values of one kind become columns."""

    decode: Callable[[Batch], tuple[Batch, list[pa.Array]]]
    fields: dict[str, pa.DataType]

    def columns(self, chosen: Batch) -> tuple[Batch, list[pa.Array]]:
        """A batch with a point for each row, and the columns. Borrowed bytes are copied unless a field allows it."""
        with np.errstate(invalid="ignore", over="ignore"):
            batch, columns = self.decode(chosen)
        return batch, [
            arrow.decode(column) if pa.types.is_dictionary(column.type) and column.type != type_ else column
            for column, type_ in zip(columns, self.fields.values(), strict=False)
        ]


def parse_values(batch: Batch, parse: Callable[[Summary.Value], Iterable[Row]]) -> tuple[Batch, list[Row]]:
    """Hand each value to the protobuf runtime. Returns the rows that `parse` makes, after a batch with their points."""
    points, messages, parsed, owners = batch.points, batch.messages, [], []
    columns = zip(messages, points.kind.tolist(), points.series.tolist(), batch.rows.tolist(), strict=True)
    for index, (data, kind, series, row) in enumerate(columns):
        try:
            value = Summary.Value.FromString(data)  # type: ignore[arg-type]
            if kind >= Kind.HPARAMS and not value.metadata.ByteSize():
                value.metadata.MergeFromString(batch.inherited.message(series, row))
            if kind in _OF_STRINGS and (size := string_bytes(value.tensor)) > len(data) + MAX_REPEATED_BYTES:
                raise LimitError(
                    f"its strings would repeat to {size:,} bytes, and a value may add {MAX_REPEATED_BYTES:,}"
                )
            made = list(parse(value))
        except (DecodeError, TfwireError) as error:
            cause = f"not a valid value of {batch.tags[points.tag[index]]!r}: {error}"
            batch.damage.extend(batch.chunk.invalid(messages[index : index + 1], cause))
        else:
            parsed += made
            owners += [index] * len(made)
    return batch.select(np.array(owners, np.int64)), parsed


def scan_in_usual_form(
    batch: Batch, dtype: str, is_usual: Callable[[Fields, NDArray[np.float64]], NDArray[np.bool_]]
) -> tuple[Batch, Fields]:
    """Scan the values again, by themselves, with every tensor in the one form that `to_tensor_proto` gives `dtype`.

    A tensor can be stored in many ways. `is_usual` gets the values' fields and numbers of elements, and tells which
    have that form already. The protobuf runtime converts the few others, and invalid ones are reported as damage.
    """

    def convert(value: Summary.Value) -> Iterator[Row]:
        if value.HasField("tensor"):
            value.tensor.CopyFrom(to_tensor_proto(to_numpy(value.tensor), dtype))
        elif len(value.histo.bucket_limit) != len(value.histo.bucket):
            raise TfwireError(f"it has {len(value.histo.bucket_limit)} limits for {len(value.histo.bucket)} buckets")
        yield (value.SerializeToString(),)

    values = scan_values(batch.messages)
    usual = is_usual(values, batch.parsed.elements[batch.rows])
    usual[values.malformed] = False
    if usual.all():
        return batch, values
    converted, parsed = parse_values(batch.select(~usual), convert)
    messages = dict(zip(batch.rows[usual].tolist(), batch.messages[usual], strict=True))
    messages.update(zip(converted.rows.tolist(), (message for (message,) in parsed), strict=True))
    return batch.select(np.isin(batch.rows, list(messages))), scan_values(
        Spans.of(*map(messages.__getitem__, sorted(messages)))
    )
