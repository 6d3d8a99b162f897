"""Which kind of memory record a file holds, going by its first bytes."""

import re
import zlib
from contextlib import suppress
from typing import Literal

from tfwire.files import Entry, Location, Unreadable
from tfwire.memory.sources import lines
from tfwire.memory.sources.streams import new_inflater
from tfwire.wire.magic import GZIP_MAGIC

type MemoryFormat = Literal["log", "dump", "profile", "run_metadata"]
PROFILE_SUFFIX = ".xplane.pb"
_SAMPLE_SIZE = 1 << 20
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_BINARY: dict[MemoryFormat, bytes] = {
    # step_stats { dev_stats { device: "/job:localhost/..."
    "run_metadata": rb"\n%b\n%b\n%b/(?:job:|device:|host:|[cg]pu:)" % (_LENGTH, _LENGTH, _LENGTH),
    # planes { id: 1 name: "/host:CPU"
    "profile": rb"\n%b(?:\x08%b)?\x12%b(?:/host:|/device:|Task Environment|Host |#)" % (_LENGTH, _LENGTH, _LENGTH),
    # allocator_name: "GPU_0_bfc" bin_summary {
    "dump": rb"\n[\x01-\x7f][\w:/.-]{0,100}(?:bfc|BFC|mklcpu)[\w:/.-]{0,100}[\x12\x1a\x2a]",
}
_TEXT_MARKS = (
    lines.LABEL,
    lines.OPENING,
    b"bfc_allocator.cc",
    b"ran out of memory trying to allocate",
    b"Out of memory while trying to allocate",
    b"OOM when allocating tensor",
    b"an out of memory in memory space",
    b"Ran out of memory on HBM",
    b"Ran out of memory trying to allocate",
    b"Peak buffers:",
    b"Largest program allocations in",
    b"B) on device ordinal",
    b"Out of memory allocating",
    b". That was not possible. There are",
    b"cuMemAllocAsync failed to allocate",
    b"_ERROR_OUT_OF_MEMORY",
    b"\nMaxInUse: ",
)


def format_of(name: str, head: bytes) -> MemoryFormat:
    """A file that has none of the binary formats is read as a log."""
    if name.endswith(PROFILE_SUFFIX):
        return "profile"
    return next((found for found, pattern in _BINARY.items() if re.match(pattern, head, re.DOTALL)), "log")


def profiles_below(folder: Location, unreadable: list[Unreadable]) -> list[Entry]:
    """Sub-folders that cannot be listed are added to `unreadable`."""
    found = [entry for entry in folder.walk(PROFILE_SUFFIX, unreadable) if entry.location.name.endswith(PROFILE_SUFFIX)]
    return sorted((entry for entry in found if entry.location.name[0] != "."), key=lambda entry: entry.location.path)


def _inflated(stored: bytes) -> bytes:
    """What comes out before any damage, so that a damaged log is still known for one."""
    inflater, sample = new_inflater(), bytearray()
    with suppress(zlib.error):
        # A call that meets damage gives nothing, so the first calls take little.
        start = 0
        while start < len(stored) and len(sample) < _SAMPLE_SIZE * 16 and not inflater.eof:
            end = start + min(max(16, start // 8), 4096)
            sample += inflater.decompress(stored[start:end])
            start = end
    return bytes(sample)


def looks_like_memory(location: Location) -> bool:
    """Whether this is a memory log or dump, a profile or a folder with one, or a RunMetadata file.

    Of a text it reads the first megabyte and the last, where a run that died has its dump.
    """
    entry = location.stat()
    if entry.is_dir:
        return bool(profiles_below(location, []))
    with location.open() as reader:
        sample = reader.read(0, min(entry.size, _SAMPLE_SIZE))
        if sample.startswith(GZIP_MAGIC):
            sample = _inflated(sample)
        elif rest := min(entry.size - len(sample), _SAMPLE_SIZE):
            sample += reader.read(entry.size - rest, rest)
    if format_of(location.name, sample) != "log":
        return True
    # An event log or a checkpoint can quote such lines.
    return b"\0" not in sample[:64] and any(mark in sample for mark in _TEXT_MARKS)
