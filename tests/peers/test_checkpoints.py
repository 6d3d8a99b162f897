"""Checkpoints against TensorFlow itself, in both directions."""

from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.torch
import tensorflow as tf
import torch
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tests.checkpoints.support import V1_DTYPES, V2_DTYPES, arrays, content, contents, names, slicings
from tfwire import average_checkpoints, convert_checkpoint, open_checkpoint, save_checkpoint
from tfwire.checkpoints.formats.safetensors import CODES
from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX
from tfwire.checkpoints.tensors import TYPES

VERSIONS = pytest.mark.parametrize(("version", "dtype_names"), [(1, V1_DTYPES), (2, V2_DTYPES)])
# TensorFlow writes slices of any type, but can put only these together again.
ASSEMBLED = {
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "bool",
    "bfloat16",
    "complex64",
    "complex128",
}


def spec(shape, box):
    if not shape:
        return ""
    extents = ("-" if side == slice(None) else f"{side.start},{side.stop - side.start}" for side in box)
    return f"{' '.join(map(str, shape))} {':'.join(extents)}"


def restore(path, name, array, part=""):
    """Through the op that `Saver.restore` runs for either version."""
    dtype = tf.string if array.dtype == object else tf.as_dtype(array.dtype)
    (tensor,) = tf.raw_ops.RestoreV2(prefix=str(path), tensor_names=[name], shape_and_slices=[part], dtypes=[dtype])
    return np.asarray(tensor.numpy(), array.dtype)


def draw_tensors(data, dtype_names):
    tensors = data.draw(st.dictionaries(names, arrays(dtype_names), min_size=1, max_size=4))
    return tensors, {name: data.draw(slicings(array.shape)) for name, array in tensors.items()}


@VERSIONS
@given(data=st.data())
def test_we_read_what_tensorflow_writes(tmp_path_factory, version, dtype_names, data):
    path = str(tmp_path_factory.mktemp("theirs") / "m")
    tensors, slices = draw_tensors(data, dtype_names)
    parts = [
        (name, spec(a.shape, box), tf.constant(a[(*box, ...)])) for name, a in tensors.items() for box in slices[name]
    ]
    keys, specs, values = map(list, zip(*data.draw(st.permutations(parts)), strict=True))
    if version == 1:
        tf.raw_ops.SaveSlices(filename=path, tensor_names=keys, shapes_and_slices=specs, data=values)
    else:
        tf.raw_ops.SaveV2(prefix=path, tensor_names=keys, shape_and_slices=specs, tensors=values)
    for mmap in (False, True):
        assert contents(open_checkpoint(path, mmap=mmap).load()) == contents(tensors)


@VERSIONS
@given(data=st.data())
def test_tensorflow_restores_what_we_write(tmp_path_factory, version, dtype_names, data):
    path = tmp_path_factory.mktemp("ours") / "m"
    tensors, slices = draw_tensors(data, dtype_names)
    save_checkpoint(
        path, tensors, version=version, slices=slices, shards=data.draw(st.integers(1, 3)) if version == 2 else 1
    )
    for name, array in tensors.items():
        if len(slices[name]) == 1 or array.dtype.name in ASSEMBLED:
            assert content(restore(path, name, array)) == content(array)
        for box in slices[name] if version == 1 or len(slices[name]) > 1 else ():
            assert content(restore(path, name, array, spec(array.shape, box))) == content(array[(*box, ...)])


@pytest.mark.parametrize("version", [1, 2])
def test_tables_of_many_blocks(tmp_path, version):
    random = np.random.default_rng(0)
    tensors = {f"layer_{index}/kernel": random.random(index % 7, "f4") for index in range(12_000)}
    tensors |= {"layer_5/large": random.random(3_000_000), "ids": random.integers(-(2**40), 2**40, 200_000)}
    save_checkpoint(tmp_path / "ours", tensors, version=version)
    reader = tf.train.load_checkpoint(str(tmp_path / "ours"))
    assert contents({name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}) == contents(tensors)
    theirs, values = str(tmp_path / "theirs"), list(map(tf.constant, tensors.values()))
    if version == 1:
        tf.raw_ops.Save(filename=theirs, tensor_names=list(tensors), data=values)
    else:
        tf.raw_ops.SaveV2(
            prefix=theirs, tensor_names=list(tensors), shape_and_slices=[""] * len(values), tensors=values
        )
    assert contents(open_checkpoint(theirs).load()) == contents(tensors)


