"""Curves in the terminal: Braille dots in colour or, without colour, ASCII with a mark for each run."""

import string
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby

import numpy as np
from rich.cells import cell_len, set_cell_size

from tfwire.arrays.grouping import places_within
from tfwire.events.analysis.statistics import Floats
from tfwire.text import printable
from tfwire.units import and_more, first_few, format_number
from tfwire.views.colors import terminal_color
from tfwire.views.picture import Chart, Picture, streak_starts
from tfwire.views.terminal.axes import TextAxis
from tfwire.views.thinning import thin

# More charts than this would only scroll out of sight.
MAX_CHARTS = 24
_NARROWEST, _LOWEST, _HIGHEST, _LONGEST_UNIT = 60, 10, 30, 12
# A chart's title, axis and labels.
_FRAME_LINES = 3
_MARKS = "*o+x#@%=&~" + string.ascii_uppercase + "abcdefghijkmnpqrstuwyz"
_BRAILLE, _DOTS = 0x2800, np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint32)
_NOT_FINITE, _EDGE, _ABOVE, _BELOW, _RUN_ENDS = "!", ".", "^", "v", "|"
_BOLD, _DIM = "1", "2"

# Bits of text, each with the code that sets its colour or weight.
type Line = list[tuple[str, str]]


def _cut(text: str, width: int) -> str:
    """Cut from the front, since names mostly differ at their end."""
    return text if cell_len(text) <= width else ".." + set_cell_size(text[::-1], max(0, width - 2))[::-1]


