import math
import random
import statistics
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import tfwire
from tests.events.analysis.sweeps import check_frames, flat, write_run
from tests.logs import points
from tfwire.events.analysis import statistics as plain


def table(*rows):
    types = [pa.string(), pa.string(), pa.int64(), pa.float64()]
    names = ["run", "tag", "step", "value"]
    schema = pa.schema(zip(names, types, strict=True))
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows], schema)


def test_wide():
    wide = tfwire.to_wide(table(("b", "x", 5, 1), ("a", "step", 2**62, 2), ("a", "x", -1, 3), ("a", "x", 2**62, 4)))
    assert wide.to_pydict() == {
        "run": ["a", "a", "b"],
        "step": [-1, 2**62, 5],
        "tag/step": [None, 2, None],
        "x": [3, 4, 1],
    }


@pytest.mark.parametrize("transform", [tfwire.to_wide, partial(tfwire.group_runs, pattern="[ab]", align="union")])
def test_equal_repeats_count_once_and_others_need_a_choice(transform):
    def value(*values, **options):
        result = transform(table(("a", "x", 1, 0), *(("b", "x", 2, own) for own in values)), **options)
        return result["x" if "x" in result.column_names else "mean"][-1].as_py()

    assert value(0.1, 0.1, 0.1) == value(0.1, 0.1, 0.1, repeats="mean") == 0.1 and math.isnan(value(math.nan, math.nan))
    assert [value(1, 1, 7, repeats=how) for how in ("mean", "first", "last")] == [3, 1, 7]
    with pytest.raises(tfwire.TfwireError, match=r"run 'b' has several values of 'x' at step 2.*--repeats"):
        value(1, 3)
    with pytest.raises(tfwire.UsageError, match="not 'max'"):
        value(1, repeats="max")


@pytest.mark.parametrize("with_file", [False, True])
@pytest.mark.parametrize(
    ("steps", "start", "cause"),
    [(range(5, 15), 2000, "restart; --latest"), (range(10), 1001, "the ranks of one job"), ([5], 2000, "evaluation")],
)
def test_the_message_names_the_cause_of_repeats(tmp_path, steps, start, cause, with_file):
    write_run(tmp_path, {"x": flat(range(10), 1)}, 1000)
    write_run(tmp_path, {"x": flat(steps, 2)}, start)
    with pytest.raises(tfwire.TfwireError, match=cause) as caught:
        tfwire.to_wide(tfwire.read_scalars(tmp_path, with_file=with_file))
    assert ("restart" in str(caught.value)) == ("restart" in cause)


def test_batches_at_one_step_are_no_restart(cli, cases):
    folder = cases / "logs/batches-at-one-step"
    status, _, err = cli("export", folder, "--wide")
    assert status == 1 and "--repeats" in err and "restart" not in err and "--latest" not in err
    out = cli("export", folder, "--wide", "--repeats", "mean").out
    assert [line.split(",")[-1] for line in out.split()[1:]] == ["5.0", "6.0"]


@pytest.mark.parametrize("options", [[], ["--smooth", "0.5"], ["--seeds"]])
@pytest.mark.parametrize("case", ["lightning-sweep", "lightning-validated", "transformers-sweep", "keras", "sb3"])
def test_ordinary_logs_can_be_made_wide(cli, cases, case, options):
    status, out, _ = cli("export", cases / "frameworks" / case, "--wide", *options)
    keys = [tuple(line.split(",")[:2]) for line in out.splitlines()]
    assert status == 0 and len(set(keys)) == len(keys) > 8


@pytest.mark.parametrize("options", [["--group", r"seed\d+"], ["--by", "learning_rate"], ["--seeds"]])
def test_the_transformers_sweep_has_two_groups_of_three(cli, cases, options):
    out = cli("export", cases / "frameworks/transformers-sweep", "--tag", "eval/loss", "--steps", "40:", *options).out
    assert [(float(row[3]), row[-1]) for row in (line.split(",") for line in out.split()[1:])] == [
        (pytest.approx(mean, abs=1e-6), "3") for mean in (3.403483, 1.699452)
    ]


def test_group_runs_by_hyperparameters_and_despite_dates(cases):
    folder = cases / "frameworks/transformers-sweep"
    rows = tfwire.read_scalars(folder, tags="eval/loss", steps=(40, 40))
    by = tfwire.group_runs(rows, by="learning_rate", hparams=tfwire.read_hparams(folder))
    assert points(by, "group", "count") == [("learning_rate=0.001", 3), ("learning_rate=0.01", 3)]
    assert tfwire.group_runs(rows, r"seed\d+")["mean"] == by["mean"]
    with pytest.raises(tfwire.UsageError, match="hparams="):
        tfwire.group_runs(rows, by="learning_rate")


def test_a_wide_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(plain, "MAX_CELLS", 3)
    with pytest.raises(tfwire.LimitError, match="4 cells"):
        tfwire.to_wide(table(("a", "x", 1, 1), ("a", "y", 2, 1)))


