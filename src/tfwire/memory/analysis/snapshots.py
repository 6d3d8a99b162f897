"""The buffers that a dump tells of, as a ledger of one moment, with their names from the log where there is one."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.search import latest, lookup, pick
from tfwire.memory.columnset import Codebook
from tfwire.memory.dump import Dump
from tfwire.memory.ledger import UNKNOWN, Buffers, Handovers, Ledger, buffers, op_names, tensor_names
from tfwire.memory.program import Program, Stack

_NAMELESS = "A dump names no owners. Run the program under `tfwire record`, whose log names the chunks."
# A summary by size is not spelled out into more chunks than this.
_MOST_COUNTED = 1 << 20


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


def has_whole_list(dump: Dump) -> bool:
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


def planned_buffers(dump: Dump) -> Ledger:
    """The entries of XLA's list."""
    ledger = _ledger(dump, [one.size.bytes for one in dump.planned], [one.op for one in dump.planned])
    tensors, stacks = tensor_names(), Codebook[Stack]({(): 0})
    ledger.rows.tensor[:] = tensors.codes(one.tensor for one in dump.planned)
    ledger.rows.stack[:] = stacks.codes((one.line,) if one.line else () for one in dump.planned)
    ledger.rows.requested[:] = [min(one.unpadded or one.size.bytes, one.size.bytes) for one in dump.planned]
    return replace(ledger, tensors=list(tensors), program=Program(stacks=list(stacks)))


def snapshot_of(dump: Dump) -> Ledger:
    """The buffers in use, from the list of chunks or, where it says more, the summary by size."""
    used = [chunk for chunk in dump.chunks if chunk.in_use]
    summarised = sum(size * count for size, count in dump.counts.items())
    if summarised > sum(chunk.size for chunk in used) and sum(dump.counts.values()) <= _MOST_COUNTED:
        sizes = [size for size, count in dump.counts.items() for _ in range(count)]
        return _ledger(dump, sizes, _listed_owners(dump, sizes))
    if not used:
        sizes = [one.size.bytes - one.size.error for one in dump.listed]
        return _ledger(dump, sizes, [one.op for one in dump.listed])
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
    passes = Handovers(row=chunks, op=ops.codes(log.ops[op] for op in passed.tolist()))
    rows = replace(
        rows,
        stack=pick(known.stack, found, 0),
        owner=np.where(owners != 0, owners, rows.owner),
        tensor=pick(known.tensor, found, 0),
        requested=np.minimum(pick(known.requested, found, rows.requested), rows.allocated),
        scratch=pick(known.scratch, found, False),
    )
    return replace(snapshot, rows=rows, ops=list(ops), tensors=log.tensors, passes=passes, program=log.program)


def named_by_log(snapshots: list[Ledger], dumps: list[Dump], log: Ledger) -> list[Ledger]:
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
