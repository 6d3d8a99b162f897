"""A block of lines into columns, with no Python statement for each line."""

from array import array
from itertools import chain
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array, arrow
from tfwire.memory.sources.layouts import FIELDS, WIDTH, layouts_of
from tfwire.memory.sources.records import TABLE_TYPES, TEXT_COLUMNS, LineKind
from tfwire.wire.spans import PADDING, Spans
from tfwire.wire.varint import unaligned

# No line of interest is shorter.
_SHORTEST = len("Limit: 0\n")
_CACHE_BYTES = 32 << 20
_HEX_DIGITS = np.isin(np.arange(256), list(b"0123456789abcdef"))
# By the number of digits, the bytes at the end of a word that hold them.
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


class LineBlock(NamedTuple):
    line_count: int
    # How many lines there are of each `LineKind`.
    counts: Array
    # The columns of each kind's table. Positions count from 0, and a text column holds codes into its `texts`.
    records: dict[LineKind, dict[str, Array]]
    texts: dict[tuple[LineKind, str], list[bytes]]


class LayoutCache(dict[bytes, bytes]):
    """The layouts of each masked line, as int32. It starts afresh when full, so other output cannot fill memory."""

    size = 0

    def __missing__(self, line: bytes) -> bytes:
        packed = array("i", chain.from_iterable(layouts_of(line))).tobytes()
        self.size += len(line) + len(packed) + 100
        if self.size > _CACHE_BYTES:
            self.clear()
            self.size = 0
        self[line] = packed
        return packed


def _masked(buffer: Array) -> Array:
    """A copy with every digit a zero, also the letters of a hexadecimal pointer."""
    masked: Array = buffer - np.uint8(ord("0"))
    masked *= masked < 10
    np.subtract(buffer, masked, out=masked)
    positions = np.flatnonzero(buffer == ord("x"))
    positions = positions[(buffer[positions - 1] == ord("0")) & (buffer[positions - 2] == ord(" "))]
    for _ in range(16):
        positions = positions[_HEX_DIGITS[buffer[positions + 1]]] + 1
        masked[positions] = ord("0")
    return masked


def integers(spans: Spans, base: int = 10) -> Array:
    """The numbers that the spans spell, as uint64, eight digits at a time. An empty span is 0."""
    sizes, words = spans.sizes, unaligned(spans.buffer, "<u8")
    values = np.zeros(len(spans), np.uint64)
    for done in range(0, int(sizes.max(initial=0)), 8):
        word = words[spans.ends - (done + 8)] & _LAST_BYTES.take(sizes - done, mode="clip")
        digits = word & np.uint64(0x0F0F0F0F0F0F0F0F)
        if base == 16:
            digits += (word >> np.uint64(6) & np.uint64(0x0101010101010101)) * np.uint64(9)
        # Neighbours merge: digits into pairs, pairs into fours, fours into one number.
        for width, keep in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
            digits = digits * np.uint64(base**width) + (digits >> np.uint64(8 * width)) & np.uint64(keep)
        values += digits * np.uint64(base**done % 2**64)
    return values


def _intern(spans: Spans) -> tuple[Array, list[bytes]]:
    # An absent field lies at the start of its line, which breaks the order where a line has several records.
    floor = np.maximum.accumulate(spans.ends)
    starts = floor - np.minimum(spans.sizes, np.diff(floor, prepend=0))
    codes, texts = Spans(spans.buffer, starts, floor).intern()
    return codes, texts.to_pylist()


def _seconds_of(minute: bytes) -> float:
    """From 2017-03-01 18:20, or from glog's 0301 18:20, which has no year and may have no date."""
    try:
        day = f"2000-{minute[:2].decode()}-{minute[2:4].decode()}" if len(minute) == 10 else minute[:10].decode()
        return float(np.datetime64(f"{day}T{minute[-5:].decode()}", "s").astype(np.int64))
    except ValueError:
        return 0.0


class _Fields:
    """The fields of the records of one kind."""

    def __init__(self, buffer: Array, starts: Array, layouts: Array, chosen: Array) -> None:
        self.buffer, self.starts, self.layouts, self.chosen = buffer, starts, layouts, chosen

    def spans(self, name: str) -> Spans:
        slot = 1 + 2 * FIELDS.index(name)
        return Spans(self.buffer, *(self.starts + self.layouts[at].take(self.chosen) for at in (slot, slot + 1)))

    def numbers(self, name: str) -> Array:
        if name == "time":
            return self._times()
        spans = self.spans(name)
        if name in ("address", "pointer"):
            return integers(spans, 16 if name == "pointer" else 10)
        if name != "step":
            return integers(spans).view(np.int64)
        negative = (self.buffer[spans.starts] == ord("-")) & (spans.sizes > 0)
        values = integers(Spans(self.buffer, spans.starts + negative, spans.ends)).view(np.int64)
        return np.where(negative, -values, values)

    def _times(self) -> Array:
        codes, minutes = _intern(self.spans("minute"))
        seconds, fractions = self.spans("second"), self.spans("fraction")
        times = np.array([_seconds_of(minute) for minute in minutes])[codes] + integers(seconds)
        times += integers(fractions) / (10.0 ** np.arange(10))[fractions.sizes]
        return np.where(seconds.sizes > 0, times, np.nan)


def parse_block(text: bytes, cache: LayoutCache) -> LineBlock:
    """The records in whole lines of text. Threads may share the cache."""
    buffer = np.frombuffer(b"".join([bytes(PADDING), text, bytes(PADDING)]), np.uint8)
    ends = np.flatnonzero(buffer == ord("\n")) + 1
    sizes = np.diff(ends, prepend=PADDING)
    lines = np.flatnonzero(sizes >= _SHORTEST)
    starts = ends[lines] - sizes[lines]
    codes, distinct = Spans(_masked(buffer), starts, ends[lines]).intern()

    packed = list(map(cache.__getitem__, distinct.to_pylist()))
    layouts = np.frombuffer(b"".join(packed), np.int32).reshape(-1, WIDTH).T.copy()
    offsets = arrow.offsets_of(np.fromiter(map(len, packed), np.int64) // (4 * WIDTH))
    counts = np.diff(offsets)[codes]
    line_of = np.arange(len(lines)).repeat(counts)
    layout_of = np.arange(len(line_of)) + (offsets[codes] - (counts.cumsum() - counts))[line_of]
    kinds = layouts[0][layout_of]

    block = LineBlock(len(ends), np.bincount(kinds, minlength=len(LineKind)), {}, {})
    for kind, table in zip(LineKind, TABLE_TYPES, strict=False):
        if not block.counts[kind] and text:
            continue
        rows = np.flatnonzero(kinds == kind)
        fields = _Fields(buffer, starts[line_of[rows]], layouts, layout_of[rows])
        columns = block.records[kind] = {}
        for name in table.names():
            if name in TEXT_COLUMNS:
                columns[name], block.texts[kind, name] = _intern(fields.spans(name))
            else:
                columns[name] = lines[line_of[rows]] if name in ("position", "last") else fields.numbers(name)
    return block
