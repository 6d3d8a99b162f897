"""Keras's files, as scripts/make_keras_files.py had Keras write them, and HDF5 that Keras would not write."""

import pickle
import shutil
import zipfile

import fsspec
import h5py
import numpy as np
import pytest

from tests.checkpoints.support import KERAS_FILES, MODEL, contents, listing
from tfwire import (
    DamagedFileError,
    LimitError,
    TfwireError,
    average_checkpoints,
    convert_checkpoint,
    diff_checkpoints,
    open_checkpoint,
    summarize_checkpoint,
    verify_checkpoint,
)
from tfwire.checkpoints.search import find_checkpoints
from tfwire.files import locate

EXPECTED = dict(np.load(KERAS_FILES / "expected.npz"))
FILES = [MODEL, *(KERAS_FILES / name for name in ("keras3.h5", "sharded.weights.json", "keras2.keras", "keras2.h5"))]
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)


def weights(path, **options):
    checkpoint = open_checkpoint(path, **options)
    wanted = [key for key, role in checkpoint.roles.items() if role == "model"]
    return contents({checkpoint.readable_names[key]: array for key, array in checkpoint.load(wanted).items()})


@every_file
@pytest.mark.parametrize("mmap", [False, True])
def test_names_values_and_roles(path, mmap):
    assert weights(path, mmap=mmap) == contents(EXPECTED)
    assert "optimizer" in pickle.loads(pickle.dumps(open_checkpoint(path))).roles.values()


@every_file
def test_behind_a_url(path, tmp_path):
    store = fsspec.filesystem("memory")
    for file in path.parent.glob(path.name.replace(".weights.json", "*")):
        store.pipe(f"/{tmp_path.name}/{file.name}", file.read_bytes())
    assert weights(f"memory://{tmp_path.name}/{path.name}") == contents(EXPECTED)


@every_file
def test_an_export_has_readable_names_and_equals_its_source(path, tmp_path):
    convert_checkpoint(path, tmp_path / "all.safetensors")
    assert diff_checkpoints(path, tmp_path / "all.safetensors") == []
    convert_checkpoint(path, tmp_path / "some.npz", keep="head/*", drop="head/bias")
    assert contents(np.load(tmp_path / "some.npz")) == contents({"head/kernel": EXPECTED["head/kernel"]})
    assert "head/bias" in [one.name for one in diff_checkpoints(path, tmp_path / "some.npz") if one.change == "removed"]


def test_a_search_counts_each_once_and_passes_over_other_hdf5(tmp_path):
    folder = shutil.copytree(KERAS_FILES, tmp_path / "run")
    with h5py.File(folder / "images.h5", "w") as file:
        file["pixels"] = np.ones(3)
    found = [one.location.below(locate(folder)) for one in find_checkpoints(locate(folder).walk())]
    own = ["keras2.h5", "keras2.keras", "keras3.h5", "sharded.weights.json"]
    assert found == [*own, "checkpoint/keras3", "saved_model/saved_model.pb"]
    with pytest.raises(TfwireError, match="no weights that Keras saved"):
        open_checkpoint(folder / "images.h5")


def test_any_shard_opens_all_and_none_may_be_missing(tmp_path):
    folder = shutil.copytree(KERAS_FILES, tmp_path / "run")
    assert weights(folder / "sharded_00001.weights.h5") == contents(EXPECTED)
    (folder / "sharded_00000.weights.h5").unlink()
    (problem,) = verify_checkpoint(folder / "sharded_00001.weights.h5")
    assert "shards are missing: sharded_00000.weights.h5" in problem


def test_an_archive_as_a_folder_compressed_or_misnamed(tmp_path):
    with zipfile.ZipFile(KERAS_FILES / "keras2.keras") as archive:
        archive.extractall(tmp_path / "folder")
    packed = shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path / "folder")
    shutil.move(packed, tmp_path / "packed.keras")
    shutil.copy(MODEL, tmp_path / "download")
    shutil.copy(KERAS_FILES / "keras2.h5", tmp_path / "legacy.keras")
    for name in ("folder", "packed.keras", "download", "legacy.keras"):
        assert weights(tmp_path / name) == contents(EXPECTED)


def test_a_flipped_byte_in_an_archive_gives_no_value(tmp_path):
    data = bytearray(MODEL.read_bytes())
    data[data.index(EXPECTED["head/kernel"].tobytes())] ^= 1
    (path := tmp_path / "m.keras").write_bytes(data)
    with pytest.raises(DamagedFileError, match="fails its checksum"):
        open_checkpoint(path)["layers/dense/vars/0"]
    assert verify_checkpoint(path) == [f"{path}: model.weights.h5 fails its checksum"]
    assert verify_checkpoint(MODEL) == []


