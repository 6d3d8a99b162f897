import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tests.pages import EXAMPLES
from tests.views.series import table_of
from tfwire.views import bands
from tfwire.views.bands import prepared
from tfwire.views.colors import color, terminal_color
from tfwire.views.curves import curves_of
from tfwire.views.thinning import fair_share, thin


def lines(curves):
    return {curves.owners[owner]: points for owner, points in curves.lines()}


def test_a_spike_a_nan_and_a_restart_survive_thinning():
    steps, values = np.r_[:60_000, 59_990:100_000], np.random.default_rng(0).random(100_010)
    values[[123, 45_678, 70_001, 90_000]] = 50, -50, np.nan, np.inf
    kept = lines(thin(curves_of(table_of(a=(steps, values), b=[1, 2, 3])), 100))
    assert kept["b"]["value"].tolist() == [1, 2, 3]
    step, value = kept["a"]["step"], kept["a"]["value"]
    assert len(step) <= 104
    assert (step[value == 50], step[value == -50], step[np.isnan(value)]) == (123, 45_678, 69_991)
    (restart,) = np.flatnonzero(np.diff(step) < 0)
    assert (step[value == np.inf], *step[[0, restart, restart + 1, -1]]) == (89_990, 0, 59_999, 59_990, 99_999)


@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.floats(width=32)), min_size=1, max_size=80), min_size=1))
def test_thinning_keeps_what_a_picture_shows(runs):
    whole = curves_of(table_of(**{f"r{n}": tuple(zip(*points, strict=True)) for n, points in enumerate(runs)}))
    for (_, before), (_, after) in zip(whole.lines(), thin(whole, 8).lines(), strict=True):
        old, new = (points["value"][np.isfinite(points["value"])] for points in (before, after))
        assert (old.min(initial=1e99), old.max(initial=-1e99)) == (new.min(initial=1e99), new.max(initial=-1e99))
        assert (len(old) < len(before["value"])) == (len(new) < len(after["value"]))
        assert (np.diff(before["step"]) < 0).any() == (np.diff(after["step"]) < 0).any()
        assert after["count"].sum() == len(old) and len(after["step"]) <= 17
        assert np.nansum(after["mean"] * after["count"]) == pytest.approx(old.sum(), abs=1e-9 * abs(old).sum())


def test_short_series_leave_their_share_to_long_ones():
    sizes = np.array([5, 1000, 1000])
    assert [fair_share(sizes, 1, budget, 600) for budget in (2, 3, 205, 10_000)] == [0, 1, 100, 600]


def test_time_counts_from_the_runs_first_point_of_any_tag():
    table = pa.concat_tables([table_of("late", a=([5, 6], [0, 0]), b=([9], [0])), table_of("early", a=([1], [0]))])
    curves = curves_of(table)
    late = lines(curves.select(curves.by_tag()["late"]))
    assert (late["a"]["time"].tolist(), late["b"]["time"].tolist()) == ([8, 10], [0])


@pytest.mark.parametrize("batch", [100, 1 << 17])
def test_bands_agree_with_group_runs(monkeypatch, batch):
    monkeypatch.setattr(bands, "_BATCH_POINTS", batch)
    table = tfwire.read_scalars(EXAMPLES / "logs")
    ours, theirs = prepared(table, "step", 0, r"seed\d", None), curves_of(tfwire.group_runs(table, r"seed\d"))
    assert (ours.owners, ours.tags, ours.tag.tolist()) == (theirs.owners, theirs.tags, theirs.tag.tolist())
    np.testing.assert_equal(ours.columns, theirs.columns)


def test_runs_with_different_steps_are_interpolated():
    table = table_of(s0=([0, 10, 20], [0, 0, 0]), s1=([0, 5, 15, 20], [2, 2, 2, 2]), other=[7])
    kept = lines(prepared(table, "time", 0, r"s\d", None))
    assert [kept["*"][name].tolist() for name in ("value", "low", "high")] == [[1] * 5, [0] * 5, [2] * 5]
    assert (kept["*"]["time"].tolist(), kept["other"]["value"].tolist()) == ([0, 10, 20, 30, 40], [7])
    assert lines(prepared(table, "step", 0, r"s\d", "shared"))["*"]["step"].tolist() == [0, 20]


def test_long_runs_with_different_steps_meet_on_a_grid():
    steps = np.arange(0, 100_000, 20)
    table = table_of(**{f"s{n}": (steps + n, steps + n + 1000.0 * n) for n in range(20)})
    (mean,) = lines(prepared(table, "step", 0, r"\d+", None)).values()
    assert len(mean["step"]) <= bands.GRID_STEPS + 1
    np.testing.assert_allclose(mean["value"], mean["step"] + 9500, atol=100)


def test_a_group_goes_by_the_points_after_a_restart_and_says_so():
    with pytest.warns(tfwire.TfwireWarning, match="restart superseded"):
        curves = prepared(table_of(s0=([0, 1, 1], [0, 9, 2]), s1=[0, 4]), "step", 0, r"\d", None)
    assert curves.columns["value"].tolist() == [0, 3]


def test_colours_differ():
    assert len({color(index) for index in range(200)}) == 200
    assert len({terminal_color(index) for index in range(10)}) == 10