@pytest.mark.parametrize("version", [1, 2])
def test_quantised_types_keep_their_type(tmp_path, version):
    array = np.array([(-3,), (5,)], tf.qint8.as_numpy_dtype)
    save_checkpoint(tmp_path / "first", {"q": array})
    convert_checkpoint(tmp_path / "first", tmp_path / "m", version=version)
    (found,) = tf.raw_ops.RestoreV2(
        prefix=str(tmp_path / "m"), tensor_names=["q"], shape_and_slices=[""], dtypes=[tf.qint8]
    )
    assert found.numpy().view("i1").tolist() == [-3, 5]


def test_the_tf_train_namesakes(tmp_path):
    variables = {"w": tf.Variable([[1.0, 2.0]]), "step": tf.Variable(3), "words": tf.Variable(["a"])}
    tf.train.Checkpoint(**variables).save(str(tmp_path / "ckpt"))
    assert tfwire.list_variables(tmp_path) == tf.train.list_variables(tmp_path)
    for name, _ in tfwire.list_variables(tmp_path):
        ours, theirs = (module.load_variable(tmp_path, name + ":0") for module in (tfwire, tf.train))
        assert (type(ours), content(ours)) == (type(theirs), content(theirs))


def test_a_frozen_graph(tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    weights = tf.Variable(np.arange(6.0).reshape(2, 3))
    graph = convert_variables_to_constants_v2(
        tf.function(lambda: weights * tf.fill([2, 3], np.float64(2))).get_concrete_function()
    ).graph
    constants = {op.name: tf.make_ndarray(op.get_attr("value")) for op in graph.get_operations() if op.type == "Const"}
    for name in ("frozen.pb", "frozen.pbtxt"):
        tf.io.write_graph(graph, str(tmp_path), name, as_text="txt" in name)
        assert contents(open_checkpoint(tmp_path / name)) == contents(constants) != {}


def training_state(value):
    net = tf.Module()
    net.kernel, net.bias = tf.Variable([value, value], name="dense/kernel"), tf.Variable(value, name="dense/bias")
    net.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    # The optimizer is not called so, and something else is.
    root = tf.train.Checkpoint(optimizer=net, actor=tf.compat.v1.train.AdamOptimizer(0.0))
    root.data = iter(tf.data.Dataset.range(9))
    root.actor.apply_gradients([(tf.constant([value, value]), net.kernel), (tf.constant(value), net.bias)])
    return root, net


@pytest.mark.parametrize(
    ("edits", "bias", "slots"),
    [
        ({}, True, True),
        ({"drop_optimizer": True}, True, False),
        ({"rename": {"optimizer/*": "net/*", "data/*": "input/*"}}, True, True),
        ({"readable_names": True, "shards": 2}, True, True),
        ({"readable_names": True, "rename": {"*": "a/*"}, "drop": "dense/bias*"}, False, True),
        ({"drop": "optimizer/bias"}, False, True),
    ],
)
def test_an_edited_object_based_checkpoint_restores(tmp_path, edits, bias, slots):
    root, net = training_state(1.0)
    net.table.insert(["a"], tf.constant([7], tf.int64))
    next(root.data)
    convert_checkpoint(root.write(str(tmp_path / "in")), tmp_path / "out", **edits)
    root, net = training_state(0.0)
    status = root.read(str(tmp_path / "out"))
    assert (net.kernel.numpy().tolist(), int(net.table.lookup(tf.constant("a"))), int(next(root.data))) == (
        [1, 1],
        7,
        1,
    )
    assert (bool(net.bias), bool(root.actor.get_slot(net.kernel, "m")[0])) == (bias, slots)
    if bias and slots:
        status.assert_consumed()
    else:
        with pytest.raises(AssertionError):
            status.assert_existing_objects_matched()
        status.expect_partial()


def test_half_a_table_cannot_be_dropped(tmp_path):
    path = training_state(1.0)[0].write(str(tmp_path / "in"))
    with pytest.raises(tfwire.TfwireError, match="together"):
        convert_checkpoint(path, tmp_path / "out", drop="*-keys")


def keras_model(optimizer):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), keras.layers.BatchNormalization()])
    model.compile(optimizer, "mse")
    random = np.random.default_rng(0)
    model.train_on_batch(random.random((4, 3)), random.random((4, 2)))
    return model


