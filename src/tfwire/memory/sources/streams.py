"""An input as blocks of bytes or of whole lines, from a file, a URL or a pipe, gzipped or not."""

from __future__ import annotations

import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from tfwire.errors import DamagedFileError, DamageWarning, LimitError
from tfwire.files import Location
from tfwire.files.progress import report_progress
from tfwire.files.workers import ordered_map
from tfwire.wire.magic import GZIP_MAGIC

BLOCK_SIZE = 2 << 20
# TensorFlow cuts its own lines near 15,000 bytes.
MAX_LINE = 4 << 20
# Real logs shrink about 30 times, and deflate can reach 1,000.
MAX_EXPANSION, FREE_EXPANSION = 250, 1 << 20
# Protobuf's own limit.
MAX_MESSAGE = 2 << 30
STDIN = "-"
_REMOTE_REQUESTS = 8
_INFLATE_SIZE = 8192


def describe(location: Location) -> str:
    return "standard input" if location.path == STDIN else str(location)


def _stored_blocks(location: Location, size: int) -> Iterator[bytes]:
    if location.path == STDIN:
        yield from iter(lambda: sys.stdin.buffer.read(BLOCK_SIZE), b"")
    elif location.is_local or not size:
        # A pipe has no size, and some web servers tell none.
        with location.guard(), location.stream() as file:
            yield from iter(lambda: file.read(BLOCK_SIZE), b"")
    else:
        with location.open() as reader:
            yield from ordered_map(
                lambda start: reader.read(start, min(BLOCK_SIZE, size - start)),
                range(0, size, BLOCK_SIZE),
                _REMOTE_REQUESTS,
            )


def _with_progress(location: Location) -> Iterator[bytes]:
    done, size = 0, 0 if location.path == STDIN else location.stat().size
    for block in _stored_blocks(location, size):
        yield block
        done += len(block)
        if done <= size:
            report_progress(done, size)


def new_inflater() -> zlib._Decompress:
    return zlib.decompressobj(zlib.MAX_WBITS | 16)


class Input:
    """The bytes of a file, unpacked if it is gzipped. They can be read once.

    `head` is the first block, by which to tell the kind. `is_cut` is known when all has been read.
    """

    def __init__(self, location: Location) -> None:
        self.where, self.is_cut = describe(location), False
        self._start(_with_progress(location))
        if self.head.startswith(GZIP_MAGIC):
            self._start(self._inflate(self._blocks))

    def _start(self, blocks: Iterator[bytes]) -> None:
        self.head = next(blocks, b"")
        self._blocks: Iterator[bytes] = chain([self.head], blocks)

    def _inflate(self, stored: Iterable[bytes]) -> Iterator[bytes]:
        """Unlike the gzip module, this keeps all that precedes a cut, and knows how much it has consumed."""
        inflater, taken, given, pending = new_inflater(), 0, 0, bytearray()
        # Little is inflated at a time, so that one call cannot expand to much.
        for packed in (
            block[at : at + _INFLATE_SIZE] for block in stored for at in range(0, len(block), _INFLATE_SIZE)
        ):
            taken += len(packed)
            while packed := packed.lstrip(b"\0") if inflater.eof else packed:
                inflater = new_inflater() if inflater.eof else inflater
                try:
                    pending += inflater.decompress(packed)
                except zlib.error as error:
                    raise DamagedFileError(f"{self.where}: the gzip data is damaged: {error}") from None
                packed = inflater.unused_data
            if given + len(pending) > FREE_EXPANSION + MAX_EXPANSION * taken:
                raise LimitError(f"{self.where}: expands more than {MAX_EXPANSION} times; if it is a log, gunzip it")
            if len(pending) >= BLOCK_SIZE:
                given += len(pending)
                yield bytes(pending)
                pending.clear()
        if not inflater.eof:
            self.is_cut = True
            warnings.warn(f"{self.where}: the gzip data is cut short; read up to the cut", DamageWarning, stacklevel=2)
        yield bytes(pending)

    def message(self) -> bytearray:
        """All the bytes."""
        message = bytearray()
        for block in self._blocks:
            message += block
            if len(message) > MAX_MESSAGE:
                raise LimitError(f"{self.where}: larger than the {MAX_MESSAGE >> 30} GiB of a protobuf message")
        return message

    def lines(self) -> Iterator[bytes]:
        """Blocks that each end in a line feed."""
        whole = rest = b""
        for block in self._blocks:
            # A progress bar can redraw itself for hours without one.
            if b"\n" not in block:
                block = block.replace(b"\r", b"\n")
            cut = block.rfind(b"\n") + 1
            if len(rest) + (block.find(b"\n") if cut else len(block)) > MAX_LINE:
                raise LimitError(f"{self.where}: has a line of more than {MAX_LINE >> 20} MiB, so it is no memory log")
            if cut:
                if whole:
                    yield whole
                whole = b"".join([rest, memoryview(block)[:cut]])
            rest = block[cut:] if cut else rest + block
        # A last line without a line feed stays with the lines before it, which it may continue.
        yield whole + rest + b"\n" if rest else whole
