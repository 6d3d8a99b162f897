"""Arrow columns as records of Example or SequenceExample messages, a column at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import compact
from tfwire.datasets.keys import CONTENT, CONTEXT, ENTRY, FEATURE_LISTS, KIND_KEYS, NAME, STEP, VALUES, Kind
from tfwire.datasets.source import STEPS_PREFIX
from tfwire.datasets.types import STEPS, is_list, kind_of, shape_of
from tfwire.errors import LimitError, UsageError
from tfwire.wire import build
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, MAX_PAYLOAD, OVERHEAD
from tfwire.wire.spans import PADDING, Spans
from tfwire.wire.varint import encode_varint, encode_varints

# The parts of each row's bytes. They are joined only once, so that a large value is copied once.
type Pieces = list[pa.Array]
# A length-delimited field around what follows: its key, and the bytes that it starts with.
type Wrapper = tuple[int, bytes]
_PLAIN = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def _repeated(data: bytes, count: int) -> pa.Array:
    return arrow.from_offsets(data * count, np.arange(count + 1) * len(data))


def _head(size: int, wrappers: tuple[Wrapper, ...]) -> bytes:
    head = b""
    for key, start in wrappers:
        head = bytes([key]) + encode_varint(len(start) + len(head) + size) + start + head
    return head


def _wrapped(pieces: Pieces, *wrappers: Wrapper, valid: NDArray[np.bool_] | None = None) -> Pieces:
    """Put fields around the pieces, from the inside out. Rows that are not valid are empty, and stay so."""
    # The bytes before the pieces depend only on their size, and a few megabytes have few different sizes.
    sizes, places = compact(sum(map(build.sizes, pieces[1:]), build.sizes(pieces[0])))
    heads = arrow.binary([*(_head(size, wrappers) for size in sizes.tolist()), b""])
    return [arrow.take(heads, places if valid is None else np.where(valid, places, len(sizes))), *pieces]


def _regrouped(pieces: pa.Array, bounds: Index) -> pa.Array:
    """Join runs of neighbouring pieces, without a copy."""
    data, offsets = arrow.to_offsets(pieces)
    return arrow.from_offsets(data, offsets[bounds])


def _opened(lists: pa.Array) -> tuple[pa.Array, Index]:
    """The items of lists, and where each list starts and ends among them."""
    lengths = arrow.to_numpy(arrow.call("list_value_length", lists))
    return arrow.call("list_flatten", lists), arrow.offsets_of(lengths * arrow.is_valid(lists))


def _flat(column: pa.Array, name: str) -> tuple[pa.Array, Index]:
    """Each row's values in the order of C, and where each row starts and ends among them."""
    if not is_list(column.type):
        return column.drop_null(), arrow.offsets_of(arrow.is_valid(column))
    values, bounds = _opened(column)
    while is_list(values.type) and not values.null_count:
        values, inner = _opened(values)
        bounds = inner[bounds]
    if values.null_count:
        raise UsageError(f"column {name!r} has a null inside a list, which a feature cannot hold")
    return values, bounds


def _floats(values: pa.Array, name: str) -> NDArray[Any]:
    try:
        with np.errstate(over="raise"):
            return arrow.to_numpy(values).astype("<f4", copy=False)
    except FloatingPointError:
        raise UsageError(f"column {name!r} has a number too large for the 32-bit floats of a feature") from None


def _features(column: pa.Array, name: str, kind: Kind | None) -> tuple[Pieces, list[Wrapper]]:
    """The values of each row, and the fields that make a Feature message of them."""
    values, bounds = _flat(column, name)
    if kind is None:
        return [_repeated(b"", len(column))], []
    if kind == "bytes":
        values = arrow.cast(values, pa.large_binary())
        if (np.diff(bounds) != arrow.is_valid(column)).any():
            values = _regrouped(build.concat(*_wrapped([values], (VALUES, b""))), bounds)
            return [values], [(KIND_KEYS[kind], b"")]
        values = _regrouped(values, bounds)
    elif kind == "float":
        values = arrow.from_offsets(_floats(values, name), bounds * 4)
    else:
        data, sizes = encode_varints(arrow.to_numpy(values))
        values = arrow.from_offsets(data, bounds if len(data) == len(sizes) else arrow.offsets_of(sizes)[bounds])
    return [values], [(VALUES, b""), (KIND_KEYS[kind], b"")]


