"""The records of a log, replayed into a ledger for each allocator.

TensorFlow logs a free before it happens and an allocation after, so a replay can only fall short of the true use.
To keep it a lower bound, a buffer whose free may have been lost is ended early.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, order_of, run_starts
from tfwire.arrays.search import lookup, pick
from tfwire.errors import TfwireError
from tfwire.memory.ledger import (
    NEVER,
    NO_STEP,
    PARTLY_COUNTED,
    Handovers,
    Ledger,
    Reported,
    buffers,
    check_allocator_count,
    in_step,
    qualified,
    rounded,
    usage,
)
from tfwire.memory.sources import bfc
from tfwire.memory.sources.bfc import LoggedBuffers
from tfwire.memory.sources.log import Log
from tfwire.memory.sources.markers import Markers
from tfwire.memory.sources.records import AllocatorRecords, LineKind, LogRecords, LogTables, Mentions, Outputs

# A line of one of these kinds shows that its allocator exists.
_EVIDENCE = LineKind.ALLOCATION, LineKind.RAW_ALLOCATION, LineKind.OUTPUT, LineKind.FREE, LineKind.TAKE, LineKind.PEAK
# Every run has a few eager allocations, for its variables.
_LARGE_GAP = 0.1
_RECORD = "Record with `tfwire record -o LOG -- COMMAND` for the exact peak."
_NAMELESS = (
    "Eager ops and XLA have sizes but no names in this log. `tfwire record` names them unless it is given "
    "--no-lines, and so does a profile from tf.profiler.experimental."
)


class _CollisionError(TfwireError):
    """Two buffers have one id."""


def _buffers(tables: LogTables, is_bfc: bool, where: str) -> LoggedBuffers:
    """One row for each id, from its allocation or, failing that, its first output."""
    mentions = Mentions.join([tables.allocations, tables.raw_allocations, tables.outputs])
    firsts, codes = factorize(mentions.id)
    allocating = np.arange(len(tables.allocations) + len(tables.raw_allocations))
    again = allocating[firsts[codes[allocating]] != allocating]
    frees, first = tables.frees, mentions[firsts[codes[again]]]
    moved = (first.address != mentions.address[again]) & (first.address != 0) & (mentions.address[again] != 0)
    reused = pick(frees.position, lookup(frees.id, first.id), NEVER) < mentions.position[again]
    if len(clashes := np.flatnonzero(moved | reused)):
        raise _CollisionError(
            f"{where}: allocation id {first.id[clashes[0]]} is given out twice, so this is the output of several "
            "processes or runs with nothing to tell them apart. Give each its own file, or have the launcher label "
            "the lines (mpirun --tag-output, srun --label)."
        )
    rows = mentions[firsts]
    measured = rows.allocated > 0
    known = buffers(
        len(rows),
        id=rows.id,
        owner=rows.op,
        tensor=rows.tensor,
        requested=rows.requested,
        allocated=np.where(measured, rows.allocated, rounded(rows.requested) if is_bfc else rows.requested),
        # A buffer that is first seen as an output is older than the step that outputs it.
        step=np.where((rows.step != 0) & (firsts < len(allocating)), rows.step, NO_STEP),
        address=rows.address,
        start=rows.position,
        start_time=rows.time,
        last_seen=rows.position,
    )
    return LoggedBuffers(**vars(known), has_message=firsts < len(allocating), measured=measured, thread=rows.thread)


def _follow_outputs(rows: LoggedBuffers, outputs: Outputs, row_of: Array) -> None:
    """Fill in what the outputs tell about each buffer. One without an owner goes to the first op that outputs it."""
    np.maximum.at(rows.last_seen, row_of, outputs.last)
    first = lookup(row_of, np.arange(len(rows)))
    for column, told in ((rows.owner, outputs.op), (rows.tensor, outputs.tensor)):
        np.copyto(column, pick(told, first, 0), where=column == 0)
    rows.scratch[:] = (first < 0) & (rows.owner != 0) & in_step(rows.step)


def _passes(rows: LoggedBuffers, outputs: Outputs, row_of: Array) -> Handovers:
    passed = np.flatnonzero(outputs.op != rows.owner[row_of])
    passed = passed[order_of(row_of[passed])]
    return Handovers(row=row_of[passed], op=outputs.op[passed])


def _keep_scratch_within_steps(rows: LoggedBuffers, outputs: Outputs) -> None:
    """What is never output but outlives its step, such as a variable's value, is no scratch."""
    _, steps = factorize(np.concatenate([rows.step, outputs.step]))
    step_ends = np.zeros(len(steps), np.int64)
    np.maximum.at(step_ends, steps, np.concatenate([rows.start, outputs.position]))
    rows.scratch[rows.end > step_ends[steps[: len(rows)]]] = False


