import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tfwire
from tests import logs


def test_runs_tags_and_space(cli, tmp_path):
    logs.write(tmp_path / "run", [*logs.curve("loss", [0, 7, 3]), logs.image("pic", 1, bytes(5000)), logs.hparams(a=1)])
    lines = [" ".join(line.split()) for line in cli("show", tmp_path).out.splitlines()]
    assert lines[:2] == [f"{tmp_path}: TensorBoard logs, 1 run, 1 file, 5.2 KiB", "scalars 3, hparams 1, images 1"]
    assert "loss 3 0..7 3 0 7 ▁█▄" in lines
    assert "pic images 4.9 KiB 95%" in lines


def test_many_runs_are_folded_by_tag(cli, tmp_path):
    for run in range(200):
        logs.write(tmp_path / f"run{run:03}", [logs.scalar("loss", 1, run)])
    lines = [" ".join(line.split()) for line in cli("show", tmp_path).out.splitlines()]
    assert len(lines) < 20 and "loss 200 200 1 0 .. 199 0 199 ▄" in lines
    assert cli("show", tmp_path, "--all").out.count("  loss") == 200


def test_json_is_strict(cli, tmp_path):
    logs.write(tmp_path, [logs.scalar("x", 1, -math.inf), logs.scalar("x", 2, math.nan)])
    (series,) = json.loads(cli("show", tmp_path, "--json").out)["series"]
    assert (series["last"], series["min"], series["count"]) == ("NaN", "-Infinity", 2)


def test_logs_without_summaries(cli, tmp_path):
    logs.write(tmp_path, [])
    assert "no summaries" in cli("show", tmp_path).out


def test_best(cli, tmp_path):
    for lr, values in {1: [3, 2], 2: [0, 5]}.items():
        curve = [logs.scalar("loss", step, value) for step, value in enumerate(values)]
        logs.write(tmp_path / f"lr{lr}", [logs.hparams(lr=lr, same=1), *curve])
    assert json.loads(cli("show", tmp_path, "--best", "loss", "--by", "min", "--json").out) == [
        {"run": "lr2", "step": 0, "value": 0, "lr": 2},
        {"run": "lr1", "step": 1, "value": 2, "lr": 1},
    ]
    assert cli("show", tmp_path, "--best", "loss").out.splitlines()[1].split() == ["1", "lr1", "1", "2", "1"]


def test_a_training_folder_holds_several_kinds(cli, tmp_path):
    logs.write(tmp_path, logs.curve("loss", [1]))
    tfwire.save_checkpoint(tmp_path / "ckpt", {"weights": [1.0]})
    _, out, err = cli("show", tmp_path)
    assert "loss" in out and "also holds a checkpoint (ckpt); see --as checkpoint" in err
    assert "weights" in cli("show", tmp_path, "--as", "checkpoint").out
    assert "weights" in cli("show", tmp_path / "ckpt").out


def test_a_file_of_no_known_kind(cli, tmp_path):
    (tmp_path / "a.txt").write_text("some notes here")
    status, _, err = cli("show", tmp_path / "a.txt")
    assert status == 1 and "a.txt: not an event file; nor is it a checkpoint, a memory record or a data set" in err


@pytest.mark.posix
@pytest.mark.parametrize(
    "command", ["show", "export", "export --tag typo", "decode --type Event", "rewrite -o out --drop *"]
)
def test_control_characters_do_not_reach_a_terminal(command, tmp_path):
    hostile = "\x1b]0;title\x07\x9b\u202e"
    file = logs.write(tmp_path / "logs" / hostile, [logs.scalar(hostile, 1)])
    screen, terminal = os.openpty()
    arguments = [sys.executable, "-m", "tfwire", *command.split(), file if "decode" in command else "logs"]
    subprocess.run(arguments, stdout=terminal, stderr=terminal, cwd=tmp_path)
    shown = os.read(screen, 1 << 16).decode().replace("\r\x1b[K", "")
    os.close(screen), os.close(terminal)
    assert "title" in shown and not set(shown) & set("\x1b\x07\x9b\u202e")


def test_what_lies_deeper_is_mentioned_and_can_be_chosen(cli):
    examples = Path(__file__).parents[2] / "examples"
    notes = cli("show", examples).err
    assert "2 checkpoints (model.keras, checkpoint/ckpt-300)" in notes and "a memory record (memory.log.gz)" in notes
    assert str(examples / "model.keras") in cli("show", examples, "--as", "checkpoint").out
    assert cli("show", examples, "--as", "memory").out == cli("show", examples / "memory.log.gz").out


def test_the_only_checkpoint_below_is_shown(cli, tmp_path):
    logs.write(tmp_path / "logs", logs.curve("loss", [1]))
    tfwire.save_checkpoint(tmp_path / "deep" / "er" / "ckpt", {"weights": [1.0]})
    assert cli("show", tmp_path, "--as", "checkpoint").out == cli("show", tmp_path / "deep" / "er" / "ckpt").out


def test_several_checkpoints_are_listed_by_their_latest(cli, tmp_path):
    for name in ("a/ckpt-9", "a/ckpt-10", "b/model.safetensors", ".venv/test.safetensors"):
        tfwire.save_checkpoint(tmp_path / name, {"weights": [1.0]})
    paths = [str(tmp_path / "a" / "ckpt-10"), str(tmp_path / "b" / "model.safetensors")]
    assert [found["path"] for found in json.loads(cli("show", tmp_path, "--json").out)["holds"]] == paths
    assert cli("show", tmp_path).out.splitlines()[0] == f"{tmp_path}: 2 checkpoints; name one to see it"
