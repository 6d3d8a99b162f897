"""The paths that people have."""

import os
import shutil

import pytest

from tfwire import DamagedFileError, TfwireError, TfwireWarning, open_checkpoint, save_checkpoint
from tfwire.checkpoints.locate import looks_like_checkpoint
from tfwire.files import locate

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


@pytest.fixture
def folder(tmp_path):
    # Windows allows no * in a name.
    path = tmp_path / ("run [lr=0.1]" + "*" * (os.name == "posix"))
    path.mkdir()
    return path


def save(folder, *steps, **options):
    for step in steps:
        save_checkpoint(folder / f"m-{step}", {"step": step}, **options)


def state(folder, path, name="checkpoint"):
    (folder / name).write_text(f'model_checkpoint_path: "{path}"\nall_model_checkpoint_paths: "{path}"\n')


def step_of(path):
    assert looks_like_checkpoint(locate(path))
    return open_checkpoint(path)["step"]


def v1_shards(folder, count):
    for shard in range(count):
        save_checkpoint(folder / "part", {"step" if shard == 0 else f"w{shard}": 3}, version=1)
        (folder / "part").rename(folder / f"m-{shard:05d}-of-{count:05d}")


@pytest.mark.parametrize("name", ["", "checkpoint", "best", "m-2", "m-2.index", "m-2.data-00000-of-00001", "m-2.meta"])
def test_any_way_to_a_bundle(folder, name):
    save(folder, 1, 2, 3)
    (folder / "m-2.meta").write_bytes(b"\n\0")
    state(folder, "m-2")
    state(folder, "m-2", "best")
    assert step_of(f"{folder}/{name}") == 2


@pytest.mark.parametrize("name", ["", "m", "m-?????-of-00002", "m-00001-of-00002"])
def test_any_way_to_v1_shards(folder, name):
    v1_shards(folder, 2)
    assert step_of(folder / name) == 3
    assert list(open_checkpoint(folder / name)) == ["step", "w1"]
    (folder / "m-00000-of-00002").unlink()
    with pytest.raises(DamagedFileError, match="1 of 2 shards are missing: m-00000-of-00002"):
        step_of(folder / name)


def test_two_sets_of_v1_shards(folder):
    v1_shards(folder, 2)
    v1_shards(folder, 3)
    with pytest.raises(TfwireError, match="2 checkpoints"):
        open_checkpoint(folder / "m")
    assert len(open_checkpoint(folder / "m-?????-of-00003")) == 3


def test_v2_wins_over_v1(folder):
    save(folder, 1)
    save_checkpoint(folder / "old", {"step": 0}, version=1)
    (folder / "old").rename(folder / "m-1")
    assert step_of(folder / "m-1") == step_of(folder) == 1


@pytest.mark.parametrize("name", ["", "saved_model.pb", "variables", "variables/variables"])
def test_a_saved_model(folder, name):
    save_checkpoint(folder / "variables/variables", {"step": 5})
    (folder / "saved_model.pb").write_bytes(b"\x08\x01")
    assert step_of(folder / name) == 5


@pytest.mark.parametrize("path", ["/elsewhere/m-1", r"C:\\Users\\me\\m-1", "../other/m-1", "./m-1", "logs/m-1"])
def test_a_state_file_from_another_place(folder, path):
    save(folder, 1, 2)
    state(folder, path)
    assert step_of(folder) == 1


def test_a_state_file_saved_on_windows(folder):
    save(folder, 1, 2)
    (folder / "checkpoint").write_bytes(b'\xef\xbb\xbfmodel_checkpoint_path: "m-1"\r\n')
    assert step_of(folder) == 1


def test_a_state_file_that_names_a_subfolder(folder):
    save(folder, 1)
    save_checkpoint(folder / "best/m-1", {"step": 7})
    state(folder, "best/m-1")
    assert step_of(folder) == 7


def test_a_copy_never_leads_to_the_originals_weights(folder, tmp_path):
    save(folder, 1)
    state(folder, (folder / "m-1").as_posix())
    copy = shutil.copytree(folder, tmp_path / "copy")
    save_checkpoint(folder / "m-1", {"step": 100}, overwrite=True)
    assert step_of(copy) == 1
    save(folder, 2)
    state(copy, (folder / "m-2").as_posix())
    with pytest.warns(TfwireWarning, match="opened the only checkpoint there, m-1"):
        assert step_of(copy) == 1
    save(copy, 10)
    with pytest.raises(TfwireError, match=r"m-2.*2 checkpoints; name one of m-10, m-1"):
        step_of(copy)


def test_a_state_file_kept_apart_from_its_checkpoints(folder, tmp_path):
    save(tmp_path / "weights", 4)
    state(folder, "../weights/m-4")
    with pytest.warns(TfwireWarning, match="the folder holds none"):
        assert step_of(folder) == 4


@pytest.mark.parametrize("text", ["", "model_checkpoint_path: m-1"])
def test_a_useless_state_file(folder, text):
    (folder / "checkpoint").write_text(text)
    with pytest.raises(TfwireError, match="holds no checkpoint"):
        step_of(folder)
    save(folder, 1, version=1)
    with pytest.warns(TfwireWarning, match="only checkpoint"):
        assert step_of(folder) == 1


def test_a_folder_without_a_state_file(folder):
    (folder / "._m-1.index").write_bytes(bytes(100))
    (folder / "data.index").write_text("0 100\n100 50\n")
    (folder / "train-00000-of-00002").write_bytes(bytes(100))
    assert not looks_like_checkpoint(locate(folder))
    save(folder, 1)
    assert step_of(folder) == 1
    save(folder, 2, version=1)
    with pytest.raises(TfwireError, match="name one of m-2, m-1"):
        step_of(folder)
    with pytest.raises(FileNotFoundError, match="its folder holds m-1, m-2"):
        open_checkpoint(folder / "m")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.index", LFS, "Git LFS pointer"),
        ("m.ckpt", LFS, "Git LFS pointer"),
        ("m-00000-of-00001", LFS, "Git LFS pointer"),
        ("m.safetensors", LFS, "Git LFS pointer"),
        ("m.npz", LFS, "Git LFS pointer"),
        ("m.pb", LFS, "Git LFS pointer"),
        ("saved_model.pb", LFS, "Git LFS pointer"),
        ("m.index", b"\n<!DOCTYPE html><title>m.index</title>", "web page"),
        ("m.index", b"", "is empty"),
        ("m.ckpt", bytes(500), "cut short"),
        ("m.data-00000-of-00001", bytes(8), r"m\.index is missing"),
        ("m.weights.h5", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("m.keras", b"PK\3\4", "not a valid zip archive"),
        ("m.ckpt", b"PK\3\4....archive/data.pkl", "PyTorch"),
    ],
)
def test_the_cause_is_named(folder, name, data, message):
    (folder / name).write_bytes(data)
    for path in (folder / name, folder):
        with pytest.raises(TfwireError, match=message):
            step_of(path)


def test_an_older_step_does_not_stand_in_for_an_unusable_one(folder):
    save(folder, 1, version=1)
    (folder / "m-2").write_bytes(LFS)
    state(folder, "m-2")
    with pytest.raises(TfwireError, match="m-2: is a Git LFS pointer"):
        step_of(folder)


def test_results_among_logs_are_not_a_checkpoint(folder):
    save_checkpoint(folder / "evaluations.npz", {"step": 1})
    assert step_of(folder) == 1
    (folder / "events.out.tfevents.1.host").touch()
    assert not looks_like_checkpoint(locate(folder))
