"""Programs recorded with TensorFlow itself, against its allocator's own peak."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers.memory_verdicts import HEALTHY, LEAKING
from tfwire import read_memory

PROGRAMS = Path(__file__).with_name("memory_programs.py")
VERDICTS = PROGRAMS.with_name("memory_verdicts.py")
ALLOCATOR = "bfc_cpu_allocator_for_gpu"
FEATURE_BYTES = 64 * 14 * 14 * 32 * 4


def record(folder, *arguments, flags=()):
    command = [sys.executable, "-m", "tfwire", "record", *flags, "-o", folder / "log", "--", sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "__LOG_MEMORY__" not in done.stderr
    assert "AllocateRaw" not in done.stderr
    assert "tfwire]" not in done.stderr
    return done


def recorded(folder, *arguments, flags=()):
    """The one allocator, whose peak must be the one that the program prints, if it does."""
    done = record(folder, *arguments, flags=flags)
    assert done.returncode == 0, done.stderr
    allocator = read_memory(folder / "log").allocators[ALLOCATOR]
    assert (allocator.peak_bytes, allocator.exact) == (int(done.stdout or allocator.peak_bytes), True)
    assert sum(holder.bytes for holder in allocator.holders) == allocator.peak_bytes
    return allocator


def bytes_per_period(allocator):
    return sum(one.bytes_per_step for one in allocator.growth) * allocator.growth[0].steps_per_period


@pytest.mark.parametrize(
    ("program", "owner"), [("eager-leak", "Relu"), ("leak", "encoder/conv2"), ("xla-leak", "step")]
)
def test_lines_name_the_ops_and_leave_the_peak_the_same_to_the_byte(tmp_path, program, owner):
    with_lines = recorded(tmp_path, PROGRAMS, program)
    without = recorded(tmp_path, PROGRAMS, program, flags=["--no-lines", "--force"])
    assert with_lines.peak_bytes == without.peak_bytes
    for allocator, name in ((with_lines, owner), (without, owner if program == "leak" else "(unknown)")):
        assert [one[:3] for one in allocator.growth] == [(name, FEATURE_BYTES, 8)]


@pytest.mark.parametrize("program", HEALTHY)
def test_no_healthy_program_is_accused(tmp_path, program):
    allocator = recorded(tmp_path, VERDICTS, program)
    assert (allocator.growth, allocator.like_steps > 0) == ([], True)


@pytest.mark.parametrize("program", LEAKING)
def test_each_leak_is_found_with_its_rate_and_line(tmp_path, program):
    allocator = recorded(tmp_path, VERDICTS, program)
    lines = VERDICTS.read_text("utf-8").splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if program in line.partition("  # ")[2].split())
    assert bytes_per_period(allocator) == pytest.approx(LEAKING[program].size, rel=0.2)
    assert allocator.growth[0].line.endswith(f"memory_verdicts.py:{number}")


@pytest.mark.parametrize(
    ("program", "size", "cause"),
    [
        ("healthy_cache", 0, None),
        ("healthy_losses", 0, None),
        ("leak_models", 3, "variables"),
        ("leak_retracing", 1, "retracing"),
    ],
)
def test_cases(tmp_path, cases, program, size, cause):
    allocator = recorded(tmp_path, cases / f"programs/{program}.py")
    assert {one.cause for one in allocator.growth} == ({cause} if size else set())
    assert not size or bytes_per_period(allocator) == pytest.approx(size << 20, rel=0.05)


def test_a_batch_that_is_too_large(tmp_path, cases, monkeypatch):
    monkeypatch.setenv("TF_CPU_BFC_MEM_LIMIT_IN_MB", "128")
    assert record(tmp_path, cases / "programs/too_large_a_batch.py").returncode == 1
    trace = read_memory(tmp_path / "log")
    assert not trace.allocators[ALLOCATOR].growth
    assert trace.oom[0].line.endswith("too_large_a_batch.py:10")
    assert "before a first step was done" in trace.oom[0].advice


def test_a_profile_names_eager_ops_too(tmp_path):
    done = record(tmp_path, PROGRAMS, "profile", tmp_path / "profile")
    allocator = read_memory(tmp_path / "profile").allocators[ALLOCATOR]
    assert (allocator.peak_bytes, allocator.exact) == (int(done.stdout), True)
    assert [(one.owner, one.bytes_per_step) for one in allocator.growth] == [("Relu", FEATURE_BYTES)]


def test_a_run_that_dies_of_a_leak(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CPU_BFC_MEM_LIMIT_IN_MB", "32")
    done = record(tmp_path, PROGRAMS, "out-of-memory")
    assert done.returncode == 1
    assert "ResourceExhaustedError" in done.stderr
    trace = read_memory(tmp_path / "log")
    (event,) = trace.oom
    assert (event.cause, event.requested_bytes, event.holders[0].owner) == ("full", 3 << 20, "features")
    assert trace.allocators[ALLOCATOR].exact
    assert [(one.owner, one.bytes_per_step) for one in trace.allocators[ALLOCATOR].growth] == [("features", 3 << 20)]
    assert "Stop the leak from" in event.advice


def test_a_script_that_silences_tensorflow(tmp_path):
    script = "import os; os.environ['TF_CPP_MIN_LOG_LEVEL'] = '2'; import tensorflow as tf; tf.ones(9)"
    assert "sets TF_CPP_MIN_LOG_LEVEL" in record(tmp_path, "-c", script).stderr
