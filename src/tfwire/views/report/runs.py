"""The section on logs: one read of everything, then the curves and the table of runs."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.errors import AccessError, LimitError, UsageError
from tfwire.events import scalars, transforms
from tfwire.events.grouping import name_codes
from tfwire.events.hparams import HparamsByRun, read_hparams
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Options, Rows, joined
from tfwire.events.runs import Listing, list_logs
from tfwire.protos import Event
from tfwire.units import plural
from tfwire.views.colors import color
from tfwire.views.curves import Curves, curves_of, goes_back, grouped
from tfwire.views.report.finding import Input, Inputs, readable
from tfwire.views.report.frames import SHOWN_KINDS, frames_of
from tfwire.views.report.page import Page
from tfwire.views.thinning import fair_share, thin
from tfwire.wire import arrow
from tfwire.wire.scan import key_of

if TYPE_CHECKING:
    from tfwire.events.steps import Steps
    from tfwire.names import Names

# A point takes 8 to 12 bytes of the page's data, and a chart is under a thousand pixels wide.
MAX_POINTS, MAX_CURVE_POINTS = 900_000, 2000
# With more curves, each would have too few points to show a shape.
MAX_CURVES, MAX_TAGS = 25_000, 2000
SEEDS = r"(?i)(?<![a-z])seed[_=-]?\d+"
_TRACE = key_of(Event, "tagged_run_metadata")
# In the order that curves.js expects.
_COLUMNS = ("step", "time", "value", "mean", "count", "low", "high")


class RunOptions(NamedTuple):
    runs: Names
    tags: Names
    steps: Steps
    latest: bool
    group: str | None


class _Scan:
    """Every scalar, and where all other values lie. These have their size in bytes for a wall time."""

    def __init__(self, logs: Listing, options: Options) -> None:
        self.logs, self.reader = logs, LogReader(logs, list(Kind), **options)
        self.others, self.traced, batches = [Rows.empty()], set[int](), []
        for rows in self.reader.rows(with_source=True):
            assert rows.chunk
            if rows.source.events.has(_TRACE):
                pieces = rows.chunk.piece_at(rows.source.events.every(_TRACE)[1].starts)
                self.traced.update((pieces + rows.chunk.task.first_file).tolist())
            if rows.kind.any():
                others = rows.select(rows.kind != Kind.SCALARS)
                sizes = others.messages.sizes.astype(np.float64)
                self.others.append(others._replace(wall_time=sizes, origin=None, chunk=None))
            batches.append(rows._replace(origin=None, chunk=None).select(rows.kind == Kind.SCALARS))
        self.reader.finish()
        self.scalars = scalars.scalar_table(self.reader, batches, self.reader.schema(scalars.FIELDS))


def _scan(logs: Listing, options: Options, page: Page) -> _Scan | None:
    try:
        return _Scan(logs, options)
    except AccessError:
        rest = readable(logs, page)
        if len(rest.files) == len(logs.files):
            raise
    return _Scan(rest, options) if rest.files else None


def _within_limits(table: pa.Table, page: Page) -> pa.Table:
    """A prefix with thousands of tags, such as one for each layer, gives way to those with few."""
    (tags, tag), (runs, run) = name_codes(table["tag"]), name_codes(table["run"])
    if len(tags) <= MAX_TAGS and len(tags) * len(runs) <= MAX_CURVES:
        return table
    series = arrow.to_numpy(arrow.from_numpy(run.astype(np.int64) * len(tags) + tag).unique())
    prefixes = [name.partition("/")[0] for name in tags.to_pylist()]
    crowds = Counter(prefixes)
    order = np.argsort([crowds[prefix] for prefix in prefixes], kind="stable")
    fitting = np.searchsorted(np.bincount(series % len(tags))[order].cumsum(), MAX_CURVES, "right")
    kept = np.isin(np.arange(len(tags)), order[: np.clip(fitting, 1, MAX_TAGS)])
    if not kept.all():
        count, example = np.count_nonzero(~kept), tags[int(np.argmin(kept))].as_py()
        page.notes.append(f"Left out {count:,} of {len(tags):,} scalar tags, such as {example!r}; choose with --tag.")
    return table.filter(arrow.from_numpy(kept.take(tag)))


def _seed_pattern(runs: list[str]) -> str | None:
    return SEEDS if len({re.sub(SEEDS, "*", run, count=1) for run in runs}) < len(runs) else None


def _groups(table: pa.Table, curves: Curves, pattern: str, page: Page) -> Curves | None:
    steps = curves.columns["step"]
    repeats = np.append(False, steps[1:] == steps[:-1])
    repeats[curves.bounds[:-1]] = False
    if repeats.any() or goes_back(curves).any():
        curves = curves_of(transforms.keep_latest(table))
        page.notes.append("Seed groups leave out the points that a restart superseded.")
    try:
        return grouped(curves, pattern)
    except LimitError as error:
        page.notes.append(f"Left out the seed groups: {error}.")
        return None


def _packed(curves: Curves, most: int, numbers: dict[str, int], page: Page) -> dict[str, dict[str, Any]]:
    """For each tag: its curves' owners, their sizes before and after thinning, and their points."""
    packed = {}
    for (tag, whole), (_, part) in zip(curves.by_tag(), thin(curves, most).by_tag(), strict=True):
        points = np.stack([part.columns[name] for name in _COLUMNS if name in part.columns])
        # Times, means and what a group derives need no more digits than a screen has, which halves their size.
        derived = slice(1, None, 1 if "low" in part.columns else 2)
        points[derived].view(np.int64)[...] &= -1 << 29
        packed[tag] = {
            "owners": [numbers[part.owners[owner]] for owner in part.owner.tolist()],
            "sizes": part.sizes.tolist(),
            "logged": int(whole.sizes.sum()),
            "points": page.add_numbers(points),
        }
    return packed


