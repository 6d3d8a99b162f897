import csv
import io
import json
import math
import statistics

import pytest

import tfwire
from tests.events.analysis.sweeps import flat, notes, write_run
from tests.logs import points

pytestmark = pytest.mark.filterwarnings("ignore::tfwire.TfwireWarning", "error::RuntimeWarning")
NAN = math.nan


def near(*numbers):
    return [pytest.approx(number, abs=1e-6) for number in numbers]


def test_the_lightning_sweep(cases, cli):
    folder = cases / "frameworks/lightning-sweep"
    with notes() as said:
        table = tfwire.compare_runs(folder, by="lr", metrics=["val_loss:min"])
    assert table.column_names == ["lr", "metric", "mean", "std", "ci_low", "ci_high", "count", "runs"]
    assert points(table, "lr", "mean", "std", "count", "runs") == [
        (0.01, *near(0.818134, 0.091677), 3, 3),
        (0.1, *near(0.195260, 0.007391), 3, 3),
        (0.9, None, None, 0, 3),
    ]
    assert said == ["version_6, version_7, version_8: went NaN at step 9 (train_loss); left out of val_loss:min"]
    printed = json.loads(cli("compare", folder, "--by", "lr", "--metric", "val_loss:min", "--json").out)
    assert printed["rows"] == table.to_pylist() and printed["best"] == {"val_loss:min": ["lr=0.1"]}
    assert [(own["run"], own["kind"], own["step"]) for own in printed["problems"]] == [
        (f"version_{number}", "nan", 9) for number in (6, 7, 8)
    ]


@pytest.mark.parametrize("options", [{"by": "learning_rate"}, {}, {"group": r"seed\d+"}])
def test_the_transformers_sweep(cases, options):
    table = tfwire.compare_runs(cases / "frameworks/transformers-sweep", metrics="eval/loss:last", **options)
    assert points(table, "mean", "std", "count") == [(*near(3.403483, 0.009853), 3), (*near(1.699452, 0.036680), 3)]


@pytest.mark.parametrize(
    ("case", "metric", "expected"),
    [
        ("sb3", "rollout/ep_rew_mean:last", [("A2C", 3), ("PPO", 3)]),
        ("keras", "validation/epoch_loss:last", [("lr0.05", 2), ("lr0.9", 2)]),
        ("lightning-resumed", "val_acc:last", [("all runs", 1)]),
    ],
)
def test_with_no_options_it_chooses_and_says_so(cases, case, metric, expected):
    with notes() as said:
        table = tfwire.compare_runs(cases / "frameworks" / case)
    assert [row[1:] for row in points(table, "metric", "group", "runs") if row[0] == metric] == expected
    assert any(note.startswith(f"picked {metric}") for note in said)
    assert any(note.startswith("grouped by the runs' names") for note in said) == (len(expected) > 1)


def test_a_later_validation_at_step_0_is_not_the_last_value(cases, cli):
    folder = cases / "frameworks/lightning-validated"
    (expected,) = tfwire.read_scalars(folder, tags="val_loss", steps=(99, 99))["value"].to_pylist()
    assert tfwire.compare_runs(folder, metrics="val_loss")["mean"].to_pylist() == [expected]
    assert json.loads(cli("show", folder, "--best", "val_loss", "--json").out)[0]["value"] == expected


@pytest.mark.parametrize(
    ("metric", "values"),
    [
        ("val_loss", [2, 5]),
        ("val_loss:min", [1, 3]),
        ("val_loss:best", [1, 3]),
        ("val_loss:max", [6, 5]),
        ("val_loss:mean", [3, 4]),
        ("val_loss:at=0", [6, 3]),
        ("a:b@1:at=val_loss:min", [20, 40]),
        ("a:b@1:at=val_loss", [20, 40]),
        ("a:b@1", [30, 60]),
    ],
)
def test_each_kind_of_metric(tmp_path, metric, values):
    write_run(tmp_path / "seed0", {"val_loss": [6, 1, 2], "a:b@1": [10, 20, 30]})
    write_run(tmp_path / "seed1", {"val_loss": [3, 4, 5], "a:b@1": [40, 50, 60]})
    mean, std = statistics.mean(values), statistics.stdev(values)
    margin = 12.706204736174703 * std / math.sqrt(2)
    table = tfwire.compare_runs(tmp_path, metrics=metric)
    assert points(table, "mean", "std", "ci_low", "ci_high") == [tuple(near(mean, std, mean - margin, mean + margin))]


@pytest.mark.parametrize(
    ("metric", "message"),
    [("x:median", "is no metric"), ("x:best", "x:min or x:max"), ("y:min", "closest: 'x'"), (None, "the tags are x")],
)
def test_metrics_that_cannot_be_read(tmp_path, metric, message):
    write_run(tmp_path, {"x": [1]})
    with pytest.raises(tfwire.TfwireError, match=message):
        tfwire.compare_runs(tmp_path, metrics=metric)


