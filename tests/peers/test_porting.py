"""Keras models to torch and back, checked by running all three."""

import os
import warnings
from functools import cache

import numpy as np
import pytest

tf, keras3, keras2, torch = map(pytest.importorskip, ("tensorflow", "keras", "tf_keras", "torch"))

from safetensors.torch import load_file, save_file  # noqa: E402

from tests.peers.keras_models import MODELS, build, layer_zoo, randomize  # noqa: E402
from tfwire import TfwireError, TfwireWarning, convert_checkpoint, diff_checkpoints, open_checkpoint, save_checkpoint  # noqa: E402

KERAS = {"keras3": keras3, "keras2": keras2}
# The files that have the model's settings, and those that have only its weights.
WHOLE = {"keras3": ["m.keras", "m.h5"], "keras2": ["m.keras", "m.h5", "saved_model"]}
BARE = {
    "keras3": ["m.weights.h5", "m.weights.json", "checkpoint", "export"],
    "keras2": ["m.weights.h5", "weights.h5", "checkpoint"],
}


def save(model, path):
    path.parent.mkdir(exist_ok=True)
    if path.name == "checkpoint":
        return tf.train.Checkpoint(model=model).write(str(path.with_name("c")))
    if path.name == "export":
        model.export(str(path), verbose=False)
    elif path.name == "saved_model":
        model.save(str(path), save_traces=False)
    elif path.suffix == ".json":
        model.save_weights(str(path), max_shard_size=2000 / 2**30)
    else:
        (model.save_weights if "weights" in path.name else model.save)(str(path))
    return str(path)


def load(model, path, like):
    if like == "checkpoint":
        tf.train.Checkpoint(model=model).read(path).assert_existing_objects_matched()
    else:
        model.load_weights(path)


def outputs_of(model, inputs):
    return [np.asarray(y) for y in tf.nest.flatten(model(inputs if len(inputs) > 1 else inputs[0], training=False))]


def assert_close(found, expected):
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, err_msg=f"output {index}")


@cache
def made(version, name):
    """A model, and inputs for it."""
    model, random = MODELS[name][0](KERAS[version]), np.random.default_rng(0)
    shapes = [(2, *x.shape[1:]) for x in model.inputs]
    kinds = ["int" in str(x.dtype) for x in model.inputs]
    inputs = [
        random.integers(0, 4, s, "i4") if i else random.standard_normal(s, "f4")
        for s, i in zip(shapes, kinds, strict=True)
    ]
    return model, inputs


def ported(path, output, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TfwireWarning)
        done = convert_checkpoint(path, output, to="torch", **options)
    return done, " ".join(str(warning.message) for warning in caught if warning.category is TfwireWarning)


def in_torch(name, done, inputs, version):
    module, functions = build(done.layers)
    state = load_file(done.path)
    assert state.keys() == module.state_dict().keys()
    module.load_state_dict(state, strict=True)
    if name == "every_layer":
        functions = {layer: functions[layer] for layer in layer_zoo(KERAS[version])}
    return module, lambda: MODELS[name][1](functions, [torch.from_numpy(x) for x in inputs])


def values(tensors):
    return [tensor.detach().numpy() for tensor in tensors]


# What the user must say about the zoo where the file has only shapes. Keras 2's .weights.h5 lacks even the names.
UNSAID = {
    "reversing": "GRU(reset_after=True)",
    "unscaled": "BatchNormalization(scale=False)",
    "uncentred": "LayerNormalization(center=False)",
    **dict.fromkeys(("strided", "even", "grouped"), "Conv2D"),
    "causal": "Conv1D",
    "volume": "Conv3D",
    "up1": "Conv1DTranspose",
    "up2": "Conv2DTranspose",
    "up3": "Conv3DTranspose",
    "depth1": "DepthwiseConv1D",
}
UNSAID_UNNAMED = {
    "gru_1": UNSAID["reversing"],
    "batch_normalization_1": UNSAID["unscaled"],
    "layer_normalization_1": UNSAID["uncentred"],
}


