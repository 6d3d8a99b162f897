"""Columns that grow while they are read, kept so that the rows of one tag are quick to gather.

Rows arrive in batches, and each batch becomes a block that is sorted by tag and session and never changes. A
reader therefore needs no lock, a row costs only its own bytes, and no Python object exists for a series.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import group_rows, places_within

type Table = Mapping[str, NDArray[Any]]
# A block of the usual size is sorted in cache. The largest bounds the time and memory that one merge takes.
_BLOCK_ROWS, _MOST_ROWS = 1 << 15, 1 << 20
# A segment costs 16 bytes, which is little beside this many rows.
_SEGMENT_ROWS = 32
_SESSION_BITS = 32
_HALVES = {np.int64: np.int32, np.float64: np.float32}


def full_block(tags: int) -> int:
    """How many rows to collect for a block of so many tags."""
    return min(max(_BLOCK_ROWS, _SEGMENT_ROWS * tags), _MOST_ROWS)


def split_keys(keys: Index) -> tuple[Index, Index]:
    """The tag and the session of each key."""
    return keys >> _SESSION_BITS, keys & (1 << _SESSION_BITS) - 1


def _narrowed(column: NDArray[Any]) -> NDArray[Any]:
    """The column in half the bytes if that loses nothing, as with nearly all steps and values."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = column.astype(_HALVES.get(column.dtype.type, column.dtype), copy=False)
        bits = f"u{column.itemsize}"
        return narrow if np.array_equal(narrow.astype(column.dtype).view(bits), column.view(bits)) else column


class Block(NamedTuple):
    """Rows in segments. A segment is the rows of one tag in one session, in the order written."""

    # For each segment, rising: its tag in the high bits and its session in the low ones.
    keys: Index
    # Where each segment starts, and where the last ends.
    bounds: Index
    # They may be narrower than the store's types.
    columns: Table

    @classmethod
    def of(cls, tag: NDArray[Any], session: NDArray[Any], columns: Table) -> Block:
        first = int(session.min())
        # Dense keys are grouped without hashing.
        order, sizes = group_rows(tag.astype(np.int64) * (int(session.max()) - first + 1) + (session - first))
        bounds = arrow.offsets_of(sizes)
        heads = order[bounds[:-1]]
        keys = tag[heads].astype(np.int64) << _SESSION_BITS | session[heads]
        return cls(keys, bounds, {name: _narrowed(column).take(order) for name, column in columns.items()})

    @property
    def rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def sizes(self) -> Index:
        return np.diff(self.bounds)

    @property
    def most_rows(self) -> int:
        """The size up to which it is worth merging. Short segments waste memory, so their blocks go on for longer."""
        return _MOST_ROWS if self.rows < _SEGMENT_ROWS // 2 * len(self.keys) else 2 * _BLOCK_ROWS

    def segments(self, chosen: Index) -> Block:
        """These segments in this order, with neighbours of the same key joined."""
        keys, sizes = self.keys[chosen], self.sizes[chosen]
        rows = self.bounds[chosen].repeat(sizes) + places_within(sizes)
        heads = np.flatnonzero(np.diff(keys, prepend=-1))
        bounds = np.append(arrow.offsets_of(sizes)[heads], len(rows))
        return Block(keys[heads], bounds, {name: column.take(rows) for name, column in self.columns.items()})


