"""Owners that hold more at the start of each step than at the one before."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfwire.arrays.grouping import sums
from tfwire.arrays.keys import Array, factorize, groups
from tfwire.memory.analysis.holders import holders_of
from tfwire.memory.analysis.steps import FEWEST_STEPS, Series
from tfwire.memory.columnset import Columns
from tfwire.memory.ledger import NEVER, Ledger

# So many allocations from the start of the last step on are searched for one that joins its results.
_AFTERMATH = 10_000


class Growth(NamedTuple):
    owner: str
    # As requested, without padding.
    bytes_per_step: int
    # How many like steps there were, and what the owner held when the last began.
    steps: int
    held_bytes: int
    shapes: tuple[str, ...]
    passed_to: tuple[str, ...]


def _rate(first: Array, last: Array, sizes: Array, cuts: Array, inferred: bool) -> int:
    """One owner's lasting growth in a step. A buffer is held from step `first` up to `last`.

    A queue that fills, results kept for an epoch and batches of varying size all rise for a while. A leak rises
    fairly in each third of the run's second half, never falls back, and ends well above all of the first half.
    """
    changes = np.concatenate([first, last, cuts])
    distinct, codes = factorize(changes)
    signs = np.repeat([1, -1, 0], [len(first), len(last), len(cuts)])
    at = codes[-len(cuts) :]
    held = sums(codes, signs * np.concatenate([sizes, sizes, cuts]), len(distinct)).cumsum()[: at[-1] + 1]
    counts = sums(codes, signs, len(distinct)).cumsum()
    floor = np.minimum.accumulate(held[::-1])[::-1][at]
    # Inferred steps may really be layers, and the last would then hold all that the pass before it made.
    upto = -2 if inferred else -1
    rise = floor[upto] - floor[0]
    lasting = np.all(np.diff(floor) > rise // 8) and floor[-1] - held[: at[0] + 1].max() > rise // 2
    # One buffer that is replaced by a larger one, as by tf.concat, leaks too, but only if it never shrinks.
    steady = counts[at[-1]] > counts[at[1]] or (cuts[0] > 1 and np.all(np.diff(held) >= 0))
    return max(1, round(rise / (cuts[upto] - cuts[0]))) if lasting and steady else 0


def _is_gathered(rows: Columns, held: Array, late: Array) -> bool:
    """Whether the buffers are joined into one and then dropped, as Keras does with what it predicts."""
    release = rows.end[held].min()
    if release == NEVER:
        return False
    late = late[rows.start[late] < release]
    own = late[(rows.owner[late] == rows.owner[held[0]]) & (rows.end[late] >= release)]
    joined = late[
        np.isin(rows.requested[late], rows.requested[held].sum() + np.append(0, rows.requested[own].cumsum()))
    ]
    return len(held) > 1 and bool(np.any(rows.end[joined] > release))


def _growth_in(ledger: Ledger, series: Series) -> Iterator[Growth]:
    final = len(series.starts) - 1
    rows = ledger.rows
    first = np.searchsorted(series.starts, rows.start[series.rows], "right")
    last = np.searchsorted(series.starts, rows.end[series.rows], "left")
    spanning = first < last
    kept, first, last = series.rows[spanning], first[spanning], last[spanning]
    cuts = np.linspace(final - max(3, final // 2), final, 4).astype(np.int64)
    firsts, owners = factorize(rows.owner[kept])
    sizes = rows.requested[kept]
    held = [sums(owners, sizes * ((first <= cut) & (cut < last)), len(firsts)) for cut in cuts]
    suspects = np.flatnonzero((held[-1] > np.minimum.reduce(held[:-1]))[owners])

    begin = int(np.searchsorted(rows.start, series.starts[-1]))
    late = np.arange(begin, min(begin + _AFTERMATH, len(rows)))
    rates, leaked = {}, []
    for _, members in groups(owners[suspects]):
        own = suspects[members]
        remaining = kept[own[last[own] > final]]
        if (rate := _rate(first[own], last[own], sizes[own], cuts, series.inferred)) and not _is_gathered(
            rows, remaining, late
        ):
            rates[ledger.ops[rows.owner[remaining[0]]]] = rate
            leaked.append(remaining)
    for holder in holders_of(ledger, np.concatenate(leaked)) if leaked else ():
        yield Growth(holder.owner, rates[holder.owner], final + 1, holder.bytes, holder.shapes, holder.passed_to)


def growth_of(ledger: Ledger, series: list[Series]) -> list[Growth]:
    """What leaks, fastest first."""
    found = [growth for like in series if len(like.starts) >= FEWEST_STEPS for growth in _growth_in(ledger, like)]
    return sorted(found, key=lambda growth: (-growth.bytes_per_step, growth.owner))
