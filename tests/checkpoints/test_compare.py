"""Statistics, differences and averages."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

from tests.checkpoints.support import V2_DTYPES, arrays, contents
from tfwire import TfwireError, average_checkpoints, diff_checkpoints, open_checkpoint, save_checkpoint
from tfwire.checkpoints.numbers import statistics

INF, NAN = np.inf, np.nan


def saved(folder, *checkpoints):
    for index, tensors in enumerate(checkpoints):
        save_checkpoint(folder / str(index), tensors)
    return [folder / str(index) for index in range(len(checkpoints))]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([1, NAN, -INF, 4], ml_dtypes.bfloat16), (1, 4, 2.5, 1, 1)),
        (np.array([NAN]), (None, None, None, 1, 0)),
        (np.array([2**62 + 1] * 4), (2**62 + 1, 2**62 + 1, 2.0**62, 0, 0)),
        (np.array([True, False]), (0, 1, 0.5, 0, 0)),
        (np.array([-8, 7], ml_dtypes.int4), (-8, 7, -0.5, 0, 0)),
        (np.array(3 + 4j), (5, 5, 5, 0, 0)),
        (np.r_[np.full(70_000, NAN), np.arange(2_000_001)].astype("f4"), (0, 2e6, 1e6, 70_000, 0)),
    ],
)
def test_statistics(array, expected):
    assert tuple(statistics(array).values()) == expected


@pytest.mark.parametrize(
    ("first", "second", "tolerances", "expected"),
    [
        ([1.0, 2, 0], [1.0, 2.5, 0], {}, (1, 0.5, 0.2)),
        ([1.0, 100], [1.5, 101], {"atol": 0.5}, (1, 1, 1 / 3)),
        ([1.0, 100], [1.5, 101], {"rtol": 0.01}, (1, 1, 1 / 3)),
        ([1.0, 100], [1.5, 101], {"atol": 0.5, "rtol": 0.01}, None),
        ([NAN, INF, 0.0], [-NAN, INF, -0.0], {}, None),
        ([NAN, INF, 1], [1, -INF, 1], {"rtol": 5}, (2, INF, INF)),
        ([2**62], [2**62 + 1], {}, (1, 1, 2.0**-62)),
        (np.int8([-128]), np.int8([127]), {}, (1, 255, 255 / 128)),
        (np.uint8([1]), np.uint8([3]), {}, (1, 2, 2 / 3)),
        ([True], [False], {}, (1, 1, 1)),
        ([1j], [-1j], {}, (1, 2, 2)),
        (np.float32([1]), np.ones(1, ml_dtypes.bfloat16), {}, (0, 0, 0)),
        (["a", "b"], ["a", "c"], {}, (1, None, None)),
        (["a"], [1], {}, (None, None, None)),
        ([1, 1], [[1, 1]], {}, (None, None, None)),
    ],
)
def test_differences(tmp_path, first, second, tolerances, expected):
    found = diff_checkpoints(*saved(tmp_path, {"w": first}, {"w": second}), **tolerances)
    assert [difference[-3:] for difference in found] == ([expected] if expected else [])


@given(arrays(V2_DTYPES))
def test_a_tensor_is_its_own_mean(tmp_path_factory, array):
    if array.dtype.name in ("float64", "complex128"):
        array = np.zeros_like(array)
    (path,) = saved(tmp_path_factory.mktemp("mean"), {"w": array})
    average_checkpoints([path] * 3, path.with_name("mean"))
    assert diff_checkpoints(path, path.with_name("mean")) == []


def test_average(tmp_path):
    def tensors(big, small, step):
        return {
            "half": np.float16([60_000, small]),
            "single": np.float32(big),
            "brain": np.array([small], ml_dtypes.bfloat16),
            "complex": np.complex64(small * 1j),
            "step": np.int64(step),
            "name": np.array(b"x" * step, object),
        }

    paths = saved(tmp_path, tensors(2**30, 1, 10), tensors(3, 2, 20), tensors(-(2**30), 6, 30))
    average_checkpoints(paths, tmp_path / "mean")
    assert contents(open_checkpoint(tmp_path / "mean")) == contents(tensors(1, 3, 30))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({}, "'w': it is float64.1. in .* and missing in"),
        ({"w": [1.0], "x": 1}, "'x': it is missing in"),
        ({"w": [1.0, 2.0]}, r"and float64\[2\]"),
        ({"w": np.float32([1])}, "and float32"),
        ({"w": [1e308]}, "overflows"),
    ],
)
def test_what_cannot_be_averaged(tmp_path, other, message):
    with pytest.raises(TfwireError, match=message):
        average_checkpoints(saved(tmp_path, {"w": [1e308]}, other), tmp_path / "mean")
