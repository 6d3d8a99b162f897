"""Slices: boxes on any axes that together must be the whole tensor."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from tfwire.checkpoints.tensors import Shape
from tfwire.errors import DamagedFileError, LimitError
from tfwire.protos import TensorSliceProto

# The start and length on each axis, as stored. WHOLE and (0, size) cover the same elements but give different keys.
type Extents = tuple[tuple[int, int], ...]
type Box = tuple[slice, ...]
WHOLE = (0, -1)
MAX_SLICES = 100_000
_PRIME = 2**127 - 1


def check_count(count: int) -> None:
    if count > MAX_SLICES:
        raise LimitError(f"{count:,} slices of one tensor are past the limit of {MAX_SLICES:,}")


def from_protos(protos: Collection[TensorSliceProto]) -> list[Extents]:
    check_count(len(protos))
    return [tuple([(e.start, e.length if e.HasField("length") else -1) for e in proto.extent]) for proto in protos]


@lru_cache(maxsize=64)
def to_proto(extents: Extents) -> TensorSliceProto:
    """Callers share the message, so it must not be changed."""
    proto = TensorSliceProto()
    for start, length in extents:
        proto.extent.add(start=start, length=None if length < 0 else length)
    return proto


# Most tensors are one whole slice, and many have the same shape.
@lru_cache(maxsize=1024)
def box_of(extents: Extents, shape: Shape) -> Box:
    if len(extents) == len(shape):
        spans = [(0, size) if extent == WHOLE else extent for extent, size in zip(extents, shape, strict=True)]
        if all(0 <= start <= start + length <= size for (start, length), size in zip(spans, shape, strict=True)):
            return tuple([slice(start, start + length) for start, length in spans])
    raise DamagedFileError(f"the slice (start, length) {list(extents[:8])} does not lie within the shape {list(shape)}")


def shape_of(box: Box) -> Shape:
    return tuple([side.stop - side.start for side in box])


def tiling(slices: Sequence[Extents], shape: Shape) -> list[Box]:
    """The boxes of the slices, which must hold every element exactly once."""
    check_count(len(slices))
    boxes = [box_of(extents, shape) for extents in slices]
    held, size = sum(math.prod(shape_of(box)) for box in boxes), math.prod(shape)
    if held != size:
        fault = "leave a gap" if held < size else "overlap"
        raise DamagedFileError(f"its slices {fault}: they hold {held:,} elements of {size:,}")
    if len(boxes) > 1 and not _fill_exactly(boxes, shape):
        raise DamagedFileError("its slices overlap in one place and leave a gap in another")
    return boxes


def _fill_exactly(boxes: list[Box], shape: Shape) -> bool:
    """Whether the boxes tile the shape, in linear time. Their volumes are compared with each cut at a random place.

    The volumes of a true tiling add up wherever the cuts are. Otherwise the difference is a non-zero polynomial
    in the cuts, which a random point is a root of with a chance below 2^-120.
    """
    cuts: dict[tuple[int, int], int] = defaultdict(lambda: int.from_bytes(os.urandom(16)))

    def volume(box: Box) -> int:
        return math.prod(cuts[axis, side.stop] - cuts[axis, side.start] for axis, side in enumerate(box))

    return (sum(map(volume, boxes)) - volume(tuple(slice(0, size) for size in shape))) % _PRIME == 0
