import tracemalloc
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest

from tests.checkpoints.support import contents, listing
from tfwire import (
    TfwireError,
    TfwireWarning,
    average_checkpoints,
    convert_checkpoint,
    diff_checkpoints,
    open_checkpoint,
    save_checkpoint,
    verify_checkpoint,
)
from tfwire.checkpoints import tensors as batching
from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX
from tfwire.checkpoints.ops.summary import summarize_checkpoint
from tfwire.protos import TrackableObjectGraph

TENSORS = {"net/w[0]": np.arange(6, dtype="f4").reshape(2, 3), "net/b": np.ones(3), "global_step": np.array(70_000)}


@pytest.fixture
def convert(tmp_path):
    def run(tensors, target="out", **edits):
        save_checkpoint(tmp_path / "in", tensors, overwrite=True)
        convert_checkpoint(tmp_path / "in", tmp_path / target, overwrite=True, **edits)
        return open_checkpoint(tmp_path / target)

    return run


def object_based(variables):
    """A checkpoint whose root holds each variable, by path, under its own name."""
    graph = TrackableObjectGraph(nodes=[{}])
    for node, (path, name) in enumerate(variables.items(), 1):
        graph.nodes[0].children.add(node_id=node, local_name=path)
        graph.nodes.add().attributes.add(full_name=name, checkpoint_key=path + VARIABLE_SUFFIX)
    return {GRAPH_KEY: graph.SerializeToString(), **{path + VARIABLE_SUFFIX: 1.0 for path in variables}}


def test_through_every_format_and_back(tmp_path):
    save_checkpoint(tmp_path / "a", TENSORS)
    for old, new in pairwise(["a", "b.npz", "c.safetensors", "v1", "d.safetensors", "e.npz", "f"]):
        convert_checkpoint(tmp_path / old, tmp_path / new, version=1 if new == "v1" else 2)
        assert contents(open_checkpoint(tmp_path / new)) == contents(TENSORS)


@pytest.mark.parametrize(
    ("edits", "names"),
    [
        ({"keep": "net/w[0]"}, ["net/w[0]"]),
        ({"keep": "net/*", "drop": ["*/b"]}, ["net/w[0]"]),
        ({"rename": {"net/*": "encoder.*"}, "drop": "global_step"}, ["encoder.b", "encoder.w[0]"]),
        ({"rename": str.upper, "keep": "*b"}, ["NET/B"]),
    ],
)
def test_choosing_and_renaming(convert, edits, names):
    assert list(convert(TENSORS, **edits)) == names


def test_names_can_be_swapped(convert):
    assert contents(convert({"a": 1, "b": 2}, rename={"a": "b", "b": "a"})) == contents({"a": 2, "b": 1})


@pytest.mark.parametrize(
    ("tensors", "target", "edits", "message"),
    [
        (TENSORS, "out", {"rename": {"net/*": "x"}}, "would both be named 'x'"),
        (TENSORS, "out", {"rename": {"net/b": "global_step"}}, "would both be named"),
        (TENSORS, "out", {"rename": {"nett/*": "x/*"}}, "no tensor matches"),
        (TENSORS, "out", {"drop": "global_stop"}, "closest: 'global_step'"),
        (TENSORS, "out", {"drop": "*"}, "no tensor is left"),
        (TENSORS, "out", {"cast": "int8"}, "only floats"),
        (TENSORS, "in", {}, "would replace the input"),
        (TENSORS, "in", {"version": 1}, "would replace the input"),
        (TENSORS, "out.npz", {"cast": "bfloat16"}, "--cast float32"),
        ({"a b": "text"}, "out.safetensors", {}, "leave it out with --drop 'a b'"),
        ({"w": [1.0, 65520.0]}, "out", {"cast": "float16"}, "'w': 65520 overflows float16"),
        ({"w": [np.nan, -1e39]}, "out", {"cast": "float32"}, "overflows"),
        ({"w": np.finfo("f4").min}, "out", {"cast": "bfloat16"}, "overflows"),
        ({"w": 500.0}, "out", {"cast": "float8_e4m3fn"}, "overflows"),
        ({"w": np.inf}, "out", {"cast": "float8_e4m3fn"}, "overflows"),
        ({"w": 8.0}, "out", {"cast": "float4_e2m1fn"}, "overflows"),
    ],
)
def test_refusals_leave_nothing(convert, tmp_path, tensors, target, edits, message):
    with pytest.raises(TfwireError, match=message):
        convert(tensors, target, **edits)
    assert listing(tmp_path) == ["in.data-00000-of-00001", "in.index"]


