"""Joining the lines of a dump that a terminal wrapped before it was copied."""

import re

from tfwire.memory.sources import lines

_NARROWEST, _WIDEST = 40, 400
_DUMP_LINE = re.compile(lines.DUMP_LINE)
_PREFIX = re.compile(rb"[IWE]\d{4} \d\d:\d\d:\d|\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d|^\W*[IWE] \S+\.cc:\d")
# The lines of a dump that have no prefix.
_UNPREFIXED = re.compile(
    rb"\W*(?:If the cause|Current allocation summary|(?:Limit|InUse|MaxInUse|Size|Operator|Shape|XLA [lL]abel): )"
)


def unwrapped(text: bytes) -> bytes | None:
    """The text with its wrapped lines joined, or None if it has none. Blank lines keep the numbers of the rest.

    The terminal's width is that of the longest line of the dump, if at least two lines of that width go on in a line
    that does not look like the start of one.
    """
    rows = text.replace(b"\r\n", b"\n").split(b"\n")
    starts = [bool(_PREFIX.search(row, 0, 100)) for row in rows]
    is_dump = [len(row) <= _WIDEST and bool(_DUMP_LINE.search(row)) for row in rows]
    width = max((len(row) for row, *signs in zip(rows, starts, is_dump, strict=True) if any(signs)), default=0)

    def goes_on(at: int) -> bool:
        # A terminal drops a space that falls in its last column.
        is_full = width - 1 <= len(rows[at]) <= width and rows[at + 1] and not starts[at + 1]
        are_two = is_dump[at] and is_dump[at + 1] and not starts[at]
        return bool(is_full and not are_two and not _UNPREFIXED.match(rows[at + 1]))

    broken = list(filter(goes_on, range(len(rows) - 1))) if _NARROWEST <= width <= _WIDEST else []
    if sum(len(rows[at]) == width for at in broken) < 2:
        return None
    for at in reversed(broken):
        rows[at : at + 2] = rows[at].ljust(width) + rows[at + 1], b""
    return b"\n".join(rows)