def by_layer(path):
    """Keras 2 leaves a nested model's name out of its variables' names."""
    return {name.removeprefix("block."): tensor.numpy().tobytes() for name, tensor in load_file(path).items()}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("version", "file"), [(v, file) for v in KERAS for file in WHOLE[v] + BARE[v]])
def test_to_torch_and_back(tmp_path, version, file, name):
    model, inputs = made(version, name)
    randomize(model, 1)
    expected, saved = outputs_of(model, inputs), save(model, tmp_path / "saved" / file)
    has_names, is_whole = (version, file) != ("keras2", "m.weights.h5"), file in WHOLE[version]
    layers = None if is_whole or name != "every_layer" else UNSAID if has_names else UNSAID_UNNAMED
    done, warned = ported(saved, tmp_path / "state.safetensors", layers=layers)
    assert ("Flatten" in warned) == (name == "convolutional") or (name == "every_layer" and not is_whole)
    if not is_whole:
        # These have the same tensors, and the constructors come from the file that has the settings.
        found = by_layer(done.path)
        whole, _ = ported(save(model, tmp_path / "whole/m.keras"), tmp_path / "whole.safetensors")
        assert (
            found == by_layer(whole.path)
            if has_names
            else sorted(found.values()) == sorted(by_layer(whole.path).values())
        )
    else:
        whole = done
    module, run = in_torch(name, whole, inputs, version)
    assert_close(values(run()), expected)

    # Training changes both of torch's recurrent biases, which Keras keeps as one.
    state = module.state_dict()
    if has_names:
        own_names = {key.removeprefix("block."): key for key in load_file(done.path)}
        for key, tensor in state.items():
            if tensor.is_floating_point() and not key.startswith(("unscaled.weight", "uncentred.bias")):
                tensor += torch.rand(tensor.shape, generator=torch.Generator().manual_seed(len(key))) / 10
        save_file({own_names[key.removeprefix("block.")]: tensor for key, tensor in state.items()}, done.path)
    randomize(model, 2)
    template = save(model, tmp_path / "template" / file)
    back = convert_checkpoint(
        done.path, tmp_path / "back" / os.path.basename(template), like=template, layers=layers
    ).path
    if file == "export":
        restored = tf.saved_model.load(back)
        found = tf.nest.flatten(restored.serve(inputs if len(inputs) > 1 else inputs[0]))
    else:
        load(model, back, file)
        found = outputs_of(model, inputs)
    assert_close(found, values(run()))


@pytest.mark.parametrize(("version", "file"), [(version, file) for version in KERAS for file in WHOLE[version]])
def test_a_filled_model_loads_whole(tmp_path, version, file):
    keras, (model, inputs) = KERAS[version], made(version, "convolutional")
    template = save(model, tmp_path / "template" / file)
    randomize(model, 3)
    convert_checkpoint(save(model, tmp_path / "m.keras"), tmp_path / "plain.safetensors")
    assert diff_checkpoints(tmp_path / "m.keras", tmp_path / "plain.safetensors") == []
    rename = {"block/*": "*"} if file == "saved_model" else None
    back = convert_checkpoint(
        tmp_path / "plain.safetensors", tmp_path / "back" / file, like=template, rename=rename
    ).path
    assert_close(outputs_of(keras.models.load_model(back, compile=False), inputs), outputs_of(model, inputs))


@pytest.mark.parametrize("file", ["m.keras", "m.weights.h5", "m.weights.json", "m.h5"])
def test_readable_names_are_those_of_keras(tmp_path, file):
    model, _ = made("keras3", "every_layer")
    checkpoint = open_checkpoint(save(model, tmp_path / file))
    found = {checkpoint.readable_names[key]: array.tobytes() for key, array in checkpoint.load().items()}
    expected = {weight.path: weight.numpy().tobytes() for weight in model.weights}
    # Without settings, the file does not say which weight these two lack.
    unsaid = ("unscaled/", "uncentred/") if "weights" in file else ()
    assert {name: data for name, data in found.items() if not name.startswith(unsaid)} == {
        name: data for name, data in expected.items() if not name.startswith(unsaid)
    }


