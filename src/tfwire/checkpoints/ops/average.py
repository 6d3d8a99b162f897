"""The element-wise mean of several checkpoints."""

import re
from collections.abc import Iterable, Sequence
from typing import Unpack

import numpy as np

from tfwire.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tfwire.checkpoints.numbers import by_chunk, widened
from tfwire.checkpoints.object_graph import GRAPH_KEY
from tfwire.checkpoints.ops.convert import write_output
from tfwire.checkpoints.ops.editing import Conversion, ConvertOptions, check_options
from tfwire.checkpoints.search import in_step_order
from tfwire.checkpoints.tensors import Array
from tfwire.errors import TfwireError, UsageError
from tfwire.files import Location, PathArg, StorageOptions


class _Mean(Checkpoint):
    """The last input, except that its floats are averaged with those of the others when they are read."""

    def __init__(self, inputs: Sequence[Checkpoint]) -> None:
        *self._others, last = inputs
        super().__init__(last.reader)
        for other in self._others:
            for name, _ in sorted(self.reader.info.items() ^ other.reader.info.items()):
                # Strings may differ in size.
                theirs, ours = (str(checkpoint.info.get(name, "missing")) for checkpoint in (other, self))
                if theirs != ours and name != GRAPH_KEY:
                    raise TfwireError(
                        f"cannot average tensor {name!r}: it is {theirs} in {other.location} "
                        f"and {ours} in {self.location}; `tfwire diff` lists all differences"
                    )

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        arrays = super().load(names)
        totals = {
            name: np.empty_like(array, complex if array.dtype.kind == "c" else float)
            for name, array in arrays.items()
            if self.info[name].type.is_float or array.dtype.kind == "c"
        }
        for name, total in totals.items():
            by_chunk(np.copyto, total, arrays[name])
        # The inputs are read one at a time, so that memory does not grow with their number.
        for other in self._others:
            for name, array in other.load(totals).items():
                if any(by_chunk(_add, totals[name], array)):
                    raise TfwireError(f"{other.location}: tensor {name!r}: the sum overflows float64")
                del array
        count = len(self._others) + 1
        for name, total in totals.items():
            by_chunk(lambda total, mean: np.copyto(mean, total / count, "unsafe"), total, arrays[name])
        return arrays


def _add(total: Array, values: Array) -> bool:
    """Returns whether the sum overflowed."""
    try:
        with np.errstate(over="raise"):
            total += widened(values)
    except FloatingPointError:
        return True
    return False


def _distinct(sources: Sequence[PathArg], storage_options: StorageOptions) -> list[Checkpoint]:
    """The checkpoints, of which a shell's `ckpt-*` names every file, and `ckpt-10` before `ckpt-9`.

    A checkpoint counts several times only if the very same path is repeated, which gives it more weight.
    """
    first_paths: dict[Location, PathArg] = {}
    inputs = []
    for source in sources:
        checkpoint = open_checkpoint(source, storage_options=storage_options)
        if first_paths.setdefault(checkpoint.location.resolved(), source) == source:
            inputs.append(checkpoint)
    is_one_series = len({re.sub(r"\d+", "0", str(checkpoint.location)) for checkpoint in inputs}) == 1
    return sorted(inputs, key=lambda one: in_step_order(str(one.location))) if is_one_series else inputs


def average_checkpoints(
    sources: Sequence[PathArg],
    target: PathArg,
    *,
    storage_options: StorageOptions = None,
    **options: Unpack[ConvertOptions],
) -> Conversion:
    """Write the mean of checkpoints that have the same tensors, with the options of `convert_checkpoint`.

    Floats are summed in float64 and keep their dtype. Integers, booleans and strings come from the source with the
    highest number, if the paths differ only in their numbers, and otherwise from the last.

        average_checkpoints(["run/ckpt-8", "run/ckpt-9", "run/ckpt-10"], "run/mean")
    """
    check_options(options, "average_checkpoints")
    if isinstance(sources, str) or len(sources) < 2 or len(inputs := _distinct(sources, storage_options)) < 2:
        raise UsageError("averaging takes at least two checkpoints")
    return write_output(_Mean(inputs), inputs, target, storage_options, options)
