from collections import Counter

import pyarrow as pa
import pytest

import tfwire
from tests import logs
from tests.logs import points


def test_every_set_with_the_union_of_columns_and_sensible_types(tmp_path):
    logs.write(tmp_path / "a", [logs.hparams(lr=0.1, size=8, on=True, act="relu", mixed=1), logs.hparams(lr=1, run=2)])
    logs.write(tmp_path / "b", [logs.hparams(mixed="auto")])
    table = tfwire.read_hparams(tmp_path)
    assert table.to_pydict() == {
        "run": ["a", "a", "b"],
        "act": ["relu", None, None],
        "lr": [0.1, 1.0, None],
        "mixed": ["1", None, "auto"],
        "on": [True, None, None],
        "hparams/run": [None, 2, None],
        "size": [8, None, None],
    }
    assert table.schema.types[2::2] == [pa.float64(), pa.bool_(), pa.int64()]


@pytest.mark.filterwarnings("ignore::tfwire.DamageWarning")
def test_the_samples_give_a_row_for_each_session_start(samples):
    expected = Counter()
    for run, files in tfwire.list_runs(samples / "events").items():
        values = [value for event in tfwire.read_events(files) for value in event.summary.value]
        expected[run] = sum(value.tag == "_hparams_/session_start_info" for value in values)
    assert Counter(tfwire.read_hparams(samples / "events")["run"].to_pylist()) == +expected


def test_each_run_finds_its_set(tmp_path):
    holders = {"own": 1, "torch/1700000000.25": 2, "keras": 3, "split/train": 4}
    for run, number in holders.items():
        logs.write(tmp_path / run, [logs.hparams(step=number, name="n")] * 2, logs.NAME + ".hparams")
    expected = {"keras/train": 3, "none": None, "own": 1, "split/validation": 4, "torch": 2, "torch/loss_val": 2}
    for run in expected:
        logs.write(tmp_path / run, [logs.scalar("x", 1)])
    for rows in (tfwire.read_scalars(tmp_path), tfwire.scan_scalars(tmp_path)):
        joined = pa.table(tfwire.join_hparams(rows, tfwire.read_hparams(tmp_path)))
        assert dict(points(joined, "run", "hparams/step")) == expected


def test_several_sets_are_not_guessed_between(tmp_path):
    logs.write(tmp_path, [logs.hparams(lr=1), logs.hparams(lr=2), logs.scalar("x", 1)])
    with pytest.warns(tfwire.TfwireWarning, match="several sets of hyperparameters fit '.'"):
        assert tfwire.join_hparams(tfwire.read_scalars(tmp_path), tfwire.read_hparams(tmp_path))["lr"].to_pylist() == [
            None
        ]
