"""Protobuf fields and records, built a column at a time. Every column here is a large_binary array."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfwire.wire import arrow
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.headers import length_crcs
from tfwire.wire.records import CHECKSUM, HEADER_SIZE
from tfwire.wire.spans import Index, Spans
from tfwire.wire.varint import encode_varints


def _constant(data: bytes) -> pa.Scalar:
    return arrow.binary([data])[0]


def concat(*columns: pa.Array | pa.Scalar) -> pa.Array:
    """Each row's pieces, one after the other."""
    return pc.binary_join_element_wise(*columns, _constant(b""))


def sizes(*columns: pa.Array) -> Index:
    """The size of each row, were the columns joined."""
    return np.diff(reduce(np.add, (arrow.to_offsets(column)[1] for column in columns)))


def by_row(rows: Index, pieces: pa.Array, count: int) -> pa.Array:
    """Join pieces into `count` rows. `rows` says where each piece goes, and ascends."""
    data, offsets = arrow.to_offsets(pieces)
    return arrow.from_offsets(data, offsets[arrow.offsets_of(np.bincount(rows, minlength=count))])


def fixed(values: NDArray[Any]) -> pa.Array:
    return arrow.from_offsets(values, np.arange(len(values) + 1) * values.itemsize)


def keyed(key: int, values: Index, present: NDArray[np.bool_] | None = None) -> pa.Array:
    """A key and a varint, which is a whole field or the head of a length-delimited one. Empty where not `present`."""
    chosen = values if present is None else values[present]
    data, lengths = encode_varints(np.stack([np.full(len(chosen), key), chosen], axis=1).reshape(-1))
    spans = np.zeros(len(values), np.int64)
    spans[slice(None) if present is None else present] = lengths[::2] + lengths[1::2]
    return arrow.from_offsets(data, arrow.offsets_of(spans))


def delimited(key: int, parts: list[pa.Array], present: NDArray[np.bool_] | None = None) -> list[pa.Array]:
    """The parts of a length-delimited field. They are left apart, so that large ones are copied only once."""
    return [keyed(key, sizes(*parts), present), *parts]


def records(parts: list[pa.Array]) -> pa.Array:
    """Join the parts of each payload and frame it, as `records.frame` does for one."""
    lengths = sizes(*parts)
    framed = concat(fixed(lengths), fixed(mask(length_crcs(lengths))), *parts, _constant(bytes(CHECKSUM.size)))
    data, offsets = arrow.to_offsets(framed)
    payloads = Spans(data, offsets[:-1] + HEADER_SIZE, offsets[1:] - CHECKSUM.size)
    crcs = np.fromiter(map(crc32c, payloads), np.uint32, len(lengths))
    data[payloads.ends[:, None] + np.arange(CHECKSUM.size)] = mask(crcs).view(np.uint8).reshape(-1, CHECKSUM.size)
    return framed
