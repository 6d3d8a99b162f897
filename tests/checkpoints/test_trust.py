"""Situations in which a result was once lost, or wrong without a word."""

import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import numpy as np
import pytest

import tfwire
from tests.checkpoints.support import KERAS_FILES, contents, listing
from tfwire import (
    DamagedFileError,
    LimitError,
    TfwireError,
    TfwireWarning,
    convert_checkpoint,
    open_checkpoint,
    save_checkpoint,
    verify_checkpoint,
)
from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX
from tfwire.checkpoints.save import Target
from tfwire.checkpoints.tensors import TensorInfo, Tensors
from tfwire.errors import AccessError
from tfwire.protos import GraphDef, TensorProto

RANK = """
import sys, numpy as np, tfwire
for line in sys.stdin:
    tfwire.save_checkpoint(line.strip(), dict.fromkeys("ab", np.full(2000, int(sys.argv[1]))), shards=2, overwrite=True)
    print(flush=True)
"""


def test_ranks_that_save_one_prefix_leave_one_whole_checkpoint(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank)], **pipes) for rank in range(4)]
    try:
        for _ in range(30):
            for rank in ranks:
                print(tmp_path / "m", file=rank.stdin, flush=True)
            assert [rank.stdout.readline() for rank in ranks] == ["\n"] * 4
            assert len(np.unique(list(open_checkpoint(tmp_path / "m").load().values()))) == 1
            assert listing(tmp_path) == ["m.data-00000-of-00002", "m.data-00001-of-00002", "m.index"]
    finally:
        for rank in ranks:
            rank.communicate()


@pytest.mark.parametrize(
    ("name", "options", "appears"),
    [
        ("m", {"version": 1}, "m"),
        ("m", {}, "m.index"),
        ("m", {}, "m.data-00000-of-00001"),
        ("m.npz", {}, "m.npz"),
        ("m.safetensors", {}, "m.safetensors"),
        ("m.safetensors", {"shards": 2}, "m.safetensors.index.json"),
    ],
)
def test_a_file_that_appears_during_a_save_is_kept(tmp_path, name, options, appears):
    def read(names):
        (tmp_path / appears).write_bytes(b"another program's")
        return dict.fromkeys(names, np.ones(1))

    with pytest.raises(FileExistsError):
        Target(tmp_path / name, **options).write(Tensors(dict.fromkeys("ab", TensorInfo((1,), "float64", 8)), read))
    assert (listing(tmp_path), (tmp_path / appears).read_bytes()) == ([appears], b"another program's")


def test_averaging_what_a_shell_makes_of_a_glob(tmp_path, cli):
    for step, shards in ((9, 3), (10, 1)):
        save_checkpoint(tmp_path / f"ckpt-{step}", {"w": float(step), "global_step": step}, shards=shards)
    assert cli("average", *sorted(tmp_path.glob("ckpt-*")), "-o", tmp_path / "mean").status == 0
    assert {name: array.item() for name, array in open_checkpoint(tmp_path / "mean").items()} == {
        "w": 9.5,
        "global_step": 10,
    }
    assert "at least two" in cli("average", *tmp_path.glob("ckpt-9.*"), "-o", tmp_path / "one").err


def test_types_that_tensorflow_lacks_are_not_damage(tmp_path, cli):
    scales = {"scale": np.array([0.5, 4], ml_dtypes.float8_e8m0fnu), "w": np.ones(2)}
    save_checkpoint(tmp_path / "m.safetensors", scales)
    others = {"when": np.array(["2024-01-02", "NaT"], "M8[s]"), "rows": np.ones(2, "i4,f8"), "w": np.ones(2)}
    np.savez(tmp_path / "m.npz", **others)
    for suffix, tensors in (("safetensors", scales), ("npz", others)):
        path, copy = tmp_path / f"m.{suffix}", tmp_path / f"copy.{suffix}"
        assert contents(open_checkpoint(path)) == contents(tensors)
        commands = (["verify", path], ["show", path, "--stats"], ["convert", path, copy], ["diff", path, copy])
        assert [cli(*command).status for command in commands] == [0] * 4
        with pytest.raises(TfwireError, match=r"V2 cannot hold .* --drop"):
            convert_checkpoint(path, tmp_path / "out")


