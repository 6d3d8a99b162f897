"""Why an allocation failed, and who held the memory then."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tfwire.arrays.keys import Array, latest, lookup, pick
from tfwire.memory.analysis import answers
from tfwire.memory.analysis.allocator import as_dicts
from tfwire.memory.analysis.holders import Holder, holders_of
from tfwire.memory.columnset import Codebook, Columns
from tfwire.memory.ledger import Ledger, Reported, allocations, op_names
from tfwire.memory.sources.dumps import UNNAMED_ALLOCATOR, Dump, Size

Cause = Literal["too_large", "full", "fragmented"]
_NEARLY_FULL = 0.8
_NAMELESS = "A dump names no owners. Run the program under `tfwire record`, whose log names the chunks."


class Chunk(NamedTuple):
    """A stretch of the pool. Those of one region follow each other without a gap."""

    region: int
    address: int
    bytes: int
    in_use: bool
    # None for a hole.
    owner: str | None


class HarmlessWarning(NamedTuple):
    """The allocator had no room for something that the caller could do without, such as a faster algorithm."""

    allocator: str
    requested_bytes: int
    times: int


@dataclass(frozen=True)
class OutOfMemory:
    """One failed allocation. A figure that the input lacks is None."""

    allocator: str
    requested_bytes: int | None
    cause: Cause | None
    # False where the request or the limit is missing, and `cause` goes by the look of the pool.
    certain: bool
    op: str | None
    tensor: str | None
    position: int | None
    limit_bytes: int | None
    in_use_bytes: int | None
    # What the allocator has taken from the device so far.
    pool_bytes: int | None
    largest_hole_bytes: int | None
    # TensorFlow's picture of the pool: * in use, x padding, _ free.
    map: str | None
    holders: list[Holder] = field(repr=False)
    chunks: list[Chunk] = field(repr=False)

    @property
    def free_bytes(self) -> int | None:
        """The holes together."""
        pool = self.pool_bytes or self.limit_bytes
        return None if pool is None or self.in_use_bytes is None else pool - self.in_use_bytes

    @property
    def room_bytes(self) -> int | None:
        """How far the limit let the pool grow."""
        return None if self.limit_bytes is None or not self.pool_bytes else self.limit_bytes - self.pool_bytes

    @property
    def answer(self) -> str:
        """The request, the cause and the figures that show it."""
        return answers.about_failure(self)

    @property
    def advice(self) -> str:
        """What to try."""
        return answers.advice(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data."""
        names = [*(item.name for item in fields(self)), "free_bytes", "room_bytes", "answer", "advice"]
        values = {name: getattr(self, name) for name in names}
        return {name: as_dicts(value) if isinstance(value, list) else value for name, value in values.items()}


def _listed_owners(dump: Dump, sizes: list[int]) -> list[str]:
    """Session's list has ops and sizes but no addresses, so each op gets a chunk of its size."""
    waiting: dict[int, list[int]] = defaultdict(list)
    for index, size in enumerate(sizes):
        waiting[size].append(index)
    distinct, owners = np.array(sorted(waiting)), [""] * len(sizes)
    for listed, op in dump.listed:
        for size in distinct[np.searchsorted(distinct, listed.bytes - listed.error) :][:8].tolist():
            if listed.fits(size) and waiting[size]:
                owners[waiting[size].pop()] = op
                break
    return owners


def _snapshot(dump: Dump) -> Ledger:
    """The chunks in use, as far as the dump itself names them."""
    used = [chunk for chunk in dump.chunks if chunk.in_use]
    sizes = [chunk.size for chunk in used] or [size.bytes - size.error for size, _ in dump.listed]
    ops, owners = op_names(), _listed_owners(dump, sizes)
    rows = allocations(len(sizes), allocated=np.array(sizes, np.int64), requested=np.array(sizes, np.int64))
    if used:
        owners = [chunk.op or owner for chunk, owner in zip(used, owners, strict=True)]
        rows.address[:] = np.array([chunk.address for chunk in used], np.uint64)
        rows.requested[:] = [chunk.requested or chunk.size for chunk in used]
    rows.owner[:] = [ops[owner] if owner else 0 for owner in owners]
    rows.start[:], rows.start_time[:] = dump.position or 0, dump.time
    return Ledger(dump.allocator, rows, list(ops), [""], continuous=False, nameless=_NAMELESS)


def _named(snapshot: Ledger, log: Ledger, found: Array) -> Ledger:
    """The snapshot with what the log knows of each chunk; `found` has the log's row, or -1."""
    rows, known = snapshot.rows, log.rows
    owners = pick(known.owner, found, 0)
    distinct = np.unique(owners).tolist()
    ops = Codebook((name, code) for code, name in enumerate(snapshot.ops))
    owners = ops.codes(log.ops[owner] for owner in distinct)[np.searchsorted(distinct, owners)]
    first, last = np.searchsorted(log.passes.row, found), np.searchsorted(log.passes.row, found, "right")
    chunks = np.arange(len(found)).repeat(last - first)
    passed = log.passes.op[np.arange(len(chunks)) + (last - (last - first).cumsum())[chunks]]
    passes = Columns(row=chunks, op=ops.codes(log.ops[op] for op in passed.tolist()))
    rows = rows.replace(
        owner=np.where(owners != 0, owners, rows.owner),
        tensor=pick(known.tensor, found, 0),
        requested=np.minimum(pick(known.requested, found, rows.requested), rows.allocated),
        scratch=pick(known.scratch, found, False),
    )
    return replace(snapshot, rows=rows, ops=list(ops), tensors=log.tensors, passes=passes)