@pytest.mark.parametrize("version", KERAS)
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda L, x: L.GRU(4, reset_after=False)(x), "without reset_after"),
        (lambda L, x: L.LSTM(4, recurrent_activation="hard_sigmoid")(x), "lacks its activations"),
        (
            lambda L, x: L.Bidirectional(L.LSTM(4), backward_layer=L.LSTM(4, activation="relu", go_backwards=True))(x),
            "lacks its act",
        ),
        (lambda L, x: L.MultiHeadAttention(2, 4)(x, x), "name the layer AttentionProjections"),
        (lambda L, x: L.EinsumDense("abc,dc->abd", (None, 4))(x), "no layout for its class EinsumDense"),
    ],
)
def test_what_torch_cannot_express_is_refused(tmp_path, version, make, message):
    keras = KERAS[version]
    keras.Model(x := keras.Input((3, 4)), make(keras.layers, x)).save(tmp_path / "m.keras")
    with pytest.raises(TfwireError, match=message):
        convert_checkpoint(tmp_path / "m.keras", tmp_path / "m.safetensors", to="torch")
    assert not (tmp_path / "m.safetensors").exists()


def test_attention_of_any_width_as_projections(tmp_path):
    model = keras3.Model(x := keras3.Input((3, 4)), keras3.layers.MultiHeadAttention(2, 4, name="attend")(x, x))
    randomize(model, 0)
    done, _ = ported(
        save(model, tmp_path / "m.keras"), tmp_path / "m.safetensors", layers={"attend": "AttentionProjections"}
    )
    (module := build(done.layers)[0]).load_state_dict(load_file(done.path))
    x = torch.randn(2, 3, 4)
    heads = [module.attend[part](x).unflatten(-1, (2, 4)).transpose(1, 2) for part in ("query", "key", "value")]
    attended = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    assert_close(values([module.attend["attention_output"](attended)]), outputs_of(model, [x.numpy()]))


@pytest.mark.parametrize("file", ["m.keras", "checkpoint"])
def test_a_trained_subclassed_model(tmp_path, file):
    class Net(keras3.Model):
        def __init__(self):
            super().__init__()
            self.first, self.drop, self.last = (
                keras3.layers.Dense(4),
                keras3.layers.Dropout(0.5),
                keras3.layers.Dense(4),
            )

        def call(self, x):
            return self.last(self.drop(self.first(x)))

    x = np.ones((2, 4), "f4")
    (model := Net()).compile("adam", "mse", run_eagerly=True)
    model.fit(x, x, verbose=0)
    saved = save(model, tmp_path / file)
    names = convert_checkpoint(saved, tmp_path / "plain.npz", drop_optimizer=True).names
    weights = [name.rpartition("/")[2] for key, name in names.items() if open_checkpoint(saved).roles[key] == "model"]
    assert sorted(weights) == ["bias", "bias", "kernel", "kernel"]
    done, _ = ported(saved, tmp_path / "m.safetensors")
    module, functions = build(done.layers)
    module.load_state_dict(load_file(done.path))
    first, last = (functions[name] for name in sorted(functions))
    assert_close(values([last(first(torch.from_numpy(x)))]), outputs_of(model, [x]))


def test_bfloat16_both_ways(tmp_path):
    model = keras3.Sequential([keras3.Input((4,)), keras3.layers.Dense(3, dtype="bfloat16", name="head")])
    done, _ = ported(save(model, tmp_path / "m.keras"), tmp_path / "m.safetensors")
    weight = load_file(done.path)["head.weight"]
    assert weight.dtype == torch.bfloat16
    assert np.array_equal(weight.float().numpy().T, model.weights[0].numpy().astype("f4"))
    doubled = {"head.weight": torch.nn.Parameter(weight * 2), "head.bias": torch.ones(3)}
    save_checkpoint(tmp_path / "doubled.safetensors", doubled)
    model.load_weights(
        convert_checkpoint(tmp_path / "doubled.safetensors", tmp_path / "back.keras", like=tmp_path / "m.keras").path
    )
    assert np.array_equal(weight.float().numpy().T * 2, model.weights[0].numpy().astype("f4"))
