import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tfwire


@pytest.fixture
def writer(tmp_path):
    with tfwire.SummaryWriter(tmp_path) as writer:
        yield writer


@pytest.fixture
def logged(tmp_path):
    """The summary values so far. Any damage fails the test."""
    return lambda: [value for event in tfwire.read_events(tmp_path, strict=True) for value in event.summary.value]


@pytest.fixture
def steps():
    """The steps of a tag, in reading order. Any damage fails the test."""

    def read(path, tag="loss"):
        table = tfwire.read_scalars(path, strict=True).to_pydict()
        return [step for name, step in zip(table["tag"], table["step"], strict=True) if name == tag]

    return read


@pytest.fixture
def program(tmp_path_factory, tmp_path):
    """Starts a script in a process of its own, with the test's folder as LOGS."""
    started = []

    def start(source):
        script = tmp_path_factory.mktemp("program") / "program.py"
        imports = f"import os, signal, sys, time\nsys.path.append({str(Path(__file__).parents[3])!r})\n"
        script.write_text(
            f"{imports}from tfwire import SummaryWriter\nLOGS = sys.argv[1]\n{textwrap.dedent(source)}", "utf-8"
        )
        command = [sys.executable, "-W", "default::ResourceWarning", script, tmp_path]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def finish(program):
    """Runs a script to its end, and returns what it printed."""

    def run(source, status=0):
        process = program(source)
        out, err = process.communicate(timeout=60)
        assert process.returncode == status, err
        assert status or not err
        return out

    return run