@pytest.mark.parametrize("align", ["union", "shared", "interpolate"])
@pytest.mark.parametrize("seed", range(4))
def test_group_equals_plain_statistics(seed, align):
    rng = random.Random(seed)
    curves = {
        (group, tag, number): {step * 1000: rng.gauss(1e6, 1) for step in sorted(rng.sample(range(9), 6))}
        for group in "ab"
        for tag in "xy"
        for number in range(rng.randint(1, 3) + (tag == "x"))
    }
    rows = [(f"{g}/seed{n}", tag, *point) for (g, tag, n), curve in curves.items() for point in curve.items()]
    rng.shuffle(rows)
    expected = []
    for key in sorted({key[:2] for key in curves}):
        seeds = [curve for other, curve in curves.items() if other[:2] == key]
        for step in sorted(set().union(*seeds)):
            present = [c for c in seeds if (min(c) <= step <= max(c) if align == "interpolate" else step in c)]
            values = [float(np.interp(step, list(curve), list(curve.values()))) for curve in present]
            if align != "shared" or len(values) == len(seeds):
                std = pytest.approx(statistics.stdev(values), abs=1e-6) if values[1:] else None
                numbers = [pytest.approx(f(values), abs=1e-6) for f in (statistics.mean, min, max)]
                expected.append((f"{key[0]}/*", key[1], step, numbers[0], std, *numbers[1:], len(values)))
    grouped = tfwire.group_runs(table(*rows), r"seed\d", align=align)
    assert points(grouped, *grouped.column_names) == expected


def test_group_says_when_steps_differ_and_names_groups_by_captures():
    rows = table(("lr1_s0", "x", 1, 1), ("lr1_s1", "x", 1, 3), ("lr1_s1", "x", 2, math.nan), ("base", "x", 1, 9))
    with pytest.warns(tfwire.TfwireWarning, match="'lr1' logged 'x' at different steps.*--align"):
        wide = tfwire.to_wide(tfwire.group_runs(rows, r"(lr\d)"))
    assert points(wide, "group", "x/count", "x/std") == [("base", 1, None), ("lr1", 2, 2**0.5), ("lr1", 1, None)]
    np.testing.assert_equal(wide["x/max"].to_pylist(), [9, 3, np.nan])


def test_group_patterns_that_do_not_group():
    rows = table(("seed_1", "x", 1, 1), ("seed_2", "x", 1, 1))
    for pattern, message in [("*", "not a regular expression"), ("trial", "matches no run")]:
        with pytest.raises(tfwire.TfwireError, match=message):
            tfwire.group_runs(rows, pattern)
    with pytest.warns(tfwire.TfwireWarning, match="puts no two runs together"):
        tfwire.group_runs(rows, "seed_*")


@pytest.mark.parametrize("weight", [0, 1e-9, 0.6, 0.999])
def test_smoothing_equals_the_debiased_recurrence(weight):
    rng = random.Random(0)
    rows = [(rng.choice("ab"), "x", n, rng.choice([rng.random()] * 9 + [math.nan, math.inf])) for n in range(500)]
    state, expected = {}, []
    for run, _, _, value in rows:
        if math.isfinite(value):
            average, count = state.get(run, (0, 0))
            state[run] = average, count = average * weight + (1 - weight) * value, count + 1
            value = average / (1 - weight**count)
        expected.append(value)
    np.testing.assert_allclose(tfwire.smooth(table(*rows), weight)["value"].to_pylist(), expected, atol=1e-12)


def test_smoothing_forgets_a_huge_first_value():
    rows = table(("a", "x", 0, 1e30), *(("a", "x", step, 0.25) for step in range(1, 400)))
    assert tfwire.smooth(rows, 0.6)["value"][-1].as_py() == pytest.approx(0.25)


def test_smoothing_leaves_a_constant_as_it_is():
    assert set(tfwire.smooth(table(*(("a", "x", n, 0.1) for n in range(50))), 0.9)["value"].to_pylist()) == {0.1}


def test_ranking():
    rows = table(
        *(
            (run, "x", n, v)
            for run, values in {"a": [1, 5], "b": [9, 3], "c": [2, math.nan]}.items()
            for n, v in enumerate(values)
        )
    )
    assert tfwire.rank_runs(rows, "x")["run"].to_pylist() == ["b", "a", "c"]
    assert tfwire.rank_runs(rows, "x", descending=True)["run"].to_pylist() == ["a", "b", "c"]
    assert points(tfwire.rank_runs(rows, "x", by="min"), "run", "step") == [("a", 0), ("c", 0), ("b", 1)]
    hparams = pa.table({"run": ["a", "b", "c"], "lr": [1, 2, 3], "same": [7, 7, 7]})
    best = tfwire.rank_runs(rows, "x", by="max", hparams=hparams).to_pylist()[0]
    assert best == {"run": "b", "step": 0, "value": 9, "lr": 2}


def test_empty_tables():
    for result in (tfwire.to_wide(table()), tfwire.group_runs(table(), "x"), tfwire.smooth(table(), 0.5)):
        assert len(result) == 0


def test_polars_frames_give_what_tables_give(cases):
    check_frames(cases, pytest.importorskip("polars").from_arrow)


def test_a_path_or_a_missing_column_gets_a_clear_error():
    with pytest.raises(tfwire.UsageError, match=r"smooth\(read_scalars"):
        tfwire.smooth("logs", 0.5)
    with pytest.raises(tfwire.UsageError, match="no column 'value'"):
        tfwire.to_wide(table().drop_columns("value"))
