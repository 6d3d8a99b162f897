"""The table of allocations that every source fills for each allocator, and that the analysis reads.

Events have a position, which orders them: the line in a text, the rank by time elsewhere. A buffer is live from
its start up to, but not at, its end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfwire.arrays.keys import Array, order_of
from tfwire.errors import LimitError
from tfwire.memory.columnset import Codebook, Columns

UNKNOWN = "(unknown)"
NEVER = np.iinfo(np.int64).max
NO_STEP = np.iinfo(np.int64).min
# The BFC allocator hands out multiples of this.
GRANULE = 256
# With oneDNN, only buffers of 256 KiB and more go through this allocator's own accounts.
PARTLY_COUNTED = "mklcpu"
# Sums of sizes must fit 64 bits.
MAX_TOTAL_BYTES = 1 << 60
# Each has its own analysis. A job of 1,000 processes has about 3,000.
MAX_ALLOCATORS = 10_000

_DEFAULTS: dict[str, Any] = {
    "owner": np.int32(0),
    "tensor": np.int32(0),
    "requested": np.int64(0),
    "allocated": np.int64(0),
    "step": np.int64(NO_STEP),
    "start": np.int64(0),
    "end": np.int64(NEVER),
    "start_time": np.nan,
    "end_time": np.nan,
    "address": np.uint64(0),
    "scratch": False,
}


def allocations(count: int, **given: Array) -> Columns:
    """Rows of a ledger, with what the source does not know filled in."""
    return Columns(**{name: np.full(count, value) for name, value in _DEFAULTS.items() if name not in given} | given)


def op_names() -> Codebook:
    """Code 0 is the unknown owner."""
    return Codebook({UNKNOWN: 0})


def tensor_names() -> Codebook:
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
    # The columns of `allocations`, by rising start. Owners index `ops`, and tensors `tensors`.
    rows: Columns
    ops: Sequence[str]
    tensors: Sequence[str]
    # `row` and `op`: who output a buffer after its owner, in the order in which they did.
    passes: Columns = field(default_factory=lambda: Columns(row=np.empty(0, np.int64), op=np.empty(0, np.int32)))
    reported: list[Reported] = field(default_factory=list)
    # `step` and `start`, where the source itself says which steps are alike.
    marks: Columns | None = None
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


def usage(rows: Columns) -> Columns:
    """The `position`, `time` and total `bytes` after each allocation and free."""
    freed = np.flatnonzero(rows.end != NEVER)
    positions = np.concatenate([rows.end[freed], rows.start])
    order = order_of(positions)
    totals = np.concatenate([-rows.allocated[freed], rows.allocated])[order].cumsum()
    positions = positions[order]
    # Only the last event at a position gives a state that existed.
    settled = np.diff(positions, append=NEVER) != 0
    times = np.concatenate([rows.end_time[freed], rows.start_time])[order]
    return Columns(position=positions, time=times, bytes=totals)[settled]
