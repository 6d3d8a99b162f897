"""Editing many messages where they lie: changes to ranges of one private buffer, made together in a single copy."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import sums
from tfwire.wire import build
from tfwire.wire.scan import Fields
from tfwire.wire.spans import PADDING, Spans


class Splices:
    """The ranges must not overlap. Each method returns the growth in bytes, which is negative for a cut."""

    def __init__(self) -> None:
        self._changes: list[tuple[Index, Index, pa.Array]] = []

    def __bool__(self) -> bool:
        return bool(self._changes)

    def replace(self, spans: Spans, texts: pa.Array) -> Index:
        if len(spans):
            self._changes.append((spans.starts, spans.ends, texts))
        return build.sizes(texts) - spans.sizes

    def cut(self, spans: Spans) -> Index:
        return self.replace(spans, arrow.from_offsets(b"", np.zeros(len(spans) + 1, np.int64)))

    def set_field(self, fields: Fields, key: int, chosen: NDArray[np.bool_], encoded: pa.Array) -> Index:
        """Give the chosen messages these whole fields: where each first had that field, or else at its start."""
        rows, old = fields.whole(key)
        first = np.diff(rows, prepend=-1) > 0
        starts, ends = fields.messages.starts.copy(), fields.messages.starts.copy()
        starts[rows[first]], ends[rows[first]] = old.starts[first], old.ends[first]
        again = chosen[rows] & ~first
        growth = sums(rows[again], self.cut(old[again]), fields.count)
        growth[chosen] += self.replace(old.cut(starts, ends)[chosen], encoded)
        return growth

    def resize(self, key: int, whole: Spans, contents: Spans, growth: Index) -> Index:
        """Correct the lengths of length-delimited fields whose contents grow."""
        heads, lengths, growth = whole.cut(whole.starts, contents.starts), contents.sizes + growth, growth.copy()
        # Most lengths were one byte and still are, and those are changed on the spot.
        grown, short = growth != 0, (heads.sizes == 2) & (lengths < 0x80)
        whole.buffer[heads.ends[grown & short] - 1] = lengths[grown & short]
        if len(long := np.flatnonzero(grown & ~short)):
            growth[long] += self.replace(heads[long], build.keyed(key, lengths[long]))
        return growth

    def untouched_ends(self, spans: Spans) -> Spans:
        """The part of each span that follows the last change in it."""
        starts = spans.starts
        for _, ends, _ in self._changes:
            before = np.searchsorted(ends, spans.ends, side="right")
            starts = np.maximum(starts, ends[before - 1] * (before > 0))
        return spans.cut(starts, spans.ends)

    def apply(self, buffer: NDArray[np.uint8], start: int, stop: int) -> NDArray[Any]:
        """What this range of the buffer becomes, followed by padding. Without any change it is not even copied."""
        if not self:
            return buffer[start : stop + PADDING]
        starts, ends, texts = zip(*self._changes, strict=True)
        lows, highs = np.concatenate(starts), np.concatenate(ends)
        # An insertion goes before a change that starts at the same place. This sort merges runs that ascend already.
        order = np.argsort(lows * 2 + (highs > lows), kind="stable")
        # Two Arrow views line up the old and the new bytes: even rows come from the old, and odd rows from the new.
        bounds = np.empty(2 * len(order) + 2, np.int64)
        bounds[0], bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = start, lows[order], highs[order], stop + PADDING
        new, offsets = arrow.to_offsets(arrow.take(pa.concat_arrays(texts), order))
        stays = np.zeros(len(bounds) - 1, bool)
        stays[::2] = True
        old, new = arrow.from_offsets(buffer, bounds), arrow.from_offsets(new, offsets.repeat(2))
        return arrow.to_offsets(arrow.call("if_else", arrow.from_numpy(stays), old, new))[0]
