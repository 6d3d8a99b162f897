"""The records of one chunk with values dropped, tags renamed, metadata added and steps moved."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.events.values import METADATA, STEP, SUMMARY, TAG, VALUE, Source
from tfwire.wire import arrow, build
from tfwire.wire.scan import Fields
from tfwire.wire.spans import Index

Flags = NDArray[np.bool_]


class Edits(NamedTuple):
    # For each value of the chunk: whether it stays, and whether it gets a new tag.
    keep: Flags
    renamed: Flags
    # The new tags, and each value's place among them.
    tags: tuple[pa.Array, NDArray[Any]]
    # Serialised metadata to add, by value.
    metadata: dict[int, bytes]
    # For each record: whether it goes whatever it holds, and what to add to its step.
    dropped: Flags
    shift: Index


def _rest(fields: Fields, wanted: Flags, *keys: int) -> pa.Array:
    """The wanted messages without these fields. The others come out empty, so that they are not copied."""
    rows, pieces = fields.without(*keys)
    chosen = np.flatnonzero(wanted.take(rows) & (pieces.ends > pieces.starts))
    return build.by_row(rows[chosen], pieces[chosen].to_arrow(), fields.count)


def _values(source: Source, edits: Edits, wanted: Flags) -> pa.Array:
    values, renamed = source.values, edits.renamed & wanted
    parts = [_rest(values, wanted & ~renamed)]
    if renamed.any():
        tags, codes = edits.tags
        fields = arrow.take(build.concat(*build.delimited(TAG, [tags])), codes[renamed])
        parts += [build.by_row(np.flatnonzero(renamed), fields, values.count), _rest(values, renamed, TAG)]
    if rows := sorted(edits.metadata):
        added = build.concat(*build.delimited(METADATA, [arrow.binary([edits.metadata[row] for row in rows])]))
        parts.append(build.by_row(np.array(rows), added, values.count))
    return build.concat(*build.delimited(VALUE, parts, wanted))


def _rebuilt(source: Source, edits: Edits, changed: Flags) -> pa.Array:
    events, record = source.events, source.record
    values = build.by_row(record, _values(source, edits, edits.keep & changed[record]), events.count)
    steps = events.last(STEP).varint() + edits.shift
    parts = [
        _rest(events, changed, STEP, SUMMARY),
        build.keyed(STEP, steps, changed & (steps != 0)),
        *build.delimited(
            SUMMARY, [values, _rest(source.summaries, changed, VALUE)], changed & events.last(SUMMARY).present
        ),
    ]
    # The other rows are empty, so leaving them out only takes other offsets.
    bounds = np.append(np.flatnonzero(changed), events.count)
    return build.records([arrow.from_offsets(data, offsets[bounds]) for data, offsets in map(arrow.to_offsets, parts)])


def apply_edits(source: Source, edits: Edits) -> tuple[NDArray[np.uint8], Index]:
    """The bytes to write, and where in them each record of the chunk starts. Untouched records are copied."""
    count, record = source.events.count, source.record
    had, has = np.bincount(record, minlength=count), np.bincount(record[edits.keep], minlength=count)
    stays = ((has > 0) | (had == 0)) & ~edits.dropped
    changed = (has < had) | (edits.shift != 0)
    changed[record[edits.renamed & edits.keep]] = changed[record[list(edits.metadata)]] = True
    changed &= stays

    copied = source.records.unpatched()[stays & ~changed]
    sizes = np.zeros(count, np.int64)
    sizes[stays & ~changed] = copied.sizes
    if changed.any():
        rebuilt = _rebuilt(source, edits, changed)
        sizes[changed] = build.sizes(rebuilt)
        if len(copied):
            from_rebuilt = changed[stays]
            places = np.where(from_rebuilt, len(copied) + np.cumsum(from_rebuilt), np.cumsum(~from_rebuilt)) - 1
            rebuilt = arrow.take(pa.concat_arrays([copied.to_arrow(), rebuilt]), places)
        data = arrow.to_offsets(rebuilt)[0]
    elif len(copied) and copied.ends[-1] - copied.starts[0] == sizes.sum():
        data = copied.buffer[copied.starts[0] : copied.ends[-1]]
    else:
        data = arrow.to_offsets(copied.to_arrow())[0]
    return data, arrow.offsets_of(sizes)
