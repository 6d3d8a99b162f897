"""The section on logs: one read of everything, then the curves and the table of runs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.errors import AccessError, LimitError, UsageError
from tfwire.events import scalars
from tfwire.events.analysis import transforms
from tfwire.events.analysis.hparams import HparamsByRun, read_hparams
from tfwire.events.kinds import Kind
from tfwire.events.points import Located, Points, whole_runs
from tfwire.events.reader import LogReader, Options
from tfwire.events.runs import Listing, list_logs
from tfwire.protos import Event
from tfwire.units import plural
from tfwire.views.bands import SUPERSEDED, grouped, has_repeats
from tfwire.views.colors import color
from tfwire.views.curves import Curves, concatenated, curves_of
from tfwire.views.thinning import fair_share, thin
from tfwire.views.web.finding import Input, Inputs, readable
from tfwire.views.web.frames import SHOWN_KINDS, frames_of
from tfwire.views.web.page import Page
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
# torch writes a trace that only names a device beside every graph.
_EMPTY_TRACE = 100
# In the order that curves.js expects.
_COLUMNS = ("step", "time", "value", "mean", "count", "low", "high")


class RunOptions(NamedTuple):
    runs: Names
    tags: Names
    steps: Steps
    latest: bool
    group: str | None


class _Scan:
    """Every scalar, and where all other values lie."""

    def __init__(self, logs: Listing, options: Options) -> None:
        self.logs, self.reader = logs, LogReader(logs, list(Kind), **options)
        self.others, self.traced = list[Located](), set[int]()
        # Run by run, the sorting stays in cache and goes on while the workers read.
        tables = (scalars.scalar_table(self.reader, parts) for parts in whole_runs(self._scalars()))
        self.curves = concatenated(list(map(curves_of, tables)) or [curves_of(scalars.scalar_table(self.reader, []))])
        self.reader.finish()

    def _scalars(self) -> Iterator[Points]:
        for batch in self.reader.batches():
            traces, kind = batch.parsed.events.every(_TRACE)[1], batch.points.kind
            self.traced.update(batch.chunk.locate(traces[traces.sizes > _EMPTY_TRACE]).file.tolist())
            self.others.append(batch.select(kind != Kind.SCALARS).located())
            yield batch.points.select(kind == Kind.SCALARS)


def _scan(logs: Listing, options: Options, page: Page) -> _Scan | None:
    try:
        return _Scan(logs, options)
    except AccessError:
        rest = readable(logs, page)
        if len(rest.files) == len(logs.files):
            raise
    return _Scan(rest, options) if rest.files else None


def _within_limits(curves: Curves, page: Page) -> Curves:
    """A prefix with thousands of tags, such as one for each layer, gives way to those with few."""
    prefixes = [name.partition("/")[0] for name in curves.tags]
    crowds = Counter(prefixes)
    order = np.argsort([crowds[prefix] for prefix in prefixes], kind="stable")
    fitting = np.searchsorted(np.bincount(curves.tag)[order].cumsum(), MAX_CURVES, "right")
    if not len(dropped := order[np.clip(fitting, 1, MAX_TAGS) :]):
        return curves
    example = curves.tags[dropped[0]]
    page.notes.append(
        f"Left out {len(dropped):,} of {len(order):,} scalar tags, from {example!r} on; choose with --tag."
    )
    return curves.select(np.flatnonzero(~np.isin(curves.tag, dropped)))


def _seed_pattern(runs: list[str]) -> str | None:
    return SEEDS if len({re.sub(SEEDS, "*", run, count=1) for run in runs}) < len(runs) else None


def _groups(curves: Curves, group_of: dict[str, str], page: Page) -> Curves | None:
    if has_repeats(curves):
        page.notes.append(f"Seed {SUPERSEDED}.")
    try:
        return grouped(curves, [group_of[run] for run in curves.owners])
    except LimitError as error:
        page.notes.append(f"Left out the seed groups: {error}.")
        return None


def _packed(whole: Curves, most: int, owners: list[str], page: Page) -> dict[str, dict[str, Any]]:
    """For each tag: its curves' owners, their sizes before and after thinning, their last values and their points."""
    packed, curves, numbers = {}, thin(whole, most), {name: number for number, name in enumerate(owners)}
    for tag, own in curves.by_tag().items():
        part = curves.select(own)
        points = np.stack([part.columns[name] for name in _COLUMNS if name in part.columns])
        # Times and means need no more digits than a float32 has, which halves their size.
        points[1:4:2].view(np.int64)[...] &= -1 << 29
        packed[tag] = {
            "owners": [numbers[part.owners[owner]] for owner in part.owner.tolist()],
            "sizes": part.sizes.tolist(),
            "logged": int(whole.sizes[own].sum()),
            "lasts": part.lasts.tolist(),
            "points": page.add_numbers(points),
        }
    return packed


def _charts(curves: Curves, runs: list[str], group: str | None, page: Page) -> dict[str, Any]:
    curves, groups, members = _within_limits(curves, page), None, defaultdict(list)
    if curves.tags and (pattern := group or _seed_pattern(curves.owners)):
        names = transforms.group_names(runs, pattern)
        if groups := _groups(curves, dict(zip(runs, names, strict=True)), page):
            for number, name in enumerate(names):
                members[name].append(number)
    # A group's point has a band too.
    sizes = np.concatenate([curves.sizes, groups.sizes, groups.sizes]) if groups else curves.sizes
    most = fair_share(sizes, 1, MAX_POINTS, MAX_CURVE_POINTS)
    if thinned := np.count_nonzero(curves.sizes > most):
        page.notes.append(
            f"Thinned {thinned:,} of {plural(len(curves.sizes), 'curve')} to about {most:,} points each. Each stretch "
            "keeps its lowest and highest point and its first NaN; smoothing works on the stretches' means."
        )
    of_runs, of_groups = _packed(curves, most, runs, page), _packed(groups, most, list(members), page) if groups else {}
    return {
        "charts": [{"tag": tag, "runs": own, "groups": of_groups.get(tag)} for tag, own in of_runs.items()],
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
        others = Located.join(scan.others)
        counts = np.bincount(others.points.kind, minlength=len(Kind))
        section = _charts(scan.curves, runs, chosen.group, page)
        section |= {"runs": [{"name": run, "color": color(number)} for number, run in enumerate(runs)], "hparams": []}
        shown = others.select(np.isin(others.points.kind, SHOWN_KINDS))
        section["frames"] = frames_of(scan.reader, shown, page)
        if chosen.runs or chosen.tags or chosen.steps:
            # They may lie in a sub-run, and under a tag and step, that were not chosen.
            logs = readable(inputs.logs, page) if page.failures else inputs.logs
        else:
            logs = Listing(
                scan.logs.where, [files[n] for n in np.unique(others.points.file[others.points.kind == Kind.HPARAMS])]
            )
        if logs.files:
            section |= _hparams(read_hparams(logs, strict=page.strict), runs)
    if counts[Kind.TENSORS]:
        page.notes.append(
            f"Left out {plural(counts[Kind.TENSORS], 'value')} of other kinds, such as meshes; "
            "`tfwire export --kind tensors` has them."
        )
    return section
