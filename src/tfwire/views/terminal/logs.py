"""Summaries of logs for the terminal."""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfwire.events.analysis.groups import value_text
from tfwire.events.plugins import SESSION_START_TAG
from tfwire.text import printable
from tfwire.units import and_more, first_few, format_bytes, format_number, plural
from tfwire.views.terminal.columns import columns

if TYPE_CHECKING:
    from tfwire.events.analysis.diff import LogDifferences, TagDifference
    from tfwire.events.analysis.overview import Overview
    from tfwire.events.analysis.ranking import Ranking
    from tfwire.events.rewrite.editor import Rewritten

type Series = dict[str, Any]
_BARS = "▁▂▃▄▅▆▇█"
# Longer listings are cut or folded, unless all is asked for.
_MOST_LINES = 60
_MOST_NAMES, _MOST_LOST = 8, 20


def sparkline(values: Sequence[float] | None) -> str:
    finite = [value / 2 for value in values or () if math.isfinite(value)]
    lowest, span = min(finite, default=0), max(finite, default=0) - min(finite, default=0)
    return "".join(
        _BARS[round((value / 2 - lowest) / span * 7) if span else 3] if math.isfinite(value) else "!"
        for value in values or ()
    )


def _some(names: Sequence[str]) -> str:
    return printable(first_few(names, _MOST_NAMES))


def _steps(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}..{last}"


def _by_run(series: list[Series]) -> str:
    rows: list[list[object]] = []
    for previous, row in zip([None, *series], series, strict=False):
        numbers = [format_number(row[name]) for name in ("last", "min", "max")]
        kind, steps = "" if row["kind"] == "scalars" else row["kind"], _steps(row["first_step"], row["last_step"])
        if previous is None or previous["run"] != row["run"]:
            rows.append([row["run"]])
        rows.append([f"  {row['tag']}", f"{row['count']:,}", steps, *numbers, kind or sparkline(row["trend"])])
    return columns(["run, tag", "count", "steps", "last", "min", "max", ""], rows, "<>>>>><")


def _by_tag(series: list[Series]) -> str:
    groups = defaultdict(list)
    for row in series:
        groups[row["tag"], row["kind"]].append(row)

    def line(tag: str, kind: str) -> list[object]:
        def numbers(name: str) -> list[Any]:
            return [row[name] for row in rows if row[name] is not None and not math.isnan(row[name])]

        rows = groups[tag, kind]
        lasts = dict.fromkeys(format_number(pick(numbers("last"), default=None)) for pick in (min, max))
        extremes = [format_number(pick(numbers(pick.__name__), default=None)) for pick in (min, max)]
        steps = _steps(min(numbers("first_step")), max(numbers("last_step")))
        trend = sparkline(max(rows, key=lambda row: row["count"])["trend"]) if kind == "scalars" else kind
        return [tag, f"{len(rows):,}", f"{sum(numbers('count')):,}", steps, " .. ".join(lasts), *extremes, trend]

    shown = sorted(sorted(groups, key=lambda key: (key[1] != "scalars", -len(groups[key])))[:_MOST_LINES])
    header = ["tag", "runs", "count", "steps", "last", "min", "max", "longest run"]
    more = f"\n{and_more(len(groups) - len(shown), 'tag')}" if len(groups) > len(shown) else ""
    return columns(header, [line(*key) for key in shown], "<>>>>>><") + more


def _first_lost(series: list[Series], everything: bool) -> str:
    """Where each series first has NaN or an infinity. Of a long list, the earliest are shown."""
    shown = series if everything else sorted(series, key=lambda row: row["nonfinite_step"])[:_MOST_LOST]
    rows = sorted([row["run"], row["tag"], row["nonfinite_step"], json.dumps(row["nonfinite_value"])] for row in shown)
    more = f"\n{and_more(len(series) - len(shown))}; --all lists them" if len(series) > len(shown) else ""
    return columns(["first NaN or infinity", "tag", "step", ""], rows, "<<><") + more


def _space(overview: Overview, series: list[Series]) -> str:
    sizes = Counter[tuple[str, str]]({("(graphs)", ""): overview.graph_bytes})
    for row in series:
        sizes[row["tag"], row["kind"]] += row["bytes"]
    largest = (+sizes).most_common(5)
    rows = [[tag, kind, format_bytes(size), f"{size / overview.bytes:.0%}"] for (tag, kind), size in largest]
    return columns(["largest on disk", "kind", "size", "share"], rows, "<<>>")


