"""Where the fields of a line lie.

With their digits turned to zeros, a million lines are a few hundred distinct layouts. The patterns here run once
for each layout, and the fields of all its lines are then gathered from the offsets that they give.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum

from tfwire.memory.sources import lines


class Kind(IntEnum):
    ALLOCATION = 0
    RAW_ALLOCATION = 1
    OUTPUT = 2
    FREE = 3
    # The allocator's own lines.
    TAKE = 4
    GIVE = 5
    PEAK = 6
    REGION = 7
    # Rare enough to be kept as text.
    DUMP = 8
    # Only their lines are kept: records without an id, or cut short.
    FREE_WITHOUT_ID = 9
    CUT_FREE = 10
    CUT = 11
    # Only counted.
    WITHOUT_ID = 12
    XLA = 13
    OPENING = 14
    CLOSING = 15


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
    """A space stands for any run of them. It must follow each number, to show that the number is whole."""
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
    b"TensorAllocation": (Kind.ALLOCATION, _compile(_TENSOR)),
    b"TensorOutput": (Kind.OUTPUT, _compile(_TENSOR)),
    b"RawAllocation": (Kind.RAW_ALLOCATION, _compile(_RAW)),
    b"TensorDeallocation": (Kind.FREE, _compile(_ID + _ALLOCATOR)),
    b"RawDeallocation": (Kind.FREE, _compile(_STEP + _OPERATION + _ID + _ALLOCATOR)),
    b"Step": (Kind.WITHOUT_ID, _compile("")),
}
# Newer protobuf puts a marker after the brace, so that nobody parses its debug text.
HEAD = _compile(r"__LOG_MEMORY__ (?:tensorflow\.)?MemoryLog(?P<message>\w+) \{ (?:goo\.gle/\w+ )?")

_NAME, _SIZE, _HEX = (
    r"(?P<allocator>[\w:/.-]++)",
    r"(?P<requested>\d{1,18}+)\b",
    r"(?:0x)?(?P<pointer>[\da-fA-F]{6,16})\b",
)
_ALLOCATOR_LINES = {
    b"AllocateRaw ": (Kind.TAKE, _compile(f"{_NAME} {_SIZE} {_HEX}")),
    b"DeallocateRaw ": (Kind.GIVE, _compile(f"{_NAME} {_SIZE}")),
    b"New Peak memory usage of ": (Kind.PEAK, _compile(f"{_SIZE} bytes for {_NAME}")),
    b"Allocated memory at ": (Kind.REGION, _compile(rf"\w+ to {_HEX}")),
}
_SIGNS = {lines.XLA: Kind.XLA, lines.OPENING: Kind.OPENING, lines.CLOSING: Kind.CLOSING}
_MARK = re.compile(b"|".join([lines.LABEL, lines.ALLOCATOR_LINE, *_SIGNS]))
_DUMP_MARK = re.compile(lines.DUMP_LINE)
_TIME = re.compile(
    rb"(?:(?P<minute>\d{4}(?:-\d\d-\d\d)?[ T]\d\d:\d\d):|I (?=\d+\.))(?P<second>\d{1,10})"
    rb"(?:[.,](?P<fraction>\d{1,9}))?(?: +(?P<thread>\d{1,19}) )?"
)


def _message(line: bytes, start: int, end: int) -> tuple[Kind, re.Match[bytes] | None]:
    head = HEAD.match(line, start, end)
    if not head or head["message"] not in _MESSAGES:
        return Kind.CUT, None
    kind, pattern = _MESSAGES[head["message"]]
    if not (body := pattern.match(line, head.end(), end)):
        return Kind.CUT_FREE if kind == Kind.FREE else Kind.CUT, None
    if kind == Kind.WITHOUT_ID or not body["id"]:
        return Kind.FREE_WITHOUT_ID if kind == Kind.FREE else Kind.WITHOUT_ID, body
    return kind, body


def _layout(kind: Kind, line: bytes, start: int, body: re.Match[bytes] | None) -> list[int]:
    layout = [kind, *[0] * (WIDTH - 1)]
    # A wrapper may add a prefix of its own, and TensorFlow's is then the last.
    times = list(_TIME.finditer(line, max(0, start - _PREFIX_SIZE), start))
    for match in filter(None, [lines.PROCESS.match(line, 0, start), *times[-1:], body]):
        for name, index in match.re.groupindex.items():
            if name in _SLOTS and match.start(index) >= 0:
                layout[_SLOTS[name] : _SLOTS[name] + 2] = match.span(index)
    if kind == Kind.DUMP:
        layout[_SLOTS["text"] + 1] = len(line)
    return layout


def layouts_of(line: bytes) -> Iterator[list[int]]:
    """One layout for each record in a line. There are several where a line break was lost."""
    marks = list(_MARK.finditer(line))
    if not marks and (dump := _DUMP_MARK.search(line)):
        yield _layout(Kind.DUMP, line, dump.start(), None)
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(line)], strict=False):
        if mark[0] == lines.LABEL:
            kind, body = _message(line, mark.start(), end)
        elif mark[0] in _SIGNS:
            kind, body = _SIGNS[mark[0]], None
        else:
            kind, pattern = _ALLOCATOR_LINES[mark[0]]
            if not (body := pattern.match(line, mark.end(), end)):
                continue
        yield _layout(kind, line, mark.start(), body)
