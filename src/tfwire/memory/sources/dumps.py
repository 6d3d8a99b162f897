"""What the BFC allocator tells when it runs out: its text in all wordings, and its binary dump."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfwire.errors import DamagedFileError, LimitError
from tfwire.memory.ledger import GRANULE, qualified
from tfwire.protos import MemoryDump
from tfwire.protos.codec import from_binary
from tfwire.protos.dtypes import BY_NAME

UNNAMED_ALLOCATOR = "(unnamed)"
# The allocator tries for ten seconds before each, so this is more than a day of failing.
MAX_FAILURES = 10_000
_UNITS = "KMGTP"
_C_TYPES = {"float": "float32", "double": "float64", "half": "float16"}
_LARGEST = 10**18


class Size(NamedTuple):
    """A number of bytes, which newer dumps round, as in 28.00MiB."""

    bytes: int
    error: int = 0

    def fits(self, size: int) -> bool:
        return abs(size - self.bytes) <= self.error


class RawChunk(NamedTuple):
    region: int
    address: int
    size: int
    in_use: bool
    op: str = ""
    requested: int = 0


@dataclass
class Dump:
    """One failed allocation, as far as the input tells."""

    allocator: str
    request: Size | None = None
    position: int | None = None
    time: float = math.nan
    op: str | None = None
    tensor: str | None = None
    # Under the dump's own words: Limit, InUse, MaxInUse, pool, hole.
    figures: dict[str, Size] = field(default_factory=dict)
    chunks: list[RawChunk] = field(default_factory=list)
    map: str | None = None
    # From report_tensor_allocations_upon_oom.
    listed: list[tuple[Size, str]] = field(default_factory=list)
    # In a binary dump, the number of allocations so far, which places it in a log.
    allocations: int | None = None
    _region: int = 0

    def add_chunk(self, address: int, size: int, in_use: bool, op: str = "", requested: int = 0) -> None:
        if self.chunks and (last := self.chunks[-1]).region == self._region and last.address + last.size != address:
            self.next_region()
        self.chunks.append(RawChunk(self._region, address, size, in_use, "" if op == "UNKNOWN" else op, requested))

    def next_region(self) -> None:
        self._region = self.chunks[-1].region + 1 if self.chunks else 0


def _size(text: str) -> Size:
    number = text.rstrip("iB" + _UNITS)
    unit = 1024 ** (_UNITS.index(text[-3]) + 1) if text.endswith("iB") else 1
    decimals = len(number.partition(".")[2])
    return Size(int(number)) if unit == 1 else Size(round(float(number) * unit), math.ceil(unit / 2 / 10**decimals))


_SIZE = r"(?:\d{1,3}(?:\.\d{1,3})?[KMGT]iB|\d{4}\.\d{1,3}[KMGT]iB|\d{1,18}B?(?!\.?\d))"
# It ends before the quote or the escape of an export.
_NAME = r"[^\s\"\\,]{1,2000}+"
_HEAD = re.compile(
    rf"(?:Allocator \((?P<allocator>[^()]{{1,200}})\) r|R)an out of memory trying to allocate (?P<size>{_SIZE})"
    rf"(?: \(rounded to (?P<rounded>\d{{1,18}})\))?(?: from the \w{{1,9}} end )?(?:requested by op (?P<op>{_NAME}))?"
)
_CHUNK = re.compile(
    r"(?P<state>InUse|Chunk|Free) +at (?:0x)?(?P<address>[\da-fA-F]{1,16}) (?:next \d{1,20} )?"
    rf"of size (?P<size>\d{{1,18}})\b(?: by op (?P<op>{_NAME}))?"
)
_FIGURES = re.compile(
    rf"\b(Limit|InUse|MaxInUse|Sum Total of in-use chunks|memory_limit_|total_region_allocated_bytes_"
    rf"|Total bytes in pool|pool size|pool limit|largest free chunk)(?::| usable by \w{{1,9}} end)? ++({_SIZE})"
)
_SYNONYMS = {
    "Sum Total of in-use chunks": "InUse",
    "memory_limit_": "Limit",
    "pool limit": "Limit",
    "total_region_allocated_bytes_": "pool",
    "Total bytes in pool": "pool",
    "pool size": "pool",
    "largest free chunk": "hole",
}
_ERROR = re.compile(
    r"OOM when allocating tensor (?:with|of) shape ?\[(?P<shape>[\d,]{0,5000})\](?: and type (?P<type>\w{1,30}))?"
    rf"(?: on \S{{1,300}} by allocator (?P<allocator>[\w:/.-]{{1,200}}))?"
    rf"|Out of memory while trying to allocate (?P<size>{_SIZE})"
)
_MAP = re.compile(r"[*x_]{100}")
_LISTED = re.compile(rf"(?<![\d.])(?P<size>{_SIZE}) from (?P<op>{_NAME})")


class DumpReader:
    """Takes the lines of one process in turn."""

    def __init__(self, process: str) -> None:
        self.process = process
        self.dumps: list[Dump] = []
        # Allocations that the caller could do without, by allocator and size.
        self.harmless: Counter[tuple[str, int]] = Counter()
        self._open: Dump | None = None
        self._listing: Dump | None = None

    def _start(self, allocator: str | None, request: Size | None, position: int, time: float) -> Dump:
        self.dumps.append(Dump(qualified(self.process, allocator or UNNAMED_ALLOCATOR), request, position, time))
        return self.dumps[-1]

    def read(self, line: str, position: int, time: float) -> None:
        if chunk := _CHUNK.search(line):
            # People often paste a dump without its head.
            self._open = self._open or self._start(None, None, position, time)
            in_use = chunk["state"] != "Free"
            self._open.add_chunk(int(chunk["address"], 16), int(chunk["size"]), in_use, chunk["op"] or "")
        elif head := _HEAD.search(line):
            request = _size(head["rounded"] or head["size"])
            if "not a failure" in line or "freed_by_count" in line:
                self.harmless[qualified(self.process, head["allocator"] or UNNAMED_ALLOCATOR), request.bytes] += 1
            elif not head["allocator"] and self.dumps and not self.dumps[-1].request:
                # In the oldest wording the head has no name, and comes last.
                self.dumps[-1].request, self._open = request, None
            else:
                self._open = self._start(head["allocator"], request, position, time)
                self._open.op = head["op"]
        elif error := _ERROR.search(line):
            self._read_error(error, position, time)
        elif "Current usage from" in line and self.dumps:
            # The list is repeated with each traceback.
            self._listing = None if self.dumps[-1].listed else self.dumps[-1]
        elif self._listing and (listed := _LISTED.search(line)):
            self._listing.listed.append((_size(listed["size"]), listed["op"]))
        elif self._open:
            self._read_summary(self._open, line)

    def _read_summary(self, dump: Dump, line: str) -> None:
        if "Next region of" in line:
            dump.next_region()
        for word, text in _FIGURES.findall(line):
            name, size = _SYNONYMS.get(word, word), _size(text)
            if name not in dump.figures or size.error < dump.figures[name].error:
                dump.figures[name] = size
        if picture := _MAP.search(line):
            dump.map, self._open = picture[0], None

    def _read_error(self, error: re.Match[str], position: int, time: float) -> None:
        """The exception names the tensor. It follows its dump several times, or stands alone."""
        tensor, request = None, _size(error["size"]) if error["size"] else None
        if error["shape"] is not None:
            dtype = BY_NAME.get(_C_TYPES.get(error["type"], error["type"]))
            tensor = f"{dtype.name if dtype else error['type'] or ''}[{error['shape']}]"
            size = math.prod(int(length[:19] or 1) for length in error["shape"].split(","))
            request = Size(size * dtype.itemsize) if dtype and 0 < size * dtype.itemsize < _LARGEST else None

        def is_about(dump: Dump) -> bool:
            if not request or not dump.request:
                return dump.tensor in (None, tensor)
            return abs(dump.request.bytes - request.bytes) < dump.request.error + request.error + GRANULE

        # Ops that run side by side can fail together, and their errors come after all the dumps.
        dump = next(filter(is_about, reversed(self.dumps[-64:])), None)
        dump = dump or self._start(error["allocator"], request, position, time)
        dump.tensor = dump.tensor or tensor
        if error["allocator"] and dump.allocator.endswith(UNNAMED_ALLOCATOR):
            dump.allocator = qualified(self.process, error["allocator"])
        if request and (not dump.request or request.error < dump.request.error):
            dump.request = request


def read_text_dumps(
    lines: Iterable[tuple[str, str, int, float]], where: str
) -> tuple[list[Dump], Counter[tuple[str, int]]]:
    """The failures and the harmless warnings in lines, each given with its process, position and time."""
    readers: dict[str, DumpReader] = {}
    dumps: list[Dump] = []
    for process, line, position, time in lines:
        reader = readers.get(process) or readers.setdefault(process, DumpReader(process))
        known = len(reader.dumps)
        reader.read(line, position, time)
        dumps += reader.dumps[known:]
        if len(dumps) > MAX_FAILURES:
            raise LimitError(f"{where}: has more than {MAX_FAILURES:,} failed allocations; read a part of it")
    return dumps, Counter({key: count for reader in readers.values() for key, count in reader.harmless.items()})


def read_binary_dump(data: bytes, where: str) -> Dump:
    """A file of TF_BFC_MEMORY_DUMP. It has the chunks, but neither the request nor the limit."""
    message = from_binary(MemoryDump, data, where)
    dump = Dump(message.allocator_name, allocations=message.stats.num_allocs)
    for chunk in message.chunk:
        # A free chunk keeps the request of its last user.
        requested = chunk.requested_size * chunk.in_use
        if not (0 < chunk.size < _LARGEST and 0 <= requested <= chunk.size):
            raise DamagedFileError(f"{where}: the memory dump has a chunk of {chunk.size} bytes that holds {requested}")
        dump.add_chunk(chunk.address, chunk.size, chunk.in_use, chunk.op_name, requested)
    # The statistics come last, so a file without them is cut short.
    if not message.HasField("stats") or not 0 <= message.stats.bytes_in_use <= message.stats.peak_bytes_in_use:
        raise DamagedFileError(f"{where}: the memory dump is cut short, or its statistics contradict each other")
    dump.figures = {"InUse": Size(message.stats.bytes_in_use), "MaxInUse": Size(message.stats.peak_bytes_in_use)}
    return dump
