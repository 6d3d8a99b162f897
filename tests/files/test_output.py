"""What else is in the output's place, or comes there meanwhile, survives."""

import os
import subprocess
import sys
import threading

import pytest

import tfwire
from tfwire.files import growing_file, locate, output_file, output_folder, system


def fill(folder, *names):
    for name in names:
        (folder / name).parent.makedirs()
        (folder / name).write(memoryview(b"new"))


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_takes_the_name_meanwhile_stays(tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    with pytest.raises(FileExistsError, match="exists already"), output_file(locate(tmp_path / "x"), False) as file:
        file.write(b"new")
        (tmp_path / "x").write_bytes(b"theirs")
    with output_file(locate(tmp_path / "y"), False) as file:
        file.write(b"new")
    assert contents(tmp_path) == {"x": b"theirs", "y": b"new"}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("there_at_first", [False, True])
def test_files_that_come_into_the_folder_meanwhile_stay(tmp_path, overwrite, there_at_first):
    out = tmp_path / "out"
    if there_at_first:
        out.mkdir()
    with output_folder(locate(out), overwrite, bool) as partial:
        fill(partial, "a/new", "b/new")
        (out / "a").mkdir(parents=True)
        (out / "a" / "theirs").write_bytes(b"theirs")
    assert contents(tmp_path) == {"out/a/new": b"new", "out/a/theirs": b"theirs", "out/b/new": b"new"}


def test_a_clash_takes_back_all_new_files_and_restores_the_old(tmp_path):
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "deep" / "er" / "old").write_bytes(b"old")
    with pytest.raises(FileExistsError), output_folder(locate(tmp_path), True, bool) as partial:
        fill(partial, "a", "m", "z")
        (tmp_path / "m").write_bytes(b"theirs")
    assert contents(tmp_path) == {"deep/er/old": b"old", "m": b"theirs"}


@pytest.mark.posix
def test_a_folder_without_files_keeps_what_it_has(tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "lost+found" / "#12").write_bytes(b"rescued")
    (tmp_path / "dangling").symlink_to("unmounted")
    os.mkfifo(tmp_path / "pipe")
    with output_folder(locate(tmp_path), False, bool) as partial:
        fill(partial, "x")
    assert sorted(os.listdir(tmp_path)) == ["dangling", "lost+found", "pipe", "x"]
    assert contents(tmp_path) == {"lost+found/#12": b"rescued", "x": b"new"}


@pytest.mark.posix
def test_nothing_is_deleted_through_a_link(tmp_path):
    (tmp_path / "out").mkdir(), (tmp_path / "other").mkdir()
    (tmp_path / "other" / "x").touch()
    (tmp_path / "out" / "link").symlink_to("../other")
    with pytest.raises(FileExistsError, match="would delete"), output_folder(locate(tmp_path / "out"), True, bool):
        pass


def test_the_working_folder_stays_the_same_folder(tmp_path, monkeypatch):
    """So does a mount point, which cannot be renamed."""
    monkeypatch.chdir(tmp_path)
    for overwrite, name in ((False, "first"), (True, "second")):
        with output_folder(locate("."), overwrite, bool) as partial:
            assert partial.parent == locate(".")
            fill(partial, f"{name}/x")
        assert os.listdir(".") == [name]


def test_a_growing_file_is_readable_and_spares_hard_links(tmp_path):
    (tmp_path / "kept").write_bytes(b"old")
    os.link(tmp_path / "kept", tmp_path / "x")
    with growing_file(locate(tmp_path / "x"), True) as file:
        file.write(b"new"), file.flush()
        assert contents(tmp_path) == {"kept": b"old", "x": b"new"}


def test_a_lock_keeps_out_threads_and_processes_and_leaves_no_file(tmp_path):
    count = f"""
from pathlib import Path
from tfwire.files import locate
counter = Path({str(tmp_path / "counter")!r})
for _ in range(20):
    with locate(counter).lock():
        counter.write_text(str(int(counter.read_text()) + 1))
"""
    (tmp_path / "counter").write_text("0")
    processes = [subprocess.Popen([sys.executable, "-c", count]) for _ in range(2)]
    threads = [threading.Thread(target=exec, args=(count, {})) for _ in range(2)]
    for thread in threads:
        thread.start()
    assert [thread.join() for thread in threads] + [process.wait() for process in processes] == [None, None, 0, 0]
    assert contents(tmp_path) == {"counter": b"80"}


def test_threads_read_one_open_file_at_their_own_offsets(tmp_path):
    data, wrong = os.urandom(1 << 16) + b"\r\n\x1a", []
    (tmp_path / "x").write_bytes(data)

    def read(first):
        for offset in range(first, len(data) - 9, 37):
            reader.read_into(buffer := bytearray(9), offset)
            wrong.extend({bytes(buffer), reader.read(offset, 9)} - {data[offset : offset + 9]})

    with locate(tmp_path / "x").open() as reader:
        threads = [threading.Thread(target=read, args=(first,)) for first in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert (wrong, reader.read(0, len(data))) == ([], data)


@pytest.mark.skipif(not system.WINDOWS, reason="tests Windows paths")
@pytest.mark.parametrize(
    ("typed", "path", "name"),
    [
        ("C:\\", "C:/", ""),
        ("C:\\runs\\a\\", "C:/runs/a", "a"),
        ("C://runs", "C://runs", "runs"),
        ("file:///C:/runs", "C:/runs", "runs"),
        ("\\\\server\\share\\runs", "//server/share/runs", "runs"),
    ],
)
def test_windows_paths(typed, path, name):
    location = locate(typed)
    assert (location.is_local, location.path, location.name) == (True, path, name)


@pytest.mark.skipif(not system.WINDOWS, reason="only Windows refuses to replace an open file")
def test_an_output_that_another_program_holds_open(tmp_path):
    (tmp_path / "x").write_bytes(b"old")
    with (
        (tmp_path / "x").open("rb"),
        pytest.raises(tfwire.TfwireError, match="open in another program"),
        output_file(locate(tmp_path / "x"), True) as file,
    ):
        file.write(b"new")
    assert contents(tmp_path) == {"x": b"old"}
