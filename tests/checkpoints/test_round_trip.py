"""Saving and opening."""

import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tests.checkpoints.support import V1_DTYPES, V2_DTYPES, arrays, contents, listing, names, slicings
from tfwire import TfwireError, open_checkpoint, save_checkpoint
from tfwire.checkpoints.formats import v1_writer
from tfwire.errors import UsageError

FORMATS = [("m", 2), ("m", 1), ("m.safetensors", 2), ("m.npz", 2)]


@pytest.mark.parametrize(("version", "dtype_names"), [(1, V1_DTYPES), (2, V2_DTYPES)])
@given(data=st.data())
def test_any_tensors_in_any_slices(tmp_path_factory, version, dtype_names, data):
    path = tmp_path_factory.mktemp("any") / "model"
    tensors = data.draw(st.dictionaries(names, arrays(dtype_names), max_size=4))
    slices = {name: data.draw(slicings(array.shape)) for name, array in tensors.items()}
    shards = data.draw(st.integers(1, 4)) if version == 2 else 1
    save_checkpoint(path, tensors, version=version, slices=slices, shards=shards)
    for mmap in (False, True):
        checkpoint = open_checkpoint(path, mmap=mmap)
        assert contents(checkpoint.load()) == contents(checkpoint) == contents(tensors)
        assert all(array.flags.writeable != mmap and array.flags.aligned | mmap for array in checkpoint.values())


@pytest.mark.parametrize(("name", "version"), FORMATS)
def test_arrays_in_any_layout(tmp_path, name, version):
    grid = np.arange(24, dtype="f4").reshape(4, 6)
    tensors = {
        "transposed": grid.T,
        "large and transposed": np.arange(1100 * 1001, dtype="f4").reshape(1100, 1001).T,
        "strided": grid[::-2, 1::2],
        "broadcast": np.broadcast_to(np.int16(-3), (2, 2)),
        "big-endian": grid.astype(">f8").T,
        "big-endian integers": grid.astype(">i4"),
        "big-endian complex": (grid + 1j).astype(">c8"),
        "0-d": np.array(2.5, ">f2"),
        "python": 7,
        "list": [[True], [False]],
    }
    save_checkpoint(tmp_path / name, tensors, version=version)
    expected = {key: np.asarray(value, np.asarray(value).dtype.newbyteorder("=")) for key, value in tensors.items()}
    assert contents(open_checkpoint(tmp_path / name)) == contents(expected)


@pytest.mark.parametrize("version", [1, 2])
def test_strings_in_any_form(tmp_path, version):
    save_checkpoint(tmp_path / "m", {"a": "é", "b": [b"x\0", b""], "c": np.array([["y"]])}, version=version)
    found = {name: array.tolist() for name, array in open_checkpoint(tmp_path / "m").items()}
    assert found == {"a": "é".encode(), "b": [b"x\0", b""], "c": [[b"y"]]}


@pytest.mark.parametrize(("name", "version"), FORMATS)
def test_arrays_of_every_size_are_the_callers_own(tmp_path, name, version):
    random = np.random.default_rng(0)
    sizes = [*range(8), 20_000, 70_000, 200_000, 2**21, 2**22 + 3]
    tensors = {f"w{'x' * index}": random.random(size, "f4") for index, size in enumerate(sizes)}
    save_checkpoint(tmp_path / name, tensors, version=version)
    checkpoint = open_checkpoint(tmp_path / name)
    for _ in range(2):
        loaded = checkpoint.load()
        for key, array in loaded.items():
            assert array.flags.aligned
            assert np.array_equal(array, tensors[key])
            array[...] = -1


@pytest.mark.parametrize(("name", "version"), FORMATS[:3])
def test_a_mapped_array_is_a_view_of_the_file(tmp_path, name, version):
    save_checkpoint(tmp_path / name, {"w": np.arange(200_000.0)}, version=version)
    checkpoint = open_checkpoint(tmp_path / name, mmap=True)
    assert np.shares_memory(checkpoint["w"], checkpoint["w"])
    with pytest.raises(ValueError, match="read-only"):
        checkpoint["w"][0] = 1


def test_shards_take_even_shares(tmp_path):
    tensors = {"big": np.zeros(400, "u1"), "a": np.zeros(100, "u1"), "b": np.zeros(100, "u1")}
    save_checkpoint(tmp_path / "m", tensors, shards=3, slices={"big": 2})
    assert [path.stat().st_size for path in sorted(tmp_path.glob("m.data-*-of-00003"))] == [200, 200, 200]


def test_v1_splits_what_passes_its_slice_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(v1_writer, "MAX_SLICE_SIZE", 3072 + 1000)
    tensors = {"rows": np.arange(3000.0).reshape(3, 1000), "words": np.array([b"x" * 300] * 10, object)}
    save_checkpoint(tmp_path / "m", tensors, version=1)
    save_checkpoint(tmp_path / "again", open_checkpoint(tmp_path / "m"), version=1)
    checkpoint = open_checkpoint(tmp_path / "again")
    assert contents(checkpoint) == contents(tensors)
    assert max(np.prod(part.shape) for part in checkpoint.reader.parts("rows")) * 8 <= 1000
    assert max(np.prod(part.shape) for part in checkpoint.reader.parts("words")) == 3
    with pytest.raises(tfwire.LimitError, match="write V2"):
        save_checkpoint(tmp_path / "long", {"s": b"x" * 2000}, version=1)


