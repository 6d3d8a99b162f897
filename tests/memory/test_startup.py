"""The start-up hook of `record`, with a stand-in for TensorFlow. The peer tests run it with the real one."""

import sys

import pytest

from tests.memory.simulated import Run
from tfwire import TfwireError, TfwireWarning, read_memory, record_memory
from tfwire.memory import recording

RUN = Run()
RUN.allocate(None, 1024)
TENSORFLOW = f"""
import os
callbacks = []

def ones():
    os.write(2, {RUN.text()!r})
    for callback in callbacks:
        callback("Fill", (), (), ())
"""
PROGRAM = """import sys, tensorflow as tf
def layer():
    tf.ones()
layer()
print(getattr(sys, "theirs", None), any("startup" in folder for folder in sys.path), file=open("seen", "w"))
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    (framework := packages / "tensorflow/python/framework").mkdir(parents=True)
    (packages / "tensorflow/__init__.py").write_text(TENSORFLOW)
    (framework / "op_callbacks.py").write_text("import tensorflow\nadd_op_callback = tensorflow.callbacks.append")
    (tmp_path / "train.py").write_text(PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    monkeypatch.chdir(tmp_path)
    return packages


def record(**options):
    """The notes, and the owner and line of the one buffer."""
    with pytest.warns(TfwireWarning) as notes:
        assert record_memory([sys.executable, "train.py"], "log", **options) == 0
    (row,) = read_memory("log").allocations.select(["owner", "line"]).to_pylist()
    return [str(note.message) for note in notes][1:], *row.values()


@pytest.mark.posix
@pytest.mark.parametrize("theirs", [None, 7])
def test_ops_get_their_lines_and_the_users_sitecustomize_runs(program, capfd, theirs):
    if theirs:
        (program / "sitecustomize.py").write_text(f"import sys; sys.theirs = {theirs}")
    assert record() == ([], "Fill", "train.py:3")
    assert (program.parent / "seen").read_text() == f"{theirs} False\n"
    assert capfd.readouterr().err == ""


@pytest.mark.posix
def test_without_op_callbacks_it_records_and_says_so(program):
    (program / "tensorflow/python/framework/op_callbacks.py").unlink()
    (note,), *buffer = record()
    assert buffer == ["(unknown)", None]
    assert "without lines of code" in note
    assert "op_callbacks" in note


@pytest.mark.posix
def test_lines_can_be_left_out(program):
    assert record(code_lines=False) == ([], "(unknown)", None)


def test_on_windows_record_says_that_it_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "WINDOWS", True)
    with pytest.raises(TfwireError, match=r"^record does not run on Windows[^\n]*$"):
        record_memory([sys.executable, "-c", ""], tmp_path / "log")
    assert not list(tmp_path.iterdir())
