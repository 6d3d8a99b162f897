"""What an input tells of one failed allocation, before any conclusion is drawn."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

UNNAMED_ALLOCATOR = "(unnamed)"

# "peak" is the allocator's highest use so far, "pool" what it has taken from the device, and "hole" its largest free
# chunk. "needed" is the total of a compiled XLA program, and "device_free" what the driver says is left.
type Figure = Literal["limit", "in_use", "peak", "pool", "hole", "free", "needed", "device_free"]


class Size(NamedTuple):
    """A number of bytes, which newer dumps round, as in 28.00MiB."""

    bytes: int
    error: int = 0

    def fits(self, size: int) -> bool:
        return abs(size - self.bytes) <= self.error


class DumpedChunk(NamedTuple):
    """The BFC allocator divides each region that it takes from the device into chunks, each in use or free."""

    region: int
    address: int
    size: int
    in_use: bool
    op: str = ""
    requested: int = 0


@dataclass
class ListedBuffer:
    """An entry in XLA's list of its largest buffers, or in Session's list of live tensors."""

    size: Size
    op: str = ""
    tensor: str = ""
    line: str | None = None
    unpadded: int | None = None


@dataclass(eq=False)
class Dump:
    allocator: str
    request: Size | None = None
    position: int | None = None
    time: float = math.nan
    op: str | None = None
    tensor: str | None = None
    figures: dict[Figure, Size] = field(default_factory=dict)
    chunks: list[DumpedChunk] = field(default_factory=list)
    # The sizes that the dump gives for its regions, by which a list of chunks is seen to be cut.
    regions: list[int] = field(default_factory=list)
    # How many chunks of each size are in use, from the summary that follows the list.
    counts: dict[int, int] = field(default_factory=dict)
    map: str | None = None
    # The live tensors that Session lists, and the largest buffers that a compiled XLA program would have needed.
    listed: list[ListedBuffer] = field(default_factory=list)
    planned: list[ListedBuffer] = field(default_factory=list)
    # In a binary dump, the number of allocations so far, which places it in a log.
    allocations: int | None = None
    # Whether the driver turned down a request for memory just before.
    driver_refused: bool = False
    # Whether nothing but the driver's message tells of this failure.
    driver_only: bool = False
    # Whether its lines are mixed with another dump's, beyond telling apart.
    is_mixed: bool = False
    _region: int = 0

    def add_chunk(self, address: int, size: int, in_use: bool, op: str = "", requested: int = 0) -> None:
        if self.chunks and (last := self.chunks[-1]).region == self._region and last.address + last.size != address:
            self.next_region()
        self.chunks.append(DumpedChunk(self._region, address, size, in_use, "" if op == "UNKNOWN" else op, requested))

    def next_region(self) -> None:
        self._region = self.chunks[-1].region + 1 if self.chunks else 0

    def add_figure(self, name: Figure, size: Size) -> None:
        """A dump may give a figure twice, once rounded and once exact."""
        if name not in self.figures or size.error < self.figures[name].error:
            self.figures[name] = size