@pytest.mark.parametrize(
    ("name", "tensors", "options", "message"),
    [
        ("m", {"w": np.zeros(1, ml_dtypes.bfloat16)}, {"version": 1}, "'w': V1 cannot hold bfloat16"),
        ("m", {"w": np.zeros(1, "u4")}, {"version": 1}, "V1 cannot hold uint32"),
        ("m", {"w": np.zeros(1, "M8[s]")}, {}, "'w': TensorFlow has no type"),
        ("m", {"w": None}, {}, "not NoneType"),
        ("m", {"w": [[1], [1, 2]]}, {}, "'w': .*inhomogeneous"),
        ("m", {1: 1}, {}, "name is a str"),
        ("m", {"": 1}, {}, "such a name"),
        ("m", {"\0w": 1}, {}, "such a name"),
        ("m", {"\udcff": 1}, {"version": 1}, "such a name"),
        ("m", {"\ud800": 1}, {}, "such a name"),
        ("m.npz", {"../w": 1}, {}, "such a name"),
        ("m.npz", {"w": b"a\0"}, {}, "zero byte"),
        ("m.safetensors", {"__metadata__": 1}, {}, "such a name"),
        ("m", {"w": 1}, {"version": 3}, "1 or 2"),
        ("m", {"w": 1}, {"version": 1, "shards": 2}, "only V2"),
        ("m", {"w": [1, 2]}, {"slices": {"x": 2}}, "closest: 'w'"),
        ("m", {"w": [1, 2]}, {"slices": {"w": 3}}, "cannot be cut"),
        ("m", {"w": [1, 2]}, {"slices": {"w": [np.s_[:1]]}}, "gap"),
        ("m", {"w": [1, 2]}, {"slices": {"w": [np.s_[:], np.s_[1:]]}}, "overlap"),
        ("m", {"w": [1, 2]}, {"slices": {"w": [np.s_[::2], np.s_[1::2]]}}, "without steps"),
        ("m.npz", {"w": [1, 2]}, {"slices": {"w": 2}}, "no slices"),
        ("m.h5", {"w": 1}, {}, "does not write .h5"),
        ("m.index", {"w": 1}, {}, "only the prefix"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_writing(tmp_path, name, tensors, options, message):
    with pytest.raises(TfwireError, match=message):
        save_checkpoint(tmp_path / name, tensors, **options)
    assert listing(tmp_path) == []


def test_a_folder_is_no_prefix(tmp_path):
    for path in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(UsageError, match="is a folder"):
            save_checkpoint(path, {"w": 1})


def test_the_mapping(tmp_path):
    save_checkpoint(tmp_path / "m", {"dense/kernel": np.ones((2, 3), "f4"), "\udcff": np.int64(4)})
    checkpoint = open_checkpoint(tmp_path / "m")
    assert repr(checkpoint) == f"<Checkpoint {str(tmp_path / 'm')!r}: V2, 2 tensors, 32 B>"
    assert checkpoint.info["dense/kernel"] == ((2, 3), "float32", 24)
    assert list(checkpoint.load(["\udcff", "dense/kernel"])) == ["\udcff", "dense/kernel"]
    assert contents(dict(checkpoint.stream())) == contents(pickle.loads(pickle.dumps(checkpoint)))
    assert checkpoint.get("absent") is checkpoint.info.get("absent") is None
    for lookup in (checkpoint.__getitem__, checkpoint.info.__getitem__, checkpoint.load):
        with pytest.raises(KeyError, match="closest: 'dense/kernel'"):
            lookup("dense/kernal")


def test_load_variable_follows_the_files(tmp_path):
    for step in range(3):
        save_checkpoint(tmp_path / "m", {"step": step, "name": "net", f"w{step}": [1.0]}, overwrite=True)
        assert tfwire.list_variables(tmp_path) == [("name", []), ("step", []), (f"w{step}", [1])]
        assert (tfwire.load_variable(tmp_path, "step:0"), tfwire.load_variable(tmp_path, "name")) == (step, b"net")


def test_listing_imports_nothing_slow(tmp_path):
    save_checkpoint(tmp_path / "m", {"w": np.zeros(2, ml_dtypes.bfloat16)})
    program = f"""
import sys, tfwire.checkpoints.locate
assert "numpy" not in sys.modules
from tfwire.checkpoints.ops.summary import summarize_checkpoint
assert summarize_checkpoint({str(tmp_path)!r})["tensors"][0]["dtype"] == "bfloat16"
assert not {{"ml_dtypes", "pandas", "fsspec"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