def _end_at_reuse(rows: LoggedBuffers) -> None:
    """A buffer is gone by the time that another has its address."""
    order = order_of(rows.address)
    same = (rows.address[order[1:]] == rows.address[order[:-1]]) & (rows.address[order[1:]] != 0)
    earlier, later = order[:-1][same], order[1:][same]
    late = rows.end[earlier] > rows.start[later]
    rows.end[earlier[late]], rows.end_time[earlier[late]] = rows.start[later[late]], rows.start_time[later[late]]


def _end_at_lost_frees(rows: LoggedBuffers, is_freed: Array, lost: Array) -> None:
    """Any buffer with no free of its own may be the one that an unreadable free meant."""
    following = np.append(lost, NEVER)[np.searchsorted(lost, rows.last_seen, "right")]
    early = ~is_freed & (following < rows.end)
    rows.end[early], rows.end_time[early] = following[early], np.nan


def _gaps(log: Log, rows: LoggedBuffers, tables: LogTables, has_takes: bool) -> str | None:
    """Signs that the log lacks much. Ids count the allocations from 1."""
    if not has_takes and (log.counts[LineKind.XLA] or {"xla_compilation", "tla_jit"} & set(log.allocators)):
        return f"The program used XLA, whose working memory this log lacks. {_RECORD}"
    total = int(max(rows.id.max(initial=0), tables.frees.id.max(initial=0)))
    if (missing := total - len(rows)) <= _LARGE_GAP * total:
        return None
    why = "Its beginning seems to be cut off." if has_takes else f"Eager ops and XLA log none. {_RECORD}"
    return f"The log lacks {missing:,} of {total:,} allocations. {why}"


