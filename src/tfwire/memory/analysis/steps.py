"""Finding a run's loops, whose steps are alike and so can be compared.

The calls that `record` notes are the best guide. Without them there are TensorFlow's step ids, but each call of a
function has its own, tf.data's among them, and eager ops and XLA have none. The last resort is the sizes that recur.
"""

from collections import deque
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, order_of, pair, run_starts, sums
from tfwire.arrays.search import lookup, pick
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import NEVER, NO_STEP, Buffers, Ledger, in_step

# With fewer, growth cannot be told from warming up.
FEWEST_STEPS = 4
# The share of their ops that like steps have in common. Evaluation has about a third of training's.
_ALIKE = 0.6
_RECENT_KINDS = 16
_MOST_KINDS = 64
# So many of the lines that allocate most are tried as the body of the loop.
_MOST_LINES = 8
# A loop that allocates less than this share of the run's bytes is set-up or clean-up.
MINOR = 0.1


class Loop(NamedTuple):
    """Like steps, by their ids and the positions at which they start."""

    ids: Array
    starts: Array
    # Whether they were found from sizes that recur, in which case they may really be layers.
    inferred: bool = False
    # False where no four steps are alike, and these are simply all the steps that there are.
    alike: bool = True


def _without_ids(starts: Array, inferred: bool = False) -> Loop:
    return Loop(np.full(len(starts), NO_STEP), starts, inferred)


def _groups_of_like_steps(users: Array, ops: Array) -> Array:
    """A code for each step, shared by those with much the same ops. The (step, op) pairs are distinct and sorted.

    The sets are rarely equal: whether an op gets a buffer to reuse depends on how the threads run.
    """
    bounds, data = (np.append(run_starts(users), len(users)) * 4).tolist(), ops.astype(np.int32).tobytes()
    sets = Codebook[bytes]()
    codes = sets.codes(map(data.__getitem__, map(slice, bounds[:-1], bounds[1:], strict=True)))
    kinds = np.arange(len(sets))
    recent: deque[tuple[int, frozenset[int]]] = deque(maxlen=_RECENT_KINDS)
    for code, packed in enumerate(sets):
        own = frozenset(memoryview(packed).cast("i"))
        for index, (kind, theirs) in enumerate(recent):
            if (shared := len(own & theirs)) >= _ALIKE * (len(own) + len(theirs) - shared):
                kinds[code] = kind
                del recent[index]
                recent.appendleft((kind, theirs))
                break
        else:
            recent.appendleft((code, own))
    return kinds[codes]


def _steps_with_ids(ledger: Ledger) -> tuple[Array, Array, Array]:
    """The rows that steps allocated, the step of each, and for each step a code that like steps share.

    Steps are compared by the ops that handle their buffers. One with a single op does not count: a profile gives
    each eager op an id of its own, and two layers are not two steps.
    """
    inside = np.flatnonzero(in_step(ledger.rows.step))
    _, steps = factorize(ledger.rows.step[inside])
    step_of = np.full(len(ledger.rows), -1)
    step_of[inside] = steps
    passes = ledger.passes[step_of[ledger.passes.row] >= 0]
    users, ops = np.concatenate([steps, step_of[passes.row]]), np.concatenate([ledger.rows.owner[inside], passes.op])
    distinct, _ = factorize(pair(users, ops))
    counted = (np.bincount(users[distinct]) > 1)[steps]
    return inside[counted], steps[counted], _groups_of_like_steps(users[distinct], ops[distinct])


def _by_id(rows: Buffers, members: Array) -> Loop:
    opening = members[np.sort(factorize(rows.step[members])[0])]
    return Loop(rows.step[opening], rows.start[opening])


def _rounds(occurrences: list[Array]) -> Array:
    """Split a run into the shortest rounds that each have one of every list of rows, and give the first row of each.

    A round begins with a row of the shortest list.
    """
    anchors = min(occurrences, key=len)
    complete: Array = np.maximum.reduce(
        [np.append(rows, NEVER)[np.searchsorted(rows, anchors)] for rows in occurrences]
    )
    successors, chain = np.searchsorted(anchors, complete, "right").tolist(), [0]
    while (following := successors[chain[-1]]) < len(anchors):
        chain.append(following)
    starts: Array = anchors[chain]
    return starts


