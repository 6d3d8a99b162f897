"""Damaged files, files that contradict themselves, and files that claim too much."""

import io
import json
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tests.checkpoints.support import content, contents, edit_message, edit_table, slicings
from tests.checkpoints.test_locate import LFS
from tfwire import DamagedFileError, TfwireError, TfwireWarning, open_checkpoint, save_checkpoint, verify_checkpoint
from tfwire.checkpoints.formats import slices
from tfwire.errors import AccessError
from tfwire.protos import GraphDef, TensorSliceProto

TENSORS = {"a": np.arange(4, dtype="f4"), "b": np.array([b"x", b"", b"yz"], object), "c": np.array([[1, -2]] * 2, "i2")}


@pytest.mark.parametrize(("name", "version"), [("m", 2), ("m", 1), ("m.npz", 2)])
def test_no_flipped_byte_gives_a_wrong_value(tmp_path, name, version):
    save_checkpoint(tmp_path / name, TENSORS, version=version, slices={"c": 2} if name == "m" else None)
    expected = contents(TENSORS)
    for path in list(tmp_path.iterdir()):
        with path.open("r+b", buffering=0) as file:
            for index, byte in enumerate(path.read_bytes()):
                for value in (byte ^ 1 << index % 8, byte ^ 0xFF, byte):
                    file.seek(index)
                    file.write(bytes([value]))
                    with suppress(TfwireError):
                        checkpoint = open_checkpoint(tmp_path / name, mmap=index % 2) if value != byte else {}
                        assert value == byte or len(checkpoint) == len(TENSORS)
                        for key in checkpoint:
                            with suppress(TfwireError):
                                assert content(checkpoint[key]) == expected[key]


@pytest.mark.parametrize(("version", "file"), [(2, "m.data-00000-of-00001"), (1, "m")])
@pytest.mark.parametrize("mmap", [False, True])
def test_damage_stays_with_its_tensor(tmp_path, version, file, mmap):
    tensors = {name: np.full(size, 1.5, "f4") for name, size in (("a", 2**17), ("b", 2**22 + 9), ("c", 2**17))}
    save_checkpoint(tmp_path / "m", tensors, version=version)
    for offset in (2**20, 2**24):
        with open(tmp_path / file, "r+b") as stream:
            stream.seek(offset)
            stream.write(b"\7")
        checkpoint = open_checkpoint(tmp_path / "m", mmap=mmap)
        with pytest.raises(DamagedFileError, match=f"{file}: tensor 'b': .*checksum") as caught:
            checkpoint.load()
        assert len(checkpoint.load(["a", "c"])) == 2
        assert verify_checkpoint(tmp_path / "m") == [str(caught.value)]


@pytest.mark.parametrize(
    ("data", "message"), [(None, "shard is missing"), (b"1", "has 1 bytes and needs 4"), (LFS, "Git LFS pointer")]
)
def test_a_bad_shard(tmp_path, cli, data, message):
    save_checkpoint(tmp_path / "m", {"a": np.float32(1), "b": np.float32(2)}, shards=2)
    shard = tmp_path / "m.data-00001-of-00002"
    good = shard.read_bytes()
    shard.unlink() if data is None else shard.write_bytes(data)
    checkpoint = open_checkpoint(tmp_path)
    assert checkpoint["a"] == 1
    with pytest.raises(DamagedFileError, match=f"00001-of-00002: tensor 'b': .*{message}"):
        checkpoint["b"]
    assert message in cli("verify", tmp_path).out
    assert data is LFS or message in cli("show", tmp_path).err
    shard.write_bytes(good)
    assert checkpoint["b"] == 2


def test_verify_names_every_damaged_tensor_and_file(tmp_path):
    save_checkpoint(tmp_path / "m", {f"w{index}": np.uint8(1) for index in range(9)})
    assert verify_checkpoint(tmp_path) == []
    (tmp_path / "m.data-00000-of-00001").write_bytes(bytes([0, 1, 1, 0, 0, 1, 1, 1, 0]))
    assert [message.split("'")[1] for message in verify_checkpoint(tmp_path)] == ["w0", "w3", "w4", "w8"]
    index = bytearray((tmp_path / "m.index").read_bytes())
    for offset, count in ((open_checkpoint(tmp_path).reader.tables[0].metaindex.offset, 5), (3, 1)):
        index[offset] ^= 1
        (tmp_path / "m.index").write_bytes(index)
        problems = verify_checkpoint(tmp_path)
        assert (len(problems), "m.index: the block" in problems[0]) == (count, True)