def test_casting_touches_only_floats(convert):
    edge = np.array([65519, np.inf, -np.inf, np.nan, 1e-30, 0.1], "f4")
    tensors = {**TENSORS, "edge": edge, "brain": np.ones(2, ml_dtypes.bfloat16), "complex": np.array(1j)}
    floats = {name: array.astype("f2") for name, array in tensors.items() if "float" in array.dtype.name}
    assert contents(convert(tensors, cast="float16")) == contents({**tensors, **floats})


def test_optimizer_state_by_name(convert):
    kernel = np.ones((2, 3))
    kept = {
        **dict.fromkeys(
            ["d/kernel", "d/kernel/ExponentialMovingAverage", "bn/moving_mean", "optimizer/kernel"], kernel
        ),
        **dict.fromkeys(["physics/Momentum", "Adam/kernel", "training/Adam/d/kernel/average", "beta1_power_2"], kernel),
        "d/kernel/Momentum": np.ones(5),
        "d/.OPTIMIZER_SLOT/opt/average" + VARIABLE_SUFFIX: kernel,
        "global_step": 1,
    }
    state = {
        **dict.fromkeys(["d/kernel/Adam", "train/d/kernel/Adam_1", "d/kernel/t_0/Adagrad", "d/kernel/adam_m"], kernel),
        **dict.fromkeys(["training/Ftrl/d/kernel/linear", "Adam/d/kernel/m"], kernel),
        **dict.fromkeys(["beta1_power", "train/beta2_power_1", "Adam/iter", "training/SGD/decay"], 1.0),
        "d/kernel/adafactor_vr": np.ones(2),
        "d/.OPTIMIZER_SLOT/opt/m" + VARIABLE_SUFFIX: kernel,
    }
    assert set(convert(kept | state, drop_optimizer=True)) == set(kept)
    with pytest.warns(TfwireWarning, match="no optimizer state"):
        assert set(convert(kept, drop_optimizer=True)) == set(kept)


def test_readable_names_are_distinct(convert):
    variables = {"a": "dense/kernel", "b": "twin", "c": "twin", "d.Se..S": "", "f": "Variable", "g": "b"}
    found = convert(object_based(variables), "out.safetensors", readable_names=True)
    assert list(found) == ["b", "c", "d/e.S", "dense/kernel", "f", "g"]


def test_the_graph_follows_the_keys(convert):
    tensors = object_based({"a": "", "b": "", "c": ""})
    assert (
        contents(convert(tensors))[GRAPH_KEY] == contents({GRAPH_KEY: np.array(tensors[GRAPH_KEY], object)})[GRAPH_KEY]
    )
    edited = convert(tensors, keep=["a", "b"], rename={"a": "z"})
    assert edited.object_graph.owners == {"z" + VARIABLE_SUFFIX: (1, ""), "b" + VARIABLE_SUFFIX: (2, "")}
    assert edited.object_graph.children[0] == {"a": 1, "b": 2}
    assert list(convert(tensors, drop=GRAPH_KEY, rename={"*": "net/*"})) == ["net/a", "net/b", "net/c"]


@pytest.mark.parametrize(
    "work",
    [
        lambda path: convert_checkpoint(path, f"{path}.safetensors"),
        lambda path: convert_checkpoint(path, f"{path}.npz", cast="float16"),
        lambda path: convert_checkpoint(path, f"{path}-v1", version=1),
        lambda path: convert_checkpoint(path, f"{path}-v2", shards=2),
        lambda path: average_checkpoints([path] * 8, f"{path}-mean"),
        lambda path: diff_checkpoints(path, path),
        lambda path: summarize_checkpoint(path, stats=True),
        verify_checkpoint,
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_memory_follows_the_largest_tensor(tmp_path, monkeypatch, work, version):
    monkeypatch.setattr(batching, "BATCH_SIZE", 2**20)
    save_checkpoint(tmp_path / "m", {f"w{index}": np.ones(2**18, "f4") for index in range(20)}, version=version)
    tracemalloc.start()
    try:
        work(tmp_path / "m")
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()
