"""Which stretches of a run are alike, so that they can be compared.

A training step is not one step id: each call of a function has its own, tf.data's among them, and eager ops and
XLA have none in a log.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from tfwire.memory.columns import Array, Columns, Names, factorize, groups, order_of, pair, run_starts, sums
from tfwire.memory.ledger import NO_STEP, Ledger, in_step

# With fewer, growth cannot be told from warming up.
FEWEST_STEPS = 4
# The share of their ops that like steps have in common. Evaluation has about a third of training's.
_ALIKE = 0.6
_RECENT_KINDS = 16
_CANDIDATES, _MOST_PER_STEP = 64, 32
_EVEN, _FAIRLY_EVEN = 0.95, 0.6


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
    sets = Names()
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


def _like_steps(ledger: Ledger, inside: Array, firsts: Array, steps: Array) -> list[Series]:
    """Steps are compared by the ops that handle the buffers that they allocate."""
    step_of = np.full(len(ledger.rows), -1)
    step_of[inside] = steps
    passes = ledger.passes[step_of[ledger.passes.row] >= 0]
    users, ops = np.concatenate([steps, step_of[passes.row]]), np.concatenate([ledger.rows.owner[inside], passes.op])
    distinct, _ = factorize(pair(users, ops))
    kinds = _kinds(users[distinct], ops[distinct])
    # A profile gives each eager op an id of its own, and two layers are not two steps.
    counted = (np.bincount(users[distinct]) > 1) & (np.bincount(kinds)[kinds] >= FEWEST_STEPS)
    is_first = np.zeros(len(inside), bool)
    is_first[firsts] = True
    judged = np.flatnonzero(counted[steps])
    series = []
    for _, members in groups(kinds[steps[judged]]):
        opening = inside[judged[members][is_first[judged[members]]]]
        series.append(Series(ledger.rows.step[opening], ledger.rows.start[opening], inside[judged[members]]))
    return series


def _evenness(anchors: Array, progress: Array) -> float:
    """The share of the bytes that is allocated in intervals of the usual length. The first may be a warm-up."""
    gaps, amounts = np.diff(anchors[1:]), np.diff(progress[anchors[1:]])
    usual = np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]
    return float(amounts[np.abs(gaps - usual) <= usual // 10].sum() / max(amounts.sum(), 1))


def _recurring(rows: Columns) -> Array | None:
    """The rows of a large allocation that comes at even intervals through most of the run."""
    _, kinds = factorize(pair(rows.owner, factorize(rows.requested)[1]))
    counts = np.bincount(kinds)
    weights = sums(kinds, rows.requested, len(counts)) * (counts >= FEWEST_STEPS)
    progress = rows.requested.cumsum()
    found = []
    for kind in order_of(-weights)[: min(_CANDIDATES, np.count_nonzero(weights))]:
        occurrences = np.flatnonzero(kinds == kind)
        if 2 * (progress[occurrences[-1]] - progress[occurrences[0]]) < progress[-1]:
            continue
        for per_step in range(1, min(_MOST_PER_STEP, len(occurrences) // FEWEST_STEPS) + 1):
            anchors = occurrences[::per_step]
            if (evenness := _evenness(anchors, progress)) >= _FAIRLY_EVEN:
                # What comes once in each layer is less even, and more frequent, than what comes once in a step.
                rank = (0, len(anchors)) if evenness >= _EVEN else (1, per_step)
                found.append(((*rank, len(anchors), anchors[0]), anchors))
            if evenness >= _EVEN:
                break
    return min(found, key=lambda item: item[0])[1] if found else None


def step_series(ledger: Ledger) -> list[Series]:
    """The run's main steps, then other series of like steps. Each row is judged by one, or by none if unlike."""
    rows = ledger.rows
    if ledger.marks is not None:
        return [Series(ledger.marks.step, ledger.marks.start, np.arange(len(rows)))]
    inside = np.flatnonzero(in_step(rows.step))
    firsts, steps = factorize(rows.step[inside])
    series = _like_steps(ledger, inside, firsts, steps)
    series.sort(key=lambda like: -int(rows.allocated[like.rows].sum()))
    left = np.ones(len(rows), bool)
    for like in series:
        left[like.rows] = False
    rest = np.flatnonzero(left)
    mostly_outside = ledger.continuous and 2 * rows.allocated[rest].sum() > rows.allocated.sum()
    if mostly_outside and (anchors := _recurring(rows[rest])) is not None:
        return [Series(np.full(len(anchors), NO_STEP), rows.start[rest[anchors]], rest, inferred=True), *series]
    if series:
        return [series[0]._replace(rows=np.sort(np.concatenate([series[0].rows, rest]))), *series[1:]]
    opening = inside[np.sort(firsts)]
    return [Series(rows.step[opening], rows.start[opening], rest[:0])]