def _width(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def _pixels(x: Floats, y: Floats, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The column, row and point of each pixel to draw. Where `joined`, a line leads to a point from the one before."""
    placed = ~np.isnan(x + y)
    ends = np.flatnonzero(placed)
    begins = ends - (joined & np.roll(placed, 1))[ends]
    dx, dy = x[ends] - x[begins], y[ends] - y[begins]
    lengths = np.ceil(np.maximum(abs(dx), abs(dy))).astype(np.int64).clip(1)
    back = places_within(lengths) / lengths.repeat(lengths)
    point = ends.repeat(lengths)
    column, row = x[point] - back * dx.repeat(lengths), y[point] - back * dy.repeat(lengths)
    return np.rint(column).astype(np.int64), np.rint(row).astype(np.int64), point


def _names(chart: Chart) -> list[str]:
    """Each curve's name in the legend. Where tags share a chart, each gets a colour of its own."""
    curves = chart.curves
    owners = [curves.owners[owner] for owner in curves.owner.tolist()]
    if not chart.has_several_tags:
        return owners
    tags = [curves.tags[tag] for tag in curves.tag.tolist()]
    return tags if set(owners) == {"."} else list(map("{}: {}".format, owners, tags, strict=True))


def _title(chart: Chart, picture: Picture, width: int) -> Line:
    values = chart.curves.columns["value"]
    finite = values[np.isfinite(values)]
    ends = dict.fromkeys(format_number(float(pick.reduce(chart.lasts))) for pick in (np.fmin, np.fmax))
    outliers = np.count_nonzero((finite < chart.limits[0]) | (finite > chart.limits[1])) if chart.limits else 0
    counts = {
        "{:,} not positive": np.count_nonzero(finite <= 0) * picture.options.logy,
        _NOT_FINITE + " {:,} NaN or infinite": len(values) - len(finite),
        _ABOVE + _BELOW + " {:,} out of range": outliers,
    }
    remarks = [*(text.format(count) for text, count in counts.items() if count), f"last {' .. '.join(ends)}"]
    title = [(_cut(printable(chart.title), width), _BOLD)]
    for remark in remarks + ["drawn smoothed"] * bool(picture.options.smooth):
        title += [(f"  {remark}", _DIM)] if _width(title) + len(remark) + 2 <= width else []
    return title


class Plot:
    """Draws pictures at any size."""

    def __init__(self, *, color: bool = True) -> None:
        self._color = color
        # A run that appears while following must not take the colour of another.
        self._numbers: dict[str, int] = {}

    def _style(self, name: str) -> str:
        return f"38;5;{terminal_color(self._numbers[name])}"

    def _mark(self, name: str) -> str:
        return "━" if self._color else _MARKS[self._numbers[name] % len(_MARKS)]

    def _canvas(self, chart: Chart, x: Floats, y_axis: TextAxis, width: int, height: int) -> list[Line]:
        """`x` runs from 0 to 1."""
        across, down = (2, 4) if self._color else (1, 1)
        curves, names = chart.curves, _names(chart)
        curve_of, joined = np.arange(len(names)).repeat(curves.sizes), ~curves.goes_back()
        joined[curves.bounds[:-1]] = False
        x, values = x * (width * across - 1), curves.columns["value"]
        glyphs, curve = np.full((height, width), ord(" "), np.uint32), np.full((height, width), -1)

        def y(column: str) -> Floats:
            return (1 - y_axis.share(curves.columns[column])) * (height * down - 1)

        def put(glyph: str, points: np.ndarray, rows: Floats) -> None:
            points = points[~np.isnan(x + rows)[points]]
            cells = np.rint(rows[points]).astype(np.int64) // down, np.rint(x[points]).astype(np.int64) // across
            glyphs[cells], curve[cells] = ord(glyph), curve_of[points]

        for column, row, point in (_pixels(x, y(edge), joined) for edge in ("low", "high") if edge in curves.columns):
            cells = row // down, column // across
            glyphs[cells], curve[cells] = ord(_EDGE), curve_of[point]
        column, row, point = _pixels(x, y("value"), joined)
        cells = row // down, column // across
        curve[cells] = curve_of[point]
        if self._color:
            glyphs[cells] = _BRAILLE
            np.bitwise_or.at(glyphs, cells, _DOTS[row % down, column % across])
        else:
            glyphs[cells] = np.array([ord(self._mark(name)) for name in names])[curve_of[point]]
        if "short" in curves.columns:
            losses = streak_starts(curves.columns["short"] > 0)
            put(_RUN_ENDS, losses[joined[losses]] - 1, y("value"))
        if chart.limits:
            put(_BELOW, np.flatnonzero(values < chart.limits[0]), y("value"))
            put(_ABOVE, np.flatnonzero(values > chart.limits[1]), y("value"))
        put(_NOT_FINITE, np.flatnonzero(~np.isfinite(values)), np.zeros(len(x)))
        styles = {index: self._style(names[index]) if index >= 0 else "" for index in np.unique(curve).tolist()}
        return [
            [(chr(glyph), styles[index]) for glyph, index in zip(*line, strict=True)]
            for line in zip(glyphs.tolist(), curve.tolist(), strict=True)
        ]

    def _chart(self, whole: Chart, picture: Picture, width: int, height: int) -> list[Line]:
        chart, rows = whole._replace(curves=thin(whole.curves, 16 * width)), height - _FRAME_LINES
        columns, options = chart.curves.columns, picture.options
        x = columns["x"]
        x_axis = TextAxis(np.append(x, [0, 1e-3]) if options.x == "time" else x, whole=options.x == "step")
        drawn = (
            [chart.limits] if chart.limits else [columns[name] for name in ("value", "low", "high") if name in columns]
        )
        y_axis = TextAxis(np.concatenate(drawn), log=options.logy)
        down = 4 if self._color else 1
        y_ticks = [] if y_axis.is_empty else y_axis.ticks(max(3, rows // 2))
        labels = {round((1 - share) * (rows * down - 1)) // down: label for share, label in y_ticks}
        unit = _cut(printable(picture.x_label), _LONGEST_UNIT)
        margin = min(max(map(cell_len, [unit, *labels.values()])), width // 2)
        inner = width - margin - 2
        tick, side, corner, base, notch = "┤│└─┬" if self._color else "+|+-+"

        lines = [_title(whole, picture, width)]
        for row, cells in enumerate(self._canvas(chart, x_axis.share(x), y_axis, inner, rows)):
            lines.append([(f"{labels.get(row, ''):>{margin}} {tick if row in labels else side}", _DIM), *cells])
        rule, below = [base] * inner, unit
        for share, label in x_axis.ticks(max(2, inner // 10)):
            column = round(share * (inner - 1))
            start = min(margin + 2 + column - len(label) // 2, width - len(label))
            rule[column] = notch
            if start > cell_len(below):
                below = set_cell_size(below, start) + label
        return [*lines, [(" " * (margin + 1) + corner + "".join(rule), _DIM)], [(below, _DIM)]]

    def _legend(self, counts: Mapping[str, str], width: int, height: int) -> list[Line]:
        """`counts` has what follows each name."""
        if list(counts) == ["."]:
            return []
        labels = [_cut(printable(name + count), width - 4) for name, count in counts.items()]
        cell = max(map(cell_len, labels)) + 6
        across = max(1, (width + 3) // cell)
        entries = [
            [(self._mark(name) * 2, self._style(name)), (" " + set_cell_size(label, cell - 3), "")]
            for name, label in zip(list(counts)[: across * height], labels, strict=False)
        ]
        lines = [list(chain(*entries[start : start + across])) for start in range(0, len(entries), across)]
        if more := len(counts) - len(entries):
            lines.append([(f"{and_more(more)}; choose with --run, or combine with --seeds"[:width], _DIM)])
        return lines

    def _text(self, lines: Iterable[Line]) -> str:
        def styled(style: str, bits: Iterable[tuple[str, str]]) -> str:
            text = "".join(text for text, _ in bits)
            return f"\x1b[{style}m{text}\x1b[0m" if style and self._color else text

        return "\n".join(
            "".join(styled(*own) for own in groupby(line, lambda bit: bit[1])).rstrip(" ") for line in lines
        )

    def _counts(self, charts: Sequence[Chart], picture: Picture) -> dict[str, str]:
        """The legend's names in the order of their owners, each with its group's size. New names get a colour."""
        owners = {
            name: owner for own in charts for name, owner in zip(_names(own), own.curves.owner.tolist(), strict=True)
        }
        names = sorted(owners, key=owners.__getitem__)
        for name in names:
            self._numbers.setdefault(name, len(self._numbers))
        return {name: picture.count_label(owners[name]) for name in names}

    def draw(self, picture: Picture, width: int, height: int, *, scroll: bool = True) -> str:
        """The charts and one legend, in a window of this size. With `scroll`, they may be higher than the window."""
        width, titles, legend_height = max(width, 24), list(picture.tags_by_title), max(3, height // 5)
        across = max(1, min(len(titles), (width + 3) // (_NARROWEST + 3)))
        fitting = across * max(1, (height - min(legend_height + 1, len(picture.owners)) - 2) // _LOWEST)
        shown = list(map(picture.chart, titles[: MAX_CHARTS if scroll else fitting]))
        closing = self._legend(self._counts(shown, picture), width, legend_height)
        if left_out := titles[len(shown) :]:
            hint = f"{and_more(len(left_out), 'tag')}, which --tag NAME draws: {first_few(left_out, 3)}"
            closing.append([(set_cell_size(printable(hint), width), _DIM)])
        down = -(-len(shown) // across)
        across = -(-len(shown) // down)
        # One line stays free for the prompt.
        size = (width + 3) // across - 3, min(max((height - len(closing) - 1) // down, _LOWEST), _HIGHEST) - 1
        lines: list[Line] = []
        for start in range(0, len(shown), across):
            charts = [self._chart(chart, picture, *size) for chart in shown[start : start + across]]
            for parts in zip(*charts, strict=True):
                lines.append([cell for part in parts for cell in (*part, (" " * (size[0] + 3 - _width(part)), ""))])
            lines.append([])
        return self._text([*lines[:-1], *closing])