def _charts(table: pa.Table, runs: list[str], group: str | None, page: Page) -> dict[str, Any]:
    table = _within_limits(table, page)
    curves, groups, names = curves_of(table), None, runs
    if len(table) and (pattern := group or _seed_pattern(curves.owners)):
        groups, names = _groups(table, curves, pattern, page), transforms.group_names(runs, pattern)
    # A group's point has a band too.
    sizes = np.concatenate([curves.sizes, groups.sizes, groups.sizes]) if groups else curves.sizes
    most = fair_share(sizes, 1, MAX_POINTS, MAX_CURVE_POINTS)
    if thinned := np.count_nonzero(curves.sizes > most):
        page.notes.append(
            f"Thinned {thinned:,} of {plural(len(curves.sizes), 'curve')} to about {most:,} points each. Each stretch "
            "keeps its lowest and highest point and its first NaN; smoothing works on the stretches' means."
        )
    of_runs = _packed(curves, most, {run: number for number, run in enumerate(runs)}, page)
    members: dict[str, list[int]] = {name: [] for name in sorted(names)} if groups else {}
    for number, name in enumerate(names if groups else []):
        members[name].append(number)
    of_groups = _packed(groups, most, {name: number for number, name in enumerate(members)}, page) if groups else {}
    lasts = {tag: part.columns["value"][part.bounds[1:] - 1].tolist() for tag, part in curves.by_tag()}
    return {
        "points": len(table),
        "charts": [
            {"tag": tag, "last": lasts[tag], "runs": of_runs[tag], "groups": of_groups.get(tag)} for tag in lasts
        ],
        "groups": [{"name": name, "color": color(n), "runs": own} for n, (name, own) in enumerate(members.items())],
        "grouped": bool(group and groups),
    }


def _hparams(table: pa.Table, runs: list[str]) -> dict[str, Any]:
    lookup = HparamsByRun(table)
    columns = [column.to_pylist() for column in lookup.columns_for(arrow.strings(runs))]
    lookup.warn()
    named = zip(lookup.columns.column_names, columns, strict=True)
    return {"hparams": [{"name": name, "values": values} for name, values in named if set(values) != {None}]}


def runs_section(inputs: Inputs, page: Page, chosen: RunOptions) -> dict[str, Any] | None:
    """The event files that hold traced steps are added to the memory records."""
    if inputs.logs is None:
        if any(option not in (None, False) for option in chosen):
            raise UsageError("found no logs, so there is nothing for the options on runs, tags, steps and groups")
        return None
    options = Options(tags=chosen.tags, steps=chosen.steps, latest=chosen.latest, strict=page.strict)
    with page.noting_warnings():
        if not (scan := _scan(list_logs(inputs.logs, chosen.runs), options, page)):
            return None
        runs, files = [run.encode(errors="backslashreplace").decode() for run in scan.reader.runs], scan.logs.files
        inputs.memory += [Input(files[n].name, files[n].location, False) for n in sorted(scan.traced)]
        others = joined(scan.others)
        counts = np.bincount(others.kind, minlength=len(Kind))
        section = _charts(scan.scalars, runs, chosen.group, page)
        section |= {"runs": [{"name": run, "color": color(number)} for number, run in enumerate(runs)], "hparams": []}
        shown = others.select(np.isin(others.kind, SHOWN_KINDS))
        section["frames"] = frames_of(scan.logs, options, list(scan.reader.runs), shown, page)
        if counts[Kind.HPARAMS] or chosen.runs or chosen.tags or chosen.steps:
            # They may lie in a sub-run, and under a tag and step, that were not chosen.
            logs = readable(inputs.logs, page) if page.failures else inputs.logs
            section |= _hparams(read_hparams(logs, strict=page.strict), runs)
    if counts[Kind.TENSORS]:
        page.notes.append(
            f"Left out {plural(counts[Kind.TENSORS], 'value')} of other kinds, such as meshes; "
            "`tfwire export --kind tensors` has them."
        )
    return section
