"""Strategies for tensors and slicings, and ways to build checkpoints that no writer would."""

import math
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from fuzz.table import opened, table_of
from tfwire.checkpoints.formats.v1_writer import WORST_SIZES
from tfwire.protos import BundleEntryProto, BundleHeaderProto, SavedTensorSlices, dtypes

KERAS_FILES = Path(__file__).parent / "keras_files"
MODEL = Path(__file__).parents[2] / "examples/model.keras"
V2_DTYPES = [dtype.name for dtype in dtypes.DTYPES if dtype.numpy_name and dtype.name[0] != "q"]
V1_DTYPES = [name for name in V2_DTYPES if name in WORST_SIZES]
names = st.text("ab/._ é\x01\x7f", min_size=1, max_size=6)


@st.composite
def arrays(draw, dtype_names, min_side=0):
    dtype = dtypes.BY_NAME[draw(st.sampled_from(dtype_names))]
    shape = draw(st.lists(st.integers(min_side, 5), max_size=3))
    random, size = np.random.default_rng(draw(st.integers(0, 2**32))), math.prod(shape)
    if dtype is dtypes.STRING:
        items = [random.bytes(random.choice([0, 1, 3, 200])) + bytes(random.integers(2)) for _ in range(size)]
        return np.fromiter(items, object, size).reshape(shape)
    bits = {"bool": 1, "int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}.get(dtype.name, 8)
    return random.integers(0, 2**bits, size * dtype.itemsize, np.uint8).view(dtype.numpy).reshape(shape)


@st.composite
def slicings(draw, shape):
    """Boxes that tile the shape, from cuts on any axes that need not line up."""
    boxes = [(slice(None),) * len(shape)]
    for _ in range(draw(st.integers(0, 4)) if shape else 0):
        index, axis = draw(st.integers(0, len(boxes) - 1)), draw(st.integers(0, len(shape) - 1))
        box = boxes[index]
        if len(side := range(shape[axis])[box[axis]]) > 1:
            cut = draw(st.sampled_from(side[1:]))
            halves = slice(side.start, cut), slice(cut, side.stop)
            boxes[index : index + 1] = [(*box[:axis], half, *box[axis + 1 :]) for half in halves]
    return boxes


def content(array):
    array = np.asarray(array)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def contents(tensors):
    """For comparing bit by bit."""
    return {name: content(array) for name, array in tensors.items()}


def edit_table(path, edit):
    """Change a table's entries, keeping its checksums right."""
    entries = {key: bytes(value) for key, value in opened(path.read_bytes()).items()}
    edit(entries)
    path.write_bytes(table_of(sorted(entries.items())))


def edit_message(path, key, edit):
    """Change one message of a V1 file or V2 index."""
    cls = SavedTensorSlices if path.suffix != ".index" else BundleEntryProto if key else BundleHeaderProto

    def change(entries):
        edit(message := cls.FromString(entries[key]))
        entries[key] = message.SerializeToString()

    edit_table(path, change)


def listing(folder):
    return sorted(path.name for path in folder.iterdir())
