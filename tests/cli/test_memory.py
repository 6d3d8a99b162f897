import csv
import json
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire.export import tables

TFWIRE = [sys.executable, "-m", "tfwire"]
RUN = train(Run(limit=2 << 20), keep=leak)
RUN.fail("conv", 3 << 20)


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "train.log").write_bytes(RUN.text())
    return path


@pytest.mark.parametrize("command", ["memory", "show"])
def test_the_answer_comes_first(cli, log, command):
    status, out, err = cli(command, log)
    assert (status, err) == (0, "")
    assert out.startswith(f"{ALLOCATOR} ran out of memory when conv asked for 3.0 MiB.")
    assert out.index("Leak:") < out.index("held at the peak by") < out.index("model/block_0/ ")


def test_json(cli, log):
    data = json.loads(cli("memory", log, "--json").out)
    allocator, (event,) = data["allocators"][ALLOCATOR], data["oom"]
    assert (allocator["peak_bytes"], allocator["exact"]) == (RUN.peak, True)
    assert {holder["owner"]: holder["bytes"] for holder in allocator["holders"]} == RUN.holders_at_peak()
    assert [(one["owner"], one["bytes_per_step"]) for one in allocator["growth"]] == [("model/block_0/conv", 40_000)]
    assert (event["allocator"], event["requested_bytes"], event["cause"]) == (ALLOCATOR, 3 << 20, "too_large")


def test_every_peak_that_is_not_exact_says_at_least(cli, tmp_path):
    (tmp_path / "log").write_bytes(train(Run(allocator_lines=False)).text())
    out = cli("memory", tmp_path / "log").out
    assert "was at least" in out
    assert "peak at least" in out
    assert "peak, at least" in out


@pytest.mark.parametrize("path", ["-", pytest.param("/dev/stdin", marks=pytest.mark.posix)])
@pytest.mark.parametrize("source", ["text", "profile"])
def test_stdin(path, source):
    done = subprocess.run([*TFWIRE, "memory", path, "--json"], input=getattr(RUN, source)(), capture_output=True)
    assert json.loads(done.stdout)["allocators"][ALLOCATOR]["peak_bytes"] == RUN.peak


def test_against(cli, log, tmp_path):
    (tmp_path / "before.log").write_bytes((before := train(Run(limit=2 << 20))).text())
    assert "New leak: model/block_0/conv" in " ".join(
        cli("memory", log, "--against", tmp_path / "before.log").out.split()
    )
    change = json.loads(cli("memory", log, "--against", tmp_path / "before.log", "--json").out)["allocators"][ALLOCATOR]
    assert sum(owner["change_bytes"] for owner in change["changes"]) == RUN.peak - before.peak


def test_names_stay_text(cli, tmp_path):
    run = Run()
    run.next_step()
    run.allocate(r"=cmd\033[2J/x", 4)
    (tmp_path / "log").write_bytes(run.text())
    out = cli("memory", tmp_path / "log", "-o", tmp_path / "out.csv").out
    assert "\x1b" not in out
    assert r"=cmd\x1b[2J/x" in out
    assert next(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))["owner"] == "'=cmd\x1b[2J/x"


def test_export(cli, log, tmp_path):
    for name in ("out.csv", "out.parquet"):
        assert cli("memory", log, "-o", tmp_path / name).status == 0
    table, rows = (
        pq.read_table(tmp_path / "out.parquet"),
        list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines())),
    )
    assert len(table) == len(rows) == RUN.count
    assert table["allocated_bytes"].to_pylist() == [int(row["allocated_bytes"]) for row in rows]
    assert (rows[3]["shape"], rows[3]["passed_to"]) == ("[1,10000]", '["model/block_0/relu"]')


def test_export_replaces_nothing_unasked(cli, log, tmp_path):
    (out := tmp_path / "out.csv").write_bytes(RUN.text())
    assert cli("memory", log, "-o", out).status == 1
    assert cli("memory", out, "-o", out, "--force").status == 2
    assert cli("memory", log, "-o", tmp_path / "out.txt").status == 2
    assert out.read_bytes() == RUN.text()
    assert cli("memory", log, "-o", out, "--force").status == 0


# The signal comes when part of the table is on disk.
DYING = """
import os, sys
from tfwire.cli.main import run
from tfwire.export import tables

write_rows, number = tables.write_rows, int(sys.argv.pop(1))

def dying(rows, file, format):
    write_rows(rows[:9], file, format)
    file.flush()
    os.kill(os.getpid(), number)

tables.write_rows = dying
run()
"""


@pytest.mark.posix
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130), ("SIGHUP", 129)])
def test_a_signal_during_export_leaves_the_earlier_output(log, tmp_path, name, status):
    number = signal.Signals[name]
    (out := tmp_path / "out.csv").write_text("earlier")
    arguments = [str(int(number)), "memory", log, "-o", out, "--force"]
    done = subprocess.run(
        [sys.executable, "-c", DYING, *arguments], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert (done.returncode, out.read_text(), log.read_bytes()) == (status, "earlier", RUN.text())
    assert len(list(tmp_path.glob("*.csv"))) == 1
    assert len(list(tmp_path.glob(".*.partial"))) == (number == signal.SIGKILL)


@pytest.mark.posix
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_during_export_leaves_the_earlier_output(log, tmp_path, name):
    import resource

    (out := tmp_path / name).write_text("earlier")
    done = subprocess.run(
        [*TFWIRE, "memory", log, "-o", out, "--force"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (done.returncode, done.stdout, out.read_text()) == (1, "", "earlier")
    assert done.stderr == f"tfwire: {out}: File too large\n"
    assert set(tmp_path.iterdir()) == {log, out}


def test_a_file_that_appears_during_the_analysis_is_kept(cli, log, tmp_path, monkeypatch):
    def write_rows(*arguments):
        out.write_text("theirs")
        real(*arguments)

    out, real = tmp_path / "out.csv", tables.write_rows
    monkeypatch.setattr(tables, "write_rows", write_rows)
    assert (cli("memory", log, "-o", out).status, out.read_text()) == (1, "theirs")


def test_lines_of_code_lead_and_a_row_adds_up(cli, tmp_path):
    run = Run()
    hole, _ = run.eager("Fill", 62 << 20, "train.py:5"), run.eager("Const", 256, "train.py:6")
    run.free(hole)
    run.eager("Relu", 32 << 20, "train.py:42")
    run.eager("Const", 1 << 20, "train.py:43")
    (tmp_path / "log").write_bytes(run.text())
    out = cli("memory", tmp_path / "log").out
    assert "train.py:42 (Relu) held 62.0 MiB, 30.0 MiB of it padding" in " ".join(out.split())
    header, first, *_ = out[out.index("held at the peak") :].splitlines()
    assert header.split()[4:9] == ["by", "line", "tensors", "padding", "total"]
    assert " ".join(first.split()).startswith("train.py:42 32.0 MiB 30.0 MiB 62.0 MiB")
