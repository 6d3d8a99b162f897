"""A command's work and its exit status do not depend on who is listening."""

import os
import subprocess
import sys

import pytest

import tfwire
from tests import logs


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Unbuffered, a failure would show at once instead of at exit.
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    logs.write(tmp_path / "good", logs.curve("损失", [1, 2]))
    with logs.write(tmp_path / "bad", logs.curve("x", [1, 2])).open("ab") as file:
        file.write(b"x" * 40)
    for name, value in (("a", 1.0), ("b", 2.0)):
        tfwire.save_checkpoint(name, {"w": [value]})
    return tmp_path


def run(line, **options):
    return subprocess.run([sys.executable, "-m", "tfwire", *line.split()], **options)


@pytest.fixture
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    ("line", "status"),
    [("verify bad", 1), ("verify bad --json", 1), ("diff a b", 1), ("verify good", 0), ("show good", 0), ("show x", 1)],
)
def test_a_verdict_outlives_its_reader(job, unread_pipe, line, status):
    assert run(line, stdout=unread_pipe, stderr=unread_pipe).returncode == status


def test_the_work_goes_on_when_nobody_reads_the_notes(job, unread_pipe):
    assert run("export bad -o x.csv", stdout=unread_pipe, stderr=unread_pipe).returncode == 0
    assert len((job / "x.csv").read_text().splitlines()) == 3


def test_what_latin_1_lacks_is_spelled_out(job):
    done = run("show good", capture_output=True, env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert done.returncode == 0 and rb"\u635f\u5931" in done.stdout and b"_#" in done.stdout


@pytest.mark.posix
@pytest.mark.parametrize(
    ("line", "status"), [("show good", 1), ("export good", 1), ("diff a b", 2), ("export good -o x.csv", 0)]
)
@pytest.mark.parametrize("redirect", [">&-", ">/dev/full"])
def test_stdout_that_takes_nothing_fails_only_a_command_that_prints(job, line, status, redirect):
    done = subprocess.run(f"{sys.executable} -m tfwire {line} {redirect}", shell=True, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, bool(status))
    assert done.stderr.startswith("tfwire: cannot write to stdout: " * bool(status))