def _joined(snapshots: list[Ledger], dumps: list[Dump], log: Ledger) -> list[Ledger]:
    """One search serves all the dumps of an allocator: a chunk is the buffer that was live at its address."""
    moments = []
    for dump in dumps:
        # Ids count the allocations, so a binary dump follows the one whose id is its count.
        row = lookup(log.rows.id, np.array([dump.allocations]))[0] if dump.allocations else -1
        moments.append(dump.position or int(pick(log.rows.start, np.array(row), log.rows.start[-1])) + 1)
    counts = [len(snapshot.rows) for snapshot in snapshots]
    chunks, before = Columns.join([snapshot.rows for snapshot in snapshots]), np.repeat(moments, counts)
    found = latest(log.rows.address, log.rows.start, chunks.address, before)
    # A free is logged before it happens, but one long past means that an unlogged buffer has the address.
    found[(pick(log.rows.end, found, 0) < before) | (chunks.address == 0)] = -1
    parts = np.split(found, np.cumsum(counts)[:-1])
    return [_named(snapshot, log, part) for snapshot, part in zip(snapshots, parts, strict=True)]


def _by_look(dump: Dump) -> Cause | None:
    sizes = [(chunk.size, chunk.in_use) for chunk in dump.chunks]
    holes = [size for size, in_use in sizes if not in_use]
    total = sum(size for size, _ in sizes)
    if not sizes and dump.map:
        holes, total = [len(hole) for hole in dump.map.replace("x", "*").split("*")], len(dump.map)
    if not total:
        return None
    return "full" if 10 * sum(holes) <= total else "fragmented" if 2 * max(holes) < sum(holes) else None


def _cause(dump: Dump, limit: int | None, in_use: int | None, pool: int | None) -> tuple[Cause | None, bool]:
    if dump.request and limit and dump.request.bytes > limit:
        return "too_large", True
    if not dump.request or not limit or in_use is None:
        return _by_look(dump), False
    request, pool = dump.request.bytes, pool or limit
    if request <= min(pool, limit) - in_use:
        return "fragmented", True
    # The holes and the room to grow cannot be joined. Where little is in use, that is fragmentation too.
    is_split = limit - pool < request <= limit - in_use and in_use < _NEARLY_FULL * limit
    return "fragmented" if is_split else "full", True


def _explain(dump: Dump, snapshot: Ledger) -> OutOfMemory:
    counted = int(snapshot.rows.allocated.sum())
    stated = dump.figures.get("InUse")
    # Pasted dumps often leave chunks out.
    is_whole = bool(dump.chunks) and (not stated or stated.fits(counted))
    in_use = counted if is_whole else stated.bytes if stated else None
    holes = [chunk.size for chunk in dump.chunks if not chunk.in_use]
    figures = {"pool": Size(counted + sum(holes)), "hole": Size(max(holes, default=0))} if is_whole else {}
    for name, size in dump.figures.items():
        if name not in figures or not size.fits(figures[name].bytes):
            figures[name] = size
    limit, pool, hole = (figures[name].bytes if name in figures else None for name in ("Limit", "pool", "hole"))
    owners = (snapshot.ops[owner] for owner in snapshot.rows.owner.tolist())
    return OutOfMemory(
        dump.allocator,
        dump.request.bytes if dump.request else None,
        *_cause(dump, limit, in_use, pool),
        dump.op,
        dump.tensor,
        dump.position,
        limit,
        in_use,
        pool,
        hole,
        dump.map,
        holders_of(snapshot, np.arange(len(snapshot.rows)), in_use or 0),
        [Chunk(*chunk[:4], next(owners) if chunk.in_use else None) for chunk in dump.chunks],
    )


def _without_repeats(dumps: list[Dump]) -> list[Dump]:
    """One failure writes a binary dump for each try, and its text says more than they do."""
    kept, seen = [], set()
    for dump in sorted(dumps, key=lambda dump: dump.position is None):
        key = dump.allocator, frozenset(chunk[1:4] for chunk in dump.chunks)
        if dump.position is not None or key not in seen:
            kept.append(dump)
        seen.add(key)
    return kept


def explain(dumps: list[Dump], ledgers: dict[str, Ledger], where: str) -> list[OutOfMemory]:
    """Explain each dump. Its figures are added to its allocator's ledger, which it provides if there is none."""
    by_allocator: dict[str, list[Dump]] = defaultdict(list)
    for dump in _without_repeats(dumps):
        # Before 2018 the head had no name.
        if dump.allocator == UNNAMED_ALLOCATOR and len(pooled := [name for name in ledgers if "bfc" in name]) == 1:
            dump.allocator = pooled[0]
        by_allocator[dump.allocator].append(dump)
    events: list[OutOfMemory] = []
    for name, own in by_allocator.items():
        snapshots = [_snapshot(dump) for dump in own]
        for snapshot in snapshots:
            snapshot.check(where)
        log = ledgers.get(name)
        if log and len(log.rows):
            snapshots = _joined(snapshots, own, log)
        events += map(_explain, own, snapshots)
        ledger = log or max(snapshots, key=lambda snapshot: int(snapshot.rows.allocated.sum()))
        for dump, snapshot in zip(own, snapshots, strict=True):
            # The program may have caught the error and gone higher, so none of these settles the peak.
            ledger.reported.append(Reported(int(snapshot.rows.allocated.sum()), False, dump.position, dump.time))
            stated = [dump.figures[word] for word in ("InUse", "MaxInUse") if word in dump.figures]
            ledger.reported += [Reported(size.bytes - size.error, False) for size in stated]
        if any(figure.bytes for figure in ledger.reported):
            ledgers[name] = ledger
    return sorted(events, key=lambda event: (event.position is None, event.position))
