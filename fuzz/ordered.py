"""Ordered keys: they must sort as their parts do, and V1 checkpoints, whose every slice is found by one."""

import struct

import numpy as np

from fuzz import _checkpoints
from tfwire.wire.ordered import slice_key


def seeds():
    tensors = {name: array for name, array in _checkpoints.TENSORS.items() if name != "wide"}
    for name in tensors:
        yield _checkpoints.flattened({name: tensors[name]}, version=1)
    yield _checkpoints.flattened({"a\0b": np.ones((4, 70), bool)}, version=1, slices={"a\0b": _checkpoints.QUARTERS})


def _slice(data):
    name, numbers = data[: len(data) % 16], data[len(data) % 16 :][:32]
    # The shift spreads the numbers over every encoded size.
    return name, tuple((a >> a % 64, b >> b % 64) for a, b in struct.iter_unpack("<qq", numbers))


def check(data):
    parts = [_slice(data[: len(data) // 2]), _slice(data[len(data) // 2 :])]
    first, second = (slice_key(*part) for part in parts)
    a, b = ((name, len(extents), extents) for name, extents in parts)
    assert (first < second, first == second) == (a < b, a == b)
    _checkpoints.read_all(data, version=1)
