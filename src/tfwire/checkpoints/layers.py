"""Keras's layers as far as a file describes them: their classes, their settings and the names of their weights."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

CONVOLUTIONS = [
    name.format(rank)
    for name, ranks in (("Conv{}D", 3), ("Conv{}DTranspose", 3), ("DepthwiseConv{}D", 2), ("SeparableConv{}D", 2))
    for rank in range(1, ranks + 1)
]
RECURRENT = ("SimpleRNN", "LSTM", "GRU")
# The weights that a layer holds itself, in the order in which Keras stores them.
WEIGHT_NAMES = {
    **dict.fromkeys(("Dense", "EinsumDense", *CONVOLUTIONS), ("kernel", "bias")),
    **dict.fromkeys(("SeparableConv1D", "SeparableConv2D"), ("depthwise_kernel", "pointwise_kernel", "bias")),
    **dict.fromkeys((f"{name}Cell" for name in RECURRENT), ("kernel", "recurrent_kernel", "bias")),
    **dict.fromkeys(("LayerNormalization", "GroupNormalization"), ("gamma", "beta")),
    "BatchNormalization": ("gamma", "beta", "moving_mean", "moving_variance"),
    "Embedding": ("embeddings",),
    "Normalization": ("mean", "variance", "count"),
    "PReLU": ("alpha",),
    "RMSNormalization": ("scale",),
}
# The setting that says whether a layer has each of the optional weights.
_SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}
_WITHOUT_OWN_WEIGHTS = (*RECURRENT, "RNN", "Bidirectional", "TimeDistributed", "MultiHeadAttention", "Flatten")
# Keras's names for the four parts of an attention layer, by the attribute that holds each.
ATTENTION_PARTS = {
    "query_dense": "query",
    "key_dense": "key",
    "value_dense": "value",
    "output_dense": "attention_output",
}


def squashed(name: str) -> str:
    """What a class and the names that Keras derives from it share: Conv2DTranspose, conv2d_transpose_3."""
    return re.sub(r"_\d+$|[\W_]", "", name).lower()


_BY_DEFAULT_NAME = {squashed(name): name for name in (*WEIGHT_NAMES, *_WITHOUT_OWN_WEIGHTS)}


def class_by_default_name(name: str) -> str | None:
    """The class whose layers Keras gives such a name, such as `dense_3`, when their user gives none."""
    return _BY_DEFAULT_NAME.get(squashed(name))


def weight_names(keras_class: str | None, settings: Mapping[str, Any], count: int) -> list[str] | None:
    """The names of a layer's weights by position, unless its class and settings leave them open."""
    choices = [
        ([bool(settings[switch])] if switch in settings else [True, False])
        if (switch := _SWITCHES.get(name))
        else [True]
        for name in WEIGHT_NAMES.get(keras_class or "", ())
    ]
    fitting = [present for present in product(*choices) if sum(present) == count]
    if not choices or len(fitting) != 1:
        return None
    return [name for name, present in zip(WEIGHT_NAMES[keras_class or ""], fitting[0], strict=True) if present]


def _input_shape(entry: Any) -> tuple[int | None, ...] | None:
    """Keras notes it in one of three places, depending on its version and the kind of file."""
    match entry:
        case (
            {"build_config": {"input_shape": list(shape)}}
            | {"build_input_shape": list(shape)}
            | {"inbound_nodes": [{"args": [{"config": {"shape": list(shape)}}, *_]}, *_]}
        ) if all(size is None or type(size) is int for size in shape):
            return tuple(shape)
    return None


class Layer(NamedTuple):
    name: str
    # None where the file does not say.
    keras_class: str | None = None
    # Keras's `config`. Empty where the file does not have it.
    settings: Mapping[str, Any] = {}
    input_shape: tuple[int | None, ...] | None = None

    @classmethod
    def parse(cls, entry: Any) -> Layer | None:
        """The layer that a piece of Keras's JSON stands for, if it stands for one."""
        match entry:
            case {"class_name": str(keras_class), "config": {"name": str(name)} as settings}:
                return cls(name, keras_class, settings, _input_shape(entry))
            case {"class_name": "Sequential", "config": list(layers)}:  # Before Keras 2.2.
                return cls("", "Sequential", {"layers": layers})
        return None

    def children(self) -> list[Layer]:
        """The layers that its settings hold: those of a model, or the one that a wrapper wraps."""
        values = [value for name, value in self.settings.items() if name != "dtype"]
        entries = [entry for value in values for entry in (value if isinstance(value, list) else [value])]
        return [layer for entry in entries if (layer := Layer.parse(entry))]

    def descendants(self) -> Iterator[Layer]:
        """The layers below it, in the order in which a model runs them."""
        pending = self.children()[::-1]
        while pending:
            yield (layer := pending.pop())
            pending += layer.children()[::-1]


class Architecture(NamedTuple):
    """What a file says about the layers of its model."""

    # For a tensor, the layers that it lies in, from the outermost to the one that holds it. The cell of a recurrent
    # layer and the parts of an attention layer do not count as layers.
    lineages: Mapping[str, tuple[Layer, ...]] = {}
    # All layers that the file names, with or without weights.
    layers: tuple[Layer, ...] = ()
    # Whether `layers` is complete and in the order in which they run.
    is_ordered: bool = False

    @classmethod
    def of(cls, lineages: Mapping[str, tuple[Layer, ...]], root: Layer | None, met: list[Layer]) -> Architecture:
        if root and "layers" in root.settings:
            return cls(lineages, tuple(root.descendants()), True)
        return cls(lineages, tuple(met))
