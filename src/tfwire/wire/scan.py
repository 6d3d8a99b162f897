"""Protobuf, a column at a time: many messages of one type are walked in lockstep, with a cursor each in an array.

    events = scan(records)
    steps = events.last(key_of(Event, "step")).varint()  # One for each event; 0 where it is absent.
    rows, values = events.child(key_of(Event, "summary")).children(key_of(Summary, "value"))
    codes, tags = values.last(key_of(Summary.Value, "tag")).intern()

The rules are the runtime's: the last value wins, embedded messages merge, and unknown fields are skipped.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.arrays.grouping import places_within
from tfwire.wire.spans import ABSENT, Spans
from tfwire.wire.varint import MAX_SIZE, varints_at

VARINT, I64, LEN, START_GROUP, END_GROUP, I32 = range(6)
_FIXED_SIZES = {I64: 8, I32: 4, START_GROUP: 0, END_GROUP: 0}
# Added to the end of a field that cannot be valid, which puts it past its message.
_BEYOND = 1 << 40
# With fewer cursors than this, a round costs more in calls than in work.
_FEW_CURSORS = 256
_DOUBLING_BYTES = 1 << 20
_MOST_KEY_BYTES = 10


def key(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def key_of(message: Any, name: str) -> int:
    """The key of a field of a message class. For a list of numbers it is the key of one unpacked element."""
    field = message.DESCRIPTOR.fields_by_name[name]
    wire_types = {
        I64: (field.TYPE_DOUBLE, field.TYPE_FIXED64, field.TYPE_SFIXED64),
        I32: (field.TYPE_FLOAT, field.TYPE_FIXED32, field.TYPE_SFIXED32),
        LEN: (field.TYPE_STRING, field.TYPE_BYTES, field.TYPE_MESSAGE),
    }
    return key(field.number, next((wire for wire, types in wire_types.items() if field.type in types), VARINT))


class _Found(NamedTuple):
    """Some fields: the message of each, its key, where that key is, and the span of the value."""

    rows: Index
    keys: Any  # One int where all are the same.
    positions: Index
    starts: Index
    ends: Index

    def select(self, chosen: NDArray[Any]) -> _Found:
        keys = self.keys if isinstance(self.keys, int) else self.keys[chosen]
        return _Found(self.rows[chosen], keys, self.positions[chosen], self.starts[chosen], self.ends[chosen])


def _value_spans(buffer: NDArray[np.uint8], wire_type: int, positions: Index, skip: int = 0) -> tuple[Index, Index]:
    """The spans of the values that start `skip` bytes after the positions."""
    if wire_type in _FIXED_SIZES or wire_type > I32:
        return positions + skip, positions + (skip + _FIXED_SIZES.get(wire_type, _BEYOND))
    values, sizes = varints_at(buffer[skip:], positions)
    after = positions + (sizes + skip)
    if wire_type == LEN:
        return after, after + (values if values.itemsize < 8 else np.minimum(values, _BEYOND).view(np.int64))
    if values.itemsize == 8 and sizes.max() > MAX_SIZE:
        after[sizes > MAX_SIZE] += _BEYOND
    return positions + skip, after


def _step(buffer: NDArray[np.uint8], rows: Index, positions: Index) -> _Found:
    """Read one field at each position."""
    keys, sizes = varints_at(buffer, positions)
    lowest, highest = int(keys.min()), int(keys.max())
    if lowest == highest and isinstance(sizes, int):
        starts, ends = _value_spans(buffer, lowest & 7, positions, sizes)
    else:
        starts = positions + sizes
        wire_types = (keys & 7).astype(np.uint8, copy=False)
        present = int(np.bitwise_or.reduce(np.uint8(1) << wire_types))
        if present.bit_count() == 1:
            starts, ends = _value_spans(buffer, int(wire_types[0]), starts)
        else:
            ends = np.empty_like(starts)
            for wire_type in range(8):
                if present >> wire_type & 1:
                    these = np.flatnonzero(wire_types == wire_type)
                    starts[these], ends[these] = _value_spans(buffer, wire_type, starts[these])
    if lowest < 8 or highest >> 32:
        ends[(keys < 8) | (keys.astype(np.uint64) >= 2**32)] += _BEYOND
    return _Found(rows, lowest if lowest == highest else keys, positions, starts, ends)


def _many_steps(
    buffer: NDArray[np.uint8], rows: Index, positions: Index, limits: Index, key_bytes: set[int]
) -> tuple[_Found, Index, Index]:
    """Read many fields of a few long messages at once. Returns them, their limits and the new cursors.

    Every byte that looks like a key seen so far is read as a field. The real ones are those that a chain of such
    fields reaches from a cursor, and doubling the jumps finds a chain of n in log n rounds.
    """
    key_bytes.update(buffer.take(positions).tolist())
    window = buffer[positions[0] : min(positions[0] + _DOUBLING_BYTES, limits[-1])]
    # A key that was not expected ends a chain early, so with many kinds of key it is cheaper to try every byte.
    likely = np.full(len(window), len(key_bytes) > _MOST_KEY_BYTES)
    for byte in islice(key_bytes, _MOST_KEY_BYTES):
        likely |= window == byte
    candidates = np.flatnonzero(likely) + positions[0]
    firsts = np.searchsorted(candidates, positions)
    counts = np.diff(firsts, append=len(candidates))
    found, bounds = _step(buffer, rows.repeat(counts), candidates), limits.repeat(counts)

    # For each byte of the window, the number of the candidate that starts there, or one past the last.
    nowhere = len(candidates)
    numbers = np.full(len(window) + 1, nowhere, np.int32)
    numbers[candidates - positions[0]] = np.arange(nowhere, dtype=np.int32)
    successors = np.where(found.ends < bounds, numbers.take(found.ends - positions[0], mode="clip"), nowhere)
    chain = _reachable(successors.astype(np.int64), firsts[counts > 0])
    cursors = positions.copy()
    cursors[counts > 0] = found.ends[chain[successors.take(chain) == nowhere]]
    return found.select(chain), bounds.take(chain), cursors


def _reachable(successors: Index, firsts: Index) -> Index:
    """The nodes, in order, on the chains that begin at `firsts`. A successor is a later node, or one past the last."""
    # A node that none leads to is on no chain. Without those, most nodes simply lead to the next.
    wanted = np.zeros(len(successors) + 1, bool)
    wanted[successors] = wanted[firsts] = wanted[-1] = True
    nodes = np.flatnonzero(wanted)
    successors = successors.take(nodes[:-1])
    # Such a series of nodes is crossed in one jump, so only their last nodes take part in the doubling.
    lasts = np.flatnonzero(np.append(successors[:-1] != nodes[1:-1], True))
    targets = np.searchsorted(nodes, successors.take(lasts))
    jumps, entries = np.append(np.searchsorted(lasts, targets), len(lasts)), np.searchsorted(nodes, firsts)
    crossed = np.searchsorted(lasts, entries)
    while len(further := (reached := jumps[crossed])[reached != len(lasts)]):
        crossed, jumps = np.concatenate([crossed, further]), jumps[jumps]
    entries = np.sort(np.concatenate([entries, targets[crossed][targets[crossed] < len(successors)]]))
    sizes = lasts.take(np.sort(crossed)) + 1 - entries
    return nodes.take(entries.repeat(sizes) + places_within(sizes))


def _walk(messages: Spans, rows: Index, malformed: list[Index]) -> Iterator[_Found]:
    buffer, positions, limits = messages.buffer, messages.starts, messages.ends
    key_bytes: set[int] = set()
    rounds, doubling, going = 0, False, positions < limits
    while count := np.count_nonzero(going):
        if count < len(rows):
            these = np.flatnonzero(going)
            rows, positions, limits = rows.take(these), positions.take(these), limits.take(these)
        if doubling:
            found, bounds, positions = _many_steps(buffer, rows, positions, limits, key_bytes)
        else:
            found, bounds = _step(buffer, rows, positions), limits
            positions, rounds = found.ends, rounds + 1
            if count < _FEW_CURSORS and rounds % 8 == 0:
                # Switch to doubling if many fields remain, going by the size of the last one.
                doubling = rounds > 64 or bool(np.any(limits - positions > 32 * (positions - found.positions)))
        going = positions < limits
        if not going.all() and np.count_nonzero(overrun := found.ends > bounds):
            malformed.append(found.rows[overrun])
            found = found.select(~overrun)
        yield found


def _outside_groups(batches: list[_Found], malformed: list[Index]) -> list[_Found]:
    """Drop what lies inside groups, an obsolete encoding that only an unknown field can have here."""
    uniform = [found._replace(keys=np.broadcast_to(found.keys, len(found.rows)).astype(np.uint64)) for found in batches]
    found = _Found(*map(np.concatenate, zip(*uniform, strict=True)))
    found = found.select(np.argsort(found.positions))
    marks = np.flatnonzero(np.isin(found.keys & 7, [START_GROUP, END_GROUP]))
    outside = np.ones(len(found.rows), bool)
    opened: dict[int, list[tuple[int, int]]] = {}
    unmatched = []
    for index, row, mark in zip(marks.tolist(), found.rows[marks].tolist(), found.keys[marks].tolist(), strict=True):
        stack = opened.setdefault(row, [])
        if mark & 7 == START_GROUP:
            stack.append((index, mark))
        elif stack and stack[-1][1] + 1 == mark:
            start, _ = stack.pop()
            if not stack:
                outside[start : index + 1] = False
        else:
            unmatched.append(row)
    malformed.append(np.array(unmatched + [row for row, stack in opened.items() if stack], np.int64))
    return [found.select(outside)]


def _has_group(found: _Found) -> bool:
    wire_types = found.keys & 7
    if isinstance(wire_types, int):
        return wire_types in (START_GROUP, END_GROUP)
    return bool(np.count_nonzero((wire_types == START_GROUP) | (wire_types == END_GROUP)))


def _ascending(arrays: list[Index]) -> Index:
    if len(arrays) == 1:
        return arrays[0]
    joined = np.concatenate([np.empty(0, np.int64), *arrays])
    # Each array ascends. The stable sort merges them, which is the quicker way if few of their elements are mixed.
    mixed = sum(len(one) for one, after in pairwise(arrays) if len(one) and len(after) and one[-1] > after[0])
    joined.sort(kind="stable" if len(arrays) < 4 or mixed < len(joined) // 8 else None)
    return joined


class Fields:
    """The fields of `count` messages, by key. A message may be stored in parts: `rows` says whose each span is."""

    def __init__(self, messages: Spans, rows: Index, count: int) -> None:
        self.messages, self.count = messages, count
        self.rows = rows
        self._malformed: list[Index] = []
        self._batches = list(_walk(messages, rows, self._malformed))
        if any(map(_has_group, self._batches)):
            self._batches = _outside_groups(self._batches, self._malformed)
        self._by_key: dict[int, list[_Found]] = {}
        self._embedded: dict[int, Fields] = {}
        self._repeated: list[tuple[Index, Fields]] = []

    @property
    def malformed(self) -> Index:
        """The messages that are not valid protobuf, here or in a child read so far. Their values mean nothing."""
        below = [child.malformed for child in self._embedded.values()]
        below += [rows[children.malformed] for rows, children in self._repeated]
        return _ascending(self._malformed + below)

    def _find(self, key: int) -> list[_Found]:
        if key not in self._by_key:
            parts = []
            for found in self._batches:
                if isinstance(found.keys, int):
                    parts += [found] if found.keys == key and len(found.rows) else []
                elif len(these := np.flatnonzero(found.keys == key)):
                    parts.append(found._replace(keys=key).select(these))
            self._by_key[key] = parts
        return self._by_key[key]

    def has(self, key: int) -> bool:
        """Whether any message has the field."""
        return bool(self._find(key))

    def oneof(self, keys: Iterable[int]) -> None:
        """Declare that these fields clear each other. Call it before reading any of them."""
        members = [key for key in keys if self.has(key)]
        if len(members) < 2:
            return
        held = np.zeros((len(members), self.count), bool)
        for flags, key in zip(held, members, strict=True):
            for found in self._find(key):
                flags[found.rows] = True
        if np.count_nonzero(held) == np.count_nonzero(held.any(axis=0)):
            return
        lasts = {key: self.last(key).ends for key in members}
        for key in members:
            cleared = np.maximum.reduce([last for other, last in lasts.items() if other != key])
            self._by_key[key] = [found.select(found.ends > cleared[found.rows]) for found in self._find(key)]

    def last(self, key: int) -> Spans:
        """A singular field: one span for each message."""
        rows, spans = self.every(key)
        if len(rows) == self.count and not np.count_nonzero(rows[1:] == rows[:-1]):
            return spans
        starts, ends = np.full((2, self.count), ABSENT)
        # Where a row repeats, the last assignment stays.
        starts[rows], ends[rows] = spans.starts, spans.ends
        return spans.cut(starts, ends)

    def every(self, *keys: int) -> tuple[Index, Spans]:
        """A repeated field: each occurrence in the order written, and the message that it is in."""
        parts = [found for key in keys for found in self._find(key)]
        if len(keys) == 1 and len(parts) > 3 and all(found.rows is parts[0].rows for found in parts):
            # Each round found the field in the same messages, so the order is known without sorting.
            starts = np.array([found.starts for found in parts]).T.ravel()
            ends = np.array([found.ends for found in parts]).T.ravel()
            return parts[0].rows.repeat(len(parts)), self.messages.cut(starts, ends)
        # Rows, starts and ends all rise with the position, so each can be sorted by itself.
        starts, ends = _ascending([found.starts for found in parts]), _ascending([found.ends for found in parts])
        return _ascending([found.rows for found in parts]), self.messages.cut(starts, ends)

    def numbers(self, key: int) -> tuple[Index, Spans]:
        """As `every`, for a list of numbers. A span holds one of them or, where they are packed, any number."""
        return self.every(key, key & ~7 | LEN)

    def child(self, key: int) -> Fields:
        """The fields of a singular embedded message, in the same rows as here."""
        if key not in self._embedded:
            rows, parts = self.every(key)
            self._embedded[key] = Fields(parts, rows, self.count)
        return self._embedded[key]

    def children(self, key: int) -> tuple[Index, Fields]:
        """The fields of a repeated embedded message, with a row for each, and the message that each is in."""
        rows, messages = self.every(key)
        children = scan(messages)
        self._repeated.append((rows, children))
        return rows, children

    def whole(self, key: int) -> tuple[Index, Spans]:
        """As `every`, with spans that start at the key."""
        rows, values = self.every(key)
        return rows, values.cut(_ascending([found.positions for found in self._find(key)]), values.ends)


def scan(messages: Spans) -> Fields:
    """Walk messages of one type. Row i of every result is message i."""
    return Fields(messages, np.arange(len(messages)), len(messages))


def rounds_of(messages: Spans, rows: Index, key: int) -> Iterator[tuple[Index, Spans] | None]:
    """For messages that have only one repeated field: each round of the walk, while its bytes are still in cache.

    A round that has another field, or one that is not valid, is given as None.
    """
    malformed: list[Index] = []
    for found in _walk(messages, rows, malformed):
        is_plain = not malformed and (found.keys == key if isinstance(found.keys, int) else (found.keys == key).all())
        yield (found.rows, messages.cut(found.starts, found.ends)) if is_plain else None
