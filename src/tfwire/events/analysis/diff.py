"""How two runs differ: in their hyperparameters, and in where their curves part."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfwire.errors import UsageError
from tfwire.events.analysis.columns import ScalarColumns
from tfwire.events.analysis.experiment import Experiment, read_experiment
from tfwire.events.analysis.parts import same_value
from tfwire.events.analysis.repeats import Repeats, check_repeats, one_per_step
from tfwire.events.analysis.seeds import Line

if TYPE_CHECKING:
    from tfwire.arrays import Index
    from tfwire.events.analysis.statistics import Floats
    from tfwire.events.runs import Logs
    from tfwire.files import StorageOptions
    from tfwire.names import Names


class HparamDifference(NamedTuple):
    """A value is None where that run lacks the hyperparameter."""

    run: str
    name: str
    first: Any
    second: Any


class TagDifference(NamedTuple):
    """A last value and its step are None where that run lacks the tag."""

    run: str
    tag: str
    first_last: float | None
    first_last_step: int | None
    second_last: float | None
    second_last_step: int | None
    # How many steps both logged, and the first of those at which their values differ.
    shared_steps: int
    parts_at: int | None
    # Whether both have the same steps, and values within the tolerance at each.
    same: bool


class LogDifferences(NamedTuple):
    """`hparams` has only those that differ, and `tags` has all. `run` is "." where each side is a single run."""

    hparams: list[HparamDifference]
    tags: list[TagDifference]
    # Where the sides hold several runs: those without a namesake on the other side.
    only_in_first: list[str]
    only_in_second: list[str]

    @property
    def same(self) -> bool:
        return not (self.hparams or self.only_in_first or self.only_in_second) and all(tag.same for tag in self.tags)

    def to_dict(self) -> dict[str, Any]:
        lists = {"hparams": [own._asdict() for own in self.hparams], "tags": [own._asdict() for own in self.tags]}
        return {"same": self.same, **self._asdict(), **lists}


def _end(steps: Index, values: Floats) -> tuple[float | None, int | None]:
    return (float(values[-1]), int(steps[-1])) if len(steps) else (None, None)


def _compared(run: str, tag: str, first: Line, second: Line, atol: float, rtol: float) -> TagDifference:
    steps, in_first, in_second = np.intersect1d(first[0], second[0], assume_unique=True, return_indices=True)
    ours, theirs = first[1][in_first], second[1][in_second]
    with np.errstate(invalid="ignore", over="ignore"):
        near = np.isfinite(gap := abs(ours - theirs)) & (gap <= atol + rtol * np.maximum(abs(ours), abs(theirs)))
    apart = steps[~(near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))]
    same = not len(apart) and len(steps) == len(first[0]) == len(second[0])
    return TagDifference(
        run, tag, *_end(*first), *_end(*second), len(steps), int(apart[0]) if len(apart) else None, same
    )


def _pairs(first: Experiment, second: Experiment) -> Iterator[tuple[str, str, str]]:
    """What to call each pair of runs, and their names."""
    if len(first.runs) == len(second.runs) == 1:
        yield ".", next(iter(first.runs)), next(iter(second.runs))
    else:
        yield from ((run, run, run) for run in first.runs if run in second.runs)


def diff_logs(
    first: Logs,
    second: Logs,
    *,
    atol: float = 0,
    rtol: float = 0,
    tags: Names = None,
    repeats: Repeats | None = None,
    apart: bool = False,
    strict: bool = False,
    storage_options: StorageOptions = None,
) -> LogDifferences:
    """Compare the hyperparameters and scalars of two runs. Folders of several runs are compared name by name.

    Two values count as equal within `atol` plus `rtol` times the larger magnitude, and NaN equals NaN. Several values
    at one step are compared by their mean, unless `repeats` says otherwise.
    """
    if not (atol >= 0 and rtol >= 0):
        raise UsageError(f"the tolerances must be at least 0, not {atol} and {rtol}")
    check_repeats(repeats)
    sides = [
        read_experiment(path, tags=tags, apart=apart, strict=strict, storage_options=storage_options)
        for path in (first, second)
    ]
    lines = [own.lines(own.value) for own in (ScalarColumns(side.scalars) for side in sides)]
    nothing = np.zeros(0, np.int64), np.zeros(0)
    pairs = list(_pairs(*sides))
    alone = [sorted(side.runs.keys() - {pair[index] for pair in pairs}) for index, side in enumerate(sides, 1)]
    result = LogDifferences([], [], *alone)
    for label, *runs in pairs:
        ours, theirs = (side.runs[run].hparams for side, run in zip(sides, runs, strict=True))
        for name in sorted(ours.keys() | theirs.keys()):
            if not same_value(ours.get(name), theirs.get(name)):
                result.hparams.append(HparamDifference(label, name, ours.get(name), theirs.get(name)))
        both = [own.get(run, {}) for own, run in zip(lines, runs, strict=True)]
        for tag in sorted(both[0].keys() | both[1].keys()):
            one, other = (one_per_step(*own.get(tag, nothing), repeats or "mean") for own in both)
            result.tags.append(_compared(label, tag, one, other, atol, rtol))
    return result
