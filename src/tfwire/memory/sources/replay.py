"""The records of a log, replayed into a ledger for each allocator.

A free is logged before it happens and an allocation after, so a replay can only fall short of the truth. Where a
free may be lost, the buffer is ended early to keep it so.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfwire.arrays.keys import Array, factorize, groups, lookup, order_of, pick, run_starts
from tfwire.errors import TfwireError
from tfwire.memory.columnset import Columns
from tfwire.memory.ledger import (
    NEVER,
    NO_STEP,
    PARTLY_COUNTED,
    Ledger,
    Reported,
    allocations,
    check_allocator_count,
    in_step,
    qualified,
    rounded,
    usage,
)
from tfwire.memory.sources import bfc
from tfwire.memory.sources.blocks import COLUMNS
from tfwire.memory.sources.layouts import Kind
from tfwire.memory.sources.log import Log

Records = dict[Kind, Columns]
_EVIDENCE = (Kind.ALLOCATION, Kind.RAW_ALLOCATION, Kind.OUTPUT, Kind.FREE, Kind.TAKE, Kind.PEAK)
# Every run has a few eager allocations, for its variables.
_LARGE_GAP = 0.1
_RECORD = "Record with `tfwire record -o LOG -- COMMAND` for the exact peak."
_NAMELESS = (
    "Eager ops and XLA have sizes but no names in a memory log. "
    "For their names, take a profile with tf.profiler.experimental and give its folder to `tfwire memory`."
)


class _CollisionError(TfwireError):
    """Two buffers have one id."""


def _buffers(records: Records, is_bfc: bool, where: str) -> Columns:
    """One row for each id, from its allocation or, failing that, its first output."""
    kinds = (Kind.ALLOCATION, Kind.RAW_ALLOCATION, Kind.OUTPUT)
    mentions = Columns.join([records[kind] for kind in kinds])
    firsts, codes = factorize(mentions.id)
    allocating = np.arange(len(records[Kind.ALLOCATION]) + len(records[Kind.RAW_ALLOCATION]))
    again = allocating[firsts[codes[allocating]] != allocating]
    frees, first = records[Kind.FREE], mentions[firsts[codes[again]]]
    moved = (first.address != mentions.address[again]) & (first.address != 0) & (mentions.address[again] != 0)
    reused = pick(frees.line, lookup(frees.id, first.id), NEVER) < mentions.line[again]
    if len(clashes := np.flatnonzero(moved | reused)):
        raise _CollisionError(
            f"{where}: allocation id {first.id[clashes[0]]} is given out twice, so this is the output of several "
            "processes or runs with nothing to tell them apart. Give each its own file, or have the launcher label "
            "the lines (mpirun --tag-output, srun --label)."
        )
    rows = mentions[firsts]
    measured = rows.allocated > 0
    return allocations(
        len(rows),
        id=rows.id,
        owner=rows.op,
        tensor=rows.tensor,
        requested=rows.requested,
        allocated=np.where(measured, rows.allocated, rounded(rows.requested) if is_bfc else rows.requested),
        # A buffer that is first seen as an output is older than the step that outputs it.
        step=np.where((rows.step != 0) & (firsts < len(allocating)), rows.step, NO_STEP),
        address=rows.address,
        start=rows.line,
        start_time=rows.time,
        measured=measured,
        seen=rows.line,
    )


def _follow_outputs(rows: Columns, outputs: Columns) -> Columns:
    """Fill in what the outputs tell about each buffer, and return who passed it on."""
    row_of = lookup(rows.id, outputs.id)
    np.maximum.at(rows.seen, row_of, outputs.last)
    first = lookup(row_of, np.arange(len(rows)))
    for column, told in ((rows.owner, outputs.op), (rows.tensor, outputs.tensor)):
        np.copyto(column, pick(told, first, 0), where=column == 0)
    rows.scratch[:] = (first < 0) & (rows.owner != 0) & in_step(rows.step)
    passed = np.flatnonzero(outputs.op != rows.owner[row_of])
    passed = passed[order_of(row_of[passed])]
    return Columns(row=row_of[passed], op=outputs.op[passed])


def _keep_scratch_within_steps(rows: Columns, outputs: Columns) -> None:
    """What is never output but outlives its step, such as a variable's value, is no scratch."""
    _, steps = factorize(np.concatenate([rows.step, outputs.step]))
    step_ends = np.zeros(len(steps), np.int64)
    np.maximum.at(step_ends, steps, np.concatenate([rows.start, outputs.line]))
    rows.scratch[rows.end > step_ends[steps[: len(rows)]]] = False


def _end_at_reuse(rows: Columns) -> None:
    """A buffer is gone by the time that another has its address."""
    order = order_of(rows.address)
    same = (rows.address[order[1:]] == rows.address[order[:-1]]) & (rows.address[order[1:]] != 0)
    earlier, later = order[:-1][same], order[1:][same]
    late = rows.end[earlier] > rows.start[later]
    rows.end[earlier[late]], rows.end_time[earlier[late]] = rows.start[later[late]], rows.start_time[later[late]]


def _end_at_lost_frees(rows: Columns, is_freed: Array, lost: Array) -> None:
    """Any buffer with no free of its own may be the one that an unreadable free meant."""
    following = np.append(lost, NEVER)[np.searchsorted(lost, rows.seen, "right")]
    early = ~is_freed & (following < rows.end)
    rows.end[early], rows.end_time[early] = following[early], np.nan


