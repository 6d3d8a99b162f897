"""Programs recorded with TensorFlow itself, against its allocator's own peak."""

import subprocess
import sys
from pathlib import Path

import pytest

from tfwire import read_memory

PROGRAMS = Path(__file__).with_name("memory_programs.py")
ALLOCATOR = "bfc_cpu_allocator_for_gpu"
FEATURE_BYTES = 64 * 14 * 14 * 32 * 4


def record(folder, *arguments):
    command = [sys.executable, "-m", "tfwire", "record", "-o", folder / "log", "--", sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "__LOG_MEMORY__" not in done.stderr
    assert "AllocateRaw" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("program", "steps", "leaks"),
    [
        ("eager", 8, []),
        ("function", 8, []),
        ("keras", 12, []),
        ("xla", 8, []),
        ("leak", 8, ["encoder/conv2"]),
        ("xla-leak", 8, ["(unknown)"]),
    ],
)
def test_the_peak_is_tensorflows_to_the_byte(tmp_path, program, steps, leaks):
    done = record(tmp_path, PROGRAMS, program)
    assert done.returncode == 0, done.stderr
    allocator = read_memory(tmp_path / "log").allocators[ALLOCATOR]
    assert (allocator.peak_bytes, allocator.exact, allocator.like_steps) == (int(done.stdout), True, steps)
    assert sum(holder.bytes for holder in allocator.holders) == allocator.peak_bytes
    assert [(one.owner, one.bytes_per_step) for one in allocator.growth] == [(op, FEATURE_BYTES) for op in leaks]


def test_a_profile_names_the_eager_op_that_a_log_cannot(tmp_path):
    done = record(tmp_path, PROGRAMS, "profile", tmp_path / "profile")
    for source, owner in (("log", "(unknown)"), ("profile", "Relu")):
        allocator = read_memory(tmp_path / source).allocators[ALLOCATOR]
        assert (allocator.peak_bytes, allocator.exact) == (int(done.stdout), True)
        assert [(one.owner, one.bytes_per_step) for one in allocator.growth] == [(owner, FEATURE_BYTES)]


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


def test_a_script_that_silences_tensorflow(tmp_path):
    script = "import os; os.environ['TF_CPP_MIN_LOG_LEVEL'] = '2'; import tensorflow as tf; tf.ones(9)"
    assert "sets TF_CPP_MIN_LOG_LEVEL" in record(tmp_path, "-c", script).stderr
