"""Replacing a checkpoint, and being stopped while writing one."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from tests.checkpoints.support import listing
from tfwire import open_checkpoint, save_checkpoint, verify_checkpoint

LAYOUTS = {
    "v1": ({"version": 1}, ["m"]),
    "v2": ({}, ["m.data-00000-of-00001", "m.index"]),
    "v2 shards": ({"shards": 2}, ["m.data-00000-of-00002", "m.data-00001-of-00002", "m.index"]),
}


def save(path, value, **options):
    save_checkpoint(path, {"a": np.full(50_000, value), "b": np.full(50_000, value)}, **options)


def value_of(path):
    (value,) = np.unique(list(open_checkpoint(path).load(["a", "b"]).values()))
    return value


def save_layout(folder, layout):
    if layout in LAYOUTS:
        return save(folder / "m", 1.0, **LAYOUTS[layout][0])
    for shard, name in enumerate("ab"):
        save_checkpoint(folder / "part", {name: np.ones(5)}, version=1)
        (folder / "part").rename(folder / f"m-0000{shard}-of-00002")


@pytest.mark.parametrize(("old", "new"), list(product([*LAYOUTS, "v1 shards"], LAYOUTS)))
def test_the_prefix_is_old_or_new_after_every_step(tmp_path, monkeypatch, old, new):
    folder, (options, files), states = tmp_path / "run", LAYOUTS[new], []
    save_layout(folder, old)

    def watched(function):
        def step(*arguments):
            function(*arguments)
            states.append(shutil.copytree(folder, tmp_path / str(len(states))))

        return step

    with monkeypatch.context() as patch:
        for name in ("replace", "remove", "link"):
            patch.setattr(os, name, watched(getattr(os, name)))
        save(folder / "m", 2.0, overwrite=True, **options)
    values = [value_of(state / "m") for state in states]
    assert values == sorted(values)
    assert (values[-1], listing(folder)) == (2, files)
    for state in states:
        save(state / "m", 3.0, overwrite=True, **options)
        assert (value_of(state), [name for name in listing(state) if name[0] != "."]) == (3, files)


@pytest.mark.parametrize(("step", "after"), list(product(range(4), [False, True])))
def test_ctrl_c_between_renames(tmp_path, monkeypatch, step, after):
    save(tmp_path / "m", 1.0, shards=2)
    replace, steps = os.replace, iter(range(9))

    def interrupted(*arguments):
        now = next(steps) == step
        if after or not now:
            replace(*arguments)
        if now:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "m", 2.0, shards=2, overwrite=True)
    assert value_of(tmp_path) == (2 if step or after else 1)
    assert not list(tmp_path.glob(".*"))


def test_replacing_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    for value in (1.0, 2.0):
        save(tmp_path / "m", value, overwrite=True)
    assert (value_of(tmp_path), listing(tmp_path)) == (2, LAYOUTS["v2"][1])


@pytest.mark.parametrize(("old", "new"), list(product([*LAYOUTS, "v1 shards"], LAYOUTS)))
def test_nothing_is_replaced_unasked(tmp_path, old, new):
    save_layout(tmp_path, old)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(tmp_path / "m", 2.0, **LAYOUTS[new][0])
    assert value_of(tmp_path) == 1


def test_replacing_spares_other_files(tmp_path):
    others = ["m", "m-00000-of-00001", "m.meta", "m2.index", "m2.data-00000-of-00001"]
    for name in others:
        (tmp_path / name).write_bytes(b"something else")
    for value in (1.0, 2.0):
        save(tmp_path / "m", value, overwrite=True)
    assert listing(tmp_path) == sorted(others + LAYOUTS["v2"][1])


# Each fault strikes when the output has reached 100 kB: the kernel refuses the write, or sends a signal first.
STRUCK = """
import os, resource, signal, sys
import numpy as np
import tfwire
from tfwire.cli.main import main

fault, *arguments = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
if fault != "full":
    signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), getattr(signal, fault)))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
if arguments[0] == "save":
    tfwire.save_checkpoint("out/m", {"a": np.zeros(50_000)}, version=1, overwrite=True)
sys.exit(main([*arguments, "--force"]))
"""


@pytest.mark.posix
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT", "full"])
@pytest.mark.parametrize(
    "command", ["convert in out/m", "convert in out/m.npz", "average in in -o out/m.safetensors", "save"]
)
def test_faults_while_writing(tmp_path, fault, command):
    target = tmp_path / (command.split()[-1] if command != "save" else "out/m")
    save(tmp_path / "in", 2.0)
    save(target, 1.0)
    before = listing(target.parent)
    arguments = [sys.executable, "-c", STRUCK, fault, *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    statuses = {"SIGKILL": -signal.SIGKILL, "SIGINT": -signal.SIGINT if command == "save" else 130, "full": 1}
    assert done.returncode == statuses[fault], done.stderr
    assert command == "save" or "Traceback" not in done.stderr
    assert fault != "full" or f"{target.relative_to(tmp_path)}: File too large" in done.stderr
    assert (value_of(target.parent), value_of(tmp_path / "in"), verify_checkpoint(tmp_path / "in")) == (1, 2, [])
    assert [name for name in listing(target.parent) if fault != "SIGKILL" or name[0] != "."] == before
