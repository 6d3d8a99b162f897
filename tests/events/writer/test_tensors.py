import ml_dtypes
import numpy as np
import pytest

from tfwire import TfwireWarning, to_numpy


@pytest.mark.parametrize("dtype", [bool, "u1", "i8", "f2", "c8", ml_dtypes.bfloat16])
def test_a_tensor_keeps_its_dtype(writer, logged, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype).T
    writer.add_tensor("t", array)
    np.testing.assert_array_equal(to_numpy(logged()[0].tensor), array, strict=True)


def test_a_curve_matches_its_definition(writer, logged):
    rng = np.random.default_rng(0)
    labels, scores, weights = rng.random(200) < 0.4, rng.random(200), rng.random(200)
    writer.add_pr_curve("pr", labels, scores[:, None], num_thresholds=5, weights=weights)
    predicted = scores >= np.linspace(0, 1, 5)[:, None]
    tp, fp, tn, fn = (
        cases @ weights
        for cases in (predicted & labels, predicted & ~labels, ~predicted & ~labels, ~predicted & labels)
    )
    expected = [tp, fp, tn, fn, tp / np.maximum(tp + fp, 1e-7), tp / (tp + fn)]
    np.testing.assert_allclose(to_numpy(logged()[0].tensor), expected, 1e-6, 1e-6)


def test_scores_out_of_range_still_count(writer, logged):
    with pytest.warns(TfwireWarning, match="logits"):
        writer.add_pr_curve("pr", [1, 1], [-3, 9], num_thresholds=3)
    assert to_numpy(logged()[0].tensor)[0].tolist() == [2, 1, 1]


def test_a_curve_of_no_examples(writer, logged):
    writer.add_pr_curve("pr", [], [], num_thresholds=2)
    assert to_numpy(logged()[0].tensor).tolist() == [[0, 0]] * 6
