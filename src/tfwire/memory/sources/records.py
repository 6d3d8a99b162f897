"""The kinds of line in a memory log, and a table of records for each."""

from enum import IntEnum
from typing import NamedTuple

from tfwire.arrays import Array
from tfwire.memory.columnset import ColumnSet


class LineKind(IntEnum):
    """Those that have a table come first, in the order of `LogTables`."""

    # The __LOG_MEMORY__ messages.
    ALLOCATION = 0
    RAW_ALLOCATION = 1
    OUTPUT = 2
    FREE = 3
    # The BFC allocator's own lines. A take is an AllocateRaw line, and a give a DeallocateRaw line.
    TAKE = 4
    GIVE = 5
    PEAK = 6
    REGION = 7
    # A line of an out-of-memory dump, and a marker that `record` made the program write.
    DUMP = 8
    MARKER = 9
    # Messages that cannot be used, as they lack an id or are cut short.
    FREE_WITHOUT_ID = 10
    CUT_FREE = 11
    CUT = 12
    # These are only counted.
    WITHOUT_ID = 13
    XLA = 14
    OPENING = 15
    CLOSING = 16


class LogRecords(ColumnSet):
    # The line's number in the text.
    position: Array
    process: Array


class AllocatorRecords(LogRecords):
    allocator: Array


class Timed(AllocatorRecords):
    time: Array


class Mentions(Timed):
    """Messages that describe a buffer."""

    id: Array
    address: Array
    requested: Array
    allocated: Array
    step: Array
    op: Array
    tensor: Array
    thread: Array


class Outputs(Mentions):
    # An op that outputs one buffer many times has one row, from its first `position` to this one.
    last: Array


class Frees(Timed):
    id: Array
    thread: Array


class Peaks(Timed):
    requested: Array


class Gives(Peaks):
    thread: Array


class Takes(Gives):
    pointer: Array


class Regions(LogRecords):
    # Where the region ends.
    pointer: Array


class Texts(LogRecords):
    time: Array
    thread: Array
    text: Array


class LogTables(NamedTuple):
    allocations: Mentions
    raw_allocations: Mentions
    outputs: Outputs
    frees: Frees
    takes: Takes
    gives: Gives
    peaks: Peaks
    regions: Regions
    dump_lines: Texts
    markers: Texts
    frees_without_id: AllocatorRecords
    cut_frees: LogRecords
    cut: LogRecords


TABLE_TYPES: tuple[type[LogRecords], ...] = (
    *(Mentions, Mentions, Outputs, Frees, Takes, Gives, Peaks, Regions, Texts, Texts),
    *(AllocatorRecords, LogRecords, LogRecords),
)
# The columns that hold codes for text.
TEXT_COLUMNS = ("process", "allocator", "op", "tensor", "text")
