"""Reading thousands of small tensors of a V2 bundle without a Python statement for each.

This path only succeeds or gives up. If anything is wrong, `ranges` reads the same tensors and names the cause.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import MAX_GAP
from tfwire.checkpoints.tensors import Array, TensorInfo
from tfwire.files.workers import ordered_map
from tfwire.wire.crc import crc32c, mask

# For fewer tensors than this, the array operations here take longer than they save.
MIN_COUNT = 50
# NumPy asks for huge pages from 4 MiB on, and page faults would otherwise take most of the reading time.
_RUN_SIZE = 8 << 20
_make_array: Callable[..., Array] = np.ndarray


class EntryColumns(NamedTuple):
    """The entries of an index, with a row for each."""

    shards: Array
    offsets: Array
    sizes: Array
    crcs: Array
    # The position of each entry's dtype and shape in a list of the distinct ones.
    codes: Array


def read_small(files: Sequence[DataFile], entries: EntryColumns, infos: Sequence[TensorInfo]) -> list[Array] | None:
    """An array for each entry, or None on damage. The entries are of numbers, and in the order of their bytes."""
    shards, offsets, sizes, crcs, codes = entries
    ends = offsets + sizes
    is_first = (np.diff(shards) != 0) | (offsets[1:] - ends[:-1] > MAX_GAP) | (np.diff(offsets // _RUN_SIZE) != 0)
    runs = list(pairwise([0, *(np.flatnonzero(is_first) + 1).tolist(), len(offsets)]))
    for shard, end in {int(shards[last - 1]): int(ends[last - 1]) for _, last in runs}.items():
        if not (entry := files[shard].stat(end)) or entry.size < end:
            return None
    used, places = np.unique(codes, return_inverse=True)
    shapes = np.fromiter((infos[code].shape for code in used), object, len(used))[places]
    dtypes = np.fromiter((infos[code].type.numpy for code in used), object, len(used))[places]
    alignments = np.array([infos[code].type.itemsize for code in used])[places]
    # The arrays of ml_dtypes' types do not offer their bytes as a buffer.
    are_buffers = all(infos[code].type.numpy.isbuiltin == 1 for code in used)

    def read_run(run: tuple[int, int]) -> list[Array] | None:
        rows, start = slice(*run), int(offsets[run[0]])
        buffer, starts = np.empty(ends[run[1] - 1] - start, np.uint8), offsets[rows] - start
        files[shards[run[0]]].location.read_into(buffer, start)
        # The arrays are views of separate stretches of the buffer.
        arrays: list[Array] = list(map(_make_array, shapes[rows], dtypes[rows], repeat(buffer), starts.tolist()))
        stored = arrays if are_buffers else map(np.ndarray.tobytes, arrays)
        if np.any(mask(np.fromiter(map(crc32c, stored), np.uint32, len(starts))) != crcs[rows]):
            return None
        # TensorFlow does not align what it writes.
        for row in np.flatnonzero(starts % alignments[rows]).tolist():
            arrays[row] = arrays[row].copy()
        return arrays

    found: list[Array] = []
    for arrays in ordered_map(read_run, runs, files[0].location.concurrency):
        if arrays is None:
            return None
        found += arrays
    return found
