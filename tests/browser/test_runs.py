"""Choosing and grouping runs, and their table, with values checked against `compare` and `export`."""

import json
import random
import re
import warnings

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.browser.viewer import numbers, rows_of
from tests.pages import EXAMPLES

ALL = [f"lr{rate}/seed{seed}" for rate in ("0.001", "0.003", "0.01") for seed in range(3)]


def compared(path, **options):
    with warnings.catch_warnings(action="ignore"):
        return tfwire.compare_runs(path, **options).to_pylist()


def listed(viewer):
    return viewer.texts("aside .name")


@pytest.mark.parametrize(
    ("query", "places"),
    [
        ("SEED1", [1, 4, 7]),
        ("lr0.00?/seed[01]", [0, 1, 3, 4]),
        ("(1|3)/seed2$", [2, 5, 8]),
        ("learning_rate=3e-3", [3, 4, 5]),
        ("learning_rate < 0.01 and not (seed0 or seed = 2)", [1, 4]),
        ("optimizer ~ ada seed != 0 lr0.01/", [7, 8]),
        ('"eval/loss":min < 0.03', [6]),
        ("nothing", []),
    ],
)
def test_the_filter_governs_the_list_the_charts_and_the_table(served, query, places):
    expected = [ALL[place] for place in places]
    served.type("Filter runs", query)
    assert listed(served) == expected and list(served.legend()) == [f"logs/{name}" for name in expected]
    assert [row[0] for row in served.show(tab="table", runs=query).rows()] == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [("rate < 1", "No hyperparameter or tag is named rate."), ("seed >", "not finished"), ("seed < x", "not a number")],
)
def test_a_wrong_filter_says_why(served, query, message):
    assert message in served.type("Filter runs", query).page.locator("aside [role=status]").inner_text()


def test_any_filter_gives_runs_or_one_of_our_messages(served):
    words = [*"()<>=~!\"'*?[]\\^$|:/, ", "!=", "and", "or", "not", "seed", "loss:min", "name", "0", "1e-3", "é"]
    rng = random.Random(0)
    queries = [rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 7))) for _ in range(300)]
    type_each = """(box, queries) => queries.map((query) => {
        box.value = query;
        box.dispatchEvent(new Event("input"));
        return document.querySelector("aside [role=status]").textContent;
    })"""
    messages = served.page.get_by_label("Filter runs").evaluate(type_each, queries)
    ours = r"|.* is not (finished|opened|closed|a number)\.|Expected a name .*|No hyperparameter or tag .*"
    assert [message for message in messages if not re.fullmatch(ours, message)] == []
    assert 50 < messages.count("") < 280
    served.type("Filter runs", "seed0").page.wait_for_url("**#runs=seed0")


def test_a_run_keeps_its_colour(served):
    colors = served.legend()
    served.page.get_by_role("checkbox", name=f"logs/{ALL[0]}").uncheck()
    assert served.settle().legend() == dict(list(colors.items())[1:]) and len(served.hover("loss")) == 8
    served.page.locator("aside .item").nth(4).hover()
    assert served.press(f"Only logs/{ALL[4]}").legend() == dict([list(colors.items())[4]])
    assert "No run is switched on" in served.press("None").page.inner_text("main")
    assert served.press("All").legend() == colors


def test_a_switch_keeps_the_keyboards_focus(served):
    served.page.get_by_role("checkbox").first.focus()
    for hidden in ({"hidden": f'["logs/{ALL[0]}"]'}, {}):
        served.page.keyboard.press("Space")
        assert served.view == hidden