def _validity(column: pa.Array) -> NDArray[np.bool_] | None:
    return arrow.is_valid(column) if column.null_count else None


def _entries(column: pa.Array, name: str, kind: Kind | None, has_steps: bool) -> Pieces:
    if has_steps:
        steps, bounds = _opened(column)
        pieces, wrappers = _features(steps, name, kind)
        # A null step is a Feature with no list in it.
        pieces = _wrapped(_wrapped(pieces, *wrappers, valid=_validity(steps)), (STEP, b""))
        pieces, wrappers = [_regrouped(build.concat(*pieces), bounds)], []
    else:
        pieces, wrappers = _features(column, name, kind)
    key = (name.removeprefix(STEPS_PREFIX) if has_steps else name).encode()
    named = bytes([NAME]) + encode_varint(len(key)) + key
    return _wrapped(pieces, *wrappers, (CONTENT, b""), (ENTRY, named), valid=_validity(column))


def _plain(type_: pa.DataType) -> pa.DataType:
    if is_list(type_):
        inner = _plain(type_.value_type)
        return type_ if inner == type_.value_type else pa.list_(inner, getattr(type_, "list_size", -1))
    return _plain(type_.value_type) if pa.types.is_dictionary(type_) else _PLAIN.get(str(type_), type_)


def leaves(rows: pa.RecordBatch) -> Iterator[tuple[pa.Field, pa.Array]]:
    """The columns in types that features can hold. The members of a struct become columns named by their path."""
    waiting = list(zip(rows.schema, rows.columns, strict=True))
    for field, column in waiting:
        if isinstance(column, pa.ExtensionArray):
            column = column.storage
        if pa.types.is_struct(column.type):
            members = zip(column.type, column.flatten(), strict=True)
            waiting += [(member.with_name(f"{field.name}/{member.name}"), values) for member, values in members]
            continue
        plain = _plain(column.type)
        if not kind_of(element := shape_of(plain)[1]) and element != pa.null():
            raise UsageError(
                f"column {field.name!r} is {field.type}; cast it to numbers, bytes or text, or lists of these"
            )
        yield field.with_type(plain), column if plain == column.type else arrow.cast(column, plain)


def is_feature_list(field: pa.Field) -> bool:
    shape = shape_of(field.type)[0]
    return bool(shape) and (None in shape[1:] or STEPS in (field.metadata or ()))


def encode_records(columns: list[tuple[pa.Field, pa.Array]], count: int) -> Spans:
    """A whole record for each row. Features come in the order of their names, so equal rows give equal bytes."""
    maps: dict[int, Pieces] = {CONTEXT: [_repeated(b"", count)]}
    for field, column in sorted(columns, key=lambda item: item[0].name):
        has_steps, (shape, element) = is_feature_list(field), shape_of(field.type)
        if has_steps and None in shape[2:]:
            raise UsageError(f"column {field.name!r} is {field.type}, but a feature has at most two levels of lists")
        if column.null_count < count:
            pieces = _entries(column, field.name, kind_of(element), has_steps)
            maps.setdefault(FEATURE_LISTS if has_steps else CONTEXT, []).extend(pieces)
    pieces = [piece for key, entries in maps.items() for piece in _wrapped(entries, (key, b""))]
    # The last row is followed by the padding that `Spans` needs.
    ends = np.arange(count + 1) * CHECKSUM.size
    ends[-1] += PADDING
    checksums = arrow.from_offsets(bytes(int(ends[-1])), ends)
    data, offsets = arrow.to_offsets(build.concat(_repeated(bytes(HEADER_SIZE), count), *pieces, checksums))
    offsets[-1] -= PADDING
    records = Spans(np.require(data, requirements="W"), offsets[:-1], offsets[1:])
    if (largest := int(records.sizes.max()) - OVERHEAD) > MAX_PAYLOAD:
        raise LimitError(f"a record of {largest:,} bytes is past the limit of {MAX_PAYLOAD:,}")
    none = np.empty(0, np.int64)
    build.reframe(records, none, records.cut(none, none))
    return records