@pytest.mark.parametrize("path", [MODEL, KERAS_FILES / "keras2.h5"], ids=lambda path: path.name)
def test_a_cut_file(path, tmp_path):
    (cut := tmp_path / path.name).write_bytes(path.read_bytes()[:-100])
    (problem,) = verify_checkpoint(cut)
    assert problem.startswith(f"{cut}: not a valid")


def virtual(group, other):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource(other, "secret", (3,))
    group.create_virtual_dataset("0", layout)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda group, other: group.update({"0": h5py.ExternalLink(other, "secret")}), "external or soft link"),
        (lambda group, other: group.update({"0": h5py.SoftLink("/vars")}), "external or soft link"),
        (lambda group, other: group.create_dataset("0", (8,), "u1", external=[(other, 0, 8)]), "in other files"),
        (virtual, "in other files"),
        (
            lambda group, _: group.create_dataset("0", (3,), "f4", compression=32001, allow_unknown_filter=True),
            "plug-in",
        ),
    ],
)
def test_nothing_outside_the_file_is_read(tmp_path, add, message):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["secret"] = np.ones(3)
    with h5py.File(tmp_path / "m.weights.h5", "w") as file:
        add(file.create_group("vars"), other)
    with pytest.raises(TfwireError, match=f"'vars/0': .*{message}"):
        open_checkpoint(tmp_path / "m.weights.h5")


def test_a_small_file_cannot_claim_a_huge_tensor(tmp_path):
    with h5py.File(tmp_path / "m.weights.h5", "w") as file:
        file.create_dataset("vars/0", (10**6, 10**6), "f4", chunks=(10, 10), compression="gzip")
    with pytest.raises(LimitError, match="cannot hold"):
        open_checkpoint(tmp_path / "m.weights.h5")


def test_data_sets_that_only_h5py_can_read(tmp_path):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    with h5py.File(tmp_path / "m.weights.h5", "w") as file:
        file.create_dataset("vars/0", data=values, compression="gzip")
        file["vars/1"], file["vars/2"], file["vars/3"] = values.astype(">f4"), [b"a", b"bc"], np.ones((0, 2), "f4")
    words = np.array([b"a", b"bc"], object)
    assert weights(tmp_path / "m.weights.h5") == contents(
        {"0": values, "1": values, "2": words, "3": np.ones((0, 2), "f4")}
    )
    with pytest.raises(TfwireError, match="cannot replace vars/0"):
        convert_checkpoint(tmp_path / "m.weights.h5", tmp_path / "out.weights.h5", like=tmp_path / "m.weights.h5")


def test_averaging_into_a_keras_file(tmp_path):
    np.savez(tmp_path / "thrice.npz", **{name: 3 * array for name, array in EXPECTED.items()})
    convert_checkpoint(tmp_path / "thrice.npz", tmp_path / "thrice.keras", like=MODEL)
    average_checkpoints([MODEL, tmp_path / "thrice.keras"], tmp_path / "mean.keras", like=MODEL)
    np.testing.assert_allclose(
        open_checkpoint(tmp_path / "mean.keras")["layers/dense/vars/0"], 2 * EXPECTED["head/kernel"], 1e-6
    )


def test_keras_weights_are_not_written_as_a_checkpoint_that_restores_nothing(tmp_path):
    with pytest.raises(TfwireError, match=r"restores nothing.*--like"):
        convert_checkpoint(MODEL, tmp_path / "out")
    assert listing(tmp_path) == []
    assert "head/kernel" in convert_checkpoint(MODEL, tmp_path / "out", readable_names=True).info


def test_a_saved_model_shows_its_signatures(cli, tmp_path):
    (signature,) = summarize_checkpoint(KERAS_FILES / "saved_model")["signatures"]
    sides = [(one["name"], one["dtype"], one["shape"]) for one in signature["inputs"] + signature["outputs"]]
    assert (signature["name"], sides) == ("serving_default", [("x", "float32", [None, 3]), ("y", "float32", [None, 3])])
    assert "signature serving_default (tags: serve)" in cli("show", KERAS_FILES / "saved_model").out
    graph = shutil.copytree(KERAS_FILES / "saved_model", tmp_path / "model") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes()[:-9])
    (problem,) = verify_checkpoint(graph.parent)
    assert problem.startswith(str(graph))


def test_a_checkpoint_and_a_keras_file_of_one_model_pair_up(tmp_path):
    checkpoint = KERAS_FILES / "checkpoint"
    assert {one.change for one in diff_checkpoints(checkpoint, MODEL)} == {"added", "removed"}
    assert not any("kernel" in one.name for one in diff_checkpoints(checkpoint, MODEL))
    assert len(convert_checkpoint(checkpoint, tmp_path / "m.keras", like=MODEL).names) == len(EXPECTED)