def test_verify_says_when_there_is_nothing_to_check(tmp_path):
    save_checkpoint(path := tmp_path / "m.safetensors", {"a": 1.0})
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.warns(TfwireWarning, match="no checksums"):
        assert "cut short" in verify_checkpoint(path)[0]


@pytest.mark.parametrize(("name", "version"), [("m", 2), ("m", 1), ("m.safetensors", 2), ("m.npz", 2)])
def test_a_checkpoint_replaced_while_open_gives_no_mix(tmp_path, name, version):
    save_checkpoint(tmp_path / name, {"a": np.zeros(5000), "b": np.zeros(5000)}, version=version)
    checkpoint = open_checkpoint(tmp_path / name)
    save_checkpoint(tmp_path / name, {"a": np.ones(5000), "b": np.ones(5000)}, version=version, overwrite=True)
    with pytest.raises(AccessError, match="open it again"):
        checkpoint["a"]


@pytest.mark.parametrize(("version", "file"), [(2, "m.index"), (1, "m")])
@pytest.mark.parametrize(
    ("fields", "readable"),
    [
        ({}, True),
        ({"producer": 9}, True),
        ({"min_consumer": 2}, False),
        ({"producer": -1}, False),
        ({"bad_consumers": [1]}, False),
    ],
)
def test_versions(tmp_path, version, file, fields, readable):
    def edit(message):
        holder = message.version if version == 2 else message.meta.versions
        holder.CopyFrom(type(holder)(**fields))

    save_checkpoint(tmp_path / "m", {"a": 1}, version=version)
    edit_message(tmp_path / file, b"", edit)
    if readable:
        assert open_checkpoint(tmp_path / "m")["a"] == 1
    else:
        with pytest.raises(TfwireError, match="rules out"):
            open_checkpoint(tmp_path / "m")


@pytest.mark.parametrize(("version", "file", "key"), [(2, "m.index", b"w"), (1, "m", b"")])
@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([(0, 2)], "leave a gap"),
        ([(0, 2), (2, 2), (2, 2)], "overlap"),
        ([(0, 2), (0, 2)], "overlap in one place"),
        ([(0, 2), (3, 2)], "does not lie within"),
        ([(0, 1), (1, 3)], "no fitting entry|not stored"),
    ],
)
def test_slices_that_do_not_add_up(tmp_path, version, file, key, spans, message):
    def edit(entry):
        listed = entry.slices if version == 2 else entry.meta.tensor[1].slice
        del listed[:]
        listed.extend(slices.to_proto((span,)) for span in spans)

    save_checkpoint(tmp_path / "m", {"other": 1, "w": np.arange(4)}, version=version, slices={"w": 2})
    edit_message(tmp_path / file, key, edit)
    with pytest.raises(DamagedFileError, match=f"tensor 'w': .*({message})"):
        open_checkpoint(tmp_path / "m")["w"]
    assert open_checkpoint(tmp_path / "m")["other"] == 1


@given(st.data())
def test_the_tiling_check_agrees_with_counting(data):
    shape = (4, 3, 3)
    sides = [[range(size)[side] for size, side in zip(shape, box, strict=True)] for box in data.draw(slicings(shape))]
    # Moving a box keeps the total volume.
    sides[0] = [
        range(s := data.draw(st.integers(0, n - len(r))), s + len(r)) for n, r in zip(shape, sides[0], strict=True)
    ]
    counts, accepted = np.zeros(shape), False
    for box in sides:
        counts[np.ix_(*box)] += 1
    with suppress(DamagedFileError):
        accepted = bool(slices.tiling([tuple((side.start, len(side)) for side in box) for box in sides], shape))
    assert accepted == (counts == 1).all()


def test_a_v1_slice_with_too_few_values(tmp_path):
    save_checkpoint(tmp_path / "m", {"w": np.ones(3, "f4")}, version=1)
    edit_message(tmp_path / "m", b"\0w\0\1\1\1\x80\x7f", lambda message: message.data.data.float_val.pop())
    with pytest.raises(DamagedFileError, match="3 elements holds 2 values"):
        open_checkpoint(tmp_path / "m")["w"]


