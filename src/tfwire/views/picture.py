"""What every kind of picture draws from a table of scalars: smoothed curves, groups in a band, and their labels."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import group_rows
from tfwire.errors import TfwireError, TfwireWarning, UsageError, unknown_name
from tfwire.events.analysis.columns import as_table
from tfwire.events.analysis.experiment import grouped_table, matching_tags, without_superseded
from tfwire.events.analysis.groups import Groups
from tfwire.events.analysis.metrics import TagSeries
from tfwire.events.analysis.repeats import Repeats, Slots, check_repeats
from tfwire.events.analysis.seeds import seed_curves
from tfwire.events.analysis.statistics import Align, Floats, margin_of_error, smoothed, usual_range, values_at
from tfwire.names import NameFilter, Names
from tfwire.units import first_few
from tfwire.views.curves import Arrays, Curves, curves_of

type Band = Literal["range", "deviation", "interval"]
_LOST, _STOPPED = "NaN", "stopped early"
_TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class PictureOptions:
    """`plot_scalars` describes these."""

    x: str = "step"
    smooth: float = 0
    logy: bool = False
    band: Band = "range"
    align: Align | None = None
    repeats: Repeats | None = None
    charts: Sequence[Names] = ()
    outliers: bool = True

    @property
    def shared_charts(self) -> list[list[str]]:
        return [NameFilter(names).patterns for names in self.charts]

    def tags_to_read(self, chosen: Names) -> list[str] | None:
        """The chosen tags and those that the options name. With none chosen for any chart, all are drawn."""
        drawn = [*chain.from_iterable(self.shared_charts), *NameFilter(chosen).patterns]
        return [*drawn, *{self.x} - {"step", "time"}] if drawn else None


class Chart(NamedTuple):
    """The curves have the columns step, x and value. Groups add low, high and `short`.

    `short` is 1 where some of the group's runs have no value, and the mean is over the others.
    """

    title: str
    curves: Curves
    # Each curve's last value as logged, not smoothed. For a group it is the mean of its runs' last values.
    lasts: Floats
    # The y range without outliers, where they are to be left out and there are any.
    limits: tuple[float, float] | None

    @property
    def has_several_tags(self) -> bool:
        return bool((self.curves.tag != self.curves.tag[0]).any())


def _edges(band: Band, columns: Mapping[str, Any]) -> Arrays:
    if band == "range":
        return {"low": columns["min"], "high": columns["max"]}
    spread = columns["std"] if band == "deviation" else margin_of_error(columns["std"], columns["n"].astype(np.int64))
    with np.errstate(invalid="ignore", over="ignore"):
        return {"low": columns["value"] - spread, "high": columns["value"] + spread}


class Picture:
    """Works out a chart only when it is asked for, since most pictures leave many tags out."""

    def __init__(self, table: pa.Table, options: PictureOptions, groups: Groups | None = None) -> None:
        if options.band not in get_args(Band.__value__):
            raise UsageError(f"band is 'range', 'deviation' or 'interval', not {options.band!r}")
        check_repeats(options.repeats)
        if options.x == "time" and "wall_time" not in table.column_names:
            raise UsageError("the table has no wall_time; pass the runs' own table, with group= to combine them")
        if (options.smooth or groups or options.x != "step") and "value" not in table.column_names:
            raise UsageError("smooth, x and groups need a table from read_scalars, with its value column")
        if not len(table):
            raise UsageError("the table has no rows to plot")
        self.options, self._groups = options, groups
        self._all = curves_of(table, with_time=options.x == "time")
        self._by_tag = self._all.by_tag()
        self.owners = [group.name for group in groups.groups] if groups else self._all.owners
        # By group, then by what is wrong, the runs that the charts drawn so far found it in, with the step.
        self._faults: dict[int, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        # The groups in which a run lacks one of the tags drawn so far.
        self._lacking: set[int] = set()
        number_of = {run: number for number, own in enumerate(groups.groups if groups else ()) for run in own.runs}
        self._group_of = np.array([number_of.get(run, 0) for run in self._all.owners], np.int64)
        self._notes: dict[str, str] = {}
        self.x_label, self._x_unit, self._x_lines = options.x, 1, dict[int, Arrays]()
        if options.x == "time":
            longest = np.fmax.reduce(self._all.columns["time"])
            fitting = (unit for unit in _TIME_UNITS.items() if longest >= 3 * unit[1])
            self.x_label, self._x_unit = next(fitting, ("seconds", 1))
        elif options.x != "step":
            self.x_label = self._tags(options.x)[0]
            self._x_lines = dict(self._all.select(self._by_tag[self.x_label]).lines())
        self.tags_by_title = self._titles()

    def _tags(self, pattern: str) -> list[str]:
        if tags := matching_tags(pattern, self._by_tag):
            return tags
        raise unknown_name("tag", pattern, self._by_tag, "the scalars to plot")

    def _titles(self) -> dict[str, list[str]]:
        shared = [
            list(dict.fromkeys(chain.from_iterable(map(self._tags, names)))) for names in self.options.shared_charts
        ]
        taken = {*chain.from_iterable(shared), *[self.x_label] * bool(self._x_lines)}
        charts = [*filter(None, shared), *([tag] for tag in self._by_tag if tag not in taken)]
        return {first_few(tags, 3): tags for tags in charts or [[self.x_label]]}

    def _x(self, curves: Curves) -> Floats:
        if not self._x_lines:
            return curves.columns[self.options.x] / self._x_unit
        nothing = {"step": np.zeros(0, np.int64), "value": np.zeros(0)}
        known = ((own["step"], self._x_lines.get(owner, nothing)) for owner, own in curves.lines())
        x = np.concatenate([values_at(steps, line["step"], line["value"]) for steps, line in known])
        if np.isnan(x).any():
            run = curves.owners[curves.owner.repeat(curves.sizes)[np.isnan(x).argmax()]]
            self._notes.setdefault("x", f"left out the points at steps where {self.x_label!r} is unknown, as in {run}")
        return x

    def _note_faults(self, curves: Curves, group: Index, family_sizes: Index) -> None:
        """The curves lie family after family, and `group` has each one's group."""
        series = TagSeries(curves.columns["step"], curves.columns["value"], curves.sizes)
        ends = np.maximum.reduceat(series.steps, curves.bounds[:-1])
        expected = np.maximum.reduceat(ends, arrow.offsets_of(family_sizes)[:-1]).repeat(family_sizes)
        lost = series.first_lost()
        stopped = series.ends_before(expected) & (ends < expected) & ~lost.found
        for fault, marked, steps in ((_LOST, lost.found, lost.steps), (_STOPPED, stopped, ends)):
            for curve in np.flatnonzero(marked).tolist():
                known, run = self._faults[int(group[curve])][fault], curves.owners[curves.owner[curve]]
                known[run] = min(int(steps[curve]), known.get(run, int(steps[curve])))

    def _note_repeats(self, curves: Curves) -> None:
        steps, values = curves.columns["step"], curves.columns["value"]
        if self.options.repeats or not curves.goes_back(np.less_equal).any():
            return
        slots = Slots.of(owner := np.arange(len(curves.sizes)).repeat(curves.sizes), steps)
        for row in slots.rows("first")[slots.differ(values)][:1]:
            self._notes["repeats"] = (
                f"drew the mean where a run, such as {curves.owners[curves.owner[owner[row]]]}, has several values "
                "at one step; choose with --repeats (repeats=)"
            )

    def _grouped(self, curves: Curves, lasts: Floats, groups: Groups) -> tuple[Curves, Floats]:
        # The tags keep the order that they have in the chart.
        tag_places = np.cumsum(np.diff(curves.tag, prepend=-1) != 0)
        order, family_sizes = group_rows(tag_places * len(self.owners) + self._group_of[curves.owner])
        curves, firsts = curves.select(order), arrow.offsets_of(family_sizes)[:-1]
        group, own, options = self._group_of[curves.owner], curves.columns, self.options
        self._note_faults(curves, group, family_sizes)
        drawn = [own["value"]] if options.x == "step" else [own["value"], own["x"]]
        sizes, step, statistics, means, _ = seed_curves(
            own["step"], drawn, curves.sizes, family_sizes, options.align, options.repeats or "mean"
        )
        if not len(step):
            raise TfwireError("the runs of no group have a step in common; choose another --align (align=)")
        runs = np.array([len(groups.groups[number].runs) for number in group[firsts].tolist()])
        self._lacking.update(group[firsts][family_sizes < runs].tolist())
        columns = {"step": step, "x": means[0] if means else step.astype(np.float64), "value": statistics.mean}
        columns |= _edges(options.band, statistics._asdict() | columns)
        columns["short"] = (statistics.n < runs.repeat(sizes)).astype(np.int8)
        with np.errstate(invalid="ignore", over="ignore"):
            lasts = np.add.reduceat(lasts[order], firsts) / family_sizes
        firsts, kept = firsts[sizes > 0], sizes > 0
        return Curves(curves.tags, self.owners, curves.tag[firsts], group[firsts], sizes[kept], columns), lasts[kept]

    def _limits(self, curves: Curves) -> tuple[float, float] | None:
        values = np.concatenate([curves.columns[name] for name in ("value", "low", "high") if name in curves.columns])
        values = values[np.isfinite(values) & ((values > 0) | (not self.options.logy))]
        scaled = np.log(values) if self.options.logy else values
        low, high = usual_range(scaled)
        usual = values[(scaled >= low) & (scaled <= high)]
        return (float(usual.min()), float(usual.max())) if len(usual) < len(values) else None

    def chart(self, title: str) -> Chart:
        curves = self._all.select(np.concatenate([self._by_tag[tag] for tag in self.tags_by_title[title]]))
        if self._groups:
            self._note_repeats(curves)
        lasts, own = curves.lasts, curves.columns
        columns = {
            "step": own["step"],
            "x": self._x(curves),
            "value": smoothed(own["value"], self.options.smooth, curves.sizes),
        }
        if "min" in own:
            most = np.maximum.reduceat(own["n"], curves.bounds[:-1]).repeat(curves.sizes)
            columns |= _edges(self.options.band, own) | {"short": (own["n"] < most).astype(np.int8)}
        curves = replace(curves, columns=columns)
        if self._groups:
            curves, lasts = self._grouped(curves, lasts, self._groups)
        return Chart(title, curves, lasts, None if self.options.outliers else self._limits(curves))

    def count_label(self, owner: int) -> str:
        """What follows a group's name in a legend, such as " (n=3, 1 NaN)". Ask once the charts are made."""
        if not self._groups:
            return ""
        faults = [f"{len(runs)} {fault}" for fault, runs in self._faults[owner].items()]
        faults += ["fewer for some tags"] * (owner in self._lacking)
        return f" ({', '.join([f'n={len(self._groups.groups[owner].runs)}', *faults])})"

    def warn(self) -> None:
        """Say what the charts made so far left out or averaged, and name the runs that died."""
        effects = {
            _LOST: "went NaN, which ends their group's mean",
            _STOPPED: "stopped early, so the mean goes on without them",
        }
        notes = list(self._notes.values())
        for fault, effect in effects.items():
            found = [
                f"{run} at step {step}" for own in self._faults.values() for run, step in own.get(fault, {}).items()
            ]
            notes += [f"runs that {effect}: {first_few(found, 10)}"] if found else []
        for note in notes:
            warnings.warn(note, TfwireWarning, stacklevel=4)


def picture_of(caller: str, rows: Any, options: PictureOptions, group: str | None, by: Names, hparams: Any) -> Picture:
    """The picture for a caller in Python, who has tables and not a path."""
    table = as_table(rows, caller)
    if (group or by or hparams is not None) and "value" in table.column_names:
        table, groups = grouped_table(without_superseded(table), group, by, hparams)
        return Picture(table, options, groups)
    if group or by:
        raise UsageError("groups need a table from read_scalars, with its value column")
    return Picture(table, options)


def streak_starts(marked: Any) -> Index:
    """The first of each row of marked points."""
    return np.flatnonzero(marked & ~np.append(False, marked[:-1]))