def _recurring(rows: Buffers) -> Array | None:
    """The rows that begin steps, going by the owners and sizes that make up most of what the run allocates.

    A layer has only some of those sizes, and a step has them all.
    """
    _, kinds = factorize(pair(rows.owner, factorize(rows.requested)[1]))
    counts = np.bincount(kinds)
    weights = sums(kinds, rows.requested, len(counts)) * (counts >= FEWEST_STEPS)
    heaviest = order_of(-weights)[: min(_MOST_KINDS, np.count_nonzero(weights))]
    occurrences = [np.flatnonzero(kinds == kind) for kind in heaviest]
    if not occurrences:
        return None
    progress = rows.requested.cumsum()
    begin, end = progress[occurrences[0][0]], progress[occurrences[0][-1]]
    if 2 * (end - begin) < progress[-1]:
        return None
    # Sizes that occur only early or only late belong to other phases of the program.
    third = (end - begin) // 3
    throughout = [progress[own[0]] <= begin + third and progress[own[-1]] >= end - third for own in occurrences]
    occurrences, totals = list(compress(occurrences, throughout)), weights[heaviest[throughout]].cumsum()
    # The smaller shares leave out what comes only once in an epoch.
    for share in (0.99, 0.9, 0.5):
        starts = _rounds(occurrences[: np.searchsorted(totals, share * totals[-1]) + 1])
        if len(starts) >= FEWEST_STEPS:
            return starts
    return None


