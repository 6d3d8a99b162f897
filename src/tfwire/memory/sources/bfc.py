"""What the BFC allocator's own lines add to the memory log: every buffer, also of eager ops and XLA.

A take is an AllocateRaw line, which has a size and an address. A give is a DeallocateRaw line, which has only a
size. Neither has the id by which the __LOG_MEMORY__ messages know a buffer.
"""

import heapq
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, order_of, run_starts
from tfwire.arrays.search import latest, lookup, pick
from tfwire.memory.ledger import GRANULE, NEVER, Buffers, buffers, rounded
from tfwire.memory.sources.records import Frees, Gives, Takes

# The allocator splits a hole if the rest would be as large as the request, or as large as this.
_MOST_PADDING = 128 << 20


class LoggedBuffers(Buffers):
    """Buffers, with what only the replay needs."""

    # Whether a __LOG_MEMORY__ message tells of the buffer, and whether that message has its allocated size.
    has_message: Array
    measured: Array
    # The thread that allocated it, or 0.
    thread: Array


def with_takes(rows: LoggedBuffers, takes: Takes) -> LoggedBuffers:
    """Start each logged buffer at its take, and add the takes that the memory log lacks."""
    found = latest(takes.pointer, takes.position, rows.address, rows.start)
    found[pick(takes.requested, found, -1) != rows.requested] = -1
    joined = np.flatnonzero(found >= 0)
    start, start_time = pick(takes.position, found, rows.start), pick(takes.time, found, rows.start_time)

    # The nth take has id n, but threads can swap two lines and a log may lack its beginning, so the median offset
    # between a take's number and its id gives the ids of the takes without a message.
    offsets = np.sort(rows.id[joined] - found[joined])
    ids = np.arange(len(takes)) + (offsets[len(offsets) // 2] if len(offsets) else 1)
    unlogged = np.bincount(found[joined], minlength=len(takes)) == 0
    unused = lookup(rows.id, ids) < 0
    ids = ids[unused] if unused.sum() == unlogged.sum() else np.where(unused, ids, -1)[unlogged]
    new = takes[unlogged]
    added = buffers(
        len(new),
        id=ids,
        requested=new.requested,
        allocated=rounded(new.requested),
        address=new.pointer,
        start=new.position,
        start_time=new.time,
        last_seen=new.position,
    )
    no = np.zeros(len(new), bool)
    added = LoggedBuffers(**vars(added), has_message=no, measured=no, thread=new.thread)
    return LoggedBuffers.join([replace(rows, start=start, start_time=start_time), added])


def confirmed(rows: LoggedBuffers, frees: Frees, freed: Array, gives: Gives) -> Array:
    """Unpair a buffer whose id was guessed from its free, if the give that follows that free has another size."""
    doubtful = np.flatnonzero((freed >= 0) & ~rows.measured & (rows.owner == 0))
    free = frees[freed[doubtful]]
    following = latest(gives.thread, -gives.position, free.thread, -free.position)
    freed = freed.copy()
    freed[doubtful[(following >= 0) & (pick(gives.requested, following, 0) != rows.requested[doubtful])]] = -1
    return freed


def _unexplained(gives: Gives, freed: Buffers) -> Gives:
    """The DeallocateRaw lines with no matching __LOG_MEMORY__ free."""
    sizes, lines = np.concatenate([freed.requested, gives.requested]), np.concatenate([freed.end, gives.position])
    order = np.lexsort((lines, sizes))
    changes = np.where(order < len(freed), 1, -1)
    # For each size, count frees up and gives down: a give that takes the count to a new low has no free. Each size
    # starts below all that came before, so that one running minimum serves them all.
    starts = run_starts(sizes[order])
    drops = np.zeros(len(order), np.int64)
    drops[starts] = len(order) + 1
    levels = (changes - drops).cumsum()
    lowest = np.minimum.accumulate(np.minimum(levels, levels - changes))
    deepens = np.diff(lowest, prepend=0) < 0
    deepens[starts] = changes[starts] < 0
    return gives[np.sort(order[deepens]) - len(freed)]


def close_by_size(rows: LoggedBuffers, is_freed: Array, gives: Gives) -> None:
    """End buffers at the gives that have no message, such as XLA's.

    On entry, `rows.end` is when each buffer's address is next taken, by which time it must have been freed.
    """
    gives = _unexplained(gives, rows[is_freed])
    open_rows = np.flatnonzero(~is_freed & (lookup(gives.requested, rows.requested) >= 0))
    lines = np.concatenate([rows.last_seen[open_rows], gives.position])
    sizes = np.concatenate([rows.requested[open_rows], gives.requested]).tolist()
    deadlines = rows.end[open_rows].tolist()
    # Of several buffers of that size, a give ends the one whose address is needed first, and then the youngest.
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
    rows.end[open_rows[closed]], rows.end_time[open_rows[closed]] = gives.position[closers], gives.time[closers]


def chunk_sizes(rows: LoggedBuffers, region_ends: Array) -> Array:
    """The allocated sizes, with the padding of buffers that have no record worked out from their neighbours.

    A buffer gets the whole hole that it is put in, unless that is twice its size or more.
    """
    asks = ~rows.measured & (rows.allocated > GRANULE)
    if not asks.any():
        return rows.allocated
    # Addresses are doubled, so that the lowest bit can tell the end of a region from a buffer that starts there.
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
