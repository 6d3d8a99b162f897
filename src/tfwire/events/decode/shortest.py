"""Recognising events that hold one scalar and are written in the shortest way, as nearly all are.

    wall time | step | head | tag | ending

The head has the keys and lengths of the summary, the value and the tag, which all follow from the event's size. The
ending is the same in each such event of one framework, but for the number in it. So comparing both with the expected
bytes takes the place of scanning up to five levels of messages.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Array, Flags, Index
from tfwire.events.decode.keys import STEP, SUMMARY, TAG, VALUE, WALL_TIME
from tfwire.events.plugins import SCALARS
from tfwire.protos import Summary, SummaryMetadata
from tfwire.protos.tensors import to_tensor_proto
from tfwire.wire.spans import Spans
from tfwire.wire.varint import MAX_SIZE, unaligned, varints_at

# Longer tags are left to the scanner.
_LONGEST_TAG = 400
# The number from which the expected bytes are made. Its own bytes occur nowhere else in them.
_STAND_IN = np.array(np.pi, "<f4")


class Scalars(NamedTuple):
    """A row for each event that was recognised."""

    record: Index
    tags: Spans
    step: Index
    wall_time: NDArray[np.float64]
    scalar: NDArray[np.float64]
    # Whether they are tensors with the scalars plugin's metadata, rather than simple values.
    described: bool

    def select(self, chosen: Flags) -> Scalars:
        rows = np.flatnonzero(chosen)
        return Scalars._make([*(column[rows] for column in self[:-1]), self.described])


class _Heads(NamedTuple):
    """A row for each size that a summary field can have, counting its key. The last row stands for all larger ones."""

    # The head after its first byte, and which bytes of the word it fills. Nothing matches where no tag gives the size.
    word: NDArray[np.uint64]
    mask: NDArray[np.uint64]
    size: NDArray[np.uint8]


def _heads(ending_size: int) -> _Heads:
    tag_size = np.arange(1, _LONGEST_TAG + 1, dtype=np.uint64)
    word: Array = np.zeros_like(tag_size)
    size, length = word.copy(), tag_size
    # Each round puts a length and a key in front, from the tag outwards. The word has no room for the last key.
    for key in (TAG, VALUE, None):
        takes_two = length > 0x7F
        word = np.where(takes_two, word << 16 | length >> 7 << 8 | 0x80 | length & 0x7F, word << 8 | length)
        word = word << 8 | key if key else word
        size += takes_two + np.uint64(2)
        length = size + tag_size + ending_size
    rows = int(length[-1]) + 2
    heads = _Heads(np.ones(rows, np.uint64), np.zeros(rows, np.uint64), np.zeros(rows, np.uint8))
    heads.word[length], heads.mask[length], heads.size[length] = word, ~np.uint64(0) >> 72 - 8 * size, size
    return heads


class _Ending:
    """What follows the tag in `value`, which has no tag itself."""

    def __init__(self, value: Summary.Value) -> None:
        self.data, self.described = value.SerializeToString(), value.HasField("metadata")
        # It is read in whole words, so with a few bytes before it, which the masks leave out along with the number.
        padded = self.data.rjust(-(-len(self.data) // 8) * 8, b"\0")
        self._size, self._number_at = len(padded), padded.index(_STAND_IN.tobytes())
        compared = np.arange(self._size) >= self._size - len(self.data)
        compared[self._number_at : self._number_at + _STAND_IN.itemsize] = False
        self._masks = (compared * np.uint8(0xFF)).view("<u8")
        self._words = np.frombuffer(padded, "<u8") & self._masks
        self._heads = _heads(len(self.data))

    def may_end(self, events: Spans) -> Flags:
        """A first look, at one byte of each event."""
        likely: Flags = events.buffer.take(events.ends - len(self.data)) == self.data[0]
        return likely

    def number(self, events: Spans, matches: Flags) -> NDArray[np.float64]:
        """The number of each event. This and `tags` clear `matches` for the events that are not as expected."""
        found = unaligned(events.buffer, f"V{self._size}")[events.ends - self._size].view("u1").reshape(len(events), -1)
        for column, mask, word in zip(found.view("<u8").T, self._masks, self._words, strict=True):
            matches &= column & mask == word
        numbers = found[:, self._number_at : self._number_at + _STAND_IN.itemsize].view("<f4")[:, 0]
        # Signalling NaNs are values like any other.
        with np.errstate(invalid="ignore"):
            return np.array(numbers, np.float64)

    def tags(self, summaries: Spans, matches: Flags) -> Spans:
        """The tag of each summary field, whose span starts at its key."""
        heads, sizes = self._heads, summaries.sizes
        matches &= summaries.buffer.take(summaries.starts) == SUMMARY
        found = unaligned(summaries.buffer[1:], "<u8")[summaries.starts]
        found &= heads.mask.take(sizes, mode="clip")
        matches &= found == heads.word.take(sizes, mode="clip")
        return summaries.cut(summaries.starts + heads.size.take(sizes, mode="clip"), summaries.ends - len(self.data))


_METADATA = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=SCALARS))
# As PyTorch and TensorFlow 1 write a scalar, and as TensorFlow 2 does.
_ENDINGS = [
    _Ending(Summary.Value(simple_value=float(_STAND_IN))),
    _Ending(Summary.Value(tensor=to_tensor_proto(_STAND_IN), metadata=_METADATA)),
]


def _steps(events: Spans, matches: Flags) -> tuple[Index, Spans]:
    """The step of each event, and the rest of the event after it. A step of 0 is not written."""
    after_time = 1 + 8
    matches &= events.buffer.take(events.starts) == WALL_TIME
    written = events.buffer[after_time:].take(events.starts) == STEP
    steps, sizes = varints_at(events.buffer[after_time + 1 :], events.starts)
    if steps.itemsize == 8:
        matches &= sizes <= MAX_SIZE
    rest = events.starts + (after_time + written * (sizes + np.uint8(1)))
    return (steps * written).astype(np.int64), events.cut(rest, events.ends)


def _read(events: Spans, record: Index, ending: _Ending) -> Scalars:
    matches = np.ones(len(events), bool)
    step, summaries = _steps(events, matches)
    tags, number = ending.tags(summaries, matches), ending.number(events, matches)
    wall_time = unaligned(events.buffer[1:], "<f8")[events.starts]
    scalars = Scalars(record, tags, step, wall_time, number, ending.described)
    return scalars if matches.all() else scalars.select(matches)


def shortest_scalars(events: Spans) -> Scalars | None:
    """The events that are written so, if most are. Otherwise it is quicker to scan them all."""
    for ending in _ENDINGS:
        record = np.flatnonzero(ending.may_end(events))
        if 2 * len(record) > len(events):
            scalars = _read(events if len(record) == len(events) else events[record], record, ending)
            return scalars if 2 * len(scalars.record) > len(events) else None
    return None
