"""Why an allocation failed, and who held the memory then."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.search import latest, lookup, pick
from tfwire.memory.analysis.holders import CodeLine, Holder, holders_of, lines_of
from tfwire.memory.columnset import Codebook
from tfwire.memory.dump import UNNAMED_ALLOCATOR, Dump, Figure, Size
from tfwire.memory.ledger import UNKNOWN, Buffers, Ledger, Passes, Reported, buffers, op_names, tensor_names
from tfwire.memory.program import Program, Stack

Cause = Literal["too_large", "full", "fragmented", "refused"]
_NEARLY_FULL = 0.8
_NAMELESS = "A dump names no owners. Run the program under `tfwire record`, whose log names the chunks."
# A summary by size is not spelled out into more chunks than this.
_MOST_COUNTED = 1 << 20
_CUT = "The list of chunks is cut short."
_MIXED = "Several allocators wrote their dumps at once, and their lines cannot be told apart."


class PoolChunk(NamedTuple):
    """A part of the BFC allocator's pool, in use or free. Those of one region follow each other without a gap."""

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
class FailureFigures:
    """One failed allocation, in figures. A figure that the input lacks is None."""

    allocator: str
    requested_bytes: int | None
    cause: Cause | None
    # False where the request or the limit is missing, and `cause` goes by the look of the pool.
    certain: bool
    op: str | None
    # The line of code of the op that asked.
    line: str | None
    tensor: str | None
    position: int | None
    limit_bytes: int | None
    in_use_bytes: int | None
    # What the allocator has taken from the device so far, and the holes in that together.
    pool_bytes: int | None
    free_bytes: int | None
    largest_hole_bytes: int | None
    # What a compiled XLA program needs in all. The holders are then only its largest buffers.
    needed_bytes: int | None
    # Whether the driver turned down a request just before, and what it said was left.
    driver_refused: bool
    device_free_bytes: int | None
    # TensorFlow's picture of the pool: * in use, x padding, _ free.
    map: str | None
    # What is wrong with the dump itself.
    note: str | None
    holders: list[Holder] = field(repr=False)
    # Empty unless the list is whole.
    chunks: list[PoolChunk] = field(repr=False)

    @property
    def room_bytes(self) -> int | None:
        """How far the limit let the pool grow."""
        return None if self.limit_bytes is None or not self.pool_bytes else self.limit_bytes - self.pool_bytes

    @property
    def total_bytes(self) -> int | None:
        """The whole of which the holders are a part."""
        return self.in_use_bytes or self.needed_bytes

    @property
    def lines(self) -> list[CodeLine]:
        """The holders summed by line of code."""
        return lines_of(self.holders)


def _listed_owners(dump: Dump, sizes: list[int]) -> list[str]:
    """Session's list has ops and sizes but no addresses, so each op gets a chunk of its size."""
    waiting: dict[int, list[int]] = defaultdict(list)
    for index, size in enumerate(sizes):
        waiting[size].append(index)
    distinct, owners = np.array(sorted(waiting)), [""] * len(sizes)
    for listed in dump.listed:
        for size in distinct[np.searchsorted(distinct, listed.size.bytes - listed.size.error) :][:8].tolist():
            if listed.size.fits(size) and waiting[size]:
                owners[waiting[size].pop()] = listed.op
                break
    return owners


def _has_all_chunks(dump: Dump) -> bool:
    """People often leave chunks out, so the list counts as whole only if what follows it bears that out."""
    if not dump.chunks or (dump.regions and sum(dump.regions) != sum(chunk.size for chunk in dump.chunks)):
        return False
    if stated := dump.figures.get("in_use"):
        return stated.fits(sum(chunk.size for chunk in dump.chunks if chunk.in_use))
    return bool(dump.regions and (dump.map or dump.counts or dump.figures))


def _ledger(dump: Dump, sizes: list[int], owners: list[str]) -> Ledger:
    ops, known = op_names(), np.array(sizes, np.int64)
    rows = buffers(len(sizes), allocated=known, requested=known.copy())
    rows.owner[:] = ops.codes(owner or UNKNOWN for owner in owners)
    rows.start[:], rows.start_time[:] = dump.position or 0, dump.time
    return Ledger(dump.allocator, rows, list(ops), [""], continuous=False, nameless=_NAMELESS)


def _listed_buffers(dump: Dump) -> Ledger:
    """The entries of XLA's or Session's list."""
    ledger = _ledger(dump, [one.size.bytes for one in dump.listed], [one.op for one in dump.listed])
    tensors, stacks = tensor_names(), Codebook[Stack]({(): 0})
    ledger.rows.tensor[:] = tensors.codes(one.tensor for one in dump.listed)
    ledger.rows.stack[:] = stacks.codes((one.line,) if one.line else () for one in dump.listed)
    ledger.rows.requested[:] = [min(one.unpadded or one.size.bytes, one.size.bytes) for one in dump.listed]
    return replace(ledger, tensors=list(tensors), program=Program(stacks=list(stacks)))