def test_no_run_drops_out_unseen(tmp_path, cli):
    runs = {
        "fine": {"val_loss": [4, 3, 2, 2]},
        "blip": {"val_loss": [4, NAN, 4, 4]},
        "diverged": {"val_loss": [4, 3, math.inf, math.inf]},
        "killed": {"val_loss": [7, 6]},
        "other": {"lr": [1]},
        "empty": {},
    }
    for seed, (name, tags) in enumerate(runs.items()):
        write_run(tmp_path / name, tags, seed=seed)
    metrics = ["--metric", "val_loss:last", "--metric", "val_loss:mean", "--metric", "val_loss:at=3"]
    printed = json.loads(cli("compare", tmp_path, *metrics, "--json").out)
    assert [(row["mean"], row["count"], row["runs"]) for row in printed["rows"]] == [
        (4, 3, 6),
        (4.625, 2, 6),
        (3, 2, 6),
    ]
    assert [(own["run"], own["kind"], own["step"], len(own["left_out_of"])) for own in printed["problems"]] == [
        ("blip", "nan", 1, 1),
        ("diverged", "nan", 2, 3),
        ("empty", "missing", None, 3),
        ("killed", "stopped", 1, 1),
        ("other", "missing", None, 3),
    ]
    for format in (["--format", "csv"], ["--format", "markdown"], ["--format", "latex"], []):
        _, out, err = cli("compare", tmp_path, *metrics, *format)
        assert "killed: stopped early, at step 1 of 3" in out + err


def test_groups_may_differ_in_length_unless_most_runs_end_together(tmp_path):
    for run, size, steps in [("a", 1, 8), ("b", 2, 4)]:
        write_run(tmp_path / run, {"loss": flat(range(steps))}, size=size)
    with notes() as said:
        tfwire.compare_runs(tmp_path, by="size", metrics="loss")
        write_run(tmp_path / "c", {"loss": flat(range(8))}, size=3)
        tfwire.compare_runs(tmp_path, by="size", metrics="loss")
    assert said == ["b: stopped early, at step 3 of 7; still counted in loss:last"]


def test_runs_that_log_at_uneven_steps_need_not_end_together(tmp_path):
    for seed, end in enumerate([1000, 980, 700]):
        write_run(tmp_path / f"seed{seed}", {"reward": flat([*range(0, end, 10), end - 3])})
    with notes() as said:
        tfwire.compare_runs(tmp_path, group=r"\d", metrics="reward")
    assert said == ["seed2: stopped early, at step 697 of 997; still counted in reward:last"]


def test_repeats_are_refused_until_chosen(cases):
    folder = cases / "logs/batches-at-one-step"
    (tag,) = set(tfwire.read_scalars(folder)["tag"].to_pylist())
    with pytest.raises(tfwire.TfwireError, match="each batch"):
        tfwire.compare_runs(folder, metrics=tag)
    assert tfwire.compare_runs(folder, metrics=tag, repeats="mean")["mean"].to_pylist() == [6]


@pytest.fixture
def hostile(tmp_path):
    for number, name in enumerate(["=1+1", "[a_b] & 5% | <i>$x$\\\x1b[2J\n^^M"]):
        for seed in (0, 1):
            write_run(tmp_path / f"logs/{number}{seed}", {"#acc_1": [number + seed / 8]}, model=name, seed=seed)
    return tmp_path / "logs", "--metric", "#acc_1"


def test_latex(cli, hostile, tmp_path):
    assert cli("compare", *hostile, "-o", tmp_path / "t.tex", "--label", "model=Model").status == 0
    assert (tmp_path / "t.tex").read_text("utf-8").splitlines()[2:] == [
        r"\begin{tabular}{lcc}",
        r"\toprule",
        r"Model & n & \#acc\_1:last $\uparrow$ \\",
        r"\midrule",
        r"=1+1 & 2 & $0.062$\,$\pm$\,$0.088$ \\",
        r"{[}a\_b{]} \& 5\% \textbar{} \textless{}i\textgreater{}\$x\$\textbackslash{}\textbackslash{}x1b{[}2J"
        r"\textbackslash{}n\textasciicircum{}\textasciicircum{}M & 2 & {\boldmath $1.062$\,$\pm$\,$0.088$} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_markdown_csv_and_the_terminal(cli, hostile):
    lines = cli("compare", *hostile, "--format", "markdown", "--spread", "interval", "--decimals", "1").out.split("\n")
    assert lines[3] == r"| \[a_b\] \& 5% \| \<i\>\$x\$\\\\x1b\[2J\\n^^M | 2 | **1.1 ± 0.8** |"
    rows = list(csv.DictReader(io.StringIO(cli("compare", *hostile, "--format", "csv").out)))
    assert [(row["model"][:5], row["best"]) for row in rows] == [("'=1+1", "false"), ("[a_b]", "true")]
    out = cli("compare", *hostile, "--lowest", "#*").out
    assert "\x1b" not in out and "(lower is better)" in out and out.split("\n")[2].endswith("2  best")


def test_the_output_never_replaces_an_input_or_a_file_unasked(cli, tmp_path):
    write_run(tmp_path, {"loss": [1]})
    for name in ("params.json", "mine.json"):
        (tmp_path / name).write_text("{}")
    assert cli("compare", tmp_path, "-o", tmp_path / "params.json", "--force").status == 2
    assert cli("compare", tmp_path, "-o", tmp_path / "mine.json").status == 1
    assert (tmp_path / "params.json").read_text() == (tmp_path / "mine.json").read_text() == "{}"
    assert ".tex, .md, .csv or .json" in cli("compare", tmp_path, "-o", tmp_path / "t.txt").err
