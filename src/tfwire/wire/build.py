"""Protobuf fields and records, built a column at a time. Every column here is a large_binary array."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfwire.wire import arrow
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.headers import length_crcs
from tfwire.wire.spans import Index, Spans
from tfwire.wire.varint import encode_varint, encode_varints


def _constant(data: bytes) -> pa.Scalar:
    return arrow.binary([data])[0]


def concat(*columns: pa.Array | pa.Scalar) -> pa.Array:
    """Each row's pieces, one after the other."""
    return pc.binary_join_element_wise(*columns, _constant(b""))


def sizes(column: pa.Array) -> Index:
    return np.diff(arrow.to_offsets(column)[1])


def by_row(rows: Index, pieces: pa.Array, count: int) -> pa.Array:
    """Join pieces into `count` rows. `rows` says where each piece goes, and ascends."""
    data, offsets = arrow.to_offsets(pieces)
    return arrow.from_offsets(data, offsets[arrow.offsets_of(np.bincount(rows, minlength=count))])


def _varints(values: NDArray[Any]) -> pa.Array:
    data, lengths = encode_varints(values)
    return arrow.from_offsets(data, arrow.offsets_of(lengths))


def _fixed(values: NDArray[Any]) -> pa.Array:
    return arrow.from_offsets(values, np.arange(len(values) + 1) * values.itemsize)


def varint_field(key: int, values: NDArray[Any]) -> pa.Array:
    return concat(_constant(encode_varint(key)), _varints(values))


def delimited_field(key: int, payloads: pa.Array) -> pa.Array:
    return concat(_constant(encode_varint(key)), _varints(sizes(payloads)), payloads)


def only_where(chosen: NDArray[np.bool_], column: pa.Array) -> pa.Array:
    """The column, with the other rows empty."""
    return column if chosen.all() else pc.if_else(arrow.from_numpy(chosen), column, _constant(b""))


def records(payloads: pa.Array) -> pa.Array:
    """Frame each payload, as `records.frame` does for one."""
    data, offsets = arrow.to_offsets(payloads)
    lengths = np.diff(offsets)
    crcs = np.fromiter(map(crc32c, Spans(data, offsets[:-1], offsets[1:])), np.uint32, len(lengths))
    return concat(_fixed(lengths), _fixed(mask(length_crcs(lengths))), payloads, _fixed(mask(crcs)))
