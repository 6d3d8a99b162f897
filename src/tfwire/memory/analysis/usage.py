"""One allocator's peak, its holders, and its use over time."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import order_of, sums
from tfwire.arrays.search import pick
from tfwire.memory.analysis.growth import Growth, Retracing, Rise, growth_of, retracing_of, rise_of
from tfwire.memory.analysis.holders import CodeLine, Holder, Scope, holders_of, lines_of, scopes_of
from tfwire.memory.analysis.steps import main_loop
from tfwire.memory.ledger import NO_STEP, Ledger, usage

OTHER = "(other)"
# A replay that comes this near to the allocator's own figure has found the same moment.
_NEAR = 0.99


class Step(NamedTuple):
    """From the start of one step to the start of the next."""

    # The profile's or event's step number, or TensorFlow's step id. None for a step that was inferred.
    id: int | None
    position: int
    time: float | None
    start_bytes: int
    peak_bytes: int
    allocated_bytes: int


class Timeline(NamedTuple):
    """Use over time, as lists of one length."""

    positions: list[int]
    # Seconds since the first record; None where the source has no times.
    times: list[float] | None
    total: list[int]
    # They add up to `total`. The last may be "(other)".
    owners: dict[str, list[int]]


def _time(seconds: float) -> float | None:
    return None if math.isnan(seconds) else float(seconds)


class AllocatorFigures:
    """What is known of one allocator, in figures.

    `peak_bytes` is a lower bound unless `exact`. The bytes of the `holders` add up to it. `peak_position` is a line
    of a text or the rank of an event, and `peak_time` the seconds since the first record. `gaps` says why the true
    peak may be far higher, where there are signs of that.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.name = ledger, ledger.name
        self._usage = usage(ledger.rows)
        self._loop = main_loop(ledger)
        self.notes = list(ledger.notes)
        self.peak_bytes, self.peak_position, self.exact = 0, 0, False
        self.peak_time: float | None = None
        if len(self._usage):
            top = np.argmax(self._usage.bytes)
            self.peak_bytes, self.peak_position = int(self._usage.bytes[top]), int(self._usage.position[top])
            self.peak_time = _time(self._usage.time[top])
        self._consult_allocator()
        self.gaps = None if self.exact else ledger.gaps
        self.holders: list[Holder] = holders_of(ledger, ledger.live_at(self.peak_position), self.peak_bytes)
        self.growth: list[Growth] = growth_of(ledger, self._loop, self.peak_bytes) if self.like_steps else []

    def _consult_allocator(self) -> None:
        """Take the allocator's own figure where it is higher than the replay's, which can only fall short."""
        if not self.ledger.reported:
            return
        reported = max(self.ledger.reported, key=lambda figure: (figure.bytes, figure.is_peak))
        if reported.bytes < self.peak_bytes:
            if reported.is_peak:
                self.notes.append(
                    f"The records add up to more than the {reported.bytes:,} bytes that the allocator gave as its "
                    "peak, so lines are missing."
                )
            return
        if self.peak_bytes < _NEAR * reported.bytes:
            if reported.position is None:
                self.peak_time = None
            else:
                self.peak_position, self.peak_time = reported.position, _time(reported.time)
        self.peak_bytes, self.exact = reported.bytes, reported.is_peak

    @property
    def scratch_bytes(self) -> int:
        """Of the peak, what ops used for themselves and never output, without its padding."""
        return sum(holder.scratch_bytes for holder in self.holders)

    @property
    def padding_bytes(self) -> int:
        """Of the peak, what the allocator added to the requests."""
        return sum(holder.padding_bytes for holder in self.holders)

    @property
    def steps_inferred(self) -> bool:
        """Whether `steps` come from allocations that recur, because the source has no step ids for them."""
        return self._loop.inferred

    @property
    def like_steps(self) -> int:
        """How many steps `growth` compared. With none, an empty `growth` means nothing."""
        return len(self._loop.starts) if self.ledger.continuous and self._loop.alike else 0

    def step_at(self, position: int) -> int | None:
        """The index into `steps` of the last step to start by this position."""
        index = int(np.searchsorted(self._loop.starts, position, "right")) - 1
        return index if index >= 0 else None

    @property
    def peak_step(self) -> int | None:
        """The index into `steps` of the step that had the peak."""
        return self.step_at(self.peak_position)

    @cached_property
    def rise(self) -> Rise | None:
        """How far the memory that outlasts a step climbed, whether or not that is a leak."""
        # Three calls of one function are too few to judge, but they are still alike.
        can_tell = self.like_steps or (len(self.ledger.program.calls) and len(self._loop.starts) > 2)
        return rise_of(self.ledger, self._loop, self.peak_bytes) if can_tell else None

    @cached_property
    def retracing(self) -> list[Retracing]:
        """The functions that were traced again and again."""
        return retracing_of(self.ledger)

    @cached_property
    def lines(self) -> list[CodeLine]:
        """The holders summed by line of code."""
        return lines_of(self.holders)

    @cached_property
    def scopes(self) -> list[Scope]:
        """The holders as a tree of name scopes."""
        return scopes_of(self.holders)

    @cached_property
    def steps(self) -> list[Step]:
        """The like steps that allocate most or, where no four are alike, all steps."""
        main, events, rows = self._loop, self._usage, self.ledger.rows
        firsts = np.searchsorted(events.position, main.starts)
        before = pick(events.bytes, firsts - 1, 0)
        peaks = before.copy()
        step_of = np.searchsorted(main.starts, events.position, "right") - 1
        np.maximum.at(peaks, step_of[step_of >= 0], events.bytes[step_of >= 0])
        if self.peak_step is not None and self.peak_time is not None:
            peaks[self.peak_step] = self.peak_bytes
        allocated = sums(np.searchsorted(main.starts, rows.start, "right"), rows.allocated, len(main.starts) + 1)[1:]
        ids = [None if step == NO_STEP else step for step in main.ids.tolist()]
        times = map(_time, np.append(events.time, np.nan)[firsts].tolist())
        sizes = before.tolist(), peaks.tolist(), allocated.tolist()
        return list(map(Step, ids, main.starts.tolist(), times, *sizes, strict=True))

    def _thinned(self, points: int) -> Array:
        """Cut the events into equal parts, and keep the lowest and the highest of each, and the first and the last."""
        totals = self._usage.bytes
        if len(totals) <= points:
            return np.arange(len(totals))
        width = -(-len(totals) // max(1, points // 2 - 1))
        parts = np.pad(totals, (0, -len(totals) % width), "edge").reshape(-1, width)
        firsts = np.arange(0, len(totals), width)
        ends = np.array([0, len(totals) - 1])
        return np.unique(np.concatenate([firsts + parts.argmin(1), firsts + parts.argmax(1), ends]))

    def timeline(self, points: int = 1000, owners: int = 8) -> Timeline:
        """The recorded use at no more than about `points` moments, by the `owners` that hold most.

        Each value holds until the next. Thinning keeps the highest and the lowest point of each part of the run.
        """
        events, rows, ops = self._usage[self._thinned(points)], self.ledger.rows, self.ledger.ops
        first, last = np.searchsorted(events.position, rows.start), np.searchsorted(events.position, rows.end)
        weights = np.bincount(rows.owner, rows.allocated.astype(float) * (last - first), len(ops))
        shown = order_of(-weights)[: min(owners, np.count_nonzero(weights))]
        bands = np.full(len(ops), len(shown))
        bands[shown] = np.arange(len(shown))
        width = len(events) + 1
        offsets, cells = bands[rows.owner] * width, (len(shown) + 1) * width
        changes = sums(offsets + first, rows.allocated, cells) - sums(offsets + last, rows.allocated, cells)
        levels = changes.reshape(-1, width).cumsum(1)[:, :-1]
        names = [*(ops[owner] for owner in shown), OTHER]
        # Threads stamp their lines slightly out of order.
        times = np.nan_to_num(np.fmax.accumulate(events.time))
        return Timeline(
            events.position.tolist(),
            None if np.isnan(events.time).all() else times.tolist(),
            events.bytes.tolist(),
            {name: level.tolist() for name, level in zip(names, levels, strict=True) if level.any()},
        )
