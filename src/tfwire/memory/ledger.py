"""The table of allocations that every source fills for each allocator, and that the analysis reads.

Each allocation and free has a position, which orders them: its line number in a text, and its rank by time in other
sources. A buffer is live from its start up to, but not at, its end.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import order_of
from tfwire.errors import LimitError
from tfwire.memory.columnset import Codebook, ColumnSet
from tfwire.memory.program import Program

UNKNOWN = "(unknown)"
NEVER = np.iinfo(np.int64).max
NO_STEP = np.iinfo(np.int64).min
# The BFC allocator hands out multiples of this.
GRANULE = 256
# With oneDNN, only buffers of 256 KiB and more go through this allocator's own accounts.
PARTLY_COUNTED = "mklcpu"
# Sums of sizes must fit 64 bits.
MAX_TOTAL_BYTES = 1 << 60
# Each allocator is analysed by itself. A job of 1,000 processes has about 3,000.
MAX_ALLOCATORS = 10_000


class Buffers(ColumnSet):
    """A row for each buffer."""

    # The allocator's count of its allocations, or -1.
    id: Array
    # These two index the ledger's `ops` and `tensors`.
    owner: Array
    tensor: Array
    # These two index the program's `stacks` and `calls`. The call is the one during which the buffer was made, or -1.
    stack: Array
    call: Array
    requested: Array
    allocated: Array
    step: Array
    start: Array
    end: Array
    # The position at which an op last output the buffer.
    last_seen: Array
    start_time: Array
    end_time: Array
    address: Array
    scratch: Array


_NOT_KNOWN: dict[str, Any] = {
    "id": np.int64(-1),
    "owner": np.int32(0),
    "tensor": np.int32(0),
    "stack": np.int32(0),
    "call": np.int32(-1),
    "requested": np.int64(0),
    "allocated": np.int64(0),
    "step": np.int64(NO_STEP),
    "start": np.int64(0),
    "end": np.int64(NEVER),
    "last_seen": np.int64(0),
    "start_time": np.nan,
    "end_time": np.nan,
    "address": np.uint64(0),
    "scratch": False,
}


def buffers(count: int, **known: Array) -> Buffers:
    """Rows of a ledger, with what the source does not know filled in."""
    return Buffers(**{name: np.full(count, value) for name, value in _NOT_KNOWN.items() if name not in known} | known)


class Handovers(ColumnSet):
    """The ops that output a buffer after its owner did, by rising row and then in the order in which they ran."""

    row: Array
    op: Array


class StepMarks(ColumnSet):
    """The steps that the source itself marks as alike."""

    step: Array
    start: Array


class Usage(ColumnSet):
    """The total in use after each allocation and free."""

    position: Array
    time: Array
    bytes: Array


def op_names() -> Codebook[str]:
    """Code 0 is the unknown owner."""
    return Codebook({UNKNOWN: 0})


def tensor_names() -> Codebook[str]:
    """Code 0 is a buffer of unknown type and shape."""
    return Codebook({"": 0})


def tensor_name(dtype: int, dimensions: Iterable[object]) -> str:
    """As in float32[64,10], from a DataType number."""
    from tfwire.protos.dtypes import BY_NUMBER

    return f"{BY_NUMBER[dtype].name if dtype in BY_NUMBER else 'unknown'}[{','.join(map(str, dimensions))}]"


def in_step(steps: Array) -> Array:
    """Ids from -6 to -1 stand for work outside any step, such as constant folding."""
    inside: Array = (steps != NO_STEP) & ((steps < -6) | (steps >= 0))
    return inside


def rounded(sizes: Array) -> Array:
    multiples: Array = -(-sizes // GRANULE) * GRANULE
    return multiples


def qualified(process: str, allocator: str) -> str:
    """The name of an allocator where an input holds several processes."""
    return f"{process} {allocator}" if process else allocator


def check_allocator_count(count: int, where: str) -> None:
    if count > MAX_ALLOCATORS:
        raise LimitError(f"{where}: names more than {MAX_ALLOCATORS:,} allocators")


class Reported(NamedTuple):
    """A level of use that the allocator itself stated."""

    bytes: int
    # Whether it is the highest of the whole run.
    is_peak: bool
    position: int | None = None
    time: float = np.nan


@dataclass
class Ledger:
    name: str
    # By rising start.
    rows: Buffers
    ops: Sequence[str]
    tensors: Sequence[str]
    passes: Handovers = field(default_factory=Handovers.empty)
    reported: list[Reported] = field(default_factory=list)
    marks: StepMarks | None = None
    program: Program = field(default_factory=Program)
    # Whether what outlives a step is followed into the next, without which growth cannot be seen.
    continuous: bool = True
    # Why the true peak may be far higher.
    gaps: str | None = None
    # Why some bytes may have no owner, and how to get their names.
    nameless: str = ""
    notes: list[str] = field(default_factory=list)

    def check(self, where: str) -> None:
        for sizes in (self.rows.allocated, self.rows.requested):
            if sizes.min(initial=0) < 0 or sizes.sum(dtype=np.float64) > MAX_TOTAL_BYTES:
                raise LimitError(f"{where}: the sizes of {self.name}'s buffers are negative or add up to over 1 EiB")

    def live_at(self, position: int) -> Array:
        return np.flatnonzero((self.rows.start <= position) & (position < self.rows.end))


def usage(rows: Buffers) -> Usage:
    freed = np.flatnonzero(rows.end != NEVER)
    positions = np.concatenate([rows.end[freed], rows.start])
    order = order_of(positions)
    totals = np.concatenate([-rows.allocated[freed], rows.allocated])[order].cumsum()
    positions = positions[order]
    # Only the last event at a position gives a state that existed.
    settled = np.diff(positions, append=NEVER) != 0
    times = np.concatenate([rows.end_time[freed], rows.start_time])[order]
    return Usage(position=positions, time=times, bytes=totals)[settled]