def _merged(blocks: Sequence[Block]) -> Block:
    keys = np.concatenate([block.keys for block in blocks])
    bounds = arrow.offsets_of(np.concatenate([block.sizes for block in blocks]))
    columns = {name: np.concatenate([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    return Block(keys, bounds, columns).segments(np.argsort(keys, kind="stable"))


class Gathered(NamedTuple):
    """The rows of one tag, session after session."""

    # For each segment: its session and its number of rows. A session may have several segments, which are neighbours.
    sessions: Index
    sizes: Index
    columns: dict[str, NDArray[Any]]


class Store(NamedTuple):
    """All rows so far. Adding or removing rows gives a new store and leaves this one as it is."""

    types: Mapping[str, type]
    blocks: tuple[Block, ...] = ()
    # The distinct keys of all blocks, rising. It stays the same array for as long as no series is new or gone.
    keys: Index = np.empty(0, np.int64)

    def adding(self, tag: NDArray[Any], session: NDArray[Any], columns: Table) -> Store:
        if not len(tag):
            return self
        blocks = [*self.blocks, Block.of(tag, session, columns)]
        keys, places = blocks[-1].keys, self.keys.searchsorted(blocks[-1].keys)
        new = self.keys.searchsorted(keys, "right") == places
        # Merging blocks of like size keeps their number logarithmic in the polls that brought them.
        start, rows = len(blocks) - 1, blocks[-1].rows
        while start and blocks[start - 1].rows <= min(2 * rows, blocks[start - 1].most_rows - rows):
            start, rows = start - 1, rows + blocks[start - 1].rows
        if start < len(blocks) - 1:
            blocks[start:] = [_merged(blocks[start:])]
        return Store(
            self.types, tuple(blocks), np.insert(self.keys, places[new], keys[new]) if new.any() else self.keys
        )

    def without(self, sessions: Index) -> Store:
        blocks = []
        for block in self.blocks:
            kept = np.flatnonzero(~np.isin(split_keys(block.keys)[1], sessions))
            if len(kept):
                blocks.append(block if len(kept) == len(block.keys) else block.segments(kept))
        return Store(self.types, tuple(blocks), self.keys[~np.isin(split_keys(self.keys)[1], sessions)])

    def _joined(self, name: str, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Parts of one column as one array of its full type."""
        type_ = self.types[name]
        return parts[0].astype(type_, copy=False) if len(parts) == 1 else np.concatenate([np.empty(0, type_), *parts])

    def gather(self, tag: int, ranks: Index, names: Iterable[str]) -> Gathered:
        """These columns of one tag. `ranks` has each session's place in the result, or -1 to leave the session out."""
        found: list[tuple[int, int, int, int, int]] = []
        for number, block in enumerate(self.blocks):
            low, high = block.keys.searchsorted([tag << _SESSION_BITS, tag + 1 << _SESSION_BITS]).tolist()
            if low < high:
                sessions, bounds = block.keys[low:high] - (tag << _SESSION_BITS), block.bounds[low : high + 1].tolist()
                segments = zip(ranks[sessions].tolist(), sessions.tolist(), bounds, bounds[1:], strict=False)
                found += [(rank, number, session, start, stop) for rank, session, start, stop in segments if rank >= 0]
        found.sort()
        columns = {}
        for name in names:
            parts = [self.blocks[number].columns[name][start:stop] for _, number, _, start, stop in found]
            columns[name] = self._joined(name, parts)
        table = np.array(found, np.int64).reshape(-1, 5)
        return Gathered(table[:, 2], table[:, 4] - table[:, 3], columns)

    def by_owner(self, owners: Index, ranks: Index, names: Sequence[str]) -> Callable[[int], dict[int, Table]]:
        """A function that gives these columns for each tag of one owner. `owners` has each session's owner."""
        counts = np.array([len(block.keys) for block in self.blocks], np.int64)
        tags, sessions = split_keys(np.concatenate([self.keys[:0], *(block.keys for block in self.blocks)]))
        order = np.lexsort((ranks[sessions], owners[sessions]))
        segments = np.column_stack([tags, np.arange(len(counts)).repeat(counts), places_within(counts)])[order]
        sorted_owners = owners[sessions[order]]

        def columns_of(owner: int) -> dict[int, Table]:
            parts = defaultdict(list)
            for tag, number, at in segments[slice(*sorted_owners.searchsorted([owner, owner + 1]))].tolist():
                block = self.blocks[number]
                parts[tag].append([block.columns[name][block.bounds[at] : block.bounds[at + 1]] for name in names])
            joined = {tag: map(self._joined, names, zip(*own, strict=True), strict=True) for tag, own in parts.items()}
            return {tag: dict(zip(names, columns, strict=True)) for tag, columns in joined.items()}

        return columns_of
