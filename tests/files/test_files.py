import itertools
import os
import pickle
import threading
import uuid

import pytest

import tfwire
from tfwire.files import locate, output_file, output_folder, system
from tfwire.files.remote import redact
from tfwire.files.workers import ordered_map


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path):
    return locate(tmp_path if request.param == "local" else f"memory://{uuid.uuid4()}")


def put(location, data, overwrite=False):
    with output_file(location, overwrite) as file:
        file.write(data)


def names(folder):
    return sorted(entry.location.path[len(folder.path) + 1 :] for entry in folder.walk())


def test_paths_are_literal(folder):
    put(folder / "a[1]" / "[x]", b"0123456789")
    put(folder / "a1" / "x", b"other")
    with pickle.loads(pickle.dumps(folder / "a[1]" / "[x]")).open() as reader:
        assert reader.read(2, 3) == b"234"
    assert names(folder / "a[1]") == ["[x]"]


def test_a_short_read_is_an_error_and_not_damage(folder):
    put(folder / "x", b"0123")
    with (folder / "x").open() as reader, pytest.raises(OSError, match="could not read bytes") as caught:
        reader.read_into(bytearray(9), 0)
    assert isinstance(caught.value, tfwire.TfwireError) and not isinstance(caught.value, tfwire.DamagedFileError)


def test_failed_output_leaves_the_old_one_and_nothing_else(folder):
    put(folder / "out" / "x", b"old")
    with pytest.raises(FileExistsError, match="--force"):
        put(folder / "out" / "x", b"new")
    with pytest.raises(KeyboardInterrupt), output_file(folder / "out" / "x", True) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), output_folder(folder / "out", True, bool) as partial:
        put(partial / "x", b"new")
        raise KeyboardInterrupt
    assert (names(folder), (folder / "out" / "x").read()) == (["out/x"], b"old")


def test_a_replaced_folder_keeps_nothing_stale(folder):
    put(folder / "out" / "old", b"old")
    with output_folder(folder / "out", True, bool) as partial:
        put(partial / "sub" / "new", b"new")
    assert names(folder) == ["out/sub/new"]


def test_the_working_folder_is_checked_like_any_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keep").touch()
    with pytest.raises(FileExistsError, match="would delete"), output_folder(locate("."), True, "ours".__eq__):
        pass


def test_credentials_are_not_shown():
    assert (
        redact("at https://me:p@ss@host/a?sig=1 and s3://key:secret@bucket/b?")
        == "at https://host/a and s3://bucket/b?"
    )
    with pytest.raises(tfwire.TfwireError) as caught:
        tfwire.read_scalars("nosuch://me:secret@host/logs")
    assert "nosuch://host/logs" in str(caught.value) and "secret" not in str(caught.value)


def test_a_missing_protocol_names_its_package():
    with pytest.raises(tfwire.TfwireError, match=r"(?i)install ocifs"):
        locate("oci://bucket/logs")


def test_ordered_map_keeps_the_order_and_stays_close_behind():
    taken, first_may_end = [], threading.Event()

    def work(number):
        first_may_end.wait() if number == 0 else first_may_end.set()
        return number

    results = ordered_map(work, (taken.append(number) or number for number in range(100)), workers=2)
    assert (next(results), len(taken)) == (0, 5)
    assert list(results) == list(range(1, 100))


@pytest.mark.posix
def test_replacing_keeps_links_and_permissions_and_spares_pipes(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    put(locate(tmp_path / "link"), b"new", overwrite=True)
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode & 0o777) == (b"new", 0o600)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="a pipe"):
        put(locate(tmp_path / "pipe"), b"new", overwrite=True)


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interrupt_between_the_renames_brings_the_old_files_back(tmp_path, monkeypatch, renames):
    put(locate(tmp_path / "out" / "x"), b"old")
    calls, move = itertools.count(), system.move

    def interrupted(*paths):
        if next(calls) == renames:
            raise KeyboardInterrupt
        move(*paths)

    with pytest.raises(KeyboardInterrupt), output_folder(locate(tmp_path / "out"), True, bool) as partial:
        put(partial / "y", b"new")
        put(partial / "z", b"new")
        monkeypatch.setattr(system, "move", interrupted)
    assert names(locate(tmp_path)) == ["out/x"]
