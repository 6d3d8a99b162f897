"""A comparison of runs as text for the terminal, Markdown, LaTeX, CSV or JSON."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from tfwire.arrays import arrow
from tfwire.errors import UsageError
from tfwire.events.analysis.groups import value_text
from tfwire.export.tables import write_rows
from tfwire.names import NameFilter, Names
from tfwire.text import printable, strict_json
from tfwire.units import and_more
from tfwire.views.terminal.columns import columns

if TYPE_CHECKING:
    from tfwire.events.analysis.compare import Result, ResultsTable
    from tfwire.events.analysis.statistics import Floats
    from tfwire.events.analysis.vocabulary import Direction
    from tfwire.files import Location

# Longer listings in the terminal are cut, unless all is asked for.
_MOST_GROUPS = 60
_FORMATS = {"tex": "latex", "md": "markdown", "csv": "csv", "json": "json"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", **{sign: f"\\{sign}" for sign in "&%$#_{}"}}
# At the start of a row, the line break before would take these for its own arguments.
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*`"}


def format_of(target: Location) -> str:
    if (suffix := target.name.rpartition(".")[2].lower()) not in _FORMATS:
        raise UsageError(f"{target}: the name must end in .tex, .md, .csv or .json, unless --format is given")
    return _FORMATS[suffix]


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX)))


def markdown_text(text: str) -> str:
    # An underscore inside a word is no emphasis, and most tags have one.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


class _Markup(NamedTuple):
    """How one format writes the parts of a table."""

    text: Callable[[str], str]
    number: Callable[[str], str]
    plus_minus: str
    bold: str
    dagger: str
    arrows: Mapping[str | None, str]


def _latex_number(text: str) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text)


_MARKDOWN = _Markup(markdown_text, str, "{} ± {}", "**{}**", " †", {"min": " ↓", "max": " ↑", None: ""})
_TEX = _Markup(
    latex_text,
    lambda text: f"${_latex_number(text)}$",
    r"{}\,$\pm$\,{}",
    r"{{\boldmath {}}}",
    r"\rlap{$^\dagger$}",
    {"min": r" $\downarrow$", "max": r" $\uparrow$", None: ""},
)


def _usual_decimals(mean: Floats, spread: Floats) -> int:
    """Two digits of the smallest spread, but no more than four of the smallest mean."""
    smallest = [np.min(abs(own[np.isfinite(own) & (own != 0)]), initial=math.inf) for own in (spread, mean)]
    wanted = [
        extra - math.floor(math.log10(size)) for extra, size in zip((1, 3), smallest, strict=True) if size < math.inf
    ]
    return max(0, min(wanted, default=0))


def _number(value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.2e}" if abs(value) >= 1e7 or (decimals > 6 and 0 < abs(value) < 1e-3) else f"{value:z.{decimals}f}"


@dataclass(frozen=True)
class ResultsView:
    comparison: ResultsTable
    # The tags that are better high, or low, whatever their names suggest.
    highest: Names = None
    lowest: Names = None
    # What follows the ± sign in Markdown and LaTeX.
    spread: Literal["deviation", "interval"] = "deviation"
    decimals: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    def direction(self, result: Result) -> Direction | None:
        if self.highest and NameFilter(self.highest)(result.metric.tag):
            return "max"
        return "min" if self.lowest and NameFilter(self.lowest)(result.metric.tag) else result.metric.direction

    def best(self, result: Result) -> list[bool]:
        """For each group, whether it has the best mean. None has where all are equal or the direction is unknown."""
        if not (end := self.direction(result)) or (result.mean == result.mean[0]).all():
            return [False] * len(result.mean)
        return (result.mean == (np.fmin if end == "min" else np.fmax).reduce(result.mean)).tolist()  # type: ignore[no-any-return]

    def _keys(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows of the columns that name the groups."""
        groups = self.comparison.groups
        if groups.by_names:
            header, rows = ["group"], [[group.name] for group in groups.groups]
        else:
            header, rows = groups.by, [list(map(value_text, group.values)) for group in groups.groups]
        return [self.labels.get(name, name) for name in header], [
            [self.labels.get(own, own) for own in row] for row in rows
        ]

    def _title(self, result: Result) -> str:
        metric = result.metric
        return self.labels.get(str(metric)) or self.labels.get(metric.tag) or str(metric)

    def _troubled(self) -> set[tuple[str, str]]:
        """The groups and metrics that a problem touches."""
        problems = self.comparison.problems
        return {(own.group, metric) for own in problems for metric in (*own.left_out_of, *own.counted_in)}

    def _terminal_block(self, result: Result, everything: bool) -> str:
        groups, best, troubled = self.comparison.groups.groups, self.best(result), self._troubled()
        (header, keys), end = self._keys(), self.direction(result)
        # More digits than for print, since this is where people check their figures. A float32 has about seven.
        whole_digits = len(f"{np.fmin.reduce(abs(result.mean), initial=1e7):.0f}")
        usual = max(_usual_decimals(result.mean, result.std) + 2, 7 - whole_digits)
        decimals = usual if self.decimals is None else self.decimals
        shown = list(range(len(groups)))
        if is_cut := len(groups) > _MOST_GROUPS and not everything:
            shown = np.argsort(result.mean * (-1 if end == "max" else 1), kind="stable")[:_MOST_GROUPS].tolist()
        rows = []
        for index in shown:
            mean, std, margin, count = (own[index].item() for own in result[1:])
            ends = [_number(mean + side * margin, decimals) for side in (-1, 1) if count > 1]
            total = len(groups[index].runs)
            marks = ["best"] * best[index] + ["!"] * ((groups[index].name, str(result.metric)) in troubled)
            numbers = [_number(mean, decimals) or "-", _number(std, decimals), " .. ".join(ends)]
            rows.append([*keys[index], *numbers, f"{count} of {total}" if count < total else count, " ".join(marks)])
        better = {"min": "lower is better", "max": "higher is better", None: "--highest or --lowest marks the best"}
        table = columns([*header, "mean", "std", "95% interval", "n", ""], rows, "<" * len(header) + ">>>><")
        more = f"\n{and_more(len(groups) - len(shown), 'group')}; --all lists them" * is_cut
        return f"{printable(self._title(result))} ({better[end]})\n{table}{more}"

    def terminal(self, everything: bool = False) -> str:
        blocks = [self._terminal_block(result, everything) for result in self.comparison.results]
        problems = "\n".join(f"! {printable(line)}" for line in self.comparison.problem_lines(everything))
        return "\n\n".join(filter(None, [*blocks, problems]))

    def _cells(self, result: Result, markup: _Markup) -> Iterator[str]:
        spreads, troubled = result.std if self.spread == "deviation" else result.margin, self._troubled()
        decimals = _usual_decimals(result.mean, spreads) if self.decimals is None else self.decimals
        numbers = zip(result.mean.tolist(), spreads.tolist(), result.n.tolist(), self.best(result), strict=True)
        for group, (mean, spread, count, is_best) in zip(self.comparison.groups.groups, numbers, strict=True):
            cell = markup.number(_number(mean, decimals)) if count else "n/a"
            cell = markup.plus_minus.format(cell, markup.number(_number(spread, decimals))) if count > 1 else cell
            cell = markup.bold.format(cell) if is_best else cell
            cell += f" (n={count})" * (0 < count < len(group.runs))
            yield cell + markup.dagger * ((group.name, str(result.metric)) in troubled)

    def _grid(self, markup: _Markup) -> tuple[int, list[list[str]]]:
        """How many columns name the groups, and the rows from the header on."""
        (header, keys), results = self._keys(), self.comparison.results
        titles = [markup.text(self._title(result)) + markup.arrows[self.direction(result)] for result in results]
        cells = zip(*(self._cells(result, markup) for result in results), strict=True)
        rows = zip(keys, self.comparison.groups.groups, cells, strict=True)
        body = [[*map(markup.text, key), str(len(group.runs)), *own] for key, group, own in rows]
        return len(header), [[*map(markup.text, header), "n", *titles], *body]

    def _meaning(self) -> str:
        spread = "the sample deviation" if self.spread == "deviation" else "half the 95% Student interval"
        return f"Each cell is the mean over n runs, plus or minus {spread}. The best is bold."

    def markdown(self) -> str:
        keys, (header, *body) = self._grid(_MARKDOWN)
        rows: Sequence[Sequence[str]] = [header, ["---"] * keys + ["---:"] * (len(header) - keys), *body]
        problems = [f"† {markdown_text(line)}" for line in self.comparison.problem_lines(everything=True)]
        return "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), self._meaning(), *problems])

    def latex(self) -> str:
        """A tabular to \\input. The problems are comments, since their wording belongs in the paper's own caption."""
        keys, rows = self._grid(_TEX)
        header, *body = (" & ".join(row) + r" \\" for row in rows)
        problems = [f"Dagger: {line}" for line in self.comparison.problem_lines(everything=True)]
        # TeX reads ^^M as the end of a line, and so of the comment.
        comments = [
            printable(line).replace("^", "^ ") for line in (r"Needs \usepackage{booktabs}.", self._meaning(), *problems)
        ]
        begin = rf"\begin{{tabular}}{{{'l' * keys}{'c' * (len(rows[0]) - keys)}}}"
        table = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*(f"% {line}" for line in comments), *table])

    def csv(self) -> str:
        is_best = np.stack(list(map(self.best, self.comparison.results)), axis=1).ravel()
        table, file = self.comparison.table(), io.BytesIO()
        write_rows(table.append_column("best", arrow.from_numpy(is_best)), file)
        return file.getvalue().decode().removesuffix("\n")

    def json(self) -> str:
        groups, results = self.comparison.groups.groups, self.comparison.results
        best = {
            str(result.metric): [
                group.name for group, is_best in zip(groups, self.best(result), strict=True) if is_best
            ]
            for result in results
        }
        problems = [problem._asdict() for problem in self.comparison.problems]
        members = {group.name: group.runs for group in groups}
        rows = self.comparison.table().to_pylist()
        return strict_json({"rows": rows, "problems": problems, "best": best, "groups": members})

    def text(self, format: str) -> str:
        return {"latex": self.latex, "markdown": self.markdown, "csv": self.csv, "json": self.json}[format]()
