"""Tiny Keras models, and the same models in torch, built from the constructors that a port prints."""

import re
from collections import OrderedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

IMAGE, SEQUENCE = (7, 8, 4), (7, 4)


def layer_zoo(keras):
    """Each layer by name, with the shape of its input. Sizes are often equal, so that a wrong layout still loads."""
    L = keras.layers
    return {
        "square": (L.Dense, (4,), {}, SEQUENCE),
        "no_bias": (L.Dense, (3,), {"use_bias": False, "activation": "relu"}, (4,)),
        "causal": (L.Conv1D, (4, 4), {"padding": "causal", "dilation_rate": 2}, SEQUENCE),
        "strided": (L.Conv2D, (4, (3, 4)), {"strides": 2, "padding": "same"}, (8, 8, 4)),
        "even": (L.Conv2D, (4, 2), {"padding": "same", "use_bias": False}, IMAGE),
        "grouped": (L.Conv2D, (6, 3), {"groups": 2}, IMAGE),
        "volume": (L.Conv3D, (2, 2), {}, (3, 4, 5, 2)),
        "up1": (L.Conv1DTranspose, (4, 2), {"strides": 3}, SEQUENCE),
        "up2": (L.Conv2DTranspose, (4, (3, 4)), {"strides": 2, "padding": "same"}, IMAGE),
        "up3": (L.Conv3DTranspose, (3, 2), {}, (2, 3, 2, 2)),
        "depth1": (L.DepthwiseConv1D, (3,), {}, SEQUENCE),
        "depth2": (L.DepthwiseConv2D, (3,), {"depth_multiplier": 2, "padding": "same"}, IMAGE),
        "sep1": (L.SeparableConv1D, (3, 2), {}, SEQUENCE),
        "sep2": (L.SeparableConv2D, (4, 3), {"depth_multiplier": 2, "strides": 2}, IMAGE),
        "words": (L.Embedding, (4, 4), {}, (5,)),
        "batch": (L.BatchNormalization, (), {"epsilon": 0.01}, IMAGE),
        "unscaled": (L.BatchNormalization, (), {"scale": False}, (4,)),
        "norm": (L.LayerNormalization, (), {}, SEQUENCE),
        "uncentred": (L.LayerNormalization, (), {"center": False, "axis": [-2, -1]}, SEQUENCE),
        "groups": (L.GroupNormalization, (2,), {}, IMAGE),
        "plain": (L.SimpleRNN, (4,), {"activation": "relu", "return_sequences": True}, SEQUENCE),
        "lasting": (L.LSTM, (4,), {"return_sequences": True, "dropout": 0.1}, SEQUENCE),
        "gated": (L.GRU, (4,), {"return_sequences": True}, SEQUENCE),
        "reversing": (L.GRU, (3,), {"return_sequences": True, "go_backwards": True, "use_bias": False}, SEQUENCE),
        "both": (L.Bidirectional, (L.LSTM(3, return_sequences=True),), {}, SEQUENCE),
        "both_gated": (L.Bidirectional, (L.GRU(4, return_sequences=True),), {}, SEQUENCE),
        "self_attend": (L.MultiHeadAttention, (2, 2), {}, SEQUENCE),
        "cross": (L.MultiHeadAttention, (2, 2), {"use_bias": False}, SEQUENCE),
    }


def every_layer(keras):
    """One model with an input and an output for each layer of the zoo."""
    inputs, outputs = [], []
    for name, (cls, arguments, settings, shape) in layer_zoo(keras).items():
        inputs.append(x := keras.Input(shape, dtype="int32" if name == "words" else "float32"))
        context = [x] if name == "self_attend" else [keras.layers.Concatenate()([x, x])] if name == "cross" else []
        outputs.append(cls(*arguments, **settings, name=name)(x, *context))
    return keras.Model(inputs, outputs)


def every_layer_in_torch(modules, inputs):
    return [module(x) for module, x in zip(modules.values(), inputs, strict=True)]