def _outlasts(loop: Loop, heaviest: Loop) -> bool:
    """Whether a loop starts with the heaviest and goes on long after, as training does once its input is cached."""
    last = heaviest.starts[-1]
    return bool(2 * loop.starts[0] < last < loop.starts[-len(loop.starts) // 3])


def _loop_without_calls(ledger: Ledger) -> Loop:
    rows = ledger.rows
    inside, steps, kinds = _steps_with_ids(ledger)
    alike = np.flatnonzero((np.bincount(kinds)[kinds] >= FEWEST_STEPS)[steps])
    if ledger.continuous and 2 * rows.allocated[inside].sum() < rows.allocated.sum():
        rest = np.delete(np.arange(len(rows)), inside[alike])
        if (anchors := _recurring(rows[rest])) is not None:
            return _without_ids(rows.start[rest[anchors]], inferred=True)
    members = [inside[alike[own]] for _, own in groups(kinds[steps[alike]])]
    loops = [_by_id(rows, own) for own in sorted(members, key=lambda own: -int(rows.allocated[own].sum()))]
    if loops := [loop for loop in loops if len(loop.starts) >= FEWEST_STEPS]:
        return next((loop for loop in loops if _outlasts(loop, loops[0])), loops[0])
    return _by_id(rows, np.flatnonzero(in_step(rows.step)))._replace(alike=False)


def _at_calls(ledger: Ledger, chosen: Array) -> Loop:
    """A step for each of these calls, which starts with the call's first allocation."""
    rows, positions = ledger.rows, ledger.program.calls.position
    # A tf.data thread may make a call's input long before the call.
    own = np.flatnonzero(rows.start > pick(positions, np.maximum(rows.call - 1, -1), 0))
    starts = pick(rows.start[own], lookup(rows.call[own], chosen), positions[chosen])
    inside = np.flatnonzero(in_step(rows.step))[::-1]
    return Loop(pick(rows.step[inside], lookup(rows.call[inside], chosen), NO_STEP), np.maximum.accumulate(starts))


def _loop_on_line(ledger: Ledger, span: Array, stack: int) -> Loop | None:
    """The steps of eager code. Each starts when the program comes back to this line from another."""
    rows, calls = ledger.rows, ledger.program.calls
    on_line = calls.stack[span] == stack
    visits = span[np.flatnonzero(on_line & ~np.append(False, on_line[:-1]))]
    if len(visits) >= FEWEST_STEPS:
        loop = _without_ids(_at_calls(ledger, visits).starts)
    else:
        # The whole loop may be on this line, or inside a library. A model's layers are made in such a loop.
        own = np.flatnonzero(pick(calls.stack, rows.call, -1) == stack)
        anchors = _recurring(rows[own])
        if anchors is None:
            return None
        later = own[anchors[len(anchors) // 2 :]]
        first, last = rows.call[later[[0, -1]]].tolist()
        if 2 * calls.makes_variable[first:last].sum() >= len(later):
            return None
        loop = _without_ids(rows.start[own[anchors]], inferred=True)

    during = rows[slice(*np.searchsorted(rows.start, loop.starts[[0, -1]]))]
    total = during.requested.sum()
    if total < MINOR * rows.requested.sum():
        return None
    # One call of a model goes through its layers. Only a call that reads input as it goes, as `fit` does, has steps.
    inside = slice(*np.searchsorted(calls.position, loop.starts[[1, -1]]))
    if not (calls.is_entry[inside].any() or calls.fetches_input[inside].any()):
        return None
    # A run that fails early has built its layers, and piled up their results for a backward pass. Neither is a loop.
    if len(failed := span[calls.has_failed[span]]):
        is_building = calls.makes_variable[inside].any() and calls.stack[failed[0]] not in calls.stack[inside]
        if is_building or during.requested[pick(calls.is_taped, during.call, False)].sum() > (1 - MINOR) * total:
            return None
    return loop


def _loop_of_calls(ledger: Ledger) -> Loop | None:
    """The calls of the function that allocates most or, if eager code allocates far more, the visits to its line."""
    rows, calls = ledger.rows, ledger.program.calls
    span = np.arange(np.searchsorted(calls.position, rows.start[0]), len(calls))
    weights = sums(rows.call + 1, rows.requested, len(calls) + 1)[1:][span]
    is_function = calls.first_call[span] >= 0
    site_count = int(calls.site.max()) + 1
    by_site = sums(calls.site[span], weights * is_function, site_count)
    repeated = by_site * (np.bincount(calls.site[span], minlength=site_count) >= FEWEST_STEPS)
    by_stack = sums(calls.stack[span], weights * ~is_function, len(ledger.program.stacks))
    for stack in order_of(-by_stack)[:_MOST_LINES].tolist():
        if MINOR * by_stack[stack] > repeated.max() and (loop := _loop_on_line(ledger, span, stack)):
            return loop
    if not by_site.any():
        return None
    site = np.argmax(repeated if repeated.any() else by_site)
    return _at_calls(ledger, span[calls.site[span] == site])._replace(alike=bool(repeated.any()))


def main_loop(ledger: Ledger) -> Loop:
    """The like steps that allocate most."""
    if ledger.marks is not None:
        return Loop(ledger.marks.step, ledger.marks.start, alike=len(ledger.marks) >= FEWEST_STEPS)
    rows = ledger.rows
    if 2 * rows.requested[rows.call >= 0].sum() <= rows.requested.sum():
        return _loop_without_calls(ledger)
    return _loop_of_calls(ledger) or _without_ids(rows.start[:0])._replace(alike=False)


def first_row_after(ledger: Ledger, loop: Loop) -> int:
    """Nothing marks the end of a loop's last step, so it is taken to have as many allocations as most steps."""
    firsts = np.searchsorted(ledger.rows.start, loop.starts)
    return min(int(firsts[-1] + max(1, np.median(np.diff(firsts)))), len(ledger.rows))


def loop_after(ledger: Ledger, loop: Loop) -> Loop | None:
    """The main loop of what remains of the run, such as the evaluation that follows training."""
    first = first_row_after(ledger, loop)
    if ledger.marks is not None or first == len(ledger.rows):
        return None
    passes = ledger.passes[ledger.passes.row >= first]
    later = main_loop(replace(ledger, rows=ledger.rows[first:], passes=replace(passes, row=passes.row - first)))
    return later if later.alike and not later.inferred else None
