"""How two checkpoints differ."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from tfwire.checkpoints.checkpoint import open_checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.numbers import by_chunk, is_numeric, widened
from tfwire.checkpoints.object_graph import GRAPH_KEY
from tfwire.checkpoints.ops.pairing import namings, pair_tensors
from tfwire.checkpoints.tensors import Array, TensorInfo, batches
from tfwire.errors import UsageError
from tfwire.files import PathArg, StorageOptions


class Difference(NamedTuple):
    name: str
    change: Literal["added", "removed", "changed"]
    # The dtype and shape on each side, such as "float32[3, 4]".
    first: str | None
    second: str | None
    # How many elements differ by more than the tolerance. None where the two cannot be compared.
    differing: int | None = None
    # Over all elements. Infinite where only one side is finite; None for strings.
    max_absolute: float | None = None
    max_relative: float | None = None


def _compare_chunk(first: Array, second: Array, atol: float, rtol: float) -> tuple[int, float, float]:
    if first.dtype == second.dtype and first.tobytes() == second.tobytes():
        return 0, 0.0, 0.0
    first, second = widened(first), widened(second)
    wide = complex if "c" in (first.dtype.kind, second.dtype.kind) else float
    a, b = first.astype(wide), second.astype(wide)
    if first.dtype.kind == second.dtype.kind and first.dtype.kind in "iu":
        # Floats cannot tell large integers apart. This wraps round to the true distance.
        gaps = (np.maximum(first, second).astype(np.uint64) - np.minimum(first, second).astype(np.uint64)).astype(float)
    else:
        gaps = np.abs(a - b)
    scale = np.maximum(np.abs(a), np.abs(b))
    if not np.isfinite(scale.max()):
        odd = ~np.isfinite(scale)
        gaps[odd] = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.inf)[odd]
        scale[odd] = 1
    beyond = np.count_nonzero((gaps > atol + rtol * scale) if rtol else gaps > atol)
    # Where both are zero the quotient is NaN, which `fmax` passes over.
    return int(beyond), float(gaps.max()), float(np.fmax.reduce(gaps / scale, initial=0))


def _compare(first: Array, second: Array, atol: float, rtol: float) -> tuple[int, float | None, float | None]:
    if not is_numeric(first):
        if not first.dtype.hasobject:  # Dates are compared as bytes, since a missing one differs from itself.
            first, second = (array.view(f"V{array.itemsize}") for array in (first, second))
        return int(np.count_nonzero(first != second)), None, None
    chunks = by_chunk(partial(_compare_chunk, atol=atol, rtol=rtol), first, second)
    counts, absolute, relative = zip((0, 0.0, 0.0), *chunks, strict=True)
    return sum(counts), max(absolute), max(relative)


def _are_comparable(old: TensorInfo, new: TensorInfo) -> bool:
    are_numbers = all(info.type.itemsize and info.type.numpy_name for info in (old, new))
    return old.shape == new.shape and (are_numbers or old.dtype == new.dtype)


def diff_checkpoints(
    first: PathArg, second: PathArg, *, atol: float = 0, rtol: float = 0, storage_options: StorageOptions = None
) -> list[Difference]:
    """The tensors that `second` adds, removes or changes, by name. The two may be of different formats.

    Tensors are paired by key or by readable name, so a checkpoint can be compared with its export. Elements a and b
    count as equal if |a - b| <= atol + rtol * max(|a|, |b|), or if both are NaN. A tensor with another dtype or shape
    has always changed.
    """
    if not (atol >= 0 and rtol >= 0):
        raise UsageError("a tolerance cannot be negative or NaN")
    a, b = (open_checkpoint(path, storage_options=storage_options) for path in (first, second))
    with_graph = a.format.is_tensorflow and b.format.is_tensorflow
    ours, theirs = (namings(side, [key for key in side if with_graph or key != GRAPH_KEY]) for side in (a, b))
    pairs = pair_tensors(ours, theirs)
    # Tensors are reported by key only where both sides have the same keys, and those are not Keras's positions.
    by_key = Format.KERAS not in (a.format, b.format) and all(key == other for key, other in pairs.items())
    old_names, new_names = (side[1 if by_key else 0] for side in (ours, theirs))
    paired = set(pairs.values())
    differences = [
        Difference(new_names[key], "added", None, str(b.info[key])) for key in new_names if key not in paired
    ]
    comparable = []
    for key, name in old_names.items():
        old, new = a.info[key], b.info[pairs[key]] if key in pairs else None
        if new and _are_comparable(old, new):
            comparable.append(key)
        else:
            differences.append(Difference(name, "changed" if new else "removed", str(old), str(new) if new else None))
    for batch in batches(a.info, comparable):
        olds, news = a.load(batch), b.load(pairs[key] for key in batch)
        for key in batch:
            old, new = a.info[key], b.info[pairs[key]]
            measures = _compare(olds.pop(key), news.pop(pairs[key]), atol, rtol)
            if measures[0] or old.dtype != new.dtype:
                differences.append(Difference(old_names[key], "changed", str(old), str(new), *measures))
    return sorted(differences, key=lambda difference: difference.name)
