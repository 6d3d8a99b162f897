"""Example and SequenceExample messages as Arrow columns. An Example is a SequenceExample that has only a context.

A feature is a map entry of four nested messages. The scanner reads any such entry. Nearly all are written in the
shortest way, though, and then one comparison with the expected bytes takes the place of four levels of scanning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import group_rows, sums
from tfwire.errors import LimitError
from tfwire.wire.packed import unpack_varints
from tfwire.wire.scan import I32, LEN, VARINT, Fields, key, scan
from tfwire.wire.spans import Spans

Kind = Literal["bytes", "float", "int64"]
# The keys of the messages. They are spelled out, so that reading a data set does not load the protobuf runtime.
CONTEXT, FEATURE_LISTS = key(1, LEN), key(2, LEN)
ENTRY = NAME = STEP = VALUES = key(1, LEN)
CONTENT = key(2, LEN)
KIND_KEYS: dict[Kind, int] = {"bytes": key(1, LEN), "float": key(2, LEN), "int64": key(3, LEN)}
_KIND_OF_KEY = {number: kind for kind, number in KIND_KEYS.items()}
_UNPACKED_KEYS = {"bytes": VALUES, "float": key(1, I32), "int64": key(1, VARINT)}
# The most bytes of values for which every length inside an entry takes one byte.
_SHORT = 123
MOST_FEATURES = 20_000
# Every column has a cell for each record of a chunk, however few records have the feature.
MOST_CELLS = 1 << 28


class Feature(NamedTuple):
    name: str
    # Whether it is one of a SequenceExample's feature lists, which have a list of values for each step.
    has_steps: bool
    # None for a feature that is named but has no list of any kind.
    kind: Kind | None


class Decoded(NamedTuple):
    """Columns with a row for each valid message."""

    size: int
    columns: dict[Feature, pa.Array]
    # How many bytes of the messages each column takes.
    stored: dict[Feature, int]
    # The messages that were left out as not valid.
    invalid: Index


class _Lists(NamedTuple):
    """Lists of one kind: the row of each, how many values it has (one number if all are alike), and the values."""

    kind: Kind | None
    rows: Index
    lengths: Index | int
    values: pa.Array


def _column(lists: _Lists, size: int) -> pa.Array:
    """An array of `size` rows, which is null where there is no list."""
    if len(lists.rows) == size:
        return arrow.lists(lists.values, np.broadcast_to(lists.lengths, size))
    lengths, valid = np.zeros(size, np.int64), np.zeros(size, bool)
    lengths[lists.rows], valid[lists.rows] = lists.lengths, True
    return arrow.lists(lists.values, lengths, valid)


def _values(kind: Kind, spans: Spans, size: int | None = None) -> tuple[pa.Array, Index | int, Index]:
    """The values in spans that each hold one byte string or packed numbers, how many each holds, and the invalid spans.

    `size` is that of every span, if they are known to be alike.
    """
    none = np.empty(0, np.int64)
    if kind == "int64":
        numbers, counts, invalid = unpack_varints(spans)
        return arrow.from_numpy(numbers), counts, invalid
    if size:
        data = spans.fixed(f"V{size}").view(np.uint8)
        if kind == "bytes":
            return arrow.from_offsets(data, np.arange(0, len(data) + 1, size)), 1, none
        if size % 4 == 0:
            return arrow.from_numpy(data.view("<f4")), size // 4, none
    if kind == "bytes":
        return spans.to_arrow(), 1, none
    data, sizes = arrow.to_offsets(spans.to_arrow())[0], spans.sizes
    return arrow.from_numpy(data[: len(data) & ~3].view("<f4")), sizes >> 2, np.flatnonzero(sizes & 3)


@lru_cache(maxsize=4096)
def _short_heads(name: bytes, kind_key: int) -> NDArray[Any]:
    """What precedes the values in an entry that is written in the shortest way, for each size of the values."""
    heads = [
        bytes([NAME, len(name), *name, CONTENT, size + 4, kind_key, size + 2, VALUES, size])
        for size in range(_SHORT + 1)
    ]
    return np.frombuffer(b"".join(heads), f"V{len(heads[0])}")


def _short_values(entries: Spans) -> tuple[bytes, Kind, Spans, int | None] | None:
    """If all entries are short and differ only in their values: the name, the kind, the values, and their one size."""
    data, start = entries.buffer.data, entries.starts.item(0)
    head_size = data[start + 1] + 8
    sizes = entries.sizes
    smallest, largest = int(sizes.min()) - head_size, int(sizes.max()) - head_size
    if smallest < 0 or largest > _SHORT or data[start + 1] > 0x7F or data[start + head_size - 4] not in _KIND_OF_KEY:
        return None
    name, kind_key = bytes(data[start + 2 : start + head_size - 6]), data[start + head_size - 4]
    heads = _short_heads(name, kind_key)
    expected = heads[largest].tobytes() * len(sizes) if smallest == largest else heads.take(sizes - head_size).tobytes()
    if entries.fixed(heads.dtype).tobytes() != expected:
        return None
    values = entries.cut(entries.starts + head_size, entries.ends)
    return name, _KIND_OF_KEY[kind_key], values, largest if smallest == largest else None


def _scanned_lists(features: Fields, invalid: list[Index]) -> Iterator[_Lists]:
    """The lists in Feature messages, however they are written. Packed numbers that are not valid go to `invalid`."""
    features.oneof(KIND_KEYS.values())
    for kind, kind_key in KIND_KEYS.items():
        if features.has(kind_key) and len(rows := np.flatnonzero(features.last(kind_key).present)):
            owners, spans = features.child(kind_key).every(*{VALUES, _UNPACKED_KEYS[kind]})
            values, counts, faulty = _values(kind, spans)
            invalid.append(owners[faulty])
            yield _Lists(kind, rows, sums(owners, counts, features.count)[rows], values)


class _Decoder:
    def __init__(self, size: int, wanted: Callable[[str], bool]) -> None:
        self.size, self.wanted = size, wanted
        self.found: dict[Feature, _Lists] = {}
        self.stored: dict[Feature, int] = {}
        self.invalid: list[Index] = []

    def _wanted_name(self, name: bytes, rows: Index) -> str | None:
        try:
            text = name.decode()
        except UnicodeDecodeError:
            self.invalid.append(rows)
            return None
        return text if self.wanted(text) else None

    def _add(self, name: str, has_steps: bool, lists: _Lists, stored: Index) -> None:
        feature = Feature(name, has_steps, lists.kind)
        self.found[feature], self.stored[feature] = lists, int(stored.sum())

    def _add_short(self, rows: Index, entries: Spans) -> bytes | None:
        """Read entries by comparison, and return their name. Give None if they need the scanner."""
        if not (short := _short_values(entries)):
            return None
        name, kind, spans, size = short
        if (text := self._wanted_name(name, rows)) is not None:
            values, counts, faulty = _values(kind, spans, size)
            self.invalid.append(rows[faulty])
            self._add(text, False, _Lists(kind, rows, counts, values), entries.sizes)
        return name

    def _by_name(self, rows: Index, entries: Spans) -> Iterator[tuple[bytes, Index, Spans]]:
        """The entries of each name. Of those that one message repeats, the last counts."""
        fields = scan(entries)
        self.invalid.append(rows[fields.malformed])
        codes, names = fields.last(NAME).intern()
        if len(names) > MOST_FEATURES:
            raise LimitError(f"the records name more than {MOST_FEATURES:,} features")
        order, counts = group_rows(codes)
        for name, group in zip(names.to_pylist(), np.split(order, counts.cumsum()[:-1]), strict=True):
            owners = rows.take(group)
            if (repeated := owners[:-1] == owners[1:]).any():
                group = group[np.append(~repeated, True)]
                owners = rows.take(group)
            yield name, owners, entries[group]

    def read_context(self, features: Fields) -> None:
        # One writer mostly lists the features in one order, so that a round of the scanner has a single name.
        names, others = [], []
        for rows, entries in features.rounds(ENTRY):
            if len(rows) == self.size and _each_once(rows) and (name := self._add_short(rows, entries)) is not None:
                names.append(name)
            else:
                others.append((rows, entries))
        groups = list(self._by_name(*_merged(others))) if others else []
        if len({*names, *(name for name, _, _ in groups)}) < len(names) + len(groups):
            # A message repeats a name, so it matters which of the entries came last.
            self.found.clear()
            groups = list(self._by_name(*features.every(ENTRY)))
        for name, rows, entries in groups:
            if (text := self._wanted_name(name, rows)) is not None and self._add_short(rows, entries) is None:
                self._add_scanned(text, rows, entries)

    def _add_scanned(self, name: str, rows: Index, entries: Spans) -> None:
        features, faulty = scan(entries).child(CONTENT), list[Index]()
        kinds = list(_scanned_lists(features, faulty)) or [_Lists(None, rows[:0], 0, pa.nulls(0))]
        for lists in kinds:
            stored = entries.sizes[lists.rows] if lists.kind else entries.sizes
            self._add(name, False, lists._replace(rows=rows[lists.rows]), stored)
        self.invalid.append(rows[np.concatenate([features.malformed, *faulty])])

    def read_steps(self, feature_lists: Fields) -> None:
        for name, rows, entries in self._by_name(*feature_lists.every(ENTRY)):
            if (text := self._wanted_name(name, rows)) is None:
                continue
            sequences, faulty = scan(entries).child(CONTENT), list[Index]()
            owners, steps = sequences.children(STEP)
            kinds = list(_scanned_lists(steps, faulty)) or [_Lists(None, rows[:0], 0, pa.nulls(0))]
            self.invalid.append(rows[np.concatenate([sequences.malformed, *(owners[some] for some in faulty)])])
            step_counts = np.bincount(owners, minlength=len(rows))
            for lists in kinds:
                # Where the kinds differ, each column has only the messages that hold its kind.
                own = np.unique(owners[lists.rows]) if len(kinds) > 1 else np.arange(len(rows))
                column = _column(lists, len(owners))
                if len(kinds) > 1:
                    column = arrow.take(column, np.flatnonzero(np.isin(owners, own)))
                self._add(text, True, _Lists(lists.kind, rows[own], step_counts[own], column), entries.sizes[own])


def _each_once(rows: Index) -> bool:
    """A round has a row twice if its message has several maps, or so many entries that the scanner leaps."""
    return bool((rows[1:] != rows[:-1]).all())


def _merged(rounds: list[tuple[Index, Spans]]) -> tuple[Index, Spans]:
    """Entries in the order of the buffer. Rows, starts and ends all rise with it, so each is sorted by itself."""
    parts = zip(*((rows, spans.starts, spans.ends) for rows, spans in rounds), strict=True)
    rows, starts, ends = (np.sort(np.concatenate(part)) for part in parts)
    return rows, rounds[0][1].cut(starts, ends)


def decode_examples(messages: Spans, wanted: Callable[[str], bool]) -> Decoded:
    """The wanted features. Damage inside the values of the others goes unnoticed."""
    decoder, examples = _Decoder(len(messages), wanted), scan(messages)
    if examples.has(CONTEXT):
        decoder.read_context(examples.child(CONTEXT))
    if examples.has(FEATURE_LISTS) and examples.child(FEATURE_LISTS).has(ENTRY):
        decoder.read_steps(examples.child(FEATURE_LISTS))
    invalid = np.concatenate([examples.malformed, *decoder.invalid])
    if len(invalid):
        valid = np.delete(np.arange(len(messages)), invalid)
        again = decode_examples(messages[valid], wanted)
        return again._replace(invalid=np.union1d(invalid, valid[again.invalid]))
    if len(decoder.found) * len(messages) > MOST_CELLS:
        raise LimitError(f"{len(messages):,} neighbouring records have {len(decoder.found):,} features between them")
    columns = {feature: _column(lists, len(messages)) for feature, lists in decoder.found.items()}
    return Decoded(len(messages), columns, {feature: decoder.stored[feature] for feature in columns}, invalid)