def test_groups_are_of_the_chosen_runs_only(demo, cli):
    demo.show(hidden=["logs/lr0.01/seed1"], smooth=0).press("Groups").page.get_by_label("Average seeds").click()
    demo.page.keyboard.press("Escape")
    assert demo.settle().texts("aside .group > .soft") == ["n=3", "n=3", "n=2"]
    chosen = ("--run", "logs/lr0.01/seed[02]", "--tag", "eval/loss", "--by", "learning_rate")
    exported = rows_of(cli("export", EXAMPLES, *chosen).out)
    rows = [row for row in demo.csv("eval/loss") if row["group"] == "learning_rate=0.01"]
    for ours, theirs in {"step": "step", "mean": "mean", "low": "min", "high": "max", "count": "count"}.items():
        assert numbers(rows, ours) == pytest.approx(numbers(exported, theirs))
    rows = demo.show(group=["learning_rate"], runs="seed != 1 and lr0.01/", smooth=0, band="std").csv("eval/loss")
    assert np.subtract(numbers(rows, "high"), numbers(rows, "mean")) == pytest.approx(numbers(exported, "std"))


def test_groups_by_any_hyperparameter(served):
    served.press("Groups").page.get_by_role("checkbox", name="seed", exact=True).click()
    served.page.keyboard.press("Escape")
    assert list(served.settle().legend()) == ["seed=0", "seed=1", "seed=2"]
    assert {row["n"] for row in served.hover("loss")} == {"3"}


def test_the_table_has_last_and_best_values(demo):
    table = tfwire.read_scalars(EXAMPLES)
    for button, statistics in (("Last", ("last", "last")), ("Best", ("min", "max"))):
        rows = demo.show(tab="table").press(button).csv()
        for tag, statistic in zip(("eval/loss", "eval/accuracy"), statistics, strict=True):
            expected = dict(logs.points(tfwire.rank_runs(table, tag, by=statistic), "run", "value"))
            assert {row["run"]: float(row[f"{tag}:{statistic}"]) for row in rows} == expected
    assert "batch_size = 64" in demo.page.inner_text("main")


def test_the_pictures_of_a_sweep_name_choose_and_filter_runs(served):
    served.show(tab="table", target="tag:eval/loss").drag("Parallel coordinates", (0.1, 0.1), (0.1, 0.55))
    assert served.view["runs"] == "(learning_rate = 0.003 or learning_rate = 0.01)" and listed(served) == ALL[3:]
    scatter = served.page.get_by_label("Scatter plot")
    width = scatter.bounding_box()["width"]
    scatter.hover(position={"x": width * 0.76, "y": 32})
    assert served.page.inner_text("#tip th") == "logs/lr0.01/seed1"
    scatter.click(position={"x": width * 0.76, "y": 32})
    assert json.loads(served.view["only"]) == ["logs/lr0.01/seed1"]


@pytest.mark.parametrize(
    ("case", "metrics"),
    [
        ("lightning-sweep", ["val_loss:min", "val_acc:last"]),
        ("lightning-resumed", ["val_loss:min", "val_acc:last"]),
        ("transformers-sweep", ["eval/loss:last"]),
        ("keras", ["validation/epoch_loss:last"]),
    ],
)
def test_the_table_of_groups_is_that_of_compare(open_viewer, source, cases, case, metrics):
    path, statistics = cases / "frameworks" / case, dict(one.removeprefix("validation/").split(":") for one in metrics)
    view = {"tab": "table", "group": True, "columns": list(statistics), "statistics": statistics}
    with open_viewer(path, source, view) as viewer:
        rows = [row for row in viewer.csv() if not row["group"].endswith("train")]
    for metric, name in zip(metrics, map(":".join, statistics.items()), strict=True):
        for ours, theirs in zip(rows, compared(path, metrics=metric), strict=True):
            assert (int(ours["runs"]), int(ours[f"{name}/count"])) == (theirs["runs"], theirs["count"])
            assert ours[f"{name}/mean"] == "NaN" or float(ours[f"{name}/mean"]) == pytest.approx(theirs["mean"])
            assert float(ours[f"{name}/std"] or 0) == pytest.approx(theirs["std"] or 0)


