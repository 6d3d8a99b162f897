"""How two checkpoints differ."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from tfwire.checkpoints.checkpoint import open_checkpoint
from tfwire.checkpoints.numbers import by_chunk, widened
from tfwire.checkpoints.object_graph import GRAPH_KEY
from tfwire.checkpoints.source import Array, batches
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
    if first.dtype.hasobject:
        return int(np.count_nonzero(first != second)), None, None
    chunks = by_chunk(partial(_compare_chunk, atol=atol, rtol=rtol), first, second)
    counts, absolute, relative = zip((0, 0.0, 0.0), *chunks, strict=True)
    return sum(counts), max(absolute), max(relative)


def diff_checkpoints(
    first: PathArg, second: PathArg, *, atol: float = 0, rtol: float = 0, storage_options: StorageOptions = None
) -> list[Difference]:
    """The tensors that `second` adds, removes or changes, by name. The two may be of different formats.

    Elements a and b count as equal if |a - b| <= atol + rtol * max(|a|, |b|), or if both are NaN. A tensor with
    another dtype or shape has always changed.
    """
    if not (atol >= 0 and rtol >= 0):
        raise UsageError("a tolerance cannot be negative or NaN")
    a, b = (open_checkpoint(path, storage_options=storage_options).source for path in (first, second))
    names = a.info.keys() | b.info.keys()
    if not (a.found.format.is_tensorflow and b.found.format.is_tensorflow):
        names.discard(GRAPH_KEY)
    differences, comparable = [], []
    for name in sorted(names):
        old, new = a.info.get(name), b.info.get(name)
        if old and new and old.shape == new.shape and bool(old.type.itemsize) == bool(new.type.itemsize):
            comparable.append(name)
        else:
            sides = (str(old) if old else None, str(new) if new else None)
            differences.append(Difference(name, "changed" if old and new else "removed" if old else "added", *sides))
    for batch in batches(a.info, comparable):
        olds, news = a.read(batch), b.read(batch)
        for name in batch:
            measures = _compare(olds.pop(name), news.pop(name), atol, rtol)
            if measures[0] or a.info[name].dtype != b.info[name].dtype:
                differences.append(Difference(name, "changed", str(a.info[name]), str(b.info[name]), *measures))
    return sorted(differences, key=lambda difference: difference.name)