def _snapshot(dump: Dump) -> Ledger:
    """The buffers in use, from the list of chunks or, where it says more, the summary by size."""
    used = [chunk for chunk in dump.chunks if chunk.in_use]
    summarised = sum(size * count for size, count in dump.counts.items())
    if summarised > sum(chunk.size for chunk in used) and sum(dump.counts.values()) <= _MOST_COUNTED:
        sizes = [size for size, count in dump.counts.items() for _ in range(count)]
        return _ledger(dump, sizes, _listed_owners(dump, sizes))
    if not used:
        return _listed_buffers(dump)
    sizes = [chunk.size for chunk in used]
    ledger = _ledger(
        dump, sizes, [one.op or owner for one, owner in zip(used, _listed_owners(dump, sizes), strict=True)]
    )
    ledger.rows.address[:] = np.array([chunk.address for chunk in used], np.uint64)
    ledger.rows.requested[:] = [chunk.requested or chunk.size for chunk in used]
    return ledger


def _named(snapshot: Ledger, log: Ledger, found: Array) -> Ledger:
    """The snapshot with what the log knows of each chunk; `found` has the log's row, or -1."""
    rows, known = snapshot.rows, log.rows
    if not (found >= 0).any():
        return snapshot
    owners = pick(known.owner, found, 0)
    distinct = np.unique(owners).tolist()
    ops = Codebook((name, code) for code, name in enumerate(snapshot.ops))
    owners = ops.codes(log.ops[owner] for owner in distinct)[np.searchsorted(distinct, owners)]
    first, last = np.searchsorted(log.passes.row, found), np.searchsorted(log.passes.row, found, "right")
    chunks = np.arange(len(found)).repeat(last - first)
    passed = log.passes.op[np.arange(len(chunks)) + (last - (last - first).cumsum())[chunks]]
    passes = Passes(row=chunks, op=ops.codes(log.ops[op] for op in passed.tolist()))
    rows = replace(
        rows,
        stack=pick(known.stack, found, 0),
        owner=np.where(owners != 0, owners, rows.owner),
        tensor=pick(known.tensor, found, 0),
        requested=np.minimum(pick(known.requested, found, rows.requested), rows.allocated),
        scratch=pick(known.scratch, found, False),
    )
    return replace(snapshot, rows=rows, ops=list(ops), tensors=log.tensors, passes=passes, program=log.program)


def _joined(snapshots: list[Ledger], dumps: list[Dump], log: Ledger) -> list[Ledger]:
    """Name the chunks of all the dumps of an allocator: a chunk is the logged buffer that was live at its address."""
    moments = []
    for dump in dumps:
        # Ids count the allocations, so a binary dump follows the one whose id is its count.
        row = lookup(log.rows.id, np.array([dump.allocations]))[0] if dump.allocations else -1
        moments.append(dump.position or int(pick(log.rows.start, np.array(row), log.rows.start[-1])) + 1)
    counts = [len(snapshot.rows) for snapshot in snapshots]
    chunks, before = Buffers.join([snapshot.rows for snapshot in snapshots]), np.repeat(moments, counts)
    found = latest(log.rows.address, log.rows.start, chunks.address, before)
    # If the logged buffer was freed by then, one that the log lacks has the address.
    found[(pick(log.rows.end, found, 0) < before) | (chunks.address == 0)] = -1
    parts = np.split(found, np.cumsum(counts)[:-1])
    return [_named(snapshot, log, part) for snapshot, part in zip(snapshots, parts, strict=True)]


def _by_look(dump: Dump, figures: dict[Figure, int], has_all_chunks: bool) -> Cause | None:
    """The likely cause, for want of the request or the limit."""
    holes = [chunk.size for chunk in dump.chunks if not chunk.in_use]
    total = sum(chunk.size for chunk in dump.chunks)
    if not has_all_chunks and dump.map:
        holes, total = [len(hole) for hole in dump.map.replace("x", "*").split("*")], len(dump.map)
    elif not has_all_chunks:
        is_full = "limit" in figures and 10 * figures.get("in_use", 0) >= 9 * figures["limit"]
        return "full" if is_full else None
    return "full" if 10 * sum(holes) <= total else "fragmented" if 2 * max(holes) < sum(holes) else None


def _cause(dump: Dump, figures: dict[Figure, int], has_all_chunks: bool) -> tuple[Cause | None, bool]:
    """The cause, and whether the figures prove it."""
    request, limit, in_use = dump.request.bytes if dump.request else None, figures.get("limit"), figures.get("in_use")
    if limit and max(request or 0, figures.get("needed", 0)) > limit:
        return "too_large", True
    if dump.driver_only or (dump.driver_refused and (in_use == 0 or dump.map == "_" * 100)):
        return "refused", not dump.driver_only
    if request and "free" in figures:
        return "full" if request > figures["free"] else "fragmented", True
    if not request or not limit or in_use is None:
        return _by_look(dump, figures, has_all_chunks), False
    if "device_free" in figures:
        # The driver keeps this pool, so it has no holes that we could know of.
        return "full" if in_use + request > limit else "refused", True
    pool = figures.get("pool", limit)
    if request <= min(pool, limit) - in_use:
        return "fragmented", True
    # The holes and the room to grow cannot be joined. Where little is in use, that is fragmentation too.
    is_split = limit - pool < request <= limit - in_use and in_use < _NEARLY_FULL * limit
    return "fragmented" if is_split else "full", True


