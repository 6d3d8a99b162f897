"""What the BFC allocator's own lines add to the memory log: every buffer, also of eager ops and XLA.

A take (AllocateRaw) has a size and an address, and a give (DeallocateRaw) only a size. Neither has an id.
"""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from tfwire.arrays.keys import Array, factorize, latest, lookup, order_of, pick, run_starts
from tfwire.memory.columnset import Columns
from tfwire.memory.ledger import GRANULE, NEVER, allocations, rounded

# A hole is split where the rest would be as large as the request, or as large as this.
_MOST_PADDING = 128 << 20


def with_takes(rows: Columns, takes: Columns) -> Columns:
    """Start each logged buffer at its take, and add the takes that the memory log lacks."""
    found = latest(takes.pointer, takes.line, rows.address, rows.start)
    found[pick(takes.requested, found, -1) != rows.requested] = -1
    joined = np.flatnonzero(found >= 0)
    start, start_time = pick(takes.line, found, rows.start), pick(takes.time, found, rows.start_time)

    # Ids count the takes, but threads can swap two lines, and a log may lack its beginning.
    offsets = np.sort(rows.id[joined] - found[joined])
    ids = np.arange(len(takes)) + (offsets[len(offsets) // 2] if len(offsets) else 1)
    unlogged = np.bincount(found[joined], minlength=len(takes)) == 0
    unused = lookup(rows.id, ids) < 0
    ids = ids[unused] if unused.sum() == unlogged.sum() else np.where(unused, ids, -1)[unlogged]
    new = takes[unlogged]
    added = allocations(
        len(new),
        id=ids,
        requested=new.requested,
        allocated=rounded(new.requested),
        address=new.pointer,
        start=new.line,
        start_time=new.time,
        measured=np.zeros(len(new), bool),
        seen=new.line,
    )
    return Columns.join([rows.replace(start=start, start_time=start_time), added])


def confirmed(rows: Columns, frees: Columns, freed: Array, gives: Columns) -> Array:
    """Drop a free of a buffer whose id was only counted, if the give that follows it has another size."""
    doubtful = np.flatnonzero((freed >= 0) & ~rows.measured & (rows.owner == 0))
    free = frees[freed[doubtful]]
    following = latest(gives.thread, -gives.line, free.thread, -free.line)
    freed = freed.copy()
    freed[doubtful[(following >= 0) & (pick(gives.requested, following, 0) != rows.requested[doubtful])]] = -1
    return freed


def _unexplained(gives: Columns, freed: Columns) -> Columns:
    """The gives that no logged free of the same size precedes."""
    sizes, lines = np.concatenate([freed.requested, gives.requested]), np.concatenate([freed.end, gives.line])
    order = np.lexsort((lines, sizes))
    changes = np.where(order < len(freed), 1, -1)
    # Each size starts further down than any before can reach, so one running minimum serves them all.
    starts = run_starts(sizes[order])
    drops = np.zeros(len(order), np.int64)
    drops[starts] = len(order) + 1
    levels = (changes - drops).cumsum()
    lowest = np.minimum.accumulate(np.minimum(levels, levels - changes))
    deepens = np.diff(lowest, prepend=0) < 0
    deepens[starts] = changes[starts] < 0
    return gives[np.sort(order[deepens]) - len(freed)]


def close_by_size(rows: Columns, is_freed: Array, gives: Columns) -> None:
    """End buffers at the gives that have no record, such as XLA's. `end` holds when each address is next taken."""
    gives = _unexplained(gives, rows[is_freed])
    open_rows = np.flatnonzero(~is_freed & (lookup(gives.requested, rows.requested) >= 0))
    lines = np.concatenate([rows.seen[open_rows], gives.line])
    sizes = np.concatenate([rows.requested[open_rows], gives.requested]).tolist()
    deadlines = rows.end[open_rows].tolist()
    # Of several that fit, it is the one whose address is needed first, and then the youngest.
    waiting: dict[int, list[tuple[int, int]]] = defaultdict(list)
    closed, closers = [], []
    order = order_of(lines)
    for index, line in zip(order.tolist(), lines[order].tolist(), strict=True):
        heap = waiting[sizes[index]]
        if index < len(deadlines):
            heapq.heappush(heap, (deadlines[index], -index))
            continue
        while heap:
            deadline, row = heapq.heappop(heap)
            if line <= deadline:
                closed.append(-row)
                closers.append(index - len(deadlines))
                break
    rows.end[open_rows[closed]], rows.end_time[open_rows[closed]] = gives.line[closers], gives.time[closers]


def chunk_sizes(rows: Columns, region_ends: Array) -> Array:
    """The allocated sizes, with the padding of buffers that have no record worked out from their neighbours.

    A buffer gets the whole hole that it is put in, unless that is twice its size or more.
    """
    asks = ~rows.measured & (rows.allocated > GRANULE)
    if not asks.any():
        return rows.allocated
    # The lowest bit tells the end of one region from a buffer at the start of the next.
    places = np.concatenate([rows.address * np.uint64(2) + np.uint64(1), region_ends * np.uint64(2)])
    firsts, ranks = factorize(places)
    bounds = places[firsts] // np.uint64(2)
    reach = rows.address + (rows.allocated + np.minimum(rows.allocated, _MOST_PADDING)).astype(np.uint64)
    limits = np.where(asks, np.searchsorted(bounds, reach), 0)

    taken = bytearray(len(bounds))
    np.frombuffer(taken, np.uint8)[ranks[len(rows) :]] = 1
    freed = np.flatnonzero(rows.end != NEVER)
    order = order_of(np.concatenate([rows.end[freed], rows.start]))
    neighbours = []
    for rank, limit in zip(
        np.concatenate([ranks[freed], ranks[: len(rows)]])[order].tolist(),
        np.concatenate([np.full(len(freed), -1), limits])[order].tolist(),
        strict=True,
    ):
        taken[rank] = limit >= 0
        if limit > 0:
            neighbours.append(taken.find(1, rank + 1, limit))
    asked = np.flatnonzero(limits > 0)
    holes = pick(bounds, np.array(neighbours, np.int64), rows.address[asked]) - rows.address[asked]
    sizes = rows.allocated.copy()
    sizes[asked] = np.maximum(sizes[asked], holes.view(np.int64))
    return sizes
