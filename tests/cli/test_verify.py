import errno
import json
import os
from pathlib import Path

import pytest

import tfwire
from tests import logs

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_logs_and_checkpoint_of_one_folder(cli, tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1, 2]))
    tfwire.save_checkpoint(tmp_path / "ckpt", {"weights": [1.0]})
    assert cli("verify", tmp_path) == (0, f"{tmp_path}: checked 1 event file and 1 checkpoint; no damage\n", "")

    file.write_bytes(file.read_bytes().replace(b"x", b"y", 1))
    (tmp_path / "ckpt.data-00000-of-00001").write_bytes(bytes(8))
    status, out, _ = cli("verify", tmp_path, "--json")
    record, tensor = json.loads(out)["damage"]
    assert (status, record["file"], record["start"], record["stop"]) == (1, str(file), 40, 79)
    assert "weights" in tensor["message"]


def test_a_cut_shard_below_the_logs(cli, cases):
    status, out, _ = cli("verify", cases / "checkpoints" / "damaged-below-logs")
    assert status == 1 and "ckpt-1.data-00000-of-00001" in out and "cut short" in out


@pytest.mark.parametrize("prefix", ["checkpoints/ckpt-1", "checkpoints/ckpt-2", "export/1/variables/variables"])
def test_every_checkpoint_below_the_path_is_checked(cli, tmp_path, prefix):
    logs.write(tmp_path / "logs", logs.curve("x", [1]))
    for name in ("checkpoints/ckpt-1", "checkpoints/ckpt-2", "export/1/variables/variables"):
        tfwire.save_checkpoint(tmp_path / name, {"weights": [1.0]})
    assert cli("verify", tmp_path).out.endswith("checked 1 event file and 3 checkpoints; no damage\n")
    (shard := tmp_path / f"{prefix}.data-00000-of-00001").write_bytes(bytes(8))
    status, out, _ = cli("verify", tmp_path)
    assert status == 1 and out.startswith(f"{shard}: ") and out.endswith("1 fault\n")


def test_a_damaged_memory_log(cli, tmp_path):
    data = bytearray((EXAMPLES / "memory.log.gz").read_bytes())
    data[-6] ^= 1
    (tmp_path / "memory.log.gz").write_bytes(data)
    status, out, _ = cli("verify", tmp_path)
    assert status == 1 and "the gzip data is damaged" in out


@pytest.mark.parametrize("with_logs", [True, False])
def test_a_folder_that_cannot_be_listed_is_named_and_fails_verify(cli, tmp_path, monkeypatch, with_logs):
    def refusing(path, scandir=os.scandir):
        if str(path).endswith("private"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    (tmp_path / "private").mkdir()
    tfwire.save_checkpoint(tmp_path / "ckpt", {"weights": [1.0]})
    if with_logs:
        logs.write(tmp_path / "run", logs.curve("loss", [1]))
    monkeypatch.setattr(os, "scandir", refusing)
    status, out, _ = cli("verify", tmp_path)
    assert (status, out.count("private"), out.count("Permission denied")) == (1, 1, 1)
    status, out, err = cli("show", tmp_path)
    assert status == 0 and ("loss" if with_logs else "weights") in out and "private" in err
    assert cli("show", tmp_path, "--strict").status == 1
