"""Which stretches of a run are alike, so that they can be compared.

A training step is not one step id: each call of a function has its own, tf.data's among them, and eager ops and
XLA have none in a log.
"""

from __future__ import annotations

from collections import deque
from itertools import compress
from typing import NamedTuple

import numpy as np

from tfwire.arrays.grouping import sums
from tfwire.arrays.keys import Array, factorize, groups, order_of, pair, run_starts
from tfwire.memory.columnset import Codebook, Columns
from tfwire.memory.ledger import NEVER, NO_STEP, Ledger, in_step

# With fewer, growth cannot be told from warming up.
FEWEST_STEPS = 4
# The share of their ops that like steps have in common. Evaluation has about a third of training's.
_ALIKE = 0.6
_RECENT_KINDS = 16
_MOST_KINDS = 64


class Series(NamedTuple):
    """Like steps."""

    ids: Array
    starts: Array
    # The rows of the ledger that are judged by these steps.
    rows: Array
    # Found from allocations that recur, for lack of ids.
    inferred: bool = False


def _kinds(users: Array, ops: Array) -> Array:
    """A code for each step, shared by those with much the same ops. The pairs are distinct, and sorted.

    The sets are rarely equal: whether an op gets a buffer to reuse depends on how the threads run.
    """
    bounds, data = (np.append(run_starts(users), len(users)) * 4).tolist(), ops.astype(np.int32).tobytes()
    sets = Codebook()
    codes = sets.codes(map(data.__getitem__, map(slice, bounds, bounds[1:])))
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
    """The rows that steps allocated, the step of each, and each step's kind.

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
    return inside[counted], steps[counted], _kinds(users[distinct], ops[distinct])


def _series(rows: Columns, members: Array, steps: Array) -> Series:
    opening = members[np.sort(factorize(steps)[0])]
    return Series(rows.step[opening], rows.start[opening], members)


def _rounds(occurrences: list[Array]) -> Array:
    """The rows that begin the shortest stretches in which every kind occurs. The rarest kind begins each."""
    anchors = min(occurrences, key=len)
    complete: Array = np.maximum.reduce(
        [np.append(rows, NEVER)[np.searchsorted(rows, anchors)] for rows in occurrences]
    )
    successors, chain = np.searchsorted(anchors, complete, "right").tolist(), [0]
    while (following := successors[chain[-1]]) < len(anchors):
        chain.append(following)
    starts: Array = anchors[chain]
    return starts


def _recurring(rows: Columns) -> Array | None:
    """The rows that begin steps, going by the sizes that make up most of what the run allocates.

    A layer has only some of those sizes, and a step has all.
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
    # Other phases of the program have sizes of their own.
    third = (end - begin) // 3
    throughout = [progress[own[0]] <= begin + third and progress[own[-1]] >= end - third for own in occurrences]
    occurrences, totals = list(compress(occurrences, throughout)), weights[heaviest[throughout]].cumsum()
    # The smaller shares leave out what comes only once in an epoch.
    for share in (0.99, 0.9, 0.5):
        starts = _rounds(occurrences[: np.searchsorted(totals, share * totals[-1]) + 1])
        if len(starts) >= FEWEST_STEPS:
            return starts
    return None


def step_series(ledger: Ledger) -> list[Series]:
    """The run's main steps, then other series of like steps. Each row is judged by one, or by none if unlike."""
    rows = ledger.rows
    if ledger.marks is not None:
        return [Series(ledger.marks.step, ledger.marks.start, np.arange(len(rows)))]
    inside, steps, kinds = _steps_with_ids(ledger)
    alike = np.flatnonzero((np.bincount(kinds)[kinds] >= FEWEST_STEPS)[steps])
    series = [_series(rows, inside[alike[own]], steps[alike[own]]) for _, own in groups(kinds[steps[alike]])]
    series.sort(key=lambda like: -int(rows.allocated[like.rows].sum()))
    rest = np.delete(np.arange(len(rows)), inside[alike])
    mostly_without = ledger.continuous and 2 * rows.allocated[inside].sum() < rows.allocated.sum()
    if mostly_without and (anchors := _recurring(rows[rest])) is not None:
        return [Series(np.full(len(anchors), NO_STEP), rows.start[rest[anchors]], rest, inferred=True), *series]
    if series:
        return [series[0]._replace(rows=np.sort(np.concatenate([series[0].rows, rest]))), *series[1:]]
    inside = np.flatnonzero(in_step(rows.step))
    return [_series(rows, inside, rows.step[inside])._replace(rows=rest[:0])]
