import json
import math

import pytest

from tests.events.analysis.sweeps import write_run


@pytest.fixture
def sweep(tmp_path):
    for run, value in {"good": 0.75, "poor": 0.25}.items():
        write_run(tmp_path / run, {"val_acc": [value], "score": [value], "loss": [1, math.inf, math.nan]})
    return tmp_path


@pytest.mark.parametrize(
    ("options", "first", "order"),
    [
        (["val_acc"], "good", "highest"),
        (["val_acc", "--lowest"], "poor", "lowest"),
        (["val_acc", "--by", "min"], "poor", "lowest"),
        (["score", "--highest"], "good", "highest"),
        (["score", "--by", "max"], "good", "highest"),
        (["score", "--by", "last"], "poor", "lowest"),
    ],
)
def test_the_best_run_comes_first_and_the_direction_is_printed(cli, sweep, options, first, order):
    header, row, *_ = cli("show", sweep, "--best", *options).out.split("\n")
    assert f"{order} first" in header and row.split()[1] == first


def test_an_unknown_direction_is_asked_for(cli, sweep):
    status, out, err = cli("show", sweep, "--best", "score")
    assert (status, out) == (2, "") and "--highest or --lowest" in err


def test_keras_runs_are_ranked_by_their_held_out_part(cli, cases):
    arguments = "show", cases / "frameworks/keras", "--best", "epoch_loss"
    assert "last validation/epoch_loss, lowest first" in cli(*arguments).out
    assert [len(json.loads(cli(*arguments, "--json", *more).out)) for more in ([], ["--apart"])] == [4, 8]


def test_show_names_each_series_first_nan_or_infinity(cli, sweep, cases):
    assert ["good", "loss", "1", "Infinity"] in [line.split() for line in cli("show", sweep).out.split("\n")]
    lines = [line.split() for line in cli("show", cases / "frameworks/lightning-sweep").out.split("\n")]
    assert ["version_6", "train_loss", "9", "NaN"] in lines
