"""The element-wise mean of several checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from tfwire.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tfwire.checkpoints.numbers import by_chunk, widened
from tfwire.checkpoints.object_graph import GRAPH_KEY
from tfwire.checkpoints.ops.convert import Conversion, Edits, write_edited
from tfwire.checkpoints.save import Target
from tfwire.checkpoints.source import Array, Source
from tfwire.errors import TfwireError, UsageError
from tfwire.files import PathArg, StorageOptions


class _Mean(Source):
    """Has the listing of the last input, and computes each tensor when it is read."""

    def __init__(self, inputs: Sequence[Source]) -> None:
        *self._others, self._last = inputs
        super().__init__(self._last.found, mmap=False)
        self.info, self.metadata = self._last.info, self._last.metadata
        for other in self._others:
            for name, _ in sorted(self.info.items() ^ other.info.items()):
                # Strings may differ in size.
                first, last = (str(source.info.get(name, "missing")) for source in (other, self))
                if first != last and name != GRAPH_KEY:
                    raise TfwireError(
                        f"cannot average tensor {name!r}: it is {first} in {other.found.location} "
                        f"and {last} in {self.found.location}; `tfwire diff` lists all differences"
                    )

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        arrays = self._last.read(names)
        averaged = [name for name in names if self.info[name].type.is_float or "complex" in self.info[name].dtype]
        totals = {
            name: np.empty_like(arrays[name], complex if "complex" in self.info[name].dtype else float)
            for name in averaged
        }
        for name in averaged:
            by_chunk(np.copyto, totals[name], arrays[name])
        # One input at a time, so that memory does not grow with their number.
        for source in self._others:
            for name, array in source.read(averaged).items():
                if any(by_chunk(_add, totals[name], array)):
                    raise TfwireError(f"{source.found.location}: tensor {name!r}: the sum overflows float64")
                del array
        count = len(self._others) + 1
        for name in averaged:
            by_chunk(lambda total, mean: np.copyto(mean, total / count, "unsafe"), totals[name], arrays[name])
        return arrays


def _add(total: Array, values: Array) -> bool:
    """Returns whether the sum overflowed."""
    try:
        with np.errstate(over="raise"):
            total += widened(values)
    except FloatingPointError:
        return True
    return False


def average_checkpoints(
    sources: Sequence[PathArg],
    target: PathArg,
    *,
    version: int = 2,
    shards: int = 1,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    **edits: Unpack[Edits],
) -> Conversion:
    """Write the mean of checkpoints that have the same tensors, with the options of `convert_checkpoint`.

    Floats are summed in float64 and keep their dtype. Integers, booleans and strings come from the last source.

        average_checkpoints(["run/ckpt-8", "run/ckpt-9", "run/ckpt-10"], "run/mean")
    """
    if isinstance(sources, str) or len(sources) < 2:
        raise UsageError("averaging takes at least two checkpoints")
    inputs = [open_checkpoint(source, storage_options=storage_options) for source in sources]
    output = Target(target, version, shards, overwrite, storage_options)
    output.refuse_inputs(inputs)
    return write_edited(Checkpoint(_Mean([checkpoint.source for checkpoint in inputs])), output, edits)
