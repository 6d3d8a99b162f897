"""The table of layouts: for each Keras class, the torch module that computes the same and the links to its parameters.

A layout takes the shapes of a layer's weights by name, and the layer's settings.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfwire.checkpoints.layers import Layer
from tfwire.checkpoints.porting import links
from tfwire.checkpoints.porting.links import Link
from tfwire.checkpoints.porting.padding import convolution_padding, per_axis, transposed_padding
from tfwire.checkpoints.tensors import Shape

type Shapes = Mapping[str, Shape]
BATCH_COUNTER = "num_batches_tracked"
# The weights of a bidirectional layer's second half have this before their names.
BACKWARD = "backward/"
_PROJECTIONS = ("query", "key", "value")
# Arguments that are left out of a constructor where each of their numbers is this default of torch's.
_DEFAULTS = {"stride": 1, "dilation": 1, "groups": 1, "padding": 0, "output_padding": 0, "bias": True, "dropout": 0}


class WrongClassError(Exception):
    """The weights are not those of this class."""


class UnportableError(Exception):
    """Torch has no module that computes what a layer does, or the layer's class is open. The message says which."""


class Module(NamedTuple):
    constructor: str
    links: Sequence[Link]
    # What the constructor cannot say.
    notes: Sequence[str] = ()
    # The width of a dense layer's input, or the channels of a convolution's output.
    width: int = 0


def _call(name: str, *arguments: object, **keywords: Any) -> str:
    def is_default(keyword: str, value: Any) -> bool:
        return value is None or set(value if isinstance(value, tuple) else [value]) == {_DEFAULTS.get(keyword)}

    given = [f"{keyword}={value!r}" for keyword, value in keywords.items() if not is_default(keyword, value)]
    return f"nn.{name}({', '.join([*map(repr, arguments), *given])})"


def _shape(shapes: Shapes, weight: str, rank: int) -> Shape:
    if weight not in shapes or len(shapes[weight]) != rank or 0 in shapes[weight]:
        raise WrongClassError
    return shapes[weight]


def _has(shapes: Shapes, weight: str, shape: Shape) -> bool:
    """Whether the layer has an optional weight, which must then be of this shape."""
    if shapes.get(weight, shape) != shape:
        raise WrongClassError
    return weight in shapes


def _bias(shapes: Shapes, size: int, parameter: str = "bias") -> list[Link]:
    return [links.copied("bias", parameter, (size,))] if _has(shapes, "bias", (size,)) else []


def _activation(layer: Layer) -> list[str]:
    activation = layer.settings.get("activation")
    if isinstance(activation, dict):
        activation = (
            activation.get("class_name") if isinstance(activation.get("config"), dict) else activation["config"]
        )
    return [] if activation in (None, "linear") else [f"then apply {activation}"]


def _dense(shapes: Shapes, layer: Layer) -> Module:
    inputs, outputs = shape = _shape(shapes, "kernel", 2)
    bias = _bias(shapes, outputs)
    constructor = _call("Linear", inputs, outputs, bias=bool(bias))
    return Module(constructor, [links.kernel("kernel", "weight", shape), *bias], _activation(layer), inputs)


def _embedding(shapes: Shapes, layer: Layer) -> Module:
    shape = _shape(shapes, "embeddings", 2)
    notes = ["Keras masks index 0 in the layers after it"] if layer.settings.get("mask_zero") else []
    return Module(_call("Embedding", *shape), [links.copied("embeddings", "weight", shape)], notes)


def _sliding(name: str, layer: Layer, size: Sequence[int], *channels: int, **keywords: Any) -> tuple[str, list[str]]:
    """The constructor of any convolution, and its notes."""
    padding, notes = (transposed_padding if "Transpose" in name else convolution_padding)(layer, size)
    stride, dilation = (per_axis(layer, setting, len(size)) for setting in ("strides", "dilation_rate"))
    constructor = _call(
        f"{name}{len(size)}d", *channels, tuple(size), stride=stride, **padding, dilation=dilation, **keywords
    )
    return constructor, notes + _activation(layer)


