"""Where the fields of a line lie.

With every digit turned to a zero, a million lines become a few hundred distinct ones. The patterns here run once on
each of those and give a layout: the line's kind, and the offsets of its fields. `blocks` applies it to all like lines.
"""

import re
from collections.abc import Iterator

from tfwire.memory.sources import lines
from tfwire.memory.sources.records import LineKind

FIELDS = (
    *("process", "minute", "second", "fraction", "thread"),
    *("step", "op", "tensor", "requested", "allocated", "allocator", "id", "address", "pointer", "text"),
)
# A kind, then the start and end of each field. An absent one is empty.
WIDTH = 1 + 2 * len(FIELDS)
_SLOTS = {name: 1 + 2 * index for index, name in enumerate(FIELDS)}
# Further back than this, text before a record is not its prefix.
_PREFIX_SIZE = 400


def _number(key: str, name: str, digits: str = r"\d{1,18}") -> str:
    return rf"(?:{key}: (?P<{name}>{digits}) )?"


def _string(key: str, name: str) -> str:
    # JSON and CSV exports escape the quotes.
    return rf"""(?>{key}: (?P<{name}_quote>\\"|""(?=\S)|")(?P<{name}>(?:[^"\\]++|\\.)*?)(?P={name}_quote) )"""


def _compile(pattern: str) -> re.Pattern[bytes]:
    """A space in the pattern matches any run of blanks. One follows each number, so that a cut number never matches."""
    return re.compile(pattern.replace(" ", r"[ \t\xc2\xa0]++").encode())


_STEP = _number("step_id", "step", r"-?\d{1,19}")
_ID, _ADDRESS = _number("allocation_id", "id"), _number("ptr", "address", r"\d{1,20}")
_ALLOCATOR, _OPERATION = _string("allocator_name", "allocator"), _string("operation", "op") + "?"
# Once it has its id, a record is of use even if the rest is cut off.
_END = r"(?(id)|\})"
_TENSOR = (
    rf"{_STEP}{_string('kernel_name', 'op')}?(?:index: \d+ )?tensor \{{ "
    r"(?P<tensor>(?:dtype: \w+ )?shape \{ (?:dim \{[^{}]*+\} )*+(?:unknown_rank: true )?\} )?"
    rf"(?:allocation_description \{{ {_number('requested_bytes', 'requested')}{_number('allocated_bytes', 'allocated')}"
    rf"{_ALLOCATOR}?{_ID}(?:has_single_reference: true )?{_ADDRESS})?{_END}"
)
_RAW = rf"{_STEP}{_OPERATION}{_number('num_bytes', 'requested')}{_ADDRESS}{_ID}{_ALLOCATOR}"
_MESSAGES = {
    b"TensorAllocation": (LineKind.ALLOCATION, _compile(_TENSOR)),
    b"TensorOutput": (LineKind.OUTPUT, _compile(_TENSOR)),
    b"RawAllocation": (LineKind.RAW_ALLOCATION, _compile(_RAW)),
    b"TensorDeallocation": (LineKind.FREE, _compile(_ID + _ALLOCATOR)),
    b"RawDeallocation": (LineKind.FREE, _compile(_STEP + _OPERATION + _ID + _ALLOCATOR)),
    b"Step": (LineKind.WITHOUT_ID, _compile("")),
}
# Newer protobuf puts a marker after the brace, so that nobody parses its debug text.
HEAD = _compile(r"__LOG_MEMORY__ (?:tensorflow\.)?MemoryLog(?P<message>\w+) \{ (?:goo\.gle/\w+ )?")

_NAME, _SIZE, _HEX = (
    r"(?P<allocator>[\w:/.-]++)",
    r"(?P<requested>\d{1,18}+)\b",
    r"(?:0x)?(?P<pointer>[\da-fA-F]{6,16})\b",
)
_ALLOCATOR_LINES = {
    b"AllocateRaw ": (LineKind.TAKE, _compile(f"{_NAME} {_SIZE} {_HEX}")),
    b"DeallocateRaw ": (LineKind.GIVE, _compile(f"{_NAME} {_SIZE}")),
    b"New Peak memory usage of ": (LineKind.PEAK, _compile(f"{_SIZE} bytes for {_NAME}")),
    b"Allocated memory at ": (LineKind.REGION, _compile(rf"\w+ to {_HEX}")),
}
_SIGNS = {lines.XLA: LineKind.XLA, lines.OPENING: LineKind.OPENING, lines.CLOSING: LineKind.CLOSING}
_MARK = re.compile(b"|".join([lines.LABEL, lines.MARKER, lines.ALLOCATOR_LINE, *_SIGNS]))
_DUMP_MARK = re.compile(lines.DUMP_LINE)
# The quotes and backslashes of a JSON or CSV export end it.
_MARKER_TEXT = re.compile(rb'(?P<text>\w++(?:\|[^|"\\\r\n]*+){4})')
_TIME = re.compile(
    rb"(?:(?P<minute>\d{4}(?:-\d\d-\d\d)?[ T]\d\d:\d\d):|I (?=\d+\.))(?P<second>\d{1,10})"
    rb"(?:[.,](?P<fraction>\d{1,9}))?(?: +(?P<thread>\d{1,19}) )?"
)


def _message(line: bytes, start: int, end: int) -> tuple[LineKind, re.Match[bytes] | None]:
    head = HEAD.match(line, start, end)
    if not head or head["message"] not in _MESSAGES:
        return LineKind.CUT, None
    kind, pattern = _MESSAGES[head["message"]]
    if not (body := pattern.match(line, head.end(), end)):
        return LineKind.CUT_FREE if kind == LineKind.FREE else LineKind.CUT, None
    if kind == LineKind.WITHOUT_ID or not body["id"]:
        return LineKind.FREE_WITHOUT_ID if kind == LineKind.FREE else LineKind.WITHOUT_ID, body
    return kind, body


def _layout(kind: LineKind, line: bytes, start: int, body: re.Match[bytes] | None) -> list[int]:
    layout = [kind, *[0] * (WIDTH - 1)]
    # A wrapper may add a prefix of its own, and TensorFlow's is then the last.
    times = list(_TIME.finditer(line, max(0, start - _PREFIX_SIZE), start))
    for match in filter(None, [lines.PROCESS.match(line, 0, start), *times[-1:], body]):
        for name, index in match.re.groupindex.items():
            if name in _SLOTS and match.start(index) >= 0:
                layout[_SLOTS[name] : _SLOTS[name] + 2] = match.span(index)
    if kind == LineKind.DUMP:
        layout[_SLOTS["text"] + 1] = len(line)
    return layout


def layouts_of(line: bytes) -> Iterator[list[int]]:
    """One layout for each record in a line. There are several where a line break was lost."""
    marks = list(_MARK.finditer(line))
    if not marks and (dump := _DUMP_MARK.search(line)):
        yield _layout(LineKind.DUMP, line, dump.start(), None)
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(line)], strict=False):
        if mark[0] == lines.LABEL:
            kind, body = _message(line, mark.start(), end)
        elif mark[0] == lines.MARKER:
            kind, body = LineKind.MARKER, _MARKER_TEXT.match(line, mark.end(), end)
            if not body:
                continue
        elif mark[0] in _SIGNS:
            kind, body = _SIGNS[mark[0]], None
        else:
            kind, pattern = _ALLOCATOR_LINES[mark[0]]
            if not (body := pattern.match(line, mark.end(), end)):
                continue
        yield _layout(kind, line, mark.start(), body)
