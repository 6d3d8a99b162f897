from itertools import chain

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tests.pages import EXAMPLES
from tests.views.series import picture, table_of
from tfwire.events.analysis import seeds
from tfwire.views.colors import COLORS_SAFE_FOR_ALL, color, terminal_color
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
    curves = curves_of(table, with_time=True)
    late = lines(curves.select(curves.by_tag()["late"]))
    assert (late["a"]["time"].tolist(), late["b"]["time"].tolist()) == ([8, 10], [0])


def drawn(table, group=None, **options):
    return lines(picture(table, group, **options).chart("x").curves)


@pytest.mark.parametrize("band", ["range", "deviation", "interval"])
def test_bands_agree_with_group_runs_and_compare(band):
    table = tfwire.read_scalars(EXAMPLES / "logs", tags="loss")
    ours, theirs = picture(table, r"seed\d", band=band), picture(tfwire.group_runs(table, r"seed\d"), band=band)
    ours, theirs = (lines(own.chart("loss").curves) for own in (ours, theirs))
    np.testing.assert_equal(ours, theirs)
    for row in tfwire.compare_runs(EXAMPLES / "logs", group=r"seed\d", metrics="loss:last").to_pylist():
        expected = {"deviation": row["mean"] + row["std"], "interval": row["ci_high"]}
        assert band == "range" or ours[row["group"]]["high"][-1] == pytest.approx(expected[band])


def test_runs_with_different_steps_are_interpolated():
    table = table_of(s0=([0, 10, 20], [0, 0, 0]), s1=([0, 5, 15, 20], [2, 2, 2, 2]), other=[7])
    kept = drawn(table, r"s\d", x="time")
    assert [kept["*"][name].tolist() for name in ("value", "low", "high")] == [[1] * 5, [0] * 5, [2] * 5]
    assert (kept["*"]["x"].tolist(), kept["other"]["value"].tolist()) == ([0, 10, 20, 30, 40], [7])
    assert drawn(table, r"s\d", align="shared")["*"]["step"].tolist() == [0, 20]


def test_long_runs_with_different_steps_meet_on_a_grid():
    steps = np.arange(0, 100_000, 20)
    (mean,) = drawn(table_of(**{f"s{n}": (steps + n, steps + n + 1000.0 * n) for n in range(20)}), r"\d+").values()
    assert len(mean["step"]) <= seeds.GRID_STEPS + 1
    np.testing.assert_allclose(mean["value"], mean["step"] + 9500, atol=100)


@pytest.mark.parametrize("align", [None, "union", "shared", "interpolate"])
@given(st.lists(st.lists(st.integers(1, 4) | st.lists(st.integers(0, 4), min_size=1), min_size=1), min_size=1))
def test_many_families_at_once_equal_each_by_itself(align, families):
    rng = np.random.default_rng(0)
    families = [[np.arange(own) if isinstance(own, int) else np.array(own) for own in family] for family in families]
    families = [[(steps, rng.random(len(steps))) for steps in family] for family in families]
    steps, values = map(np.concatenate, zip(*chain(*families), strict=True))
    sizes = np.array([len(steps) for steps, _ in chain(*families)])
    found = seeds.seed_curves(steps, [values, 2 * values], sizes, np.array(list(map(len, families))), align)
    each = [seeds.seed_curve(family, align) for family in families]
    assert found.sizes.tolist() == [len(own.step) for own in each]
    expected = np.hstack([[own.step, *own.statistics, 2 * own.statistics.mean, own.complete] for own in each])
    np.testing.assert_allclose([found.step, *found.statistics, *found.means, found.complete], expected)


def test_a_group_goes_by_the_points_after_a_restart_and_says_so():
    table = table_of(s0=([0, 1, 2, 1, 2], [0, 9, 9, 2, 2]), s1=[0, 4, 4])
    with pytest.warns(tfwire.TfwireWarning, match="2 points that a restart superseded"):
        (mean,) = drawn(table.set_column(3, "wall_time", pa.array(np.arange(8.0))), r"\d").values()
    assert mean["value"].tolist() == [0, 3, 3]


def test_a_group_keeps_what_is_no_restart(cases):
    table = tfwire.read_scalars(cases / "frameworks/lightning-validated", tags="val_loss")
    assert picture(table, r"\d").chart("val_loss").curves.columns["step"].tolist() == [0, 19, 39, 59, 79, 99]
    batches = picture(table_of(s0=([0, 0], [1, 3]), s1=[4]), r"\d")
    assert batches.chart("x").curves.columns["value"].tolist() == [3]
    with pytest.warns(tfwire.TfwireWarning, match="drew the mean where a run, such as s0"):
        batches.warn()


def test_a_seed_that_died_is_marked_counted_and_named():
    values = np.random.default_rng(0).random(10_000)
    seen = picture(table_of(s0=values, s1=values[:4321] + 9, s2=values, t0=[1, np.nan], t1=[1, 1]), r"\d")
    mean = lines(thin(seen.chart("x").curves, 20))["s*"]
    assert mean["step"][np.argmax(mean["short"]) + np.array([-1, 0])].tolist() == [4320, 4321]
    assert [seen.count_label(group) for group in (0, 1)] == [" (n=3, 1 stopped early)", " (n=2, 1 NaN)"]
    with pytest.warns(tfwire.TfwireWarning) as caught:
        seen.warn()
    assert [str(own.message).rpartition(": ")[2] for own in caught] == ["t0 at step 1", "s1 at step 4320"]


def test_a_tag_as_x():
    tokens = table_of("tokens", a=([0, 10], [0, 500]), b=([0, 10], [0, 100]))
    seen = picture(
        pa.concat_tables([table_of(a=([2, 10, 11], [1, 2, 3]), b=([5], [1])), tokens]), x="tokens", smooth=0.5
    )
    np.testing.assert_equal(seen.chart("x").curves.columns["x"], [100, 500, np.nan, 50])
    assert list(seen.tags_by_title) == ["x"]
    with pytest.warns(tfwire.TfwireWarning, match="where 'tokens' is unknown, as in a"):
        seen.warn()


@pytest.mark.parametrize("logy", [False, True])
def test_outliers_are_left_out_of_the_range(logy):
    usual = np.linspace(1, 2, 50)
    assert picture(table_of(a=[*usual, 1e9]), outliers=False, logy=logy).chart("x").limits == (1, 2)
    assert picture(table_of(a=usual), outliers=False, logy=logy).chart("x").limits is None


def test_colours_differ():
    assert len({color(index) for index in range(200)}) == 200
    assert len({terminal_color(index) for index in range(10)}) == 10


@pytest.mark.parametrize(
    "blindness",
    [
        # Protanopia and deuteranopia in linear RGB, after Machado, Oliveira and Fernandes (2009).
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
)
def test_the_first_colours_survive_colour_blindness(blindness):
    def nearest(colors):
        linear = (np.array([list(bytes.fromhex(own[1:])) for own in colors]) / 255) ** 2.2
        seen = 255 * (linear @ np.transpose(blindness)).clip(0, 1) ** (1 / 2.2)
        return np.linalg.norm(seen[:, None] - seen, axis=2)[np.triu_indices(len(colors), 1)].min()

    assert nearest([color(index) for index in range(COLORS_SAFE_FOR_ALL)]) > 30
