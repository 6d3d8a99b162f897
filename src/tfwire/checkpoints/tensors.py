"""Descriptions of tensors, and tensors that are read a batch at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tfwire.files.progress import report_progress
from tfwire.protos import dtypes
from tfwire.protos.dtypes import DType

type Array = NDArray[Any]
type Shape = tuple[int, ...]

# Small tensors are read together, up to this many bytes.
BATCH_SIZE = 16 << 20
# The type of the scales in MX-quantised models. TensorFlow lacks it, so it has no number.
E8M0 = DType(0, "float8_e8m0fnu", "float8_e8m0fnu", 1, "")
TYPES = {**dtypes.BY_NAME, E8M0.name: E8M0}


class TensorInfo(NamedTuple):
    """What the listing says about a tensor."""

    shape: Shape
    # TensorFlow's name, such as "float32", "bfloat16" or "string". NumPy's name for a type that TensorFlow lacks.
    dtype: str
    # For strings and variants the stored size, or 0 in V1, which does not list it.
    nbytes: int

    @classmethod
    def of(cls, shape: Shape, dtype: DType, stored_size: int = 0) -> TensorInfo:
        return cls(shape, dtype.name, math.prod(shape) * dtype.itemsize or stored_size)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def type(self) -> DType:
        # Dates and records, which only an .npz holds, are in no table.
        return TYPES.get(self.dtype) or DType(0, self.dtype, "", self.nbytes // max(1, self.size) or 1, "")

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Tensors(NamedTuple):
    """A listing, and a function that gives the arrays of some of its names. Strings are objects of bytes."""

    info: Mapping[str, TensorInfo]
    read: Callable[[Sequence[str]], Mapping[str, Array]]

    def stream(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        """Each array in turn, with no more than one batch in memory."""
        for batch in batches(self.info, names):
            arrays = dict(self.read(batch))
            for name in batch:
                yield name, arrays.pop(name)


def batches(info: Mapping[str, TensorInfo], names: Iterable[str]) -> Iterator[list[str]]:
    """The names in order, in groups that hold one large tensor or several small ones. Reports their progress."""
    # A tensor of unknown size may be large.
    sizes = {name: info[name].nbytes or BATCH_SIZE * bool(info[name].size) for name in names}
    batch: list[str] = []
    held, done, total = 0, 0, sum(sizes.values())
    for name, size in sizes.items():
        if batch and held + size > BATCH_SIZE:
            yield batch
            report_progress(done := done + held, total)
            batch, held = [], 0
        batch.append(name)
        held += size
    if batch:
        yield batch
    report_progress(total, total)
