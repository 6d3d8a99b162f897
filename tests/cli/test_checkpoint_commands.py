import json

import numpy as np
import pytest

from tfwire import open_checkpoint, save_checkpoint


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint("a", {"w": np.float32([1, 2]), "w/Adam": np.float32([0, np.nan]), "global_step": 1})
    save_checkpoint("b", {"w": np.float32([3, 2]), "w/Adam": np.float32([0, 1]), "global_step": 2})
    save_checkpoint("c", {"w": np.float32([1, 2]), "\x1b[2J": "text"}, version=1)


def rows(text):
    return [line.split() for line in text.splitlines() if line]


def test_show(cli):
    assert rows(cli("show", "a", "--stats").out)[3:] == [
        ["w", "float32", "[2]", "8", "B", "model", "1", "2", "1.5", "0", "0"],
        ["w/Adam", "float32", "[2]", "8", "B", "optimizer", "0", "0", "0", "1", "0"],
        ["role", "tensors", "elements", "size"],
        ["model", "1", "2", "8", "B"],
        ["optimizer", "1", "2", "8", "B"],
        ["bookkeeping", "1", "1", "8", "B"],
        ["all", "3", "5", "24", "B"],
    ]
    assert json.loads(cli("show", "a.index", "--json").out)["totals"]["optimizer"]["nbytes"] == 8


def test_convert(cli, tmp_path):
    arguments = ["convert", "a", "out.safetensors", "--drop-optimizer", "--drop", "global*", "--rename", "w=weight"]
    planned = cli(*arguments, "--cast", "float16", "--dry-run")
    assert ["w", "weight", "float16", "[2]"] in rows(planned.out)
    assert not (tmp_path / "out.safetensors").exists()
    assert rows(cli(*arguments).out)[1:3] == [["global_step", "matches", "--drop"], ["w/Adam", "optimizer", "state"]]
    assert list(open_checkpoint("out.safetensors")) == ["weight"]
    again = cli(*arguments)
    assert (again.status, "--force" in again.err) == (1, True)
    report = json.loads(cli(*arguments, "--force", "--json").out)
    assert report["tensors"] == [{"name": "weight", "source": "w", "shape": [2], "dtype": "float32", "nbytes": 8}]


def test_convert_to_v1_and_to_shards(cli, tmp_path):
    assert cli("convert", "a", "one", "--v1").status == cli("convert", "one", "two", "--shards", 2).status == 0
    assert (open_checkpoint("one").format, len(list(tmp_path.glob("two.data-*")))) == ("V1", 2)
    assert cli("convert", "a", "x.npz", "--v1").status == cli("convert", "a", "x", "--cast", "int8").status == 2


def test_diff(cli):
    assert cli("diff", "a", "a") == (0, "", "")
    changed = cli("diff", "a", "b", "--atol", 1)
    assert changed.status == 1
    assert rows(changed.out)[1:3] == [
        ["changed", "w", "float32[2]", "1", "2", "0.66667"],
        ["changed", "w/Adam", "float32[2]", "1", "inf", "inf"],
    ]
    assert json.loads(cli("diff", "a", "b", "--json").out)["differences"][2]["max_absolute"] == "Infinity"
    assert cli("diff", "a", "c").out.endswith("1 added, 2 removed, 0 changed\n")
    assert cli("diff", "a", "absent").status == cli("diff", "a", "b", "--rtol", -1).status == 2


def test_average(cli):
    assert cli("average", "a", "b", "-o", "mean.npz", "--drop-optimizer").status == 0
    assert {name: array.tolist() for name, array in np.load("mean.npz").items()} == {"global_step": 2, "w": [2, 2]}
    assert cli("average", "a", "-o", "x").status == cli("average", "a", "b", "-o", "b", "--force").status == 2


@pytest.mark.parametrize("command", ["show c", "diff a c", "convert c x --dry-run", "convert c x.safetensors"])
def test_names_cannot_drive_the_terminal(cli, command):
    _, out, err = cli(*command.split())
    assert "\x1b" not in out + err
    assert r"\x1b[2J" in out + err
