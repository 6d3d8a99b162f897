"""Recognising map entries that are written in the shortest way, as nearly all are.

Such an entry is a head and then its values. The head follows from the name, the kind and the size of the entry, so
comparing it with the expected bytes takes the place of scanning four levels of messages.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.datasets.keys import CONTENT, KIND_KEYS, NAME, VALUES, Kind
from tfwire.wire.spans import Spans
from tfwire.wire.varint import unaligned

_KINDS = {number: kind for kind, number in KIND_KEYS.items()}
# The most bytes of values for which each of the three lengths in a head takes one byte.
_SHORT = 123
# What one more byte of values adds to the last eight bytes of a short head, which hold those lengths.
_PER_BYTE = np.uint64(1 << 24 | 1 << 40 | 1 << 56)


class Shortest(NamedTuple):
    name: bytes
    kind: Kind
    # For each entry: its one byte string, or its packed numbers.
    values: Spans
    # The least and the most bytes that these have.
    least: int
    most: int
    # The first eight bytes of each, where they were read along with the heads.
    words: NDArray[np.uint64] | None


def _layout(entry: memoryview) -> tuple[bytes, int, list[tuple[int, int]]] | None:
    """If an entry has the keys of a head: its name, the key of its kind, and where each length starts and ends."""
    if len(entry) < 8 or entry[0] != NAME or entry[1] > 0x7F:
        return None
    position, keys, lengths = entry[1] + 2, list[int](), []
    while len(keys) < 3:
        stop = next(
            (at + 1 for at, byte in enumerate(entry[position + 1 : position + 6], position + 1) if byte < 0x80), 0
        )
        if not stop:
            return None
        keys.append(entry[position])
        lengths.append((position + 1, stop))
        position = stop
    is_head = keys[0] == CONTENT and keys[1] in _KINDS and keys[2] == VALUES
    return (bytes(entry[2 : entry[1] + 2]), keys[1], lengths) if is_head else None


def _short_words(entries: Spans, head: bytes, extra: NDArray[Any] | None) -> NDArray[np.uint64] | None:
    """Compare words with the head of the smallest entry, which the others exceed by `extra` bytes of values."""
    # The window starts early, so that the head ends with a word. One more word holds the start of the values.
    early = -len(head) % 8
    *firsts, last = np.frombuffer(bytes(early) + head, "<u8")
    windows = unaligned(entries.buffer, f"V{early + len(head) + 8}")[entries.starts - early]
    words = windows.view("<u8").reshape(len(entries), -1).T
    differences = words[-2] ^ (last if extra is None else extra.view(np.uint64) * _PER_BYTE + last)
    for number, expected in enumerate(firsts):
        differences |= words[number] ^ expected if number else (words[0] ^ expected) >> np.uint64(8 * early)
    return None if differences.any() else words[-1]


def _long_heads_match(entries: Spans, first: memoryview, lengths: list[tuple[int, int]]) -> bool:
    """Compare bytes with the head of the first entry, in which each length is changed to suit its own entry."""
    size = lengths[-1][1]
    # For each byte of a length: its place, where that length ends, which seven bits it holds, and whether more follow.
    places, stops, shifts, goes_on = np.array(
        [(at, stop, 7 * (at - start), at < stop - 1) for start, stop in lengths for at in range(start, stop)]
    ).T
    groups = entries.sizes[:, None] - stops >> shifts
    expected = np.frombuffer(bytes(first[:size]) * len(entries), np.uint8).reshape(-1, size).astype(np.int64)
    # The last byte of a length keeps all higher bits, so a length that needs more bytes does not match.
    expected[:, places] = np.where(goes_on, groups & 0x7F | 0x80, np.where(groups < 0x80, groups, -1))
    return bool((entries.fixed(f"V{size}").view(np.uint8) == expected.ravel()).all())


def match_shortest(entries: Spans) -> Shortest | None:
    """None unless all entries have one name and one kind, and their heads are of one size."""
    first = entries.buffer.data[entries.starts.item(0) : entries.ends.item(0)]
    if not (layout := _layout(first)):
        return None
    name, kind_key, lengths = layout
    head_size, sizes, words = lengths[-1][1], entries.sizes, None
    least, most = int(sizes.min()) - head_size, int(sizes.max()) - head_size
    if least < 0:
        return None
    if most <= _SHORT and head_size == len(name) + 8:
        head = bytes([NAME, len(name), *name, CONTENT, least + 4, kind_key, least + 2, VALUES, least])
        if (words := _short_words(entries, head, None if least == most else sizes - (head_size + least))) is None:
            return None
    elif not _long_heads_match(entries, first, lengths):
        return None
    return Shortest(name, _KINDS[kind_key], entries.cut(entries.starts + head_size, entries.ends), least, most, words)