def _gaps(log: Log, rows: Columns, frees: Columns, has_takes: bool) -> str | None:
    """Signs that the log lacks much. Ids count the allocations from 1."""
    if not has_takes and (log.counts[Kind.XLA] or {"xla_compilation", "tla_jit"} & set(log.allocators)):
        return f"The program used XLA, whose working memory this log lacks. {_RECORD}"
    total = int(max(rows.id.max(initial=0), frees.id.max(initial=0)))
    if (missing := total - len(rows)) <= _LARGE_GAP * total:
        return None
    why = "Its beginning seems to be cut off." if has_takes else f"Eager ops and XLA log none. {_RECORD}"
    return f"The log lacks {missing:,} of {total:,} allocations. {why}"


def _ledger(log: Log, name: str, allocator: str, records: Records) -> Ledger:
    frees, outputs, gives, peaks = (records[kind] for kind in (Kind.FREE, Kind.OUTPUT, Kind.GIVE, Kind.PEAK))
    takes = records[Kind.TAKE][records[Kind.TAKE].pointer != 0]
    has_takes = len(takes) > 0 and allocator != PARTLY_COUNTED
    rows = _buffers(records, has_takes or "bfc" in allocator.lower(), log.where)
    if has_takes:
        rows = bfc.with_takes(rows, takes)
    rows = rows[order_of(rows.start)]

    freed = lookup(frees.id, rows.id)
    if has_takes:
        freed = bfc.confirmed(rows, frees, freed, gives)
    passes = _follow_outputs(rows, outputs)
    rows.end[:] = np.maximum(pick(frees.line, freed, NEVER), rows.start)
    rows.end_time[:] = pick(frees.time, freed, np.nan)
    _end_at_reuse(rows)
    ledger = Ledger(name, rows, log.ops, log.tensors, passes, nameless=_NAMELESS)
    ledger.gaps = _gaps(log, rows, frees, has_takes)

    if has_takes and len(gives):
        bfc.close_by_size(rows, freed >= 0, gives)
    elif len(rows) and not len(frees) and len(records[Kind.FREE_WITHOUT_ID]):
        _end_at_lost_frees(rows, freed >= 0, records[Kind.FREE_WITHOUT_ID].line)
        ledger.continuous = False
        ledger.gaps = "The log's frees have no ids, so each buffer counts only until it was last seen."
    elif len(cut := records[Kind.CUT_FREE].line):
        _end_at_lost_frees(rows, freed >= 0, cut)
    _keep_scratch_within_steps(rows, outputs)

    if len(peaks):
        top = peaks[np.argmax(peaks.requested, keepdims=True)]
        # The line precedes the take that caused it.
        cause = np.searchsorted(rows.start, top.line[0])
        position = rows.start[cause] if has_takes and cause < len(rows) else top.line[0]
        is_peak = allocator != PARTLY_COUNTED and not log.broke_off
        ledger.reported.append(Reported(int(top.requested[0]), is_peak, int(position), top.time[0]))
        if has_takes:
            padded = rows.replace(allocated=bfc.chunk_sizes(rows, records[Kind.REGION].pointer))
            # Threads can mislead the estimate, and the allocator's figure is then the one to keep.
            ledger.rows = padded if usage(padded).bytes.max() <= top.requested[0] else rows
    if log.broke_off:
        ledger.gaps = "The log breaks off before the end of the run."
    return ledger


def _by_allocator(log: Log, apart: bool) -> Iterator[tuple[int, int, Records]]:
    """Each process and allocator with its records. Those that name no allocator go to all of the process's."""
    rows_of: dict[tuple[int, int], dict[Kind, Array]] = defaultdict(dict)
    for kind, records in log.records.items():
        processes = records.process.astype(np.int64) * apart
        allocators = records.allocator if "allocator" in COLUMNS[kind] else 0
        for key, rows in groups(processes << 32 | allocators):
            rows_of[divmod(key, 1 << 32)][kind] = rows
    check_allocator_count(len(rows_of), log.where)
    for (process, allocator), own in sorted(rows_of.items()):
        if any(kind in own for kind in _EVIDENCE):
            chosen = rows_of.get((process, 0), {}) | own
            yield process, allocator, {kind: _select(all_, chosen.get(kind)) for kind, all_ in log.records.items()}


def _select(records: Columns, rows: Array | None) -> Columns:
    return records[:0] if rows is None else records if len(rows) == len(records) else records[rows]


def replay(log: Log) -> tuple[list[Ledger], list[str]]:
    """The ledgers, and for each process's code what goes before the names of its allocators."""
    labels = np.concatenate([log.records[kind].process for kind in _EVIDENCE])
    labels = np.sort(labels if len(labels) else log.records[Kind.DUMP].process)
    several = len(run_starts(labels)) > 1

    def attempt(apart: bool) -> tuple[list[Ledger], list[str]]:
        prefixes = log.processes if apart else [""] * len(log.processes)
        return [
            _ledger(log, qualified(prefixes[process], log.allocators[code]), log.allocators[code], records)
            for process, code, records in _by_allocator(log, apart)
        ], prefixes

    # Where only some lines have a label it may be a progress bar, so the ids decide.
    if several and labels[0] == 0:
        try:
            return attempt(False)
        except _CollisionError:
            pass
    return attempt(several)
