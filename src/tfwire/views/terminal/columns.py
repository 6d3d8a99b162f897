"""Aligned columns of plain text, quick enough for tens of thousands of rows."""

from collections.abc import Iterable, Sequence

from tfwire.text import printable


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def columns(header: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> str:
    """Lay out a table. `align` has a "<" or ">" for each column. Every cell is made safe for the terminal.

    A shorter row is a heading, and does not widen the columns.
    """
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [
        max(map(_width, column)) for column in zip(*(row for row in cells if len(row) == len(align)), strict=True)
    ]

    def pad(cell: str, width: int, side: str) -> str:
        space = " " * (width - _width(cell))
        return cell + space if side == "<" else space + cell

    return "\n".join("  ".join(map(pad, row, widths, align, strict=False)).rstrip() for row in cells)
