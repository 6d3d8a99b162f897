"""The memory that outlasts a step, and whether it keeps climbing.

Memory is measured at the start of each step, when the last step's own buffers are gone. Its floor at a step is the
least that is held from then on, so the floor rises only by what is never given back.
"""

from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, run_starts, sums
from tfwire.arrays.search import pick
from tfwire.memory.analysis.steps import FEWEST_STEPS, Loop
from tfwire.memory.ledger import Ledger

FEWEST_RISES = FEWEST_STEPS - 1


class Rate(NamedTuple):
    bytes_per_period: float
    steps_per_period: float


class _Climb(NamedTuple):
    # The steps at which the floor rose.
    steps: Array
    rate: Rate


def _slope(steps: Array, levels: Array) -> float:
    """The median of the slopes between pairs of points, which a prefetch queue that fills or drains does not tilt."""
    sample = np.unique(np.linspace(0, len(steps) - 1, 64).astype(np.int64))
    first, second = (sample[side] for side in np.triu_indices(len(sample), 1))
    return float(np.median((levels[second] - levels[first]) / (steps[second] - steps[first])))


def _climb(steps: Array, held: Array, final: int) -> _Climb | None:
    """The rises of a level that is `held` from each of the `steps` on, if they go on up to the `final` step."""
    floor = np.minimum.accumulate(held[::-1])[::-1]
    rises = np.flatnonzero(np.diff(floor) > 0) + 1
    if len(rises) < FEWEST_RISES:
        return None
    # Scalars that are kept in each step must not hide the period of something larger.
    heights = np.diff(floor)[rises - 1]
    rises = rises[heights >= np.sort(heights)[-FEWEST_RISES] / 100]
    is_every_step = len(rises) > 0.6 * (steps[rises[-1]] - steps[rises[0]] + 1)
    if not is_every_step:
        # An epoch or a new model may leave its memory in two neighbouring steps.
        rises = rises[run_starts(steps[rises] - np.arange(len(rises)))]
    if len(rises) < FEWEST_RISES or 4 * (final - steps[rises[0]]) < final - 1:
        return None

    # The first half of the rises may include warming up.
    recent, fitted = (rises[-max(least, len(rises) // 2) :] for least in (FEWEST_RISES, 8))
    gaps = np.diff(steps[recent])
    has_stopped = final - steps[recent[-1]] > max(1.5 * gaps.max(), final / 20)
    # Results that are kept for an epoch also rise to the end, but hardly above the level of earlier epochs.
    is_new_high = all(2 * (held[-1] - held[:at].max()) > held[-1] - floor[at - 1] for at in (rises[0], recent[0]))
    # A level that was higher before the last rise is only partway up one of its usual swings.
    is_swinging = not is_every_step and held[: rises[-1]].max() > held[-1]
    if has_stopped or is_swinging or not is_new_high:
        return None
    period = 1 if is_every_step else float(np.median(gaps))
    # One large rise among small ones, such as an optimizer's state among losses, sets no rate.
    most = 2 * float(np.median(np.diff(floor[recent - 1], append=floor[-1])))
    return _Climb(steps[rises], Rate(min(_slope(steps[fitted], floor[fitted]) * period, most), period))


class Lasting:
    """The buffers that are live at the start of any step of a loop. Each is held from step `first` up to `last`."""

    def __init__(self, ledger: Ledger, loop: Loop) -> None:
        rows, calls = ledger.rows, ledger.program.calls
        # An element that tf.data made ahead of time counts from when the program fetched it.
        fetched = pick(calls.position * calls.fetches_input, rows.call, 0)
        first, last = (
            np.searchsorted(loop.starts, np.maximum(rows.start, fetched), "right"),
            np.searchsorted(loop.starts, rows.end),
        )
        self.rows = np.flatnonzero(first < last)
        self.first, self.last, self.sizes = first[self.rows], last[self.rows], rows.requested[self.rows]
        self.final = len(loop.starts) - 1

    def held_at(self, step: int, own: Array | slice = slice(None)) -> Array:
        held: Array = (self.first[own] <= step) & (step < self.last[own])
        return held

    def levels(self, own: Array) -> tuple[Array, Array]:
        """Step 0 and each step at which these buffers change, with their total bytes from that step on."""
        steps = np.concatenate([[0], self.first[own], self.last[own]])
        firsts, codes = factorize(steps)
        held = sums(codes, np.concatenate([[0], self.sizes[own], -self.sizes[own]]), len(firsts)).cumsum()
        return steps[firsts][steps[firsts] <= self.final], held[steps[firsts] <= self.final]

    def rate(self, own: Array) -> Rate | None:
        """How fast these buffers pile up, if they still do at the end of the loop."""
        steps, held = self.levels(own)
        if climb := _climb(steps, held, self.final):
            counts = [np.count_nonzero(self.held_at(step, own)) for step in climb.steps[[0, -1]]]
            # One buffer that is replaced by a larger one leaks if it never shrinks, as with tf.concat. Batches vary.
            never_shrinks = len(climb.steps) > FEWEST_STEPS and np.all(np.diff(held) >= 0)
            if counts[1] - counts[0] >= len(climb.steps) - 1 or never_shrinks or self._survives(own, climb):
                return climb.rate
        # Where the level goes up and down, as with results kept for an epoch, a leak shows in the low points.
        lows = np.append(0, np.flatnonzero(np.diff(held) < 0) + 1)
        climb = _climb(steps[lows], held[lows], self.final)
        return climb.rate if climb and self._survives(own, climb) else None

    def _survives(self, own: Array, climb: _Climb) -> bool:
        """Whether the buffers that came before the last rise and stayed to the end account for much of the climb."""
        first, before_last = climb.steps[[0, -2]]
        stayed = (first <= self.first[own]) & (self.first[own] <= before_last) & (self.last[own] > self.final)
        expected = climb.rate.bytes_per_period * (1 + (before_last - first) / climb.rate.steps_per_period)
        return bool(2 * self.sizes[own][stayed].sum() >= expected)
