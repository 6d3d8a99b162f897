"""Curves in the terminal: Braille dots in colour or, without colour, ASCII with a mark for each run."""

from __future__ import annotations

import string
from collections.abc import Iterable
from itertools import chain, groupby

import numpy as np
from rich.cells import cell_len, set_cell_size

from tfwire.arrays.grouping import places_within
from tfwire.text import printable
from tfwire.units import format_number, plural
from tfwire.views.colors import terminal_color
from tfwire.views.curves import Curves, Floats, XAxis
from tfwire.views.terminal.axes import Axis, time_unit
from tfwire.views.thinning import thin

# Without --tag, or with a wide glob, more would only scroll past.
MAX_CHARTS = 24
_NARROWEST, _LOWEST, _HIGHEST = 60, 10, 30
# A chart's title, axis and labels.
_FRAME_LINES = 3
_MARKS = "*o+x#@%=&~" + string.ascii_uppercase + "abcdefghijkmnpqrstuvwyz"
_BRAILLE, _DOTS = 0x2800, np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint32)
_NOT_FINITE, _EDGE = "!", "."
_BOLD, _DIM = "1", "2"

# Pieces of text, each with its SGR code.
Line = list[tuple[str, str]]


def _cut(text: str, width: int) -> str:
    """The end of a name says most."""
    return text if cell_len(text) <= width else ".." + set_cell_size(text[::-1], max(0, width - 2))[::-1]


