import math

import pytest

import tfwire
from tests.events.analysis.sweeps import write_run


@pytest.fixture
def pair(tmp_path):
    common = {"lr": [1, math.nan, math.inf]}
    write_run(tmp_path / "a", {**common, "loss": [4, 3, 2], "acc": [1, 2, 3], "old": [1]}, lr=0.1, size=8, seed=1)
    write_run(tmp_path / "b", {**common, "loss": [4, 3.25, 1], "acc": [1, 2]}, lr=0.2, seed=1)
    return tmp_path / "a", tmp_path / "b"


def test_hyperparameters_last_values_and_where_curves_part(pair):
    found = tfwire.diff_logs(*pair)
    assert [own[1:] for own in found.hparams] == [("lr", 0.1, 0.2), ("size", 8, None)]
    assert [own[1:] for own in found.tags] == [
        ("acc", 3, 2, 2, 1, 2, None, False),
        ("loss", 2, 2, 1, 2, 3, 1, False),
        ("lr", math.inf, 2, math.inf, 2, 3, None, True),
        ("old", 1, 0, None, None, 0, None, False),
    ]
    assert [tfwire.diff_logs(*pair, tags="loss", **own).tags[0].parts_at for own in ({"atol": 0.3}, {"rtol": 0.5})] == [
        2,
        None,
    ]


def test_the_command(cli, pair):
    assert cli("diff", pair[0], pair[0])[:2] == (0, "")
    status, out, _ = cli("diff", *pair)
    assert status == 1 and out.split("\n") == [
        "hyperparameter  A    B",
        "lr              0.1  0.2",
        "size            8    -",
        "",
        "tag   last in A  step  last in B  step  curves",
        "acc           3     2          2     1  same where both logged",
        "loss          2     2          1     2  part at step 1",
        "old           1     0          -        only in A",
        "",
        "same in both: lr",
        "",
    ]


def test_folders_of_runs_are_compared_by_name(tmp_path):
    for run, value in {"a/x": 1, "a/y": 1, "b/x": 2, "b/z": 1}.items():
        write_run(tmp_path / run, {"loss": [value]})
    found = tfwire.diff_logs(tmp_path / "a", tmp_path / "b")
    assert ([own.run for own in found.tags], found.only_in_first, found.only_in_second) == (["x"], ["y"], ["z"])