def test_names_and_columns_follow_the_filter_in_a_mixed_folder(open_viewer, cases):
    with open_viewer(cases / "frameworks", view={"tab": "table", "runs": "lightning-sweep"}) as viewer:
        assert listed(viewer)[0].endswith("version_0") and all(viewer.rows()[0][1:4])
        assert [row[0].strip("…") for row in viewer.show(tab="table", runs="lightning-sweep", group=True).rows()] == [
            "lr=0.01",
            "lr=0.1",
            "lr=0.9",
        ]


def test_a_resumed_run_is_one_line(open_viewer, source, cases):
    with open_viewer(cases / "frameworks/lightning-resumed", source, {"group": True}) as viewer:
        rows = viewer.csv("val_loss")
    assert numbers(rows, "step") == list(range(19, 160, 20)) and set(numbers(rows, "count")) == {1}


def test_a_mean_shows_where_a_run_is_missing(open_viewer, source, tmp_path):
    logs.write(tmp_path / "seed0", [logs.scalar("loss", step, 4) for step in (0, 2, 4)])
    logs.write(tmp_path / "seed1", [logs.scalar("loss", step) for step in (0, 1, 1, 3, 8)])
    with open_viewer(tmp_path, source, {"group": True, "smooth": 0}) as viewer:
        assert numbers(viewer.csv("loss"), "mean") == [2, 2.5, 3, 3.5, 4, 8]
        assert "runs missing" in viewer.card("loss").inner_text() and viewer.hover("loss", 0.97)[0]["n"] == "1 of 2"


RUNS, WINNER = 2000, 1777


def name_of(number):
    return f"2027-01-02_resnet50_imagenet_baseline_trial_{number}_final"


@pytest.fixture(scope="module")
def sweep_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for number in range(RUNS):
        events = [logs.scalar("val_loss", step, 1 + abs(number - WINNER - 0.25) - step / 2) for step in range(2)]
        hparams = logs.hparams(lr=number + 1, parity=number % 2)
        logs.write(folder / name_of(number), [hparams, *events, logs.scalar("lr", 0, -number)])
    return folder


@pytest.fixture(scope="module")
def sweep(open_viewer, sweep_logs, source):
    with open_viewer(sweep_logs, source) as viewer:
        yield viewer


def test_all_of_two_thousand_runs_are_drawn_in_natural_order_under_short_names(sweep):
    assert sweep.show().card("val_loss").get_attribute("data-points") == str(2 * RUNS)
    assert listed(sweep)[:12] == [f"…trial_{number}…" for number in range(12)]


def test_a_large_group_leaves_room_for_the_others(sweep):
    assert sweep.show(group=["parity"]).texts("aside .group > .soft") == ["n=1000", "n=1000"]


def test_the_table_sorts_all_runs(sweep):
    assert sweep.show(tab="table").press("val_loss").rows()[0][0] == f"…trial_{WINNER}…"
    sweep.press("Choose top 5")
    assert json.loads(sweep.view["only"]) == [name_of(WINNER + offset) for offset in (0, 1, -1, 2, -2)]


def test_a_tag_and_a_hyperparameter_of_one_name_are_two_columns(sweep):
    sweep.show(tab="table")
    for column, first in (("hparam:lr", 0), ("tag:lr", RUNS - 1)):
        sweep.page.locator(f"th[data-column='{column}'] button").click()
        assert sweep.rows()[0][0] == f"…trial_{first}…"
    assert len(listed(sweep.show(runs="lr <= 3"))) == 3 and len(listed(sweep.show(runs="lr:last > -2"))) == 2


def test_the_colours_of_a_few_runs_differ(sweep):
    # The hues of runs 34 or 55 apart are nearly the same.
    colors = sweep.show(only=[name_of(number) for number in (3, 20, 54, 75, 109, 164)]).legend().values()
    channels = np.array([list(bytes.fromhex(color[1:])) for color in colors])
    distances = np.linalg.norm(channels[:, None] - channels, axis=2)[np.triu_indices(6, 1)]
    assert distances.min() > 45