def _convolution(rank: int, shapes: Shapes, layer: Layer) -> Module:
    *size, inputs, outputs = shape = _shape(shapes, "kernel", rank + 2)
    bias, groups = _bias(shapes, outputs), layer.settings.get("groups") or 1
    constructor, notes = _sliding("Conv", layer, size, inputs * groups, outputs, groups=groups, bias=bool(bias))
    return Module(constructor, [links.kernel("kernel", "weight", shape), *bias], notes, outputs)


def _transposed(rank: int, shapes: Shapes, layer: Layer) -> Module:
    *size, outputs, inputs = shape = _shape(shapes, "kernel", rank + 2)
    bias = _bias(shapes, outputs)
    constructor, notes = _sliding("ConvTranspose", layer, size, inputs, outputs, bias=bool(bias))
    return Module(constructor, [links.kernel("kernel", "weight", shape), *bias], notes, outputs)


def _depthwise(rank: int, shapes: Shapes, layer: Layer, parameter: str = "weight") -> Module:
    weight = "depthwise_kernel" if "depthwise_kernel" in shapes else "kernel"
    *size, inputs, multiplier = shape = _shape(shapes, weight, rank + 2)
    bias = _bias(shapes, outputs := inputs * multiplier)
    constructor, notes = _sliding("Conv", layer, size, inputs, outputs, groups=inputs, bias=bool(bias))
    return Module(constructor, [links.kernel(weight, parameter, shape, (*size, 1, outputs)), *bias], notes, outputs)


def _separable(rank: int, shapes: Shapes, layer: Layer) -> Module:
    first_shape, shape = (_shape(shapes, f"{half}_kernel", rank + 2) for half in ("depthwise", "pointwise"))
    first = _depthwise(rank, {"depthwise_kernel": first_shape}, layer, "depthwise.weight")
    bias = _bias(shapes, shape[-1], "pointwise.bias")
    second = _call(f"Conv{rank}d", *shape[-2:], 1, bias=bool(bias))
    return Module(
        f"nn.Sequential(OrderedDict(depthwise={first.constructor}, pointwise={second}))",
        [*first.links, links.kernel("pointwise_kernel", "pointwise.weight", shape), *bias],
        first.notes,
        shape[-1],
    )


def _affine(shapes: Shapes, shape: Shape) -> list[Link]:
    """Keras can leave out the scale or the offset, where torch has both or neither."""
    has = {weight: _has(shapes, weight, shape) for weight in ("gamma", "beta")}
    return [
        links.copied(weight, parameter, shape) if has[weight] else links.constant(parameter, shape, neutral)
        for weight, parameter, neutral in (("gamma", "weight", 1), ("beta", "bias", 0))
        if any(has.values())
    ]


def _epsilon(layer: Layer) -> float:
    return float(layer.settings.get("epsilon", 1e-3))


def _batch_normalization(shapes: Shapes, layer: Layer) -> Module:
    (size,) = shape = _shape(shapes, "moving_mean", 1)
    if not _has(shapes, "moving_variance", shape):
        raise WrongClassError
    affine = _affine(shapes, shape)
    statistics = [
        links.copied("moving_mean", "running_mean", shape),
        links.copied("moving_variance", "running_var", shape),
    ]
    # Keras 2 counts the axis from the front. That tells the input's rank, unless the channels come first.
    axis = layer.settings.get("axis")
    rank = len(layer.input_shape or ()) or (axis[0] + 1 if isinstance(axis, list) and axis[0] > 0 else 4)
    constructor = _call(
        f"BatchNorm{max(1, rank - 2)}d",
        size,
        eps=_epsilon(layer),
        momentum=round(1 - layer.settings.get("momentum", 0.99), 10),
        affine=None if affine else False,
    )
    notes = [] if layer.input_shape or axis in ([2], [3], [4]) else ["choose 1d, 2d or 3d by the rank of its input"]
    return Module(constructor, [*affine, *statistics, links.constant(BATCH_COUNTER, (), 0)], notes)


def _layer_normalization(shapes: Shapes, layer: Layer) -> Module:
    if not (shape := shapes.get("gamma") or shapes.get("beta")):
        raise WrongClassError
    if layer.settings.get("rms_scaling"):
        raise UnportableError("torch has no LayerNorm with rms_scaling")
    axes, rank = per_axis(layer, "axis", 1, -1), len(layer.input_shape or ())
    is_trailing = sorted(axis - rank if axis >= 0 else axis for axis in axes) == list(range(-len(axes), 0))
    notes = [] if is_trailing else [f"it normalises the axes {list(axes)}, which must come last in torch"]
    return Module(_call("LayerNorm", shape, eps=_epsilon(layer)), _affine(shapes, shape), notes)