def _width(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def _pixels(x: Floats, y: Floats, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of each point and of the line to it from the one before, where `joined`; and that point."""
    placed = ~np.isnan(x + y)
    ends = np.flatnonzero(placed)
    begins = ends - (joined & np.roll(placed, 1))[ends]
    dx, dy = x[ends] - x[begins], y[ends] - y[begins]
    lengths = np.ceil(np.maximum(abs(dx), abs(dy))).astype(np.int64).clip(1)
    back = places_within(lengths) / lengths.repeat(lengths)
    point = ends.repeat(lengths)
    column, row = x[point] - back * dx.repeat(lengths), y[point] - back * dy.repeat(lengths)
    return np.rint(column).astype(np.int64), np.rint(row).astype(np.int64), point


class Plot:
    """Draws curves with these options, at any size."""

    def __init__(self, *, x: XAxis = "step", logy: bool = False, color: bool = True) -> None:
        self._x, self._logy, self._color = x, logy, color
        # A run that appears while following must not take the colour of another.
        self._numbers: dict[str, int] = {}

    def _style(self, owner: str) -> str:
        return f"38;5;{terminal_color(self._numbers[owner])}"

    def _mark(self, owner: str) -> str:
        return "━" if self._color else _MARKS[self._numbers[owner] % len(_MARKS)]

    def _canvas(self, curves: Curves, x: Floats, y_axis: Axis, width: int, height: int) -> list[Line]:
        """`x` runs from 0 to 1."""
        across, down = (2, 4) if self._color else (1, 1)
        names = [curves.owners[owner] for owner in curves.owner]
        curve_of, joined = np.arange(len(names)).repeat(curves.sizes), ~curves.goes_back()
        joined[curves.bounds[:-1]] = False
        x = x * (width * across - 1)

        def trace(column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return _pixels(x, (1 - y_axis.share(curves.columns[column])) * (height * down - 1), joined)

        glyphs, curve = np.full((height, width), ord(" "), np.uint32), np.full((height, width), -1)
        for column, row, point in (trace(edge) for edge in ("low", "high") if edge in curves.columns):
            cells = row // down, column // across
            glyphs[cells], curve[cells] = ord(_EDGE), curve_of[point]
        column, row, point = trace("value")
        cells = row // down, column // across
        curve[cells] = curve_of[point]
        if self._color:
            glyphs[cells] = _BRAILLE
            np.bitwise_or.at(glyphs, cells, _DOTS[row % down, column % across])
        else:
            glyphs[cells] = np.array([ord(self._mark(name)) for name in names])[curve_of[point]]
        lost = np.flatnonzero(~np.isfinite(curves.columns["value"]) & ~np.isnan(x))
        columns = np.rint(x[lost]).astype(np.int64) // across
        glyphs[0, columns], curve[0, columns] = ord(_NOT_FINITE), curve_of[lost]
        styles = {index: self._style(names[index]) if index >= 0 else "" for index in np.unique(curve).tolist()}
        return [
            [(chr(glyph), styles[index]) for glyph, index in zip(*line, strict=True)]
            for line in zip(glyphs.tolist(), curve.tolist(), strict=True)
        ]

    def _title(self, tag: str, curves: Curves, width: int) -> Line:
        values = curves.columns["value"]
        ends = dict.fromkeys(format_number(pick.reduce(curves.lasts)) for pick in (np.fmin, np.fmax))
        remarks = [f"last {' .. '.join(ends)}"]
        if lost := np.count_nonzero(~np.isfinite(values)):
            remarks.insert(0, f"{_NOT_FINITE} {lost:,} NaN or infinite")
        if self._logy and (hidden := np.count_nonzero(np.isfinite(values) & (values <= 0))):
            remarks.insert(0, f"{hidden:,} not positive")
        title = [(_cut(printable(tag), width), _BOLD)]
        for remark in remarks:
            title += [(f"  {remark}", _DIM)] if _width(title) + len(remark) + 2 <= width else []
        return title

    def _chart(self, tag: str, whole: Curves, width: int, height: int) -> list[Line]:
        curves, rows = thin(whole, 16 * width), height - _FRAME_LINES
        x = curves.columns[self._x].astype(np.float64)
        unit, length = time_unit(np.fmax.reduce(x)) if self._x == "time" else ("step", 1)
        x_axis = Axis(x, whole=True) if self._x == "step" else Axis(np.append(x / length, [0, 1e-3]))
        drawn = [curves.columns[name] for name in ("value", "low", "high") if name in curves.columns]
        y_axis = Axis(np.concatenate(drawn), log=self._logy)
        down = 4 if self._color else 1
        y_ticks = [] if y_axis.is_empty else y_axis.ticks(max(3, rows // 2))
        labels = {round((1 - share) * (rows * down - 1)) // down: label for share, label in y_ticks}
        margin = min(max(map(len, [unit, *labels.values()])), width // 2)
        inner = width - margin - 2
        tick, side, corner, base, notch = "┤│└─┬" if self._color else "+|+-+"

        canvas = self._canvas(curves, x_axis.share(x / length), y_axis, inner, rows)
        lines = [self._title(tag, whole, width)]
        for row, cells in enumerate(canvas):
            lines.append([(f"{labels.get(row, ''):>{margin}} {tick if row in labels else side}", _DIM), *cells])
        rule, below = [base] * inner, unit
        for share, label in x_axis.ticks(max(2, inner // 10)):
            column = round(share * (inner - 1))
            start = min(margin + 2 + column - len(label) // 2, width - len(label))
            rule[column] = notch
            if start > len(below):
                below = below.ljust(start) + label
        return [*lines, [(" " * (margin + 1) + corner + "".join(rule), _DIM)], [(below, _DIM)]]

    def _legend(self, curves: Curves, width: int, height: int) -> list[Line]:
        names = [curves.owners[owner] for owner in np.unique(curves.owner)]
        if names == ["."]:
            return []
        labels = [_cut(printable(name), width - 4) for name in names]
        cell = max(map(cell_len, labels)) + 6
        across = max(1, (width + 3) // cell)
        entries = [
            [(self._mark(name) * 2, self._style(name)), (" " + set_cell_size(label, cell - 3), "")]
            for name, label in zip(names[: across * height], labels, strict=False)
        ]
        lines = [list(chain(*entries[start : start + across])) for start in range(0, len(entries), across)]
        more = len(names) - len(entries)
        return (
            [*lines, [(f"and {more:,} more; choose with --run, or combine with --group"[:width], _DIM)]]
            if more
            else lines
        )

    def _text(self, lines: Iterable[Line]) -> str:
        def styled(style: str, pieces: Iterable[tuple[str, str]]) -> str:
            text = "".join(text for text, _ in pieces)
            return f"\x1b[{style}m{text}\x1b[0m" if style and self._color else text

        return "\n".join(
            "".join(styled(*run) for run in groupby(line, lambda piece: piece[1])).rstrip(" ") for line in lines
        )

    def draw(self, curves: Curves, width: int, height: int, *, scroll: bool = True) -> str:
        """A chart for each tag and one legend, in a window of this size. With `scroll`, they may be higher than it."""
        for owner in curves.owners:
            self._numbers.setdefault(owner, len(self._numbers))
        width, tags = max(width, 24), list(curves.by_tag().items())
        legend = self._legend(curves, width, max(3, height // 5))
        # A line for the prompt, and one for a note.
        room = height - len(legend) - 2
        across = max(1, min(len(tags), (width + 3) // (_NARROWEST + 3)))
        shown = tags[: MAX_CHARTS if scroll else across * max(1, (room + 1) // _LOWEST)]
        down = -(-len(shown) // across)
        across = -(-len(shown) // down)
        size = (width + 3) // across - 3, min(max((room + 1) // down, _LOWEST), _HIGHEST) - 1
        lines: list[Line] = []
        for start in range(0, len(shown), across):
            charts = [self._chart(tag, curves.select(own), *size) for tag, own in shown[start : start + across]]
            for pieces in zip(*charts, strict=True):
                lines.append([cell for piece in pieces for cell in (*piece, (" " * (size[0] + 3 - _width(piece)), ""))])
            lines.append([])
        lines[-1:] = legend
        if more := len(tags) - len(shown):
            lines.append([(f"and {plural(more, 'more tag')}; choose with --tag"[:width], _DIM)])
        return self._text(lines)