@pytest.mark.parametrize("scaled", [False, True])
def test_dropping_a_keras_3_optimizer_keeps_weights_and_averages(tmp_path, scaled):
    def build():
        adam = keras.optimizers.Adam(use_ema=True)
        return keras_model(keras.optimizers.LossScaleOptimizer(adam) if scaled else adam)

    model, fresh = build(), build()
    path = tf.train.Checkpoint(model=model).write(str(tmp_path / "in"))
    convert_checkpoint(path, tmp_path / "out", drop_optimizer=True)
    tf.train.Checkpoint(model=fresh).read(str(tmp_path / "out")).expect_partial()
    assert list(map(content, fresh.get_weights())) == list(map(content, model.get_weights()))
    kept = [*model.weights, *(variable for variable in model.optimizer.variables if variable.path.endswith("_average"))]
    assert len(kept) == 10
    convert_checkpoint(path, tmp_path / "out.npz", drop_optimizer=True, readable_names=True)
    assert contents(np.load(tmp_path / "out.npz")) == contents({variable.path: variable.numpy() for variable in kept})


def test_an_average_restores(tmp_path):
    paths = [training_state(value)[0].write(str(tmp_path / f"in{value}")) for value in (1.0, 4.0)]
    average_checkpoints(paths, tmp_path / "mean")
    root, net = training_state(0.0)
    root.read(str(tmp_path / "mean")).assert_consumed()
    assert float(net.bias) == 2.5


@pytest.mark.parametrize("version", [1, 2])
def test_a_saver_restores_partitioned_variables_after_conversion(tmp_path, version):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights = v1.get_variable("w", (10, 2), partitioner=v1.fixed_size_partitioner(3))
        step = v1.train.AdamOptimizer().minimize(tf.reduce_sum(weights))
        session.run(v1.global_variables_initializer())
        values = session.run(weights.as_tensor())
        path = v1.train.Saver(write_version=version, sharded=True).save(session, str(tmp_path / "in"))
        assert list(convert_checkpoint(path, tmp_path / "out", drop_optimizer=True, version=version).names) == ["w"]
        session.run(step)
        v1.train.Saver([weights]).restore(session, str(tmp_path / "out"))
        assert np.array_equal(session.run(weights.as_tensor()), values)


def test_torch_reads_and_writes_our_safetensors(tmp_path):
    tensors = {name: np.array([[0, 1, 1]]).astype(TYPES[name].numpy).T for name in CODES if "e8m0" not in name}
    save_checkpoint(tmp_path / "ours.safetensors", tensors)
    loaded = safetensors.torch.load_file(tmp_path / "ours.safetensors")
    assert {name: (t.dtype, t.tolist()) for name, t in loaded.items()} == {
        name: (getattr(torch, name), [[0], [1], [1]]) for name in tensors
    }
    safetensors.torch.save_file(loaded, tmp_path / "theirs.safetensors")
    assert contents(open_checkpoint(tmp_path / "theirs.safetensors")) == contents(tensors)