def _group_normalization(shapes: Shapes, layer: Layer) -> Module:
    (size,) = shape = _shape(shapes, "gamma" if "gamma" in shapes else "beta", 1)
    groups = layer.settings.get("groups", 32)
    return Module(
        _call("GroupNorm", size if groups == -1 else groups, size, eps=_epsilon(layer)), _affine(shapes, shape)
    )


def _direction(gates: int, shapes: Shapes, prefix: str, suffix: str) -> list[Link]:
    """The links of one direction of a recurrent layer."""
    kernels = {"ih": prefix + "kernel", "hh": prefix + "recurrent_kernel"}
    (_, width), (units, recurrent_width) = (_shape(shapes, weight, 2) for weight in kernels.values())
    if not width == recurrent_width == gates * units:
        raise WrongClassError
    found = [links.kernel(weight, f"weight_{side}_l0{suffix}", shapes[weight]) for side, weight in kernels.items()]
    bias, biases = prefix + "bias", [f"bias_{side}_l0{suffix}" for side in kernels]
    if gates == 3 and shapes.get(bias) == (2, width):
        found.append(links.paired_biases(bias, biases, width))
    elif _has(shapes, bias, (width,)):
        found.append(links.summed_biases(bias, biases, width))
    return [links.with_gates_swapped(link) for link in found] if gates == 3 else found


def _recurrent(name: str, gates: int, shapes: Shapes, layer: Layer) -> Module:
    found, settings = _direction(gates, shapes, "", ""), layer.settings
    if bidirectional := BACKWARD + "kernel" in shapes:
        found += _direction(gates, shapes, BACKWARD, "_reverse")
        if any(shapes.get(BACKWARD + weight) != shapes.get(weight) for weight in ("kernel", "bias")):
            raise UnportableError("its two directions differ in size or bias, which torch's do not")
    if gates == 3:
        # Only a GRU with `reset_after` has two rows of biases.
        reset_after = len(shapes["bias"]) == 2 if "bias" in shapes else settings.get("reset_after")
        if reset_after is None:
            raise UnportableError(
                "the file does not say if this GRU has reset_after; if so, name it GRU(reset_after=True)"
            )
        if not reset_after:
            raise UnportableError("it is a GRU without reset_after, and torch's GRU always resets after the product")
    activation, gate_activation = settings.get("activation", "tanh"), settings.get("recurrent_activation", "sigmoid")
    if activation not in (("tanh", "relu") if gates == 1 else ("tanh",)) or gate_activation != "sigmoid":
        raise UnportableError(f"torch's {name} lacks its activations ({activation}, {gate_activation})")
    constructor = _call(
        name,
        shapes["kernel"][0],
        shapes["recurrent_kernel"][0],
        nonlinearity="relu" if activation == "relu" else None,
        bias="bias" in shapes,
        batch_first=None if settings.get("time_major") else True,
        bidirectional=bidirectional or None,
    )
    notes = ["reverse its input in time"] if settings.get("go_backwards") else []
    if (merge := settings.get("merge_mode", "concat")) != "concat":
        notes.append(f"merge the two halves of its output by {merge}")
    if settings.get("return_sequences") is False:
        notes.append("Keras returns only the final state, which is h_n")
    return Module(constructor, found, notes)


def _projections(shapes: Shapes, layer: Layer) -> Module:
    """An attention layer as four linear ones, which fits any sizes."""
    found, parts = [], []
    for part in (*_PROJECTIONS, "attention_output"):
        shape = _shape(shapes, f"{part}/kernel", 3)
        # The heads are a part of the output axis, except in the last projection.
        output_shape = shape[1:] if part in _PROJECTIONS else shape[2:]
        outputs = math.prod(output_shape)
        inputs = math.prod(shape) // outputs
        found.append(links.kernel(f"{part}/kernel", f"{part}.weight", shape, (inputs, outputs)))
        if has_bias := _has(shapes, f"{part}/bias", output_shape):
            found.append(links.copied(f"{part}/bias", f"{part}.bias", output_shape, (outputs,)))
        parts.append(f"{part}={_call('Linear', inputs, outputs, bias=has_bias)}")
    note = f"attend between them with F.scaled_dot_product_attention over {shapes['query/kernel'][1]} heads"
    return Module(f"nn.ModuleDict(dict({', '.join(parts)}))", found, [note])


