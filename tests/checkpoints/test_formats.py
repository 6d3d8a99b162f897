"""Forms of each format that our own writers do not produce."""

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from google.protobuf import text_format

import tfwire
from fuzz.table import table_of
from tests.checkpoints.support import contents, edit_table
from tfwire import TfwireWarning, convert_checkpoint, open_checkpoint, save_checkpoint
from tfwire.checkpoints.formats import elements
from tfwire.checkpoints.formats.safetensors import CODES
from tfwire.checkpoints.tensors import TYPES
from tfwire.protos import BundleEntryProto, BundleHeaderProto, GraphDef, SavedModel, dtypes
from tfwire.wire.crc import masked_crc32c

NUMBERS = {"f": np.arange(6, dtype="f4").reshape(2, 3), "i": np.array(-7), "b": np.array([True]), "e": np.ones((0, 2))}


def bundle(path, tensors, endianness):
    """Tensors as (dtype, shape, stored bytes, bytes under the checksum), back to back at odd offsets."""
    entries, data = [(b"", BundleHeaderProto(num_shards=1, endianness=endianness).SerializeToString())], b"\0"
    for name, (dtype, shape, stored, summed) in sorted(tensors.items()):
        entry = BundleEntryProto(dtype=dtypes.BY_NAME[dtype].enum, shape=tfwire.to_shape_proto(shape))
        entry.offset, entry.size, entry.crc32c = len(data), len(stored), masked_crc32c(summed or stored)
        entries.append((name.encode(), entry.SerializeToString()))
        data += stored
    path.with_suffix(".index").write_bytes(table_of(entries))
    path.with_suffix(".data-00000-of-00001").write_bytes(data)


@pytest.mark.parametrize(("endianness", "order"), [("BIG", ">"), ("LITTLE", "<")])
@pytest.mark.parametrize("mmap", [False, True])
def test_either_byte_order(tmp_path, endianness, order, mmap):
    def stored(values, code):
        return np.array(values, order + code).tobytes()

    lengths = stored([1, 2], "u4")
    strings = stored([masked_crc32c(lengths)], "u4") + b"abc"
    tensors = {
        "bfloat16": ("bfloat16", [1], stored([16256], "u2"), None),
        "complex": ("complex64", [1], stored([1 + 2j], "c8"), None),
        "float": ("float64", [2], stored([1.5, -2], "f8"), None),
        "string": ("string", [2], b"\1\2" + strings, lengths + strings),
    }
    bundle(tmp_path / "m", tensors, endianness)
    found = open_checkpoint(tmp_path / "m", mmap=mmap).load()
    assert [array.tolist() for array in found.values()] == [[1.0], [1 + 2j], [1.5, -2], [b"a", b"bc"]]
    assert all(array.dtype.isnative and array.flags.aligned | mmap for array in found.values())


def test_strings_as_tensorflow_stores_them():
    assert b"".join(elements.encode_strings([b"a", b"", b"xyz"])[0]).hex(" ") == "01 00 03 3f db 2b 73 61 78 79 7a"


def test_every_byte_of_a_variant_is_checked():
    data = b"".join(elements.encode_variants([b"one", b""])[0])
    assert elements.decode_variants(memoryview(data), 2, "little")[0].tolist() == [b"one", b""]
    for index in range(len(data)):
        with pytest.raises(tfwire.DamagedFileError):
            elements.decode_variants(
                memoryview(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]), 2, "little"
            )


def test_v1_values_that_are_not_packed(tmp_path):
    save_checkpoint(tmp_path / "m", {"f": np.zeros(2, "f4"), "i": np.zeros(2, "i4")}, version=1)
    tensors = {b"f": b"\x2d\0\0\x80\x3f\x2d\0\0\0\x40", b"i": b"\x38\x05\xf8\x07\x01\x3a\x02\xac\x02"}

    def edit(entries):
        for name, tensor in tensors.items():
            entries[b"\0%b\0\1\1\1\x80\x7f" % name] = bytes([0x12, len(tensor) + 2, 0x1A, len(tensor)]) + tensor

    edit_table(tmp_path / "m", edit)
    assert [array.tolist() for array in open_checkpoint(tmp_path / "m").values()] == [[1, 2], [5, 300]]


def test_safetensors_against_the_library(tmp_path):
    safetensors.numpy.save_file(NUMBERS, tmp_path / "theirs.safetensors", {"format": "pt"})
    assert contents(open_checkpoint(tmp_path / "theirs.safetensors")) == contents(NUMBERS)
    convert_checkpoint(tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors")
    assert contents(safetensors.numpy.load_file(tmp_path / "ours.safetensors")) == contents(NUMBERS)
    assert safetensors.safe_open(tmp_path / "ours.safetensors", "numpy").metadata() == {"format": "pt"}


def test_npz_against_numpy(tmp_path):
    odd = {"fortran": np.asfortranarray(NUMBERS["f"].astype(">f4")), "text": np.array([["é", "ab"]])}
    np.savez_compressed(tmp_path / "theirs.npz", **NUMBERS, **odd)
    expected = {**NUMBERS, "fortran": NUMBERS["f"], "text": np.array([["é".encode(), b"ab"]], object)}
    assert contents(open_checkpoint(tmp_path / "theirs.npz")) == contents(expected)
    convert_checkpoint(tmp_path / "theirs.npz", tmp_path / "ours.npz")
    with np.load(tmp_path / "ours.npz", allow_pickle=False) as ours:
        assert contents(ours) == contents({**expected, "text": expected["text"].astype(bytes)})


def test_the_library_knows_our_common_codes(tmp_path):
    known = [name for name in CODES if "fnuz" not in name and name != "complex64"]
    save_checkpoint(path := tmp_path / "m.safetensors", {name: np.ones(3, TYPES[name].numpy) for name in known})
    found = {name: (tensor["dtype"], tensor["shape"]) for name, tensor in safetensors.deserialize(path.read_bytes())}
    assert found == {name: (CODES[name], [3]) for name in known}


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt", "saved_model.pb"])
def test_constants(tmp_path, name):
    def write():
        message = SavedModel(meta_graphs=[{"graph_def": graph}]) if name == "saved_model.pb" else graph
        (tmp_path / name).write_bytes(
            text_format.MessageToBytes(message) if "txt" in name else message.SerializeToString()
        )

    graph = GraphDef(node=[{"name": "input", "op": "Placeholder"}])
    for key, array in NUMBERS.items():
        graph.node.add(name=key, op="Const").attr["value"].tensor.CopyFrom(tfwire.to_tensor_proto(array))
    write()
    assert contents(open_checkpoint(tmp_path / name)) == contents(NUMBERS)
    graph.node.add(name="v", op="VariableV2")
    write()
    with pytest.raises((TfwireWarning, tfwire.DamagedFileError), match=r"not frozen|has variables"):
        open_checkpoint(tmp_path / name)