def test_what_tfwire_cannot_read_is_not_called_damaged(tmp_path):
    header = json.dumps({"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}).encode()
    (tmp_path / "m.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\0")
    with pytest.raises(TfwireError, match="no type for F4") as caught:
        verify_checkpoint(tmp_path / "m.safetensors")
    assert not isinstance(caught.value, DamagedFileError)


def test_bytes_after_the_last_tensor(tmp_path):
    save_checkpoint(path := tmp_path / "m.safetensors", {"w": np.ones(2)})
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.warns(TfwireWarning, match="no checksums"):
        assert "1 byte after its last tensor" in verify_checkpoint(path)[0]


def test_a_repeated_string_counts_by_its_bytes(tmp_path):
    tensor = TensorProto(dtype="DT_STRING", tensor_shape=tfwire.to_shape_proto([4096]), string_val=[bytes(10**6)])
    with pytest.raises(LimitError):
        tfwire.to_numpy(tensor)
    # Each of these is within the limit by itself.
    tensor.tensor_shape.dim[0].size = 200
    graph = GraphDef(node=[{"name": name, "op": "Const"} for name in "abc"])
    for node in graph.node:
        node.attr["value"].tensor.CopyFrom(tensor)
    (tmp_path / "frozen.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(LimitError, match="repeated values"):
        open_checkpoint(tmp_path / "frozen.pb")


def test_a_misnamed_shard(cases):
    (problem,) = verify_checkpoint(cases / "checkpoints/misnamed-shard")
    assert "model.ckpt has its size; rename that to model.ckpt.data-00000-of-00001" in problem


def test_a_cut_shard_below_logs(cases, cli):
    status, out, _ = cli("verify", cases / "checkpoints/damaged-below-logs")
    assert (status, "ckpt-1.data-00000-of-00001" in out, "cut short" in out) == (1, True, True)


def test_counters_and_seeds_are_bookkeeping_and_slots_of_parts_are_state(cases, tmp_path):
    roles = open_checkpoint(cases / "checkpoints/step-counter").roles
    assert [role for name, role in roles.items() if name.startswith("step")] == ["bookkeeping"]
    expected = {
        "bookkeeping": {"train_step": 5, "drop/seed_generator_state": np.ones(2, "u4")},
        "model": {"w": np.ones(3), "rnn/step": 0.1, "bins/step": np.ones(2, int), "w/left_0/Adam": np.ones(3)},
        "optimizer": dict.fromkeys(("w/art_0/Adam", "w/part_0/Adam_1", "w/w/part_0/Adam", "w/0/Adam"), np.ones(3)),
    }
    save_checkpoint(tmp_path / "m", {name: value for tensors in expected.values() for name, value in tensors.items()})
    assert open_checkpoint(tmp_path / "m").roles == {name: role for role, names in expected.items() for name in names}


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_the_object_graph_survives_an_export(tmp_path, suffix):
    source, export = open_checkpoint(KERAS_FILES / "checkpoint"), tmp_path / f"m.{suffix}"
    convert_checkpoint(source.location, export)
    assert "net/head/kernel" in open_checkpoint(export)
    assert tfwire.diff_checkpoints(source.location, export) == []
    convert_checkpoint(export, tmp_path / "back")
    assert contents(open_checkpoint(tmp_path / "back")) == contents(source)
    dropped = convert_checkpoint(export, tmp_path / "small.npz", drop_optimizer=True).dropped
    assert len(dropped) == list(source.roles.values()).count("optimizer") > 0


def test_what_would_restore_nothing_is_refused(tmp_path, monkeypatch):
    source = KERAS_FILES / "checkpoint"
    with pytest.raises(TfwireError, match="would restore nothing"):
        convert_checkpoint(source, tmp_path / "out", drop=GRAPH_KEY)
    save_checkpoint(tmp_path / "bare.npz", {f"optimizer/_trainable_variables/0{VARIABLE_SUFFIX}": np.ones(2)})
    with pytest.raises(TfwireError, match="does not tell how to rebuild it"):
        convert_checkpoint(tmp_path / "bare.npz", tmp_path / "out")
    monkeypatch.setattr("tfwire.checkpoints.formats.zips.MAX_COMMENT_SIZE", 200)
    convert_checkpoint(source, tmp_path / "large.npz")
    with pytest.raises(TfwireError, match="had no room for the object graph"):
        convert_checkpoint(tmp_path / "large.npz", tmp_path / "out")


@pytest.mark.parametrize("shards", [1, 3])
def test_many_small_tensors_are_checked_like_a_few(tmp_path, shards):
    kinds = [np.dtype("i1"), np.dtype("f8"), np.dtype(ml_dtypes.bfloat16), np.dtype("c8")]
    tensors = {f"t{index}": np.full((1, index % 5), index % 100, kinds[index % 4]) for index in range(300)}
    tensors |= {
        "words": np.array([b"a"], object),
        "large": np.ones(20_000),
        "deep": np.ones((1,) * 9),
        "sliced": np.ones(4),
    }
    save_checkpoint(tmp_path / "m", tensors, shards=shards, slices={"sliced": 2})
    some = list(tensors)[::-2]
    assert contents(open_checkpoint(tmp_path).load()) == contents(tensors)
    assert list(contents(open_checkpoint(tmp_path).load(some)).items()) == [(n, contents(tensors)[n]) for n in some]
    shard = tmp_path / f"m.data-00000-of-0000{shards}"
    shard.write_bytes(b"\xff" + shard.read_bytes()[1:])
    with pytest.raises(DamagedFileError, match="tensor 't1'"):
        open_checkpoint(tmp_path).load()


def test_tensors_can_be_saved_from_beside_a_damaged_graph(tmp_path):
    save_checkpoint(tmp_path / "m", {f"w{VARIABLE_SUFFIX}": np.ones(2), GRAPH_KEY: b"\xff"})
    with pytest.raises(DamagedFileError, match=f"add --drop {GRAPH_KEY}"):
        convert_checkpoint(tmp_path / "m", tmp_path / "m.npz")
    assert len(convert_checkpoint(tmp_path / "m", tmp_path / "m.npz", drop=iter([GRAPH_KEY])).info) == 1


def test_a_busy_server_does_not_mean_that_a_shard_is_missing(tmp_path):
    pytest.importorskip("aiohttp")
    save_checkpoint(tmp_path / "m", {"w": np.ones(2)})

    class Busy(SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if ".data-" in self.path else super().send_head()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Busy, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with pytest.raises(AccessError, match="503"):
                verify_checkpoint(f"http://127.0.0.1:{server.server_port}/m.index")
        finally:
            server.shutdown()
