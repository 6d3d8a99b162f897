"""Arithmetic over tensors in chunks, so that temporaries stay in the cache and threads share a large tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfwire.checkpoints.tensors import Array
from tfwire.errors import TfwireError
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.protos.dtypes import DType

_CHUNK, _TASK, _STRIP = 1 << 16, 1 << 20, 32


def by_chunk[R](function: Callable[..., R], *arrays: Array) -> list[R]:
    """Call a function on matching flat chunks of C-contiguous arrays. NumPy's floating-point warnings are off."""
    flat = [array.reshape(-1) for array in arrays]
    size = len(flat[0])

    def task(first: int) -> list[R]:
        with np.errstate(all="ignore"):
            starts = range(first, min(first + _TASK, size), _CHUNK)
            return [function(*[array[start : start + _CHUNK] for array in flat]) for start in starts]

    tasks = range(0, size, _TASK)
    return [result for results in ordered_map(task, tasks, THREADS) for result in results]


def row_major(array: Array) -> Array:
    """Copy a large transposed array in narrow strips. In one go, NumPy would miss the cache on every element."""
    if array.size < _TASK or array.ndim < 2 or abs(array.strides[-1]) <= abs(array.strides[-2]):
        return array
    result = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[-1], _STRIP):
        result[..., start : start + _STRIP] = array[..., start : start + _STRIP]
    return result


def is_numeric(array: Array) -> bool:
    """False for strings, dates and records. Records share their `kind` with ml_dtypes, hence the second test."""
    return array.dtype.kind not in "OmM" and array.dtype.type is not np.void


def widened(values: Array) -> Array:
    """The same values in a type that NumPy computes quickly with, which rules out the narrow floats and integers."""
    if values.dtype.kind in "biu" or values.dtype.itemsize >= 4:
        return values
    return values.astype(np.float32 if "float" in values.dtype.name else np.int8)


def cast(array: Array, dtype: DType) -> Array:
    """Round floats to another float type, refusing any that it has no place for."""
    result = np.empty(array.shape, dtype.numpy)
    if issubclass(result.dtype.type, np.floating):
        limits = np.finfo(result.dtype)
    else:
        import ml_dtypes

        limits = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
    largest = np.float64(limits.max)
    half_step = 2.0 ** (math.frexp(largest)[1] - 2) * float(limits.eps)

    def convert(source: Array, target: Array) -> None:
        target[:] = source = widened(source)
        if source.min() >= -largest and source.max() <= largest:
            return
        # A value beyond a type's range becomes infinity, NaN or the largest value, depending on the type.
        before, after = source.astype(np.float64), target.astype(np.float64)
        rounded = np.isfinite(after) & (np.abs(before) - largest <= half_step)
        if len(lost := before[~(rounded | (before == after) | (np.isnan(before) & np.isnan(after)))]):
            raise TfwireError(f"{lost[0]:g} overflows {dtype.name}, whose largest value is {largest:g}")

    by_chunk(convert, array, result)
    return result


def _chunk_statistics(values: Array) -> tuple[Any, Any, float, int, int, int]:
    values, size, nans = widened(values), len(values), 0
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        nans = int(np.count_nonzero(np.isnan(values)))
        values = values[np.isfinite(values)]
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    return low.item(), high.item(), float(values.sum(dtype=np.float64)), len(values), nans, size - len(values) - nans


def statistics(array: Array) -> dict[str, Any] | None:
    """The range and mean of the finite values (of magnitudes, if complex), and counts of the others."""
    if not is_numeric(array) or not array.size:
        return None
    chunks = by_chunk(lambda values: _chunk_statistics(np.abs(values) if array.dtype.kind == "c" else values), array)
    lows, highs, sums, *counts = zip(*chunks, strict=True)
    finite, nans, infinities = map(sum, counts)
    # Adding zero turns booleans into numbers.
    low, high, mean = (min(lows) + 0, max(highs) + 0, sum(sums) / finite) if finite else (None, None, None)
    return {"min": low, "max": high, "mean": mean, "nan": nans, "inf": infinities}
