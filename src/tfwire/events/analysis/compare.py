"""A table of results: each metric of each group of runs, over its seeds."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.errors import TfwireError, TfwireWarning
from tfwire.events.analysis.columns import ScalarColumns
from tfwire.events.analysis.experiment import Experiment, read_experiment
from tfwire.events.analysis.groups import Groups
from tfwire.events.analysis.hparams import column_name, hparam_column
from tfwire.events.analysis.metrics import Metric, Picked, TagSeries, measure, parse_metrics
from tfwire.events.analysis.repeats import Repeats
from tfwire.events.analysis.statistics import Floats, margin_of_error, statistics_by
from tfwire.events.analysis.vocabulary import is_loss, usual_tags
from tfwire.units import and_more, first_few

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import Logs
    from tfwire.events.steps import Steps
    from tfwire.files import StorageOptions
    from tfwire.names import Names

_MOST_USUAL, _MOST_RUNS, _MOST_LINES = 6, 10, 20
type _Kind = Literal["nan", "missing", "stopped"]


class Problem(NamedTuple):
    """A run that went NaN, lacks a value or stopped early."""

    run: str
    group: str
    kind: _Kind
    tag: str
    step: int | None
    # Such as "went NaN at step 9 (train_loss)".
    what: str
    # The metrics for which the run has no value, and those in whose mean it counts all the same.
    left_out_of: tuple[str, ...]
    counted_in: tuple[str, ...]


class Result(NamedTuple):
    """One metric, with an entry for each group. The statistics are NaN where too few runs have a value."""

    metric: Metric
    mean: Floats
    std: Floats
    # Half the width of the 95% interval.
    margin: Floats
    # The runs with a value.
    n: Index


@dataclass(frozen=True)
class ResultsTable:
    groups: Groups
    results: list[Result]
    problems: list[Problem]

    def table(self) -> pa.Table:
        """What `compare_runs` returns."""
        groups, size = self.groups.groups, len(self.results)
        group = np.arange(len(groups)).repeat(size)
        mean, std, margin, count = (np.stack(own, axis=1).ravel() for own in list(zip(*self.results, strict=True))[1:])
        columns = {
            "metric": arrow.strings([str(result.metric) for result in self.results] * len(groups)),
            "mean": arrow.from_numpy(mean, count > 0),
            "std": arrow.from_numpy(std, count > 1),
            "ci_low": arrow.from_numpy(mean - margin, count > 1),
            "ci_high": arrow.from_numpy(mean + margin, count > 1),
            "count": arrow.from_numpy(count),
            "runs": arrow.from_numpy(np.array([len(own.runs) for own in groups], np.int64)[group]),
        }
        keys = {"group": arrow.strings([own.name for own in groups])} if self.groups.by_names else {}
        for index, name in enumerate(self.groups.by):
            keys[column_name(name, {*keys, *columns, "best"})] = hparam_column([own.values[index] for own in groups])
        return pa.table({**{name: arrow.take(column, group) for name, column in keys.items()}, **columns})

    def problem_lines(self, everything: bool = False) -> list[str]:
        """A sentence for the runs that have the same problem."""
        alike = defaultdict(list)
        for problem in self.problems:
            effects = [("left out of", problem.left_out_of), ("still counted in", problem.counted_in)]
            told = [f"{effect} {first_few(metrics, 4)}" for effect, metrics in effects if metrics]
            alike["; ".join([problem.what, *told])].append(problem.run)
        lines = [f"{first_few(runs, len(runs) if everything else _MOST_RUNS)}: {text}" for text, runs in alike.items()]
        if not everything and len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"{and_more(len(lines) - _MOST_LINES)}; `compare --all` lists them"]
        return lines


class _Measurer:
    def __init__(self, experiment: Experiment, groups: Groups, repeats: Repeats | None) -> None:
        self._repeats, self._groups = repeats, groups.groups
        self._runs = [run for group in self._groups for run in group.runs]
        self.group_of = np.arange(len(self._groups)).repeat([len(group.runs) for group in self._groups])
        self._points = ScalarColumns(experiment.scalars)
        self._tags = {tag: number for number, tag in enumerate(self._points.tags.to_pylist())}
        self.series = cache(self._series)
        self.problems: dict[tuple[int, str], Problem] = {}
        not_finite = np.unique(self._points.tag[~np.isfinite(self._points.value)])
        self._bad_losses = list(filter(is_loss, arrow.take(self._points.tags, not_finite).to_pylist()))

    def _series(self, tag: str, repeats: Repeats | None = None) -> TagSeries:
        points = self._points.of_tag(self._tags[tag])
        rows, values = points.one_per_step(self._repeats or repeats)
        run = arrow.places_in(points.owners, arrow.strings(self._runs))[points.owner[rows]]
        order = np.argsort(run, kind="stable")
        return TagSeries(points.step[rows[order]], values[order], np.bincount(run, minlength=len(self._runs)))

    def _stopped_early(self, series: TagSeries) -> Iterator[tuple[int, int, int]]:
        """The runs that would have logged again before the others ended: each with its last step, and theirs."""
        last = series.last()
        expected = np.full(len(self._groups), np.iinfo(np.int64).min)
        np.maximum.at(expected, self.group_of[last.found], last.steps[last.found])
        # Groups may train for different lengths. But where most runs end at one step, all were meant to.
        ends, counts = np.unique(last.steps[last.found], return_counts=True)
        if 2 * counts.max() > counts.sum():
            expected = expected.clip(ends[counts.argmax()])
        expected = expected[self.group_of]
        for run in np.flatnonzero(series.ends_before(expected)).tolist():
            yield run, int(last.steps[run]), int(expected[run])

    def _problems(self, metric: Metric, picked: Picked) -> dict[int, tuple[_Kind, str, int | None, str]]:
        """By run: the kind, tag, step and words of its problem. A later kind here replaces an earlier one."""
        tags = [metric.tag, *([metric.at.tag] if isinstance(metric.at, Metric) else [])]
        found: dict[int, tuple[_Kind, str, int | None, str]] = {}
        for run in np.flatnonzero(~np.isfinite(picked.values)).tolist():
            step = int(picked.steps[run])
            if picked.found[run]:
                found[run] = "nan", metric.tag, step, f"has a NaN or infinite {metric.tag} at step {step}"
            else:
                found[run] = "missing", metric.tag, step, f"has no {metric.tag} at step {step}"
        for tag in tags:
            for run, step, expected in self._stopped_early(self.series(tag)):
                # A value at a fixed step is not changed by what happened after it.
                if not isinstance(metric.at, int) or step < metric.at:
                    found[run] = "stopped", tag, step, f"stopped early, at step {step} of {expected}"
            for run in np.flatnonzero(self.series(tag).sizes == 0).tolist():
                found[run] = "missing", tag, None, f"has no {tag}"
        # A model whose loss is NaN still logs an accuracy, and its training loss shows the step most exactly.
        earliest: dict[int, int] = {}
        for tag in dict.fromkeys([*tags, *self._bad_losses]):
            lost = (self.series(tag) if tag in tags else self.series(tag, "last")).divergence()
            for run in np.flatnonzero(lost.found).tolist():
                if (step := int(lost.steps[run])) < earliest.get(run, step + 1):
                    earliest[run], state = step, "NaN" if np.isnan(lost.values[run]) else "infinite"
                    found[run] = "nan", tag, step, f"went {state} at step {step} ({tag})"
        return found

    def result(self, metric: Metric) -> Result:
        picked = measure(metric, self.series)
        counts = np.isfinite(picked.values)
        for run, found in self._problems(metric, picked).items():
            new = Problem(self._runs[run], self._groups[self.group_of[run]].name, *found, (), ())
            # A stop or a NaN shows in several tags, and is still one problem.
            known = self.problems.setdefault(key := (run, new.what if new.kind == "missing" else new.kind), new)
            self.problems[key] = (
                known._replace(counted_in=(*known.counted_in, str(metric)))
                if counts[run]
                else known._replace(left_out_of=(*known.left_out_of, str(metric)))
            )
        mean, std, _, _, count = statistics_by(self.group_of[counts], picked.values[counts], len(self._groups))
        return Result(metric, mean, std, margin_of_error(std, count), count)


def _usual_metrics(experiment: Experiment) -> list[Metric]:
    """The last value, because the best on held-out data flatters a run."""
    if not (usual := usual_tags(experiment.tags)):
        listed = first_few(experiment.tags, 8) or "none"
        raise TfwireError(f"no tag has a well-known name, so choose with --metric (metrics=); the tags are {listed}")
    chosen = [Metric(tag, "last") for tag in usual[:_MOST_USUAL]]
    listed = first_few([f"{tag}:last" for tag in usual], _MOST_USUAL)
    warnings.warn(f"picked {listed}; choose with --metric (metrics=)", TfwireWarning, stacklevel=4)
    return chosen


def compare(
    experiment: Experiment, groups: Groups, metrics: str | Iterable[str] | None, repeats: Repeats | None = None
) -> ResultsTable:
    texts: Sequence[str] = [metrics] if isinstance(metrics, str) else list(metrics or ())
    chosen = [metric for text in texts for metric in parse_metrics(text, experiment.tags_matching, experiment.tags)]
    measurer = _Measurer(experiment, groups, repeats)
    results = list(map(measurer.result, dict.fromkeys(chosen or _usual_metrics(experiment))))
    return ResultsTable(groups, results, [measurer.problems[key] for key in sorted(measurer.problems)])


def compare_runs(
    path: Logs,
    *,
    by: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    group: str | None = None,
    runs: Names = None,
    steps: Steps = None,
    repeats: Repeats | None = None,
    apart: bool = False,
    strict: bool = False,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> pa.Table:
    """A row for each group of runs and each metric, with statistics over the group's seeds.

    The columns are one for each of `by` (or `group`, where names decided), then metric, mean, std (of the sample),
    ci_low and ci_high (the 95% Student interval), count (the runs with a value) and runs (all). Warnings name the runs
    that went NaN, lack a tag or stopped early, and say what was chosen for you.

    Args:
        by: The hyperparameters to group by. By default, all that differ except seeds, paths and times.
        metrics: Each "TAG:last", ":min", ":max", ":best", ":mean", ":at=STEP" or ":at=OTHER_TAG:min". TAG may be a
            glob. By default, the last value of the usual held-out measures.
        group: Group by a regular expression instead, as in `group_runs`.
        repeats: "mean", "first" or "last", where a run has different values at one step.
        apart: Count each folder as a run, even Keras's `train` and `validation` or a resume.
        runs, steps, strict, executor, storage_options: As in `read_scalars`.
    """
    experiment = read_experiment(
        path, runs=runs, steps=steps, apart=apart, strict=strict, executor=executor, storage_options=storage_options
    )
    comparison = compare(experiment, experiment.groups(by, group), metrics, repeats)
    if lines := comparison.problem_lines():
        warnings.warn("\n".join(lines), TfwireWarning, stacklevel=2)
    return comparison.table()