def _attention(shapes: Shapes, layer: Layer) -> Module:
    by_weight = {link.weights[0]: link for link in _projections(shapes, layer).links}
    (width, heads, depth), keys, values = (shapes[f"{part}/kernel"] for part in _PROJECTIONS)
    has_bias = "query/bias" in shapes
    if len(by_weight) != 4 * (1 + has_bias):
        raise WrongClassError
    if {keys[1:], values[1:]} != {(heads, depth)} or not heads * depth == width == shapes["attention_output/kernel"][2]:
        raise UnportableError(
            f"nn.MultiheadAttention needs heads x key_dim ({heads} x {depth}) to equal the width of query ({width}) "
            "and output, and value_dim to equal key_dim; name the layer AttentionProjections to get four nn.Linear"
        )

    def renamed(weight: str, parameter: str) -> Link:
        return by_weight[weight]._replace(parameters=dict.fromkeys([parameter], *by_weight[weight].parameters.values()))

    if same_widths := keys[0] == values[0] == width:
        found = [links.stacked("in_proj_weight", [by_weight[f"{part}/kernel"] for part in _PROJECTIONS])]
    else:
        found = [renamed(f"{part}/kernel", f"{part[0]}_proj_weight") for part in _PROJECTIONS]
    found.append(renamed("attention_output/kernel", "out_proj.weight"))
    if has_bias:
        found.append(links.stacked("in_proj_bias", [by_weight[f"{part}/bias"] for part in _PROJECTIONS]))
        found.append(renamed("attention_output/bias", "out_proj.bias"))
    widths = {} if same_widths else {"kdim": keys[0], "vdim": values[0]}
    dropout = layer.settings.get("dropout")
    constructor = _call("MultiheadAttention", width, heads, dropout=dropout, bias=has_bias, **widths, batch_first=True)
    return Module(constructor, found, ["it takes (query, key, value), where Keras takes (query, value, key)"])


def _parameters(shapes: Shapes, layer: Layer) -> Module:
    """Weights that the user's own module takes as they are."""
    parts = ", ".join(f"{weight!r}: torch.empty({shape})" for weight, shape in shapes.items())
    found = [links.copied(weight, weight.replace("/", "."), shape) for weight, shape in shapes.items()]
    return Module(f"nn.ParameterDict({{{parts}}})", found, ["copied unchanged"])


KERAS_LAYOUTS: dict[str, Callable[[Shapes, Layer], Module]] = {
    "Dense": _dense,
    "Embedding": _embedding,
    **{f"Conv{rank}D": partial(_convolution, rank) for rank in (1, 2, 3)},
    **{f"Conv{rank}DTranspose": partial(_transposed, rank) for rank in (1, 2, 3)},
    **{f"DepthwiseConv{rank}D": partial(_depthwise, rank) for rank in (1, 2)},
    **{f"SeparableConv{rank}D": partial(_separable, rank) for rank in (1, 2)},
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "GroupNormalization": _group_normalization,
    "SimpleRNN": partial(_recurrent, "RNN", 1),
    "GRU": partial(_recurrent, "GRU", 3),
    "LSTM": partial(_recurrent, "LSTM", 4),
    "MultiHeadAttention": _attention,
}
# The last two are no classes of Keras. A user can name them for layers that torch has no module for.
LAYOUTS = {**KERAS_LAYOUTS, "AttentionProjections": _projections, "Parameter": _parameters}


def lay_out(keras_class: str, shapes: Shapes, layer: Layer) -> Module:
    try:
        module = LAYOUTS[keras_class](shapes, layer)
    except TypeError, ValueError, LookupError, ArithmeticError:
        # The settings come from a file or from the user, and can be anything.
        raise UnportableError(f"its settings are not those of a {keras_class}") from None
    if {weight for link in module.links for weight in link.weights} != shapes.keys():
        raise WrongClassError
    return module