def _figures(dump: Dump, has_all_chunks: bool) -> dict[Figure, int]:
    """The dump's own figures, made exact or filled in by a whole list of chunks."""
    figures: dict[Figure, int] = {}
    if has_all_chunks:
        total, holes = sum(chunk.size for chunk in dump.chunks), [one.size for one in dump.chunks if not one.in_use]
        figures = {"in_use": total - sum(holes), "pool": total, "hole": max(holes, default=0)}
    for name, size in dump.figures.items():
        if name not in figures or not size.fits(figures[name]):
            figures[name] = size.bytes
    return figures


def _explain(dump: Dump, snapshot: Ledger, program: Program) -> FailureFigures:
    has_all_chunks = _has_all_chunks(dump)
    figures = _figures(dump, has_all_chunks)
    cause, certain = _cause(dump, figures, has_all_chunks)
    in_use, pool = figures.get("in_use"), figures.get("pool") or figures.get("limit")
    # A few chunks of an unknown total say nothing of who holds the memory.
    is_telling = in_use is not None or not dump.chunks or bool(dump.counts)
    holders = holders_of(snapshot, np.arange(len(snapshot.rows)), in_use or 0, by_size=True) if is_telling else []
    is_cut = bool(dump.chunks) and not has_all_chunks
    owners = (snapshot.ops[owner] for owner in snapshot.rows.owner.tolist())
    return FailureFigures(
        allocator=dump.allocator,
        requested_bytes=dump.request.bytes if dump.request else None,
        cause=cause,
        certain=certain,
        op=dump.op,
        line=program.failing_line(dump.op, dump.position) if dump.position else None,
        tensor=dump.tensor,
        position=dump.position,
        limit_bytes=figures.get("limit"),
        in_use_bytes=in_use,
        pool_bytes=figures.get("pool"),
        free_bytes=figures.get("free", None if pool is None or in_use is None else max(0, pool - in_use)),
        largest_hole_bytes=figures.get("hole"),
        needed_bytes=figures.get("needed"),
        driver_refused=dump.driver_refused,
        device_free_bytes=figures.get("device_free"),
        map=dump.map,
        note=_MIXED if dump.is_mixed else _CUT if is_cut else None,
        holders=holders if len(snapshot.rows) else [],
        chunks=[PoolChunk(*one[:4], next(owners) if one.in_use else None) for one in dump.chunks if has_all_chunks],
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


def explain(dumps: list[Dump], ledgers: dict[str, Ledger], where: str) -> list[FailureFigures]:
    """Explain each dump. Its figures are added to its allocator's ledger, which it provides if there is none."""
    by_allocator: dict[str, list[Dump]] = defaultdict(list)
    for dump in _without_repeats(dumps):
        # Before 2018 the head had no name.
        if dump.allocator == UNNAMED_ALLOCATOR and len(pooled := [name for name in ledgers if "bfc" in name]) == 1:
            dump.allocator = pooled[0]
        by_allocator[dump.allocator].append(dump)
    events: list[FailureFigures] = []
    for name, own in by_allocator.items():
        snapshots = [_snapshot(dump) for dump in own]
        for snapshot in snapshots:
            snapshot.check(where)
        log = ledgers.get(name)
        if log and len(log.rows):
            snapshots = _joined(snapshots, own, log)
        program = log.program if log else Program()
        events += [_explain(dump, snapshot, program) for dump, snapshot in zip(own, snapshots, strict=True)]
        # The buffers that XLA lists were planned, and never allocated.
        snapshots = [
            _ledger(dump, [], []) if not (dump.chunks or dump.counts) else one
            for dump, one in zip(own, snapshots, strict=True)
        ]
        ledger = log or max(snapshots, key=lambda snapshot: int(snapshot.rows.allocated.sum()))
        for dump, snapshot in zip(own, snapshots, strict=True):
            # The program may have caught the error and gone higher, so none of these settles the peak.
            ledger.reported.append(Reported(int(snapshot.rows.allocated.sum()), False, dump.position, dump.time))
            stated = [dump.figures.get("in_use", Size(0)), dump.figures.get("peak", Size(0))]
            ledger.reported += [Reported(size.bytes - size.error, False) for size in stated]
        if any(figure.bytes for figure in ledger.reported):
            ledgers[name] = ledger
    return sorted(events, key=lambda event: (event.position is None, event.position))