def convolutional(keras):
    L = keras.layers
    block = keras.Sequential([L.Conv2D(5, 3, name="conv"), L.BatchNormalization(name="norm"), L.ReLU()], name="block")
    layers = [block, L.Dropout(0.5), L.MaxPooling2D(), L.Flatten(name="flat"), L.Dense(3, name="head")]
    return keras.Sequential([keras.Input(IMAGE), *layers])


def convolutional_in_torch(modules, inputs):
    features = modules["block.norm"](modules["block.conv"](inputs[0])).relu()
    return [modules["head"](F.max_pool2d(features.movedim(-1, 1), 2).movedim(1, -1).flatten(1))]


def recurrent(keras):
    L = keras.layers
    layers = [L.Embedding(4, 6, name="words"), L.Bidirectional(L.LSTM(3, return_sequences=True), name="encoder")]
    layers += [L.Dropout(0.5), L.GRU(6, name="decoder"), L.Dense(2, name="head")]
    return keras.Sequential([keras.Input((5,), dtype="int32"), *layers])


def recurrent_in_torch(modules, inputs):
    return [modules["head"](modules["decoder"](modules["encoder"](modules["words"](inputs[0])))[:, -1])]


def transformer(keras):
    L = keras.layers
    x = L.Embedding(4, 8, name="words")(tokens := keras.Input((5,), dtype="int32"))
    x = L.LayerNormalization(name="norm1")(x + L.MultiHeadAttention(2, 4, dropout=0.1, name="attend")(x, x))
    wide = L.Dense(16, activation="relu", name="expand")(x)
    x = L.LayerNormalization(epsilon=1e-6, name="norm2")(x + L.Dense(8, name="shrink")(wide))
    return keras.Model(tokens, L.Dense(4, name="head")(x))


def transformer_in_torch(modules, inputs):
    x = modules["words"](inputs[0])
    x = modules["norm1"](x + modules["attend"](x))
    return [modules["head"](modules["norm2"](x + modules["shrink"](modules["expand"](x))))]


MODELS = {
    "every_layer": (every_layer, every_layer_in_torch),
    "convolutional": (convolutional, convolutional_in_torch),
    "recurrent": (recurrent, recurrent_in_torch),
    "transformer": (transformer, transformer_in_torch),
}


def randomize(model, seed):
    """Ones and zeros would hide a mix-up of scales, biases or gates."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if "float" in str(weight.dtype):
            low = 0.5 if "variance" in weight.name else -0.5
            weight.assign(random.uniform(low, low + 1, weight.shape).astype("f4"))


def _as_keras_calls_it(module, notes):
    """The module as a function of channels-last tensors, which does what its notes say."""
    notes = "; ".join(notes)
    channels_first = any(kind in repr(module) for kind in ("Conv", "BatchNorm", "GroupNorm"))

    def call(x):
        x = x.movedim(-1, 1) if channels_first else x.flip(1) if "reverse its input" in notes else x
        if pad := re.search(r"F\.pad\(x, \(.*?\)\)", notes):
            x = eval(pad[0], {"F": F, "x": x})
        if isinstance(module, nn.MultiheadAttention):
            context = x if module.kdim == module.embed_dim else torch.cat([x, x], -1)
            y = module(x, context, context)[0]
        else:
            y = module(x)[0] if isinstance(module, nn.RNNBase) else module(x)
        if crop := re.search(r"y\[.*?\]", notes):
            y = eval(crop[0], {"y": y})
        y = y.relu() if "then apply relu" in notes else y
        return y.movedim(1, -1) if channels_first else y

    return call


def build(layers):
    """A module with the printed constructors under the printed names, and each of them as a function."""
    model, functions = nn.Module(), {}
    for layer in layers:
        *scopes, name = layer.name.split(".")
        parent = model
        for scope in scopes:
            if not hasattr(parent, scope):
                parent.add_module(scope, nn.Module())
            parent = getattr(parent, scope)
        parent.add_module(
            name, module := eval(layer.constructor, {"nn": nn, "torch": torch, "OrderedDict": OrderedDict})
        )
        functions[layer.name] = _as_keras_calls_it(module, layer.notes)
    return model.eval(), functions
