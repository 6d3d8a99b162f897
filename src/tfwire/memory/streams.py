"""An input as blocks of bytes or of whole lines, from a file, a URL or a pipe, gzipped or not."""

from __future__ import annotations

import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from tfwire.errors import DamagedFileError, DamageWarning, LimitError
from tfwire.files import Location
from tfwire.files.workers import ordered_map

BLOCK_SIZE = 2 << 20
# TensorFlow cuts its own lines near 15,000 bytes.
MAX_LINE = 4 << 20
# Real logs shrink 10 to 40 times, and deflate can reach 1,000.
MAX_EXPANSION, FREE_EXPANSION = 250, 32 << 20
# Protobuf's own limit.
MAX_MESSAGE = 2 << 30
GZIP_MAGIC = b"\x1f\x8b"
STDIN = "-"
_REMOTE_REQUESTS = 8


def describe(location: Location) -> str:
    return "standard input" if location.path == STDIN else str(location)


def _stored_blocks(location: Location) -> Iterator[bytes]:
    if location.path == STDIN:
        yield from iter(lambda: sys.stdin.buffer.read(BLOCK_SIZE), b"")
    elif location.is_local or not (size := location.stat().size):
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


def new_inflater() -> zlib._Decompress:
    return zlib.decompressobj(zlib.MAX_WBITS | 16)


def _inflate(stored: Iterable[bytes], where: str) -> Iterator[bytes]:
    """Unlike the gzip module, this keeps all that precedes a cut, and knows how much it has consumed."""
    inflater, taken, given, pending = new_inflater(), 0, 0, bytearray()
    # Small pieces bound what one call can expand to, and what damage takes with it.
    pieces = (block[start : start + 4096] for block in stored for start in range(0, len(block), 4096))
    try:
        for piece in pieces:
            taken += len(piece)
            while piece := piece.lstrip(b"\0") if inflater.eof else piece:
                inflater = new_inflater() if inflater.eof else inflater
                pending += inflater.decompress(piece)
                piece = inflater.unused_data
            if given + len(pending) > FREE_EXPANSION + MAX_EXPANSION * taken:
                raise LimitError(f"{where}: expands more than {MAX_EXPANSION} times; if it is a real log, gunzip it")
            if len(pending) >= BLOCK_SIZE:
                given += len(pending)
                yield bytes(pending)
                pending.clear()
    except zlib.error as error:
        # The checksum covers the whole stream, so none of the text can be trusted.
        raise DamagedFileError(f"{where}: the gzip data is damaged: {error}") from None
    if not inflater.eof:
        warnings.warn(f"{where}: the gzip data is cut short; read what precedes the cut", DamageWarning, stacklevel=2)
    yield bytes(pending)


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(blocks, b"")
    return first, chain([first], blocks)


def open_blocks(location: Location) -> tuple[bytes, Iterator[bytes]]:
    """The first block, by which to tell the kind, and all blocks from the first on."""
    first, blocks = _peek(_stored_blocks(location))
    return _peek(_inflate(blocks, describe(location))) if first.startswith(GZIP_MAGIC) else (first, blocks)


def whole_message(blocks: Iterable[bytes], where: str) -> bytearray:
    message = bytearray()
    for block in blocks:
        message += block
        if len(message) > MAX_MESSAGE:
            raise LimitError(f"{where}: larger than the {MAX_MESSAGE >> 30} GiB that a protobuf message can have")
    return message


def whole_lines(blocks: Iterable[bytes], where: str) -> Iterator[bytes]:
    """Blocks that each end in a line feed."""
    rest = b""
    for block in blocks:
        # A progress bar can redraw itself for hours without one.
        if b"\n" not in block:
            block = block.replace(b"\r", b"\n")
        cut = block.rfind(b"\n") + 1
        if len(rest) + (block.find(b"\n") if cut else len(block)) > MAX_LINE:
            raise LimitError(f"{where}: has a line of more than {MAX_LINE >> 20} MiB, so it is not a memory log")
        if cut:
            yield b"".join([rest, memoryview(block)[:cut]])
        rest = block[cut:] if cut else rest + block
    if rest:
        yield rest + b"\n"
