"""The records of one chunk with values dropped, tags renamed, metadata added and steps moved."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import sums
from tfwire.events.decode.keys import METADATA, STEP, SUMMARY, TAG, VALUE
from tfwire.events.decode.values import Parsed
from tfwire.wire import build
from tfwire.wire.records import CHECKSUM
from tfwire.wire.spans import Spans
from tfwire.wire.splices import Splices

# A record's unchanged end is written straight from the chunk if it is this long. Copying a shorter one is cheaper.
_LARGE_TAIL = 1 << 14


class ChunkEdits(NamedTuple):
    # For each value of the chunk: whether it stays, and whether it gets a new tag.
    keep: Flags
    renamed: Flags
    # The new tags as whole fields, and each value's place among them.
    tags: tuple[pa.Array, NDArray[Any]]
    # Serialised metadata to add, by value.
    metadata: dict[int, bytes]
    # For each record: whether it goes whatever it holds, and what to add to its step.
    dropped: Flags
    offset: Index


def _edit_values(parsed: Parsed, changes: ChunkEdits, alive: Flags, splices: Splices) -> Index:
    """`alive` marks the values in records that stay. Returns the growth of each."""
    values, growth = parsed.values, np.zeros(parsed.values.count, np.int64)
    if (renamed := changes.renamed & changes.keep & alive).any():
        fields, codes = changes.tags
        growth += splices.set_field(values, TAG, renamed, arrow.take(fields, codes[renamed]))
    if rows := sorted(changes.metadata):
        described = np.zeros(values.count, bool)
        described[rows] = True
        added = build.delimited(METADATA, arrow.binary([changes.metadata[row] for row in rows]))
        growth += splices.set_field(values, METADATA, described, added)
    whole, dropped = parsed.summaries.whole(VALUE)[1], alive & ~changes.keep
    growth = splices.resize(VALUE, whole, values.messages, growth)
    growth[dropped] = splices.cut(whole[dropped])
    return growth


def _edit_events(parsed: Parsed, changes: ChunkEdits, changed: Flags, splices: Splices) -> Index:
    """Returns the growth of each event."""
    events, summaries = parsed.events, parsed.summaries.messages
    of_values = _edit_values(parsed, changes, changed[parsed.columns.record], splices)
    # An event's summary can be stored in several parts, each with its own length.
    of_parts = sums(np.searchsorted(summaries.ends, parsed.values.messages.ends), of_values, len(summaries))
    rows, whole = events.whole(SUMMARY)
    growth = sums(rows, splices.resize(SUMMARY, whole, summaries, of_parts), events.count)
    if (moved := changed & (changes.offset != 0)).any():
        steps = events.last(STEP).varint() + changes.offset
        growth += splices.set_field(events, STEP, moved, build.keyed(STEP, steps[moved]))
    return growth


def _large_tails(parsed: Parsed, stays: Flags, splices: Splices) -> tuple[Index, Spans]:
    """The records that end in many unchanged bytes, such as an image, and those ends. They are never copied."""
    payloads = parsed.records.payloads
    large = np.flatnonzero(stays & (payloads.sizes >= _LARGE_TAIL) & bool(splices))
    tails = splices.untouched_ends(payloads[large])
    worth = tails.sizes >= _LARGE_TAIL
    return large[worth], tails[worth]


def apply_changes(parsed: Parsed, changes: ChunkEdits, counts: Index) -> list[list[memoryview]]:
    """The new bytes of each piece of a chunk, given its number of records. All that no edit touches is kept."""
    count, record, records = parsed.events.count, parsed.columns.record, parsed.records.unpatched()
    had, has = np.bincount(record, minlength=count), np.bincount(record[changes.keep], minlength=count)
    stays = ((has > 0) | (had == 0)) & ~changes.dropped
    if not stays.any():
        return [[] for _ in counts]
    changed = (has < had) | (changes.offset != 0)
    changed[record[changes.renamed & changes.keep]] = changed[record[list(changes.metadata)]] = True
    changed &= stays

    splices, kept, sizes = Splices(), records[stays], records.sizes * stays
    # The bytes between two kept records are damage or dropped records, so they are cut out.
    between = kept.cut(kept.ends[:-1], kept.starts[1:])
    splices.cut(between[between.sizes > 0])
    if changed.any():
        sizes += _edit_events(parsed, changes, changed, splices)
    continued, tails = _large_tails(parsed, stays, splices)
    sizes[continued] += splices.cut(tails)
    offsets = arrow.offsets_of(sizes)
    data = splices.apply(records.buffer, int(kept.starts[0]), int(kept.ends[-1]))
    edited, stale = Spans(data, offsets[:-1], offsets[1:]), changed[continued]
    build.reframe(edited[changed], np.searchsorted(np.flatnonzero(changed), continued[stale]), tails[stale])
    gaps = edited.ends[continued] - CHECKSUM.size
    return _interleaved(data.data, offsets[arrow.offsets_of(counts)], gaps, list(tails))


def _interleaved(data: memoryview, bounds: Index, gaps: Index, tails: list[memoryview]) -> list[list[memoryview]]:
    """For each piece, the edited data between its bounds, with each tail inserted at its position in `gaps`."""
    pieces = []
    for (start, stop), (first, last) in zip(pairwise(bounds), pairwise(np.searchsorted(gaps, bounds)), strict=True):
        parts = []
        for gap, tail in zip(gaps[first:last].tolist(), tails[first:last], strict=True):
            parts += [data[start:gap], tail]
            start = gap
        pieces.append([*parts, data[start:stop]])
    return pieces
