import numpy as np
import pytest

from tfwire.views.web.pixels import Axis, visible_rows


def curves(rng, shape):
    sizes = rng.integers(1, 900, rng.integers(1, 5))
    moves = {"rising": (0, 4), "restarting": (0, 4), "wandering": (-200, 200)}[shape]
    x = np.concatenate(
        [rng.integers(*moves, size).cumsum() % (500 if shape == "restarting" else 10**6) for size in sizes]
    )
    y = rng.normal(size=len(x))
    y[rng.integers(0, len(x), 6)] = [np.nan, np.inf, -np.inf, 1e308, -1e308, np.nan]
    return x, sizes, y


@pytest.mark.parametrize("shape", ["rising", "restarting", "wandering"])
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("window", [None, (100.0, 420.0)])
def test_each_pixel_column_keeps_its_extremes_and_a_sign_of_what_is_not_finite(shape, log, window):
    for seed in range(8):
        x, sizes, y = curves(np.random.default_rng(seed), shape)
        rows, reduced = visible_rows(x, sizes, [y], Axis(window, log, 8))
        kept, curve = np.isin(np.arange(len(x)), rows), np.arange(len(sizes)).repeat(sizes)
        scale, usable = (np.log, x > 0) if log else (np.positive, np.ones(len(x), bool))
        low, high = scale(window or (x[usable].min(), x[usable].max()))
        inside = usable & ((x >= window[0]) & (x <= window[1]) if window else True)
        column = np.floor((scale(np.where(usable, x, 1)) - low) * ((8 - 8e-12) / (high - low)) + 1)
        assert (np.diff(rows) > 0).all() and not kept[~usable].any() and (reduced or kept[inside].all())
        assert len(rows) <= len(sizes) * 4 * 10 * 5
        for key in set(zip(curve[inside], column[inside], strict=True)):
            own = inside & (curve == key[0]) & (column == key[1])
            finite = own & np.isfinite(y)
            assert (own & ~finite).any() == (own & ~finite & kept).any()
            if finite.any():
                assert (y[finite & kept].min(), y[finite & kept].max()) == (y[finite].min(), y[finite].max())


def test_a_window_has_one_more_point_on_each_side_of_each_curve():
    x, sizes = np.array([0, 1, 2, 3, 4, 5, -9, 9, 7, 8]), np.array([6, 2, 2])
    rows, reduced = visible_rows(x, sizes, [x * 1.0], Axis((2.0, 3.0), False, 100))
    assert (rows.tolist(), reduced) == ([1, 2, 3, 4, 6, 7], False)


@pytest.mark.parametrize("x", [[5.0] * 50, [-1e308, 1e308] * 25, [np.nan] * 50, [2**63 - 1, -(2**63)] * 25])
def test_odd_positions(x):
    y = np.arange(50.0)
    y[20] = 99
    rows, _ = visible_rows(np.array(x), np.array([50]), [y], Axis(None, False, 2))
    assert (20 in rows and len(rows) < 12) or (np.isnan(x[0]) and not len(rows))
