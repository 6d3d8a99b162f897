"""Example and SequenceExample messages as Arrow columns.

The entries of a context are read in the first of three ways that applies:

1. One writer mostly lists the features in one order. A round of the scanner then has one entry of each record, all of
   one name, and `match_shortest` finds their values.
2. The entries of other rounds are grouped by the name that they start with. Each group is matched, or else scanned.
3. If a record repeats a name or has unusual fields, the whole context is scanned by the rules of the runtime.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import group_rows, sums
from tfwire.datasets.keys import (
    CONTENT,
    CONTEXT,
    ENTRY,
    FEATURE_LISTS,
    KIND_KEYS,
    NAME,
    STEP,
    UNPACKED_KEYS,
    VALUES,
    Kind,
)
from tfwire.datasets.shortest import Shortest, match_shortest
from tfwire.errors import LimitError
from tfwire.wire.packed import joined, single_varints, unpack_varints
from tfwire.wire.scan import Fields, rounds_of, scan
from tfwire.wire.spans import Spans

MOST_FEATURES = 20_000
# Every column has a cell for each record of a chunk, however few records have the feature.
MOST_CELLS = 1 << 28
_NONE = np.empty(0, np.int64)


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

    @property
    def nbytes(self) -> int:
        return sum(column.get_total_buffer_size() for column in self.columns.values())


class _Lists(NamedTuple):
    """Lists of one kind: the row of each, how many values it has (one number if all are alike), and the values."""

    kind: Kind | None
    rows: Index
    lengths: Index | int
    values: pa.Array


_NO_LISTS = _Lists(None, _NONE, 0, pa.nulls(0))
# Values, how many of them each span holds, and the spans that are not valid.
type _Values = tuple[pa.Array, Index | int, Index]


def _values(kind: Kind, spans: Spans) -> _Values:
    """From spans that each hold one byte string or packed numbers."""
    if kind == "int64":
        numbers, counts, invalid = unpack_varints(spans)
        return arrow.from_numpy(numbers), counts, invalid
    data, offsets = joined(spans)
    if kind == "bytes":
        return arrow.from_offsets(data, offsets), 1, _NONE
    sizes = spans.sizes
    return arrow.from_numpy(data[: len(data) & ~3].view("<f4")), sizes >> 2, np.flatnonzero(sizes & 3)


def _scanned_lists(features: Fields, invalid: list[Index]) -> list[_Lists]:
    """The lists in Feature messages, however they are written. Packed numbers that are not valid go to `invalid`."""
    features.oneof(KIND_KEYS.values())
    found = []
    for kind, kind_key in KIND_KEYS.items():
        if features.has(kind_key) and len(rows := np.flatnonzero(features.last(kind_key).present)):
            owners, spans = features.child(kind_key).every(*{VALUES, UNPACKED_KEYS[kind]})
            values, counts, faulty = _values(kind, spans)
            invalid.append(owners[faulty])
            found.append(_Lists(kind, rows, sums(owners, np.asarray(counts), features.count)[rows], values))
    return found or [_NO_LISTS]


def _groups(codes: Index, names: list[bytes]) -> Iterator[tuple[bytes, Index]]:
    if len(names) > MOST_FEATURES:
        raise LimitError(f"the records name more than {MOST_FEATURES:,} features")
    order, counts = group_rows(codes)
    return zip(names, np.split(order, counts.cumsum())[:-1], strict=True)


def _leading_names(entries: Spans) -> Spans:
    """The name of each entry, on the guess that it comes first and is short."""
    starts = np.minimum(entries.starts + 2, entries.ends)
    return entries.cut(starts, np.minimum(starts + entries.buffer[1:].take(entries.starts), entries.ends))


class _Decoder:
    def __init__(self, size: int, wanted: Callable[[str], bool]) -> None:
        self.size, self.wanted = size, wanted
        self.found: dict[Feature, _Lists] = {}
        self.stored: dict[Feature, int] = {}
        self.invalid: list[Index] = []
        # Offsets that rise by one amount, which many columns share.
        self._even: dict[tuple[int, int, type], pa.Buffer] = {}

    def _even_offsets(self, count: int, step: int, dtype: type) -> pa.Buffer:
        if (key := (count, step, dtype)) not in self._even:
            self._even[key] = pa.py_buffer(np.arange(count + 1, dtype=dtype) * step)
        return self._even[key]

    def column(self, lists: _Lists, size: int) -> pa.Array:
        """An array of `size` rows, which is null where there is no list."""
        if len(lists.rows) < size:
            lengths, valid = np.zeros(size, np.int64), np.zeros(size, bool)
            lengths[lists.rows], valid[lists.rows] = lists.lengths, True
            return arrow.lists(lists.values, lengths, valid)
        if not isinstance(lists.lengths, int):
            return arrow.lists(lists.values, lists.lengths)
        buffers = [None, self._even_offsets(size, lists.lengths, np.int32)]
        return pa.Array.from_buffers(pa.list_(lists.values.type), size, buffers, 0, children=[lists.values])

    def _wanted_name(self, name: bytes, rows: Index) -> str | None:
        try:
            text = name.decode()
        except UnicodeDecodeError:
            self.invalid.append(rows)
            return None
        return text if self.wanted(text) else None

    def _add(self, name: str, has_steps: bool, lists: _Lists, entries: Spans) -> None:
        feature = Feature(name, has_steps, lists.kind)
        self.found[feature], self.stored[feature] = lists, int(entries.sizes.sum())

    def _matched_values(self, match: Shortest) -> _Values:
        _, kind, spans, least, size, words = match
        if kind == "int64":
            numbers = None if words is None or size > 8 else single_varints(words, spans.sizes, size)
            return _values(kind, spans) if numbers is None else (arrow.from_numpy(numbers), 1, _NONE)
        if least < size or not size or (kind == "float" and size % 4):
            return _values(kind, spans)
        data = words.astype(f"<u{size}") if words is not None and size in (1, 2, 4, 8) else spans.fixed(f"V{size}")
        if kind == "float":
            return arrow.from_numpy(data.view("<f4")), size // 4, _NONE
        buffers = [None, self._even_offsets(len(spans), size, np.int64), pa.py_buffer(data.view(np.uint8))]
        return pa.Array.from_buffers(pa.large_binary(), len(spans), buffers, 0), 1, _NONE

    def _add_matched(self, rows: Index, entries: Spans) -> bytes | None:
        """Returns the name of the entries, or None if they need the scanner."""
        if not (match := match_shortest(entries)):
            return None
        if (name := self._wanted_name(match.name, rows)) is not None:
            values, counts, faulty = self._matched_values(match)
            self.invalid += [rows[faulty]] if len(faulty) else []
            self._add(name, False, _Lists(match.kind, rows, counts, values), entries)
        return match.name

    def _add_scanned(self, raw_name: bytes, rows: Index, entries: Fields) -> None:
        faulty = list[Index]()
        if (name := self._wanted_name(raw_name, rows)) is not None:
            for lists in _scanned_lists(entries.child(CONTENT), faulty):
                own = entries.messages[lists.rows] if lists.kind else entries.messages
                self._add(name, False, lists._replace(rows=rows[lists.rows]), own)
        self.invalid.append(rows[np.concatenate([entries.malformed, *faulty])])

    def _add_grouped(self, rounds: list[tuple[Index, Spans, Index]], names: list[bytes]) -> bool:
        """Each round has the place of its entries' leading names in `names`. False if those were not their names."""
        parts = zip(*((rows, entries.starts, entries.ends, codes) for rows, entries, codes in rounds), strict=True)
        rows, starts, ends, codes = map(np.concatenate, parts)
        for name, group in _groups(codes, names):
            by_row = np.full(self.size, -1)
            by_row[rows.take(group)] = group
            if len(owners := np.flatnonzero(by_row >= 0)) < len(group):
                return False
            group = by_row.take(owners)
            entries = rounds[0][1].cut(starts.take(group), ends.take(group))
            if self._add_matched(owners, entries) is None:
                found = (fields := scan(entries)).last(NAME)
                if not ((found.starts == entries.starts + 2) & (found.sizes == len(name))).all():
                    return False
                self._add_scanned(name, owners, fields)
        return True

    def read_usual_context(self, examples: Fields) -> bool:
        """The first two ways. False if they do not apply."""
        rows, contexts = examples.every(CONTEXT)
        matched, names, others = set[bytes](), dict[bytes, int](), list[tuple[Index, Spans, Index]]()
        if (rows[1:] == rows[:-1]).any():
            return False
        # Once the records differ in a round, the next is unlikely to have one name, and is not tried.
        in_step = True
        for found in rounds_of(contexts, rows, ENTRY):
            if found is None:
                return False
            owners, entries = found
            # A round has a record several times where the scanner takes many steps at once.
            is_column = len(owners) == self.size and (owners is rows or (owners[1:] != owners[:-1]).all())
            if in_step and is_column and (name := self._add_matched(owners, entries)) is not None:
                if name in matched:
                    return False
                matched.add(name)
            elif len(owners):
                codes, distinct = _leading_names(entries).intern()
                numbers = [names.setdefault(name, len(names)) for name in distinct.to_pylist()]
                others.append((owners, entries, np.array(numbers).take(codes)))
                in_step = len(numbers) == 1
        return not others or (matched.isdisjoint(names) and self._add_grouped(others, list(names)))

    def _by_name(self, maps: Fields) -> Iterator[tuple[bytes, Index, Spans]]:
        """The entries of each name. Of those that one message repeats, the last counts."""
        rows, fields = maps.children(ENTRY)
        codes, names = fields.last(NAME).intern()
        for name, group in _groups(codes, names.to_pylist()):
            owners = rows.take(group)
            last = np.append(owners[:-1] != owners[1:], True)
            yield name, owners[last], fields.messages[group[last]]

    def read_any_context(self, context: Fields) -> None:
        for name, rows, entries in self._by_name(context):
            if self._add_matched(rows, entries) is None:
                self._add_scanned(name, rows, scan(entries))

    def read_steps(self, feature_lists: Fields) -> None:
        for raw_name, rows, entries in self._by_name(feature_lists):
            if (name := self._wanted_name(raw_name, rows)) is None:
                continue
            sequences, faulty = scan(entries).child(CONTENT), list[Index]()
            owners, steps = sequences.children(STEP)
            kinds = _scanned_lists(steps, faulty)
            self.invalid.append(rows[np.concatenate([sequences.malformed, *(owners[some] for some in faulty)])])
            step_counts = np.bincount(owners, minlength=len(rows))
            for lists in kinds:
                own, column = np.arange(len(rows)), self.column(lists, len(owners))
                if len(kinds) > 1:
                    # Each kind's column has only the messages that hold that kind.
                    own = np.unique(owners[lists.rows])
                    column = arrow.take(column, np.flatnonzero(np.isin(owners, own)))
                self._add(name, True, _Lists(lists.kind, rows[own], step_counts[own], column), entries[own])


def decode_examples(messages: Spans, wanted: Callable[[str], bool]) -> Decoded:
    """The wanted features. A fault inside the values of the others goes unnoticed."""
    decoder, examples = _Decoder(len(messages), wanted), scan(messages)
    if examples.has(CONTEXT) and not decoder.read_usual_context(examples):
        decoder = _Decoder(len(messages), wanted)
        decoder.read_any_context(examples.child(CONTEXT))
    if examples.has(FEATURE_LISTS):
        decoder.read_steps(examples.child(FEATURE_LISTS))
    invalid = np.concatenate([examples.malformed, *decoder.invalid])
    if len(invalid):
        valid = np.delete(np.arange(len(messages)), invalid)
        again = decode_examples(messages[valid], wanted)
        return again._replace(invalid=np.union1d(invalid, valid[again.invalid]))
    if len(decoder.found) * len(messages) > MOST_CELLS:
        raise LimitError(
            f"{len(messages):,} neighbouring records have {len(decoder.found):,} features; name some columns"
        )
    columns = {feature: decoder.column(lists, len(messages)) for feature, lists in decoder.found.items()}
    return Decoded(len(messages), columns, decoder.stored, invalid)
