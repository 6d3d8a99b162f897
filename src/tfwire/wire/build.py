"""Protobuf fields and records, built a column at a time. Every column here is a large_binary array."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import compact, group_rows
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.headers import length_crcs
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH
from tfwire.wire.spans import Spans
from tfwire.wire.varint import encode_varints, unaligned

# From this size on, computing a span's checksum takes longer than making a view of it.
_SHORT = 255


def _constant(data: bytes) -> pa.Scalar:
    return arrow.binary([data])[0]


def concat(*columns: pa.Array | pa.Scalar) -> pa.Array:
    """Each row's parts, one after the other."""
    return arrow.call("binary_join_element_wise", *columns, _constant(b""))


def sizes(column: pa.Array) -> Index:
    return np.diff(arrow.to_offsets(column)[1])


def by_row(rows: Index, parts: pa.Array, count: int) -> pa.Array:
    """Join parts into `count` rows. `rows` says where each part goes, and ascends."""
    data, offsets = arrow.to_offsets(parts)
    return arrow.from_offsets(data, offsets[arrow.offsets_of(np.bincount(rows, minlength=count))])


def fixed(values: NDArray[Any]) -> pa.Array:
    return arrow.from_offsets(values, np.arange(len(values) + 1) * values.itemsize)


def keyed(key: int, values: Index) -> pa.Array:
    """A key of one byte and a varint, which is a whole field or the head of a length-delimited one."""
    # Lengths and steps repeat, and looking one up is quicker than encoding it.
    distinct, places = compact(values)
    data, lengths = encode_varints(distinct)
    fields = concat(_constant(bytes([key])), arrow.from_offsets(data, arrow.offsets_of(lengths)))
    return arrow.take(fields, places)


def delimited(key: int, contents: pa.Array) -> pa.Array:
    return concat(keyed(key, sizes(contents)), contents)


def _crcs(spans: Spans) -> NDArray[np.uint32]:
    """The CRC of each span. NumPy cuts out short spans of one size far quicker than Python makes a view of each."""
    crcs, classes = np.empty(len(spans), np.uint32), np.minimum(spans.sizes, _SHORT)
    order, counts = group_rows(classes)
    for these in np.split(order, counts.cumsum())[:-1]:
        size = classes[these[0]]
        texts = spans[these].fixed(f"V{size}").tolist() if 0 < size < _SHORT else spans[these]
        crcs[these] = np.fromiter(map(crc32c, texts), np.uint32, len(these))
    return crcs


def reframe(records: Spans, continued: Index, tails: Spans) -> None:
    """Write the length and the checksums around each payload, as `records.frame` does for one.

    The payloads that `continued` names go on with the tails, which lie elsewhere.
    """
    payloads = records.cut(records.starts + HEADER_SIZE, records.ends - CHECKSUM.size)
    lengths, crcs, words = payloads.sizes, _crcs(payloads), unaligned(records.buffer, "<u4")
    lengths[continued] += tails.sizes
    crcs[continued] = list(map(crc32c, tails, crcs[continued].tolist(), strict=True))
    unaligned(records.buffer, "<u8")[records.starts] = lengths
    words[records.starts + LENGTH.size], words[payloads.ends] = mask(length_crcs(lengths)), mask(crcs)
