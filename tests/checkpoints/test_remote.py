"""Checkpoints behind a URL, on a store in memory that records what is asked of it."""

import io
import shutil
import threading
import warnings
import zipfile

import fsspec
import h5py
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.checkpoints.support import contents
from tfwire import (
    average_checkpoints,
    convert_checkpoint,
    diff_checkpoints,
    open_checkpoint,
    save_checkpoint,
    verify_checkpoint,
)
from tfwire.checkpoints.ops.summary import summarize_checkpoint
from tfwire.errors import AccessError, DamagedFileError

TENSORS = {name: np.random.default_rng(0).random(200_000, "f4") + index for index, name in enumerate("abc")}
FORMATS = [("m", 2), ("m", 1), ("m.safetensors", 2), ("m.npz", 2)]
ROOT = "recording://bucket"


@pytest.fixture
def store():
    class Recording(MemoryFileSystem):
        protocol, cachable = "recording", False
        store, pseudo_dirs, reads = {}, [""], []
        alter = staticmethod(lambda data: data)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("recording://"))

        def cat_file(self, path, start=None, end=None, **options):
            data = super().cat_file(path, start, end, **options)
            self.reads.append((path.rpartition("/")[2], len(data)))
            return self.alter(data)

    fsspec.register_implementation("recording", Recording, clobber=True)
    return Recording


def fetched(store):
    total = sum(size for _, size in store.reads)
    store.reads.clear()
    return total


@pytest.mark.parametrize(("name", "version"), FORMATS)
def test_only_what_is_needed_is_fetched(store, name, version):
    save_checkpoint(f"{ROOT}/{name}", TENSORS, version=version)
    assert summarize_checkpoint(ROOT)["totals"]["all"]["nbytes"] == 2_400_000
    assert not any(".data" in name for name, _ in store.reads)
    assert fetched(store) < (8000 if name == "m.npz" else 1000)
    checkpoint = open_checkpoint(f"{ROOT}/{name}")
    fetched(store)
    assert np.array_equal(checkpoint["b"], TENSORS["b"])
    assert fetched(store) < 800_200


@pytest.mark.parametrize("version", [1, 2])
def test_small_tensors_share_requests(store, version):
    save_checkpoint(f"{ROOT}/m", {f"w{index}": np.zeros(100, "f4") for index in range(2000)}, version=version)
    checkpoint = open_checkpoint(f"{ROOT}/m")
    fetched(store)
    assert len(checkpoint.load()) == 2000
    assert len(store.reads) == 1


@pytest.mark.parametrize("count", [1, 4])
def test_requests_overlap(store, count):
    tensors = {str(index): np.random.default_rng(index).random(2**20 // count) for index in range(count)}
    save_checkpoint(f"{ROOT}/m", tensors)
    checkpoint, all_four = open_checkpoint(f"{ROOT}/m"), threading.Barrier(4, timeout=20)
    store.alter = staticmethod(lambda data: (all_four.wait(), data)[1])
    assert contents(checkpoint.load()) == contents(tensors)


@pytest.mark.parametrize(("name", "version"), FORMATS)
@pytest.mark.parametrize("fault", [lambda data: data[:-1], lambda data: 1 / 0])
def test_a_failed_read_is_not_damage(store, name, version, fault):
    save_checkpoint(f"{ROOT}/{name}", TENSORS, version=version)
    for least in (100_000, 0):
        store.alter = staticmethod(lambda data, least=least: fault(data) if len(data) > least else data)
        for work in (verify_checkpoint, lambda path: open_checkpoint(path).load()):
            with pytest.raises(AccessError), warnings.catch_warnings(action="ignore"):
                work(f"{ROOT}/{name}")


def test_every_operation_takes_urls(store, tmp_path):
    for _ in range(2):
        save_checkpoint(f"{ROOT}/run/m", TENSORS, shards=2, overwrite=True)
    assert len(store.store) == 3
    store().pipe_file("/bucket/run/checkpoint", b'model_checkpoint_path: "gs://old/run/m"')
    convert_checkpoint(f"{ROOT}/run", tmp_path / "local.npz")
    average_checkpoints([f"{ROOT}/run", tmp_path / "local.npz"], f"{ROOT}/mean.safetensors")
    assert diff_checkpoints(f"{ROOT}/mean.safetensors", f"{ROOT}/run") == verify_checkpoint(f"{ROOT}/run") == []
    assert contents(open_checkpoint(f"{ROOT}/run", mmap=True)) == contents(TENSORS)


def test_inside_a_zip(tmp_path):
    save_checkpoint(tmp_path / "run/m", TENSORS, shards=2)
    archive = shutil.make_archive(tmp_path / "run", "zip", tmp_path, "run")
    assert contents(open_checkpoint(f"zip://run::{archive}").load()) == contents(TENSORS)


def test_a_keras_archive_is_fetched_only_as_far_as_needed(store):
    with h5py.File(weights := io.BytesIO(), "w") as file:
        for index in range(8):
            file[f"layers/dense_{index}/vars/0"] = TENSORS["a"] + index
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("model.weights.h5", weights.getvalue())
    data = bytearray(archive.getvalue())
    data[data.index((TENSORS["a"] + 5).tobytes())] ^= 1
    store().pipe(f"{ROOT}/m.keras", bytes(data))
    checkpoint = open_checkpoint(f"{ROOT}/m.keras")
    assert fetched(store) < 300_000
    assert np.array_equal(checkpoint["layers/dense_1/vars/0"], TENSORS["a"] + 1)
    assert fetched(store) == TENSORS["a"].nbytes
    with pytest.raises(DamagedFileError, match="fails its checksum"):
        checkpoint.load()