def render_overview(overview: Overview, everything: bool = False) -> str:
    series = overview.series.to_pylist()
    counts = Counter[str]()
    for row in series:
        # A set of hyperparameters takes up to three values, under tags that mean nothing to the user.
        counts[row["kind"]] += row["count"] if row["kind"] != "hparams" or row["tag"] == SESSION_START_TAG else 0
    series = [row for row in series if row["kind"] != "hparams"]
    counts["graphs"] = overview.graphs
    sizes = f"{plural(len(overview.runs), 'run')}, {plural(overview.files, 'file')}, {format_bytes(overview.bytes)}"
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in (+counts).most_common()) or "no summaries"
    parts = [f"{printable(overview.where)}: TensorBoard logs, {sizes}\n{kinds}"]
    if series and (everything or len(series) <= _MOST_LINES):
        parts.append(_by_run(series))
    elif series:
        hint = "This is folded by tag; narrow it with --run or --tag, or list every series with --all."
        parts += [f"runs: {_some(overview.runs)}", _by_tag(series), hint]
    if lost := [row for row in series if row["nonfinite_step"] is not None]:
        parts.append(_first_lost(lost, everything))
    if series or overview.graphs:
        parts.append(_space(overview, series))
    return "\n\n".join(parts)


def render_ranking(ranked: Ranking, everything: bool = False) -> str:
    def cell(value: object) -> object:
        return format_number(value) if value is None or isinstance(value, float) else value

    ranking, order = ranked.table, "highest" if ranked.descending else "lowest"
    rows = ranking.slice(0, None if everything else _MOST_LINES).to_pylist()
    lines = [[rank, *map(cell, row.values())] for rank, row in enumerate(rows, 1)]
    header = ["", "run", "step", f"{ranked.by} {ranked.tag}, {order} first", *ranking.column_names[3:]]
    more = f"\n{and_more(len(ranking) - len(rows), 'run')}; --all lists them" if len(ranking) > len(rows) else ""
    return columns(header, lines, "><" + ">" * (len(header) - 2)) + more


def _curve_verdict(tag: TagDifference) -> str:
    if tag.first_last is None or tag.second_last is None:
        return f"only in {'B' if tag.first_last is None else 'A'}"
    if tag.parts_at is not None:
        return f"part at step {tag.parts_at}"
    return "same" if tag.same else "same where both logged" if tag.shared_steps else "no step in common"


def render_log_differences(differences: LogDifferences) -> str:
    """The tags that are the same are only counted."""

    def label(run: str, name: str) -> str:
        return name if run == "." else f"{run}: {name}"

    def last(value: float | None, step: int | None) -> list[object]:
        return ["-", ""] if value is None else [f"{value:.7g}", step]

    sides = {"A": differences.only_in_first, "B": differences.only_in_second}
    parts = [f"runs only in {side}: {_some(runs)}" for side, runs in sides.items() if runs]
    if differences.hparams:
        rows = [
            [label(run, name), *("-" if value is None else value_text(value) for value in values)]
            for run, name, *values in differences.hparams
        ]
        parts.append(columns(["hyperparameter", "A", "B"], rows, "<<<"))
    if tags := [tag for tag in differences.tags if not tag.same]:
        lines = [[label(own.run, own.tag), *last(*own[2:4]), *last(*own[4:6]), _curve_verdict(own)] for own in tags]
        parts.append(columns(["tag", "last in A", "step", "last in B", "step", "curves"], lines, "<>>>><"))
    if same := [label(tag.run, tag.tag) for tag in differences.tags if tag.same]:
        parts.append(f"same in both: {_some(same)}")
    return "\n\n".join(parts)


def render_rewritten(result: Rewritten) -> str:
    def counts(counter: Counter[str]) -> str:
        return ", ".join(f"{kind} {count:,}" for kind, count in counter.most_common()) or "no values"

    lines = [f"kept: {counts(result.kept)}", f"removed: {counts(result.removed)}"]
    lines += [f"tags removed: {_some(result.removed_tags)}"] if result.removed_tags else []
    lines += [f"renamed: {_some([f'{old} -> {new}' for old, new in result.renamed.items()])}"] if result.renamed else []
    lines += [f"damage left out: {plural(result.damaged_bytes, 'byte')}"] if result.damaged_bytes else []
    return "\n".join([*lines, f"size: {format_bytes(result.bytes_before)} -> {format_bytes(result.bytes_after)}"])
