"""Why an allocation failed, and who held the memory then."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from tfwire.memory.analysis.holders import CodeLine, Holder, holders_of, lines_of
from tfwire.memory.analysis.snapshots import has_whole_list, named_by_log, planned_buffers, snapshot_of
from tfwire.memory.dump import UNNAMED_ALLOCATOR, Dump, Figure, Size
from tfwire.memory.ledger import Ledger, Reported
from tfwire.memory.program import Program

type Cause = Literal["too_large", "full", "fragmented", "refused"]
_NEARLY_FULL = 0.8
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
    # What a compiled XLA program needs in all.
    needed_bytes: int | None
    # Whether the driver turned down a request just before, and what it said was left.
    driver_refused: bool
    device_free_bytes: int | None
    # TensorFlow's picture of the pool: * in use, x padding, _ free.
    map: str | None
    # What is wrong with the dump itself.
    note: str | None
    # Whether the holders are the largest buffers that the compiled program needs, and not those that were in use.
    holders_are_planned: bool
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
        return self.needed_bytes if self.holders_are_planned else self.in_use_bytes

    @property
    def lines(self) -> list[CodeLine]:
        """The holders summed by line of code."""
        return lines_of(self.holders)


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


def _explain(dump: Dump, snapshot: Ledger, program: Program, where: str) -> FailureFigures:
    has_all_chunks = has_whole_list(dump)
    figures = _figures(dump, has_all_chunks)
    cause, certain = _cause(dump, figures, has_all_chunks)
    in_use, pool = figures.get("in_use"), figures.get("pool") or figures.get("limit")
    holders = []
    if dump.planned:
        (planned := planned_buffers(dump)).check(where)
        holders = holders_of(planned, np.arange(len(planned.rows)), by_size=True)
    # A few chunks of an unknown total say nothing of who holds the memory.
    elif len(snapshot.rows) and (in_use is not None or dump.counts or not dump.chunks):
        holders = holders_of(snapshot, np.arange(len(snapshot.rows)), in_use or 0, by_size=True)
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
        holders_are_planned=bool(dump.planned),
        holders=holders,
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
        snapshots = [snapshot_of(dump) for dump in own]
        for snapshot in snapshots:
            snapshot.check(where)
        log = ledgers.get(name)
        if log and len(log.rows):
            snapshots = named_by_log(snapshots, own, log)
        program = log.program if log else Program()
        events += [_explain(dump, snapshot, program, where) for dump, snapshot in zip(own, snapshots, strict=True)]
        ledger = log or max(snapshots, key=lambda snapshot: int(snapshot.rows.allocated.sum()))
        for dump, snapshot in zip(own, snapshots, strict=True):
            # The program may have caught the error and gone higher, so none of these settles the peak.
            ledger.reported.append(Reported(int(snapshot.rows.allocated.sum()), False, dump.position, dump.time))
            stated = [dump.figures.get("in_use", Size(0)), dump.figures.get("peak", Size(0))]
            ledger.reported += [Reported(size.bytes - size.error, False) for size in stated]
        if any(figure.bytes for figure in ledger.reported):
            ledgers[name] = ledger
    return sorted(events, key=lambda event: (event.position is None, event.position))
