"""Reading the formats that keep each tensor, or each slice of one, in a byte range of a file.

Neighbouring small ranges are fetched together and copied out. A range fetched alone becomes the array itself.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tfwire.checkpoints.formats import Format, recognize
from tfwire.checkpoints.formats.base import TensorReader, located
from tfwire.checkpoints.formats.fetch import DataFile, piece_size, require_unchanged
from tfwire.checkpoints.formats.recognize import lookups
from tfwire.checkpoints.formats.slices import Box
from tfwire.checkpoints.tensors import Array, Shape
from tfwire.errors import AccessError, TfwireError
from tfwire.files.placeholders import placeholder
from tfwire.files.workers import ordered_map

# Locally, a range above this size is cheaper to read into its own array than to copy out.
SMALL_SIZE = 64 << 10
# Small local ranges are fetched in runs of this size, which stay in the cache.
_RUN_SIZE = 1 << 20
# Ranges this close count as neighbours: the bytes between are padding, or a zip's header.
MAX_GAP = 256
_ALIGNMENT, _HUGE_PAGE = 64, 2 << 20


def _allocate(size: int, lead: int = 0) -> memoryview:
    """Bytes that start `lead` past a boundary. Starting on a huge page spares a large array 512 page faults."""
    alignment = _HUGE_PAGE if size >= 4 * _HUGE_PAGE else _ALIGNMENT
    room = np.empty(size + lead + alignment, np.uint8)
    start = -room.ctypes.data % alignment + lead
    return room.data[start : start + size]


class TensorPart(NamedTuple):
    """A whole tensor or one slice, and the range that holds it. In V1 several parts can share a range."""

    shard: int
    offset: int
    size: int
    name: str
    shape: Shape
    # Where it goes in the tensor; None if it is all of it.
    box: Box | None
    # What `decode` needs besides: a checksum or a key.
    detail: Any


class RangeReader(TensorReader):
    files: Sequence[DataFile]
    # How many bytes at the end of a range its checksum leaves out.
    unsummed = 0
    # How far before the end of a range the values of a large tensor end; None if they are the range.
    values_end: int | None = None

    @abstractmethod
    def parts(self, name: str) -> Sequence[TensorPart]:
        """The parts of a tensor, which are known to tile it."""

    @abstractmethod
    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
        """Check the bytes of a range and give the part's array, as a view of them where possible."""

    def shortfall(self, shard: int, end: int) -> str | None:
        """Why a file does not reach to byte `end`, if so."""
        if not (entry := self.files[shard].stat(end)):
            return "the shard is missing"
        if entry.size >= end:
            return None
        return self._placeholder(shard) or f"the file is cut short: it has {entry.size:,} bytes and needs {end:,}"

    def _placeholder(self, shard: int) -> str | None:
        entry = self.files[shard].stat()
        cause = entry and placeholder(recognize.head_of(entry))
        return f"the file {cause}" if cause else None

    def _failure(self, part: TensorPart, error: TfwireError) -> TfwireError:
        return located(error, f"{self.files[part.shard].location}: tensor {part.name!r}")

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        parts: list[TensorPart] = []
        for name in names:
            try:
                parts += self.parts(name)
            except TfwireError as error:
                raise located(error, f"{self.found.location}: tensor {name!r}") from None
        parts.sort(key=itemgetter(0, 1, 2))
        try:
            arrays = self._read_parts(parts)
        except TfwireError:
            # If a newer save has replaced the files, that is the cause to report, and not damage.
            for entry in self.found.files:
                require_unchanged(entry)
            raise
        # A tensor without elements may have no part at all.
        return arrays | {name: self._empty(name) for name in names if name not in arrays}

    def _empty(self, name: str) -> Array:
        info = self.info[name]
        return np.empty(info.shape, info.type.numpy if info.type.itemsize else object)

    def _read_parts(self, parts: list[TensorPart]) -> dict[str, Array]:
        lasts = {part.shard: part for part in parts}
        workers = self.found.location.concurrency
        # The files' sizes are checked before any allocation, so that a false claim costs no memory.
        problems = ordered_map(
            lambda part: self.shortfall(part.shard, part.offset + part.size),
            lasts.values(),
            lookups(self.found.location),
        )
        for part, problem in zip(lasts.values(), problems, strict=True):
            if problem:
                raise self._failure(part, TfwireError(problem))
        arrays = {name: self._empty(name) for name in {part.name for part in parts if part.box is not None}}
        # A range with enough pieces for all workers is shared among them. The others get one worker each.
        wide: list[list[TensorPart]] = []
        narrow: list[list[TensorPart]] = []
        runs = list(self._runs(parts))
        for run in runs:
            is_wide = run[0].size > piece_size(self.found.location) * min(workers * 4, len(runs))
            (wide if is_wide else narrow).append(run)
        for run in wide:
            self._read_run(run, arrays, workers)
        spare = max(1, workers // max(1, len(narrow)))
        for _ in ordered_map(lambda run: self._read_run(run, arrays, spare), narrow, workers):
            pass
        # A V2 index has the checksums of its data. In other formats a replaced file would go unnoticed.
        if self.found.format is not Format.V2:
            for shard in lasts:
                require_unchanged(self.found.files[shard])
        return arrays

    def _runs(self, parts: list[TensorPart]) -> Iterator[list[TensorPart]]:
        """Groups of parts to fetch with one read."""
        location = self.found.location
        small, most = (SMALL_SIZE, _RUN_SIZE) if location.is_local else (piece_size(location),) * 2
        run: list[TensorPart] = []
        for part in parts:
            if run:
                last = run[-1]
                joins = part.shard == last.shard and (
                    (part.offset == last.offset and part.size == last.size)
                    or (
                        part.size <= small >= last.size
                        and part.offset <= last.offset + last.size + MAX_GAP
                        and part.offset + part.size <= run[0].offset + most
                    )
                )
                if not joins:
                    yield run
                    run = []
            run.append(part)
        if run:
            yield run

    def _room(self, run: list[TensorPart], size: int, arrays: dict[str, Array]) -> memoryview:
        """The memory to fetch a run into. Where possible it is that of the final array, so that nothing is copied."""
        first = run[0]
        file = self.files[first.shard]
        if self.mmap and file.location.is_local:
            return file.mapped[first.offset : first.offset + size]
        if self.values_end is not None:
            # The values start at a place that is not known yet, but aligning their end aligns each of them.
            return _allocate(size, (self.values_end - size) % _ALIGNMENT)
        if len(run) == 1 and first.box:
            place = arrays[first.name][first.box]
            if place.flags.c_contiguous and not place.dtype.hasobject:
                return place.reshape(-1).view(np.uint8).data
        return _allocate(size)

    def _read_run(self, run: list[TensorPart], arrays: dict[str, Array], workers: int) -> None:
        start = run[0].offset
        size = run[-1].offset + run[-1].size - start
        data = self._room(run, size, arrays)
        if len(data) < size:
            raise AccessError(f"{self.files[run[0].shard].location}: shrank while it was read; open it again")
        crc = self.files[run[0].shard].fetch(data, start, size - self.unsummed, workers)
        for part in run:
            offset = part.offset - start
            try:
                array = self.decode(part, data[offset : offset + part.size], crc if part.size == size else None)
            except TfwireError as error:
                cause = self._placeholder(part.shard)
                raise self._failure(part, TfwireError(cause) if cause else error) from None
            if part.box is not None:
                # Nothing is copied where it was read in place.
                arrays[part.name][part.box] = array
            elif self.mmap or (2 * array.nbytes > size and array.flags.writeable and array.flags.aligned):
                arrays[part.name] = array
            else:
                arrays[part.name] = array.copy()
