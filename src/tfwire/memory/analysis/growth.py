"""Leaks: lasting memory that is still rising at the end of the run, by enough to matter."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, pair, sums
from tfwire.memory.analysis.holders import Holder, grouped, holders_of, line_codes
from tfwire.memory.analysis.lasting import FEWEST_RISES, Lasting, Rate
from tfwire.memory.analysis.steps import FEWEST_STEPS, MINOR, Loop, first_row_after, loop_after
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import NEVER, NO_STEP, Ledger, in_step

# A leak matters if it keeps this much in a period, and would double the rest of the peak within so many periods.
_LEAST_BYTES, _MOST_PERIODS = 4096, 5000
# A slower one matters once it has come to this much, and to a tenth of the peak.
_LEAST_TOTAL = 1 << 20
# A run is followed through so many loops, one after the other.
_MOST_LOOPS = 16
# So many allocations from the start of the last step on are searched for one that joins the steps' results.
_AFTERMATH = 10_000
_JOINING = re.compile(r"concat|pack|stack|^\(unknown\)$", re.IGNORECASE)
# Keras numbers the layers of each new model.
_NUMBERING = re.compile(r"_\d+")


class Growth(NamedTuple):
    owner: str
    # As requested, without padding, and averaged over the period.
    bytes_per_step: int
    # How many like steps there were, and what the owner held when the last began.
    steps: int
    held_bytes: int
    shapes: tuple[str, ...]
    passed_to: tuple[str, ...]
    # The line that made the buffers, and the line that called its function, which may be the one that keeps them.
    line: str | None
    called_from: str | None
    # The period is a step, or a longer one such as an epoch or the life of one model.
    bytes_per_period: int
    steps_per_period: int
    # The buffers are the constants of new traces of a function, or the values of new variables. None for any others.
    cause: Literal["retracing", "variables"] | None


class Rise(NamedTuple):
    """How far the memory at the start of a step climbed after the first step, whether or not that is a leak."""

    bytes: int
    # The index of the first step that starts about as high as the last.
    until_step: int
    # Whether the level has stayed the same for longer than it ever paused before.
    has_stopped: bool
    matters: bool
    largest: Holder


class Retracing(NamedTuple):
    """One call in the program for which TensorFlow built a new graph again and again."""

    function: str
    line: str | None
    traces: int


def _is_gathered(ledger: Ledger, held: Array, loop: Loop) -> bool:
    """Whether the buffers are joined into one and then dropped, as Keras does with what it predicts."""
    rows = ledger.rows
    release = rows.end[held].min()
    if release == NEVER or len(held) == 1:
        return False
    before, begin, end = np.searchsorted(rows.start, [*loop.starts[-2:], release])
    late = np.arange(begin, min(begin + _AFTERMATH, end))
    own = late[(rows.owner[late] == rows.owner[held[0]]) & (rows.end[late] >= release)]
    totals = rows.requested[held].sum() + np.append(0, rows.requested[own].cumsum())
    # The first few results may have another owner, as the first calls run another graph.
    totals = np.add.outer(totals, rows.requested[held[0]] * np.arange(FEWEST_STEPS + 1))
    # A size that the steps allocate anyway may equal the total by chance.
    joined = late[np.isin(rows.requested[late], np.setdiff1d(totals, rows.requested[before:begin]))]
    return any(_JOINING.search(ledger.ops[owner]) for owner in rows.owner[joined].tolist())


def _groupings(ledger: Ledger, chosen: Array) -> Iterator[Array]:
    """Keys that group the rows ever more coarsely, since a leak of whole models has new op names in each period."""
    owners, lines = ledger.rows.owner[chosen], line_codes(ledger, chosen)
    yield pair(owners, lines)
    firsts, codes = factorize(owners)
    families = Codebook[str]().codes(_NUMBERING.sub("", ledger.ops[owner]) for owner in owners[firsts].tolist())
    yield pair(lines, families[codes] * (lines == 0))
    yield np.zeros(len(chosen), np.int64)


def _rising(ledger: Ledger, loop: Loop) -> Iterator[tuple[Array, Rate]]:
    """Each group of buffers that is still rising at the end of the loop: those held by then, and their rate."""
    lasting = Lasting(ledger, loop)
    at_end, is_left = lasting.held_at(lasting.final), np.ones(len(lasting.rows), bool)
    later = ledger.rows.start[min(first_row_after(ledger, loop), len(ledger.rows) - 1)]
    for keys in _groupings(ledger, lasting.rows):
        firsts, codes = factorize(keys)
        *earlier, final = (
            sums(codes, lasting.sizes * (is_left & lasting.held_at(step)), len(firsts))
            for step in (0, lasting.final // 4, lasting.final // 2, lasting.final)
        )
        is_suspect = (final > np.minimum.reduce(earlier)) & (np.bincount(codes, minlength=len(firsts)) >= FEWEST_RISES)
        suspects = np.flatnonzero(is_left & is_suspect[codes])
        for _, members in groups(codes[suspects]):
            own = suspects[members]
            if rate := lasting.rate(own):
                is_left[own], held = False, lasting.rows[own[at_end[own]]]
                # What the rest of the run goes on to use was prepared for it.
                is_input = 2 * np.count_nonzero(ledger.rows.last_seen[held] > later) > len(held)
                if not is_input and not _is_gathered(ledger, held, loop):
                    yield held, rate


def _retraced_calls(ledger: Ledger) -> Iterator[Array]:
    """For each site whose function was traced again and again, the first call of each trace."""
    calls = ledger.program.calls
    firsts = np.flatnonzero(calls.first_call == np.arange(len(calls)))
    variables = np.cumsum(calls.makes_variable)
    for _, own in groups(calls.site[firsts]):
        # Each new model has new variables, and needs a trace of its own.
        if np.count_nonzero(np.diff(variables[firsts[own]]) == 0) >= FEWEST_STEPS:
            yield firsts[own]


def retracing_of(ledger: Ledger) -> list[Retracing]:
    """The functions that were traced five times or more, most often first."""
    program = ledger.program
    found = [
        Retracing(program.names[program.calls.name[own[0]]], program.line(program.calls.stack[own[0]]), len(own))
        for own in _retraced_calls(ledger)
    ]
    return sorted(found, key=lambda retracing: -retracing.traces)


def _described(ledger: Ledger, loop: Loop, leaks: list[tuple[Array, Rate]]) -> Iterator[Growth]:
    rows, calls = ledger.rows, ledger.program.calls
    keys = np.arange(len(leaks)).repeat([len(held) for held, _ in leaks])
    holders = grouped(ledger, np.concatenate([held for held, _ in leaks]), keys)
    is_retraced = np.zeros(len(calls), bool)
    for own in _retraced_calls(ledger):
        is_retraced[own] = True
    late = calls[np.searchsorted(calls.position, loop.starts[len(loop.starts) // 2]) :]
    makes_variables = set(late.stack[np.flatnonzero(late.makes_variable)].tolist())
    at_start = ledger.program.stacks[calls.stack[0]] if len(calls) else ()
    for holder, (held, rate) in zip(holders, leaks, strict=True):
        # The largest of the later buffers stands for them all.
        row = held[len(held) // 2 :][np.argmax(rows.requested[held[len(held) // 2 :]])]
        call, stack = rows.call[row], ledger.program.stacks[rows.stack[row]]
        # TensorFlow logs the constants of a graph with a step id that stands for no step.
        is_constant = call >= 0 and is_retraced[call] and rows.step[row] != NO_STEP and not in_step(rows.step[row])
        # A caller that was on the stack from the program's first op on, as of main(), is outside the loop.
        callers = [line for line in stack[1:2] if line not in at_start] if stack[:1] == (holder.line,) else []
        yield Growth(
            holder.owner,
            max(1, round(rate.bytes_per_period / rate.steps_per_period)),
            len(loop.starts),
            holder.bytes,
            holder.shapes,
            holder.passed_to,
            holder.line,
            callers[0] if callers else None,
            max(1, round(rate.bytes_per_period)),
            round(rate.steps_per_period),
            "retracing" if is_constant else "variables" if call >= 0 and calls.stack[call] in makes_variables else None,
        )


def _matters(per_period: float, total: int, peak: int) -> bool:
    return per_period >= max(_LEAST_BYTES, (peak - total) / _MOST_PERIODS) or total >= max(_LEAST_TOTAL, peak / 10)


def _last_loops(ledger: Ledger, main: Loop) -> Iterator[Loop]:
    """The loops after which the run does little more. What an earlier loop keeps is a cache, or data made ready."""
    progress = np.append(0, ledger.rows.requested.cumsum())
    loop: Loop | None = main
    for _ in range(_MOST_LOOPS):
        if not loop:
            return
        begin, end = progress[[np.searchsorted(ledger.rows.start, loop.starts[0]), first_row_after(ledger, loop)]]
        # A short and light loop at the end, such as one that copies each weight, is clean-up.
        if loop is not main and end - begin < MINOR * progress[-1] and 2 * len(loop.starts) < len(main.starts):
            return
        later = loop_after(ledger, loop)
        if 2 * (progress[-1] - end) <= end - begin and not (later and len(later.starts) >= len(loop.starts)):
            yield loop
        loop = later


def growth_of(ledger: Ledger, main: Loop, peak: int) -> list[Growth]:
    """What leaks, fastest first."""
    found: list[Growth] = []
    for loop in _last_loops(ledger, main):
        leaks = list(_rising(ledger, loop))
        # Small leaks, such as one for each layer, may matter together.
        per_period = sum(rate.bytes_per_period for _, rate in leaks)
        if leaks and _matters(per_period, sum(int(ledger.rows.requested[held].sum()) for held, _ in leaks), peak):
            least = min(_LEAST_BYTES, per_period / len(leaks) / 10)
            found += _described(ledger, loop, [leak for leak in leaks if leak[1].bytes_per_period >= least])
    return sorted(found, key=lambda growth: (-growth.bytes_per_step, growth.owner))


def rise_of(ledger: Ledger, loop: Loop, peak: int) -> Rise | None:
    """The first step makes what all later ones need, such as an optimizer's state, so this counts from the second."""
    lasting = Lasting(ledger, loop)
    steps, held = lasting.levels(np.arange(len(lasting.rows)))
    second = held[np.searchsorted(steps, 1, "right") - 1]
    if (size := int(held[-1] - second)) <= 0:
        return None
    highest = np.maximum.accumulate(np.where(steps > 1, held, second).clip(second, held[-1]))
    rises = np.append(1, steps[1:][100 * np.diff(highest) > size])
    until = int(steps[np.argmax(100 * (held[-1] - highest) <= size)])
    has_stopped = lasting.final - until > 1.5 * np.diff(rises).max(initial=1)
    new = lasting.rows[lasting.held_at(lasting.final) & (lasting.first > 1)]
    return Rise(size, until, bool(has_stopped), _matters(size / (until - 1), size, peak), holders_of(ledger, new)[0])