def _bundle(edit, key=b"w", value=1.0):
    def make(path):
        save_checkpoint(path, {"w": value})
        edit_message(path.with_suffix(".index"), key, edit)

    return make


def _table(edit, value=(1.0,)):
    def make(path):
        save_checkpoint(path, {"w": value}, version=1)
        edit_message(path, b"", lambda message: edit(message.meta.tensor[0]))

    return make


def _dims(*sizes, **fields):
    def edit(message):
        message.shape.CopyFrom(tfwire.to_shape_proto(sizes))
        message.MergeFrom(type(message)(**fields))

    return edit


def _shared_bytes(path):
    save_checkpoint(path, {"w": np.zeros(100_000)})
    edit_table(
        path.with_suffix(".index"), lambda entries: entries.update({b"%d" % i: entries[b"w"] for i in range(9000)})
    )


def _safetensors(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return lambda path: path.write_bytes(len(text).to_bytes(8, "little") + text)


def _npz(shape, descr="<f8"):
    def make(path):
        np.lib.format.write_array_header_1_0(
            file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
        )
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("w.npy", file.getvalue())

    return make


def _repeated_constants(path):
    graph = GraphDef()
    for index in range(100):
        tensor = graph.node.add(name=f"c{index}", op="Const").attr["value"].tensor
        tensor.MergeFrom(type(tensor)(dtype="DT_FLOAT", tensor_shape=tfwire.to_shape_proto([2**25]), float_val=[1]))
    path.write_bytes(graph.SerializeToString())


MANY_SLICES = [TensorSliceProto()] * (slices.MAX_SLICES + 1)
CLAIMS = {
    "rank": (_bundle(_dims(*[1] * 65)), "limit of 64"),
    "elements": (_bundle(_dims(2**40, 2**40)), "elements"),
    "empty": (_bundle(_dims(0, 2**62)), "elements"),
    "shape": (_bundle(_dims(2**40)), "gives 8 bytes"),
    "size": (_bundle(_dims(2**40, size=2**43)), "cut short"),
    "strings": (_bundle(_dims(2**40), value="a"), "gives 6 bytes"),
    "slices": (_bundle(lambda entry: entry.slices.extend(MANY_SLICES)), "slices of one tensor"),
    "shards": (_bundle(lambda header: setattr(header, "num_shards", 2**30), b""), "shards are past"),
    "shared": (_shared_bytes, "same bytes"),
    "v1-rank": (_table(_dims(*[1] * 65)), "limit of 64"),
    "v1-size": (_table(_dims(2**40)), "more than its blocks can hold"),
    "v1-strings": (_table(_dims(2**40), ["a"]), "more than its blocks can hold"),
    "v1-slices": (_table(lambda tensor: tensor.slice.extend(MANY_SLICES)), "slices of one tensor"),
    "size.safetensors": (
        _safetensors({"w": {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}}),
        "cut short",
    ),
    "nested.safetensors": (_safetensors(b"[" * 100_000), "not valid JSON"),
    "size.npz": (_npz((2**40,)), "0 bytes for"),
    "strings.npz": (_npz((2**40,), "|S0"), "0 bytes for"),
    "pickle.npz": (_npz((1,), "|O"), "pickle"),
    "constants.pb": (_repeated_constants, "repeated values"),
}
UNDER_A_CAP = """
import resource, sys, tfwire
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
for path in sys.argv[1:]:
    try:
        print(len(tfwire.open_checkpoint(path).load()))
    except tfwire.TfwireError as error:
        print(error)
"""


@pytest.mark.posix
def test_small_files_that_claim_too_much_are_refused_within_a_gigabyte(tmp_path):
    for name, (make, _) in CLAIMS.items():
        make(tmp_path / name)
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *CLAIMS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (name, (_, message)), line in zip(CLAIMS.items(), done.stdout.splitlines(), strict=True):
        assert line.startswith(name)
        assert message in line


def test_verify_checks_a_folders_older_checkpoints_too(tmp_path):
    for step in (1, 2):
        save_checkpoint(tmp_path / f"m-{step}", {"w": np.uint8(1)})
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "m-2"')
    (tmp_path / "m-1.data-00000-of-00001").write_bytes(b"\2")
    (problem,) = verify_checkpoint(tmp_path)
    assert "m-1.data" in problem