def _ledger(log: Log, name: str, allocator: str, tables: LogTables, markers: Markers) -> Ledger:
    frees, outputs, gives, peaks = tables.frees, tables.outputs, tables.gives, tables.peaks
    # A failed allocation has a take too, with a null pointer.
    takes = tables.takes[tables.takes.pointer != 0]
    has_takes = len(takes) > 0 and allocator != PARTLY_COUNTED
    rows = _buffers(tables, has_takes or "bfc" in allocator.lower(), log.where)
    if has_takes:
        rows = bfc.with_takes(rows, takes)
    rows = rows[order_of(rows.start)]

    freed = lookup(frees.id, rows.id)
    if has_takes:
        freed = bfc.confirmed(rows, frees, freed, gives)
    row_of = lookup(rows.id, outputs.id)
    _follow_outputs(rows, outputs, row_of)
    rows.end[:] = np.maximum(pick(frees.position, freed, NEVER), rows.start)
    rows.end_time[:] = pick(frees.time, freed, np.nan)
    _end_at_reuse(rows)
    gaps, continuous = _gaps(log, rows, tables, has_takes), True

    if has_takes and len(gives):
        bfc.close_by_size(rows, freed >= 0, gives)
    elif len(rows) and not len(frees) and len(tables.frees_without_id):
        _end_at_lost_frees(rows, freed >= 0, tables.frees_without_id.position)
        gaps, continuous = "The log's frees have no ids, so each buffer counts only until it was last seen.", False
    elif len(tables.cut_frees):
        _end_at_lost_frees(rows, freed >= 0, tables.cut_frees.position)
    _keep_scratch_within_steps(rows, outputs)
    markers.attribute(rows)
    ledger = Ledger(
        name,
        rows,
        # The markers of later ledgers may add names, so these two are filled in at the end.
        [],
        [],
        _passes(rows, outputs, row_of),
        program=markers.program,
        continuous=continuous,
        gaps="The log breaks off before the end of the run." if log.broke_off else gaps,
        nameless="" if len(markers.program.calls) else _NAMELESS,
    )

    if len(peaks):
        top = peaks[np.argmax(peaks.requested, keepdims=True)]
        # The allocator writes a peak's line just before the take that caused it.
        cause = np.searchsorted(rows.start, top.position[0])
        position = rows.start[cause] if has_takes and cause < len(rows) else top.position[0]
        is_peak = allocator != PARTLY_COUNTED and not log.broke_off
        ledger.reported.append(Reported(int(top.requested[0]), is_peak, int(position), top.time[0]))
        if has_takes:
            padded = replace(rows, allocated=bfc.chunk_sizes(rows, tables.regions.pointer))
            # Threads can mislead the estimate of the padding, which is dropped if it passes the allocator's peak.
            ledger.rows = padded if usage(padded).bytes.max() <= top.requested[0] else rows
    return ledger


def _by_allocator(log: Log, apart: bool) -> Iterator[tuple[int, int, LogTables]]:
    """Each process and allocator with its records. Those that name no allocator go to all of the process's."""
    rows_of: dict[tuple[int, int], dict[int, Array]] = defaultdict(dict)
    for kind, table in enumerate(log.tables):
        allocators = table.allocator if isinstance(table, AllocatorRecords) else 0
        for key, rows in groups(table.process.astype(np.int64) * apart << 32 | allocators):
            rows_of[divmod(key, 1 << 32)][kind] = rows
    check_allocator_count(len(rows_of), log.where)
    for (process, allocator), own in sorted(rows_of.items()):
        if any(kind in own for kind in _EVIDENCE):
            chosen = rows_of.get((process, 0), {}) | own
            tables = (_select(table, chosen.get(kind)) for kind, table in enumerate(log.tables))
            yield process, allocator, LogTables._make(tables)


def _select(table: LogRecords, rows: Array | None) -> LogRecords:
    return table[:0] if rows is None else table if len(rows) == len(table) else table[rows]


def _ledgers(log: Log, apart: bool) -> tuple[list[Ledger], list[str]]:
    prefixes = log.processes if apart else [""] * len(log.processes)
    markers: dict[int, Markers] = {}
    ledgers = []
    for process, code, tables in _by_allocator(log, apart):
        if process not in markers:
            markers[process] = Markers(log, tables.markers)
        allocator = log.allocators[code]
        ledgers.append(_ledger(log, qualified(prefixes[process], allocator), allocator, tables, markers[process]))
    ops, tensors = list(log.ops), list(log.tensors)
    return [replace(ledger, ops=ops, tensors=tensors) for ledger in ledgers], prefixes


def replay(log: Log) -> tuple[list[Ledger], list[str]]:
    """The ledgers, and for each process's code the label that goes before the names of its allocators."""
    tables: tuple[LogRecords, ...] = log.tables
    labels = np.concatenate([tables[kind].process for kind in _EVIDENCE])
    labels = np.sort(labels if len(labels) else log.tables.dump_lines.process)
    several = len(run_starts(labels)) > 1
    # Where only some lines have a label it may be a progress bar. The lines are one process's unless their ids clash.
    if several and labels[0] == 0:
        try:
            return _ledgers(log, apart=False)
        except _CollisionError:
            pass
    return _ledgers(log, several)