@pytest.mark.parametrize("route", ["safetensors", "npz", "keys alone", "v1"])
def test_an_export_comes_back_as_a_checkpoint_that_restores(tmp_path, route):
    def state(value):
        root = training_state(value)[0]
        del root.data, root.optimizer.table
        return root

    path, export = state(3.0).write(str(tmp_path / "in")), tmp_path / ("m.npz" if route == "npz" else "m.safetensors")
    if route == "keys alone":
        save_checkpoint(export, {key: array for key, array in open_checkpoint(path).items() if key != GRAPH_KEY})
    else:
        convert_checkpoint(path, export)
    convert_checkpoint(export, tmp_path / "back", version=1 if route == "v1" else 2)
    (root := state(0.0)).read(str(tmp_path / "back")).assert_existing_objects_matched().assert_consumed()
    assert (float(root.optimizer.bias), bool(root.actor.get_slot(root.optimizer.kernel, "m")[0])) == (3, True)


@pytest.mark.parametrize("through_export", [False, True])
def test_keras_weights_without_their_optimizer_restore_into_a_bare_model(tmp_path, through_export):
    model = keras_model("adam")
    path = tf.train.Checkpoint(model=model).write(str(tmp_path / "in"))
    if through_export:
        path = convert_checkpoint(path, tmp_path / "m.safetensors", drop_optimizer=True, rename={"*": "x/*"}).path
    convert_checkpoint(path, tmp_path / "out", drop_optimizer=not through_export)
    bare = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), keras.layers.BatchNormalization()])
    tf.train.Checkpoint(model=bare).read(str(tmp_path / "out")).assert_existing_objects_matched().expect_partial()
    assert list(map(content, bare.get_weights())) == list(map(content, model.get_weights()))


def test_the_optimizer_of_keras_3_3(tmp_path):
    """Its counter was not private yet."""
    weight, optimizer = tf.Variable([1.0]), tf.Module()
    optimizer.iterations, optimizer._trainable_variables = tf.Variable(1), [weight]
    optimizer._variables = [optimizer.iterations, tf.Variable([0.0])]
    path = tf.train.Checkpoint(model=tf.train.Checkpoint(w=weight), optimizer=optimizer).write(str(tmp_path / "in"))
    assert sorted(open_checkpoint(path).roles.values()) == ["bookkeeping", "model", "optimizer", "optimizer"]


@pytest.mark.parametrize("name", ["w", "scope/weights", "a/b/c"])
def test_the_slots_of_partitioned_variables(tmp_path, name):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights = v1.get_variable(name, (10, 2), partitioner=v1.fixed_size_partitioner(2))
        with v1.variable_scope("t"):
            v1.train.AdamOptimizer().minimize(tf.reduce_sum(weights))
        session.run(v1.global_variables_initializer())
        path = v1.train.Saver().save(session, str(tmp_path / "in"))
    assert list(convert_checkpoint(path, tmp_path / "out", drop_optimizer=True).names) == [name]


def test_a_checkpoint_manager_finds_torch_tensors(tmp_path):
    def manager():
        root = tf.train.Checkpoint(w=tf.Variable([0, 0], dtype=tf.bfloat16))
        return tf.train.CheckpointManager(root, str(tmp_path), max_to_keep=5)

    manager().save()
    tensors = {"w": torch.tensor([1.5, -2], dtype=torch.bfloat16, requires_grad=True), "save_counter": torch.tensor(2)}
    save_checkpoint(
        tmp_path / "ckpt-2", {name + VARIABLE_SUFFIX: value for name, value in tensors.items()}, state_file=True
    )
    found = manager()
    assert [Path(path).name for path in found.checkpoints] == ["ckpt-1", "ckpt-2"]
    found.checkpoint.restore(found.latest_checkpoint).assert_consumed()
    assert found.checkpoint.w.numpy().tolist() == [1.5, -2]


def test_a_cast_checkpoint_restores_into_variables_of_the_new_type(tmp_path):
    path = tf.train.Checkpoint(w=tf.Variable([1.5])).write(str(tmp_path / "in"))
    convert_checkpoint(path, tmp_path / "out", cast="bfloat16")
    root = tf.train.Checkpoint(w=tf.Variable([0], dtype=tf.bfloat16))
    root.read(str(tmp_path / "out")).assert_existing_objects_matched()
    assert root.w.numpy().tolist() == [1.5]
