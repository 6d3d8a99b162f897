"""What the files show about the programs that wrote them, which the restart rule goes by.

A session is one writer's turn: a file, or the part of a file from one purge to the next. A purge is the event with
which a writer declares that it resumed at some step (`purge_step`, or TensorFlow's `SessionLog.START`).
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import run_starts

# As a purge step, this removes nothing.
NO_PURGE = 2**63 - 1
_FACTS = np.dtype(
    [
        ("run", "i8"),
        # The first session of the same file.
        ("first", "i8"),
        ("purge", "i8"),
        # The wall times of its first and last value; of its purge if it has no value yet.
        ("start", "f8"),
        ("end", "f8"),
        ("values", "i8"),
        # How often the step has gone up from one value to the next, and the last value's step.
        ("rises", "i8"),
        ("step", "i8"),
    ]
)


class Purges(NamedTuple):
    """The purges in a chunk, in the order written."""

    record: Index
    step: Index
    wall_time: NDArray[np.float64]


class Sessions:
    """The facts about each session. They cover all its values, so no filter changes what counts as a restart."""

    def __init__(self) -> None:
        self.facts: NDArray[Any] = np.zeros(0, _FACTS)
        # By file: the session that its next value belongs to.
        self._current: dict[Hashable, int] = {}

    @classmethod
    def of_rows(cls, run: Index, file: Index, step: Index, wall_time: NDArray[Any]) -> tuple[Sessions, Index]:
        """The sessions that a table shows, and each row's session. The rows of one file must be consecutive."""
        sessions, starts = cls(), run_starts(run, file)
        numbers, counts = sessions._add(run[starts]), np.diff(starts, append=len(run))
        sessions._note(numbers, counts, step, wall_time)
        return sessions, numbers.astype(np.int64).repeat(counts)

    def _add(self, runs: NDArray[Any]) -> NDArray[np.int32]:
        added = np.zeros(len(runs), _FACTS)
        numbers = np.arange(len(self.facts), len(self.facts) + len(runs), dtype=np.int32)
        added["run"], added["first"], added["purge"] = runs, numbers, NO_PURGE
        self.facts = np.concatenate([self.facts, added])
        return numbers

    def forget(self, files: Iterable[Hashable]) -> None:
        """These files were deleted or replaced, so their purges no longer hold."""
        if gone := [self._current.pop(file) for file in files if file in self._current]:
            self.facts["purge"][np.isin(self.facts["first"], self.facts["first"][gone])] = NO_PURGE

    def open(self, files: list[Any], runs: NDArray[np.int32]) -> None:
        """Begin a session for each of these files that has none."""
        if new := [number for number, file in enumerate(files) if file not in self._current]:
            self._current.update(zip([files[number] for number in new], self._add(runs[new]).tolist(), strict=True))

    def assign(
        self, files: list[Any], records: Index, record: Index, purges: Purges, step: Index, wall_time: NDArray[Any]
    ) -> tuple[NDArray[np.int32], Index]:
        """The sessions in a chunk that has so many `records` from each of these `files`, and their counts of values."""
        numbers = np.fromiter(map(self._current.__getitem__, files), np.int32, len(files))
        bounds = arrow.offsets_of(records)
        if len(purges.record):
            piece = np.searchsorted(bounds, purges.record, side="right") - 1
            added = self._add(self.facts["run"][numbers[piece]])
            facts = self.facts[added[0] :]
            facts["first"], facts["purge"] = self.facts["first"][numbers[piece]], purges.step
            facts["start"] = facts["end"] = purges.wall_time
            self._current.update(zip([files[index] for index in piece.tolist()], added.tolist(), strict=True))
            numbers, bounds = np.insert(numbers, piece + 1, added), np.insert(bounds, piece + 1, purges.record)
        counts = np.diff(np.searchsorted(record, bounds))
        self._note(numbers, counts, step, wall_time)
        return numbers, counts

    def _note(self, numbers: NDArray[np.int32], counts: Index, step: Index, wall_time: NDArray[Any]) -> None:
        """Add the next `counts` values of each of these sessions to its facts."""
        numbers, counts = numbers[counts > 0], counts[counts > 0]
        facts, bounds = self.facts[numbers], arrow.offsets_of(counts)
        first, last, begun = bounds[:-1], bounds[1:] - 1, facts["values"] > 0
        rises = np.flatnonzero(step[1:] > step[:-1])
        facts["rises"] += np.searchsorted(rises, last) - np.searchsorted(rises, first)
        facts["rises"] += begun & (step[first] > facts["step"])
        facts["start"] = np.where(begun, facts["start"], wall_time[first])
        facts["end"], facts["step"] = wall_time[last], step[last]
        facts["values"] += counts
        self.facts[numbers] = facts
