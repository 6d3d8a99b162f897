"""Planning a port: the class of each layer, and from that the links between all weights and torch's parameters."""

from __future__ import annotations

import ast
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.layers import CONVOLUTIONS, RECURRENT, Architecture, Layer, class_by_default_name, weight_names
from tfwire.checkpoints.porting.grouping import Groups, group_by_layer
from tfwire.checkpoints.porting.layouts import (
    BACKWARD,
    BATCH_COUNTER,
    KERAS_LAYOUTS,
    LAYOUTS,
    InexpressibleError,
    MisfitError,
    Module,
    Shapes,
    lay_out,
)
from tfwire.checkpoints.porting.links import Link
from tfwire.checkpoints.roles import is_moving_average
from tfwire.checkpoints.search import in_step_order
from tfwire.checkpoints.tensors import Array, TensorInfo, Tensors
from tfwire.errors import TfwireError, UsageError
from tfwire.names import NameFilter
from tfwire.units import and_more, first_few, plural

# A weight with one of these names may need transposing, so it is never copied for want of a class.
_STOCK_WEIGHTS = ("kernel", "bias", "gamma", "beta", "embeddings", "moving_mean", "moving_variance")
_MOST_LISTED = 20


class TorchLayer(NamedTuple):
    """How to build one layer in torch."""

    # The start of its keys in the state dict.
    name: str
    keras_class: str
    constructor: str
    # What the constructor cannot say.
    notes: tuple[str, ...]
    # If false, the constructor has Keras's defaults for all that shapes do not tell, such as strides and epsilon.
    has_settings: bool


class Port(NamedTuple):
    layers: list[TorchLayer]
    # Links between the checkpoint's keys and the keys of the state dict.
    links: list[Link]
    # The dtype and shape for each key of the state dict.
    info: dict[str, TensorInfo]
    # Why each of the other layers cannot be ported.
    problems: list[str]
    warnings: list[str]

    def state_dict(self, checkpoint: Checkpoint) -> Tensors:
        by_parameter = {parameter: link for link in self.links for parameter in link.parameters}

        def read(names: Sequence[str]) -> dict[str, Array]:
            needed = {id(by_parameter[name]): by_parameter[name] for name in names}.values()
            weights, arrays = checkpoint.load(key for link in needed for key in link.weights), dict[str, Array]()
            for link in needed:
                arrays.update(zip(link.parameters, link.to_torch(*map(weights.pop, link.weights)), strict=True))
            return {name: arrays[name].astype(self.info[name].type.numpy, copy=False) for name in names}

        return Tensors(self.info, read)


def refusal(heading: str, lines: Sequence[str]) -> TfwireError:
    rest = [and_more(len(lines) - _MOST_LISTED)] if len(lines) > _MOST_LISTED else []
    return TfwireError("\n  ".join([heading, *lines[:_MOST_LISTED], *rest]))


def _parse_class(text: str) -> tuple[str, dict[str, Any]]:
    """A class as the user names it: `Conv2D`, or with settings, `Conv2D(strides=2, padding="same")`."""
    with suppress(SyntaxError, ValueError):
        match ast.parse(text.strip() + "()" * ("(" not in text), mode="eval").body:
            case ast.Call(ast.Name(name), [], keywords) if name in (*LAYOUTS, "Bidirectional"):
                return name, {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    raise UsageError(f"{text!r} is not CLASS or CLASS(setting=value, ...) with a class among {', '.join(LAYOUTS)}")


def _stated_layer(lineage: Sequence[Layer]) -> Layer:
    """The layer that holds a weight, with the settings of the wrappers that belong to it."""
    *outer, layer = lineage or [Layer("")]
    settings = dict(layer.settings)
    for wrapper in reversed(outer):
        if wrapper.keras_class not in ("RNN", "Bidirectional"):
            break
        settings = {**wrapper.settings, **settings}
    keras_class = layer.keras_class
    if keras_class and keras_class.removesuffix("Cell") in RECURRENT:
        keras_class = keras_class.removesuffix("Cell")
    return layer._replace(keras_class=keras_class, settings=settings)


def _named_weights(keras_class: str, layer: Layer, weights: dict[str, str]) -> dict[str, str]:
    """Weights that the file has only numbers for get the names that a class gives them."""
    holder = f"{keras_class}Cell" if keras_class in RECURRENT else keras_class
    names = weight_names(holder, layer.settings, len(weights))
    if names and weights.keys() == set(map(str, range(len(names)))):
        return {name: weights[str(position)] for position, name in enumerate(names)}
    return weights


class _Planner:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._info, self._architecture = checkpoint.info, checkpoint.architecture
        # Only in these files are the names of weights known to follow Keras's conventions.
        self._trusts_names = checkpoint.format is Format.KERAS or checkpoint.object_graph is not None

    def _shapes(self, weights: dict[str, str]) -> Shapes:
        return {weight: self._info[key].shape for weight, key in weights.items()}

    def _fitting(self, layer: Layer, weights: dict[str, str]) -> list[str]:
        """The classes that can have such weights. Of those that give the same torch module, only the first."""
        by_constructor: dict[str, str] = {}
        for keras_class in KERAS_LAYOUTS:
            try:
                module = lay_out(keras_class, self._shapes(_named_weights(keras_class, layer, weights)), layer)
                by_constructor.setdefault(module.constructor, keras_class)
            except InexpressibleError:
                by_constructor[keras_class] = keras_class
            except MisfitError:
                continue
        return list(by_constructor.values())

    def _settled_class(self, path: str, layer: Layer, weights: dict[str, str]) -> str:
        """The class of a layer that is not stated to be one of the table's, if its weights leave no doubt."""
        fitting, is_named = self._fitting(layer, weights), not any(map(str.isdigit, weights))
        if self._trusts_names and is_named:
            if not any(weight.endswith(_STOCK_WEIGHTS) for weight in weights):
                return "Parameter"
            if layer.keras_class is None:
                if (by_name := class_by_default_name(path.rpartition("/")[2])) in fitting:
                    return by_name or ""
                # The two normalisations have the same parameters, and differ only in their constructors.
                if len(fitting) == 1 or fitting == ["LayerNormalization", "GroupNormalization"]:
                    return " or ".join(fitting)
        stated = (
            f"tfwire has no layout for its class {layer.keras_class}"
            if layer.keras_class
            else "the file does not say its class"
        )
        flags = [f"--layer {shlex.quote(f'{path}={name}')}" for name in fitting or ["Parameter"]]
        raise InexpressibleError(f"{stated}; its weights ({self._described(weights)}) would fit {' or '.join(flags)}")

    def _described(self, weights: dict[str, str]) -> str:
        return first_few([f"{weight} {list(shape)}" for weight, shape in self._shapes(weights).items()], 8)

    def layer(
        self, path: str, weights: dict[str, str], named: tuple[str, dict[str, Any]] | None
    ) -> tuple[TorchLayer, Module, dict[str, str]]:
        """Lay out one layer. Returns its weights too, since they may have got their names only now."""
        lineages = self._architecture.lineages
        layer = _stated_layer(lineages.get(next(iter(weights.values())), ()))
        keras_class, settings = named or (layer.keras_class, {})
        layer = layer._replace(settings={**layer.settings, **settings})
        if keras_class == "Bidirectional" and named:
            keras_class = next(iter(self._fitting(layer, weights)), "LSTM")
        if keras_class not in LAYOUTS:
            keras_class = self._settled_class(path, layer, weights)
        first, *others = (keras_class or "").split(" or ")
        weights = _named_weights(first, layer, weights)
        try:
            module = lay_out(first, shapes := self._shapes(weights), layer)
            if backward := lineages.get(weights.get(BACKWARD + "kernel", "")):
                lay_out(first, shapes, layer._replace(settings={**_stated_layer(backward).settings, **settings}))
        except MisfitError:
            hint = "; say which it lacks, as in (scale=False)" if "Normalization" in first and "0" in weights else ""
            raise InexpressibleError(f"its weights ({self._described(weights)}) do not fit a {first}{hint}") from None
        notes = (*module.notes, *[f"or nn.GroupNorm, if it was a {other}" for other in others])
        # The shapes tell all that there is to know about these, but for an activation.
        has_settings = bool(layer.settings) or first in (
            "Embedding",
            "MultiHeadAttention",
            "AttentionProjections",
            "Parameter",
        )
        return (
            TorchLayer(path.replace("/", "."), keras_class or "", module.constructor, notes, has_settings),
            module,
            weights,
        )


def _flatten_warnings(
    architecture: Architecture, layers: list[TorchLayer], info: Mapping[str, TensorInfo]
) -> Iterator[str]:
    """Keras flattens a feature map with its channels last, and torch with its channels first."""
    advice = "Keras flattens with the channels last, so call x.movedim(1, -1) before flattening in torch"
    convolutions = [layer for layer in layers if layer.keras_class in CONVOLUTIONS]
    if not convolutions:
        return
    has_map = not architecture.is_ordered
    for layer in architecture.layers:
        keras_class = layer.keras_class or ""
        if keras_class in ("Flatten", "Reshape") and has_map and layer.settings.get("data_format") != "channels_first":
            yield f"{keras_class} {layer.name!r} comes after a convolution: {advice}"
        if architecture.is_ordered and (keras_class in CONVOLUTIONS or keras_class.startswith(("Global", "Flatten"))):
            has_map = keras_class in CONVOLUTIONS
    if architecture.is_ordered or any(layer.keras_class == "Flatten" for layer in architecture.layers):
        return
    # Without a list of layers, a Flatten shows only in a dense layer that is too wide for any convolution's channels.
    channels = {
        one.shape[0] for layer in convolutions for name, one in info.items() if name.startswith(layer.name + ".")
    }
    for dense in (layer for layer in layers if layer.keras_class == "Dense"):
        width = info[f"{dense.name}.weight".lstrip(".")].shape[1]
        if any(width > count and width % count == 0 for count in channels):
            yield f"if {dense.name!r} comes after a Flatten of a convolution's output: {advice}"
            return


def _without_model_scope(groups: Groups) -> Groups:
    """The names of variables can start with that of the model itself, which a state dict does not have."""
    scopes = {path.partition("/")[0] for path in groups}
    if len(scopes) == 1 and any("/" in path for path in groups):
        return {path.partition("/")[2]: weights for path, weights in groups.items()}
    return groups


def portable_keys(checkpoint: Checkpoint) -> tuple[list[str], dict[str, str]]:
    """The tensors that have a place in a state dict, and for each of the others why it has none."""
    others, readable = dict[str, str](), checkpoint.readable_names
    for key, role in checkpoint.roles.items():
        if role != "model":
            others[key] = "optimizer state" if role == "optimizer" else role
        elif is_moving_average(key) or is_moving_average(readable[key]):
            others[key] = "a moving average of a weight"
        elif not checkpoint.info[key].type.itemsize:
            others[key] = "not numbers"
    return [key for key in checkpoint if key not in others], others


def plan_port(checkpoint: Checkpoint, keys: Iterable[str], classes: Mapping[str, str] | None) -> Port:
    """`classes` has the user's class for each glob of layer paths. The first glob that matches counts."""
    rules = [(NameFilter(glob), _parse_class(text)) for glob, text in (classes or {}).items()]
    groups = group_by_layer({key: checkpoint.readable_names[key] for key in keys}, checkpoint.info)
    full_paths = list(groups)
    if checkpoint.object_graph:
        groups = _without_model_scope(groups)
    spellings = {path: (path, path.replace("/", "."), full) for path, full in zip(groups, full_paths, strict=True)}
    for glob, _ in rules:
        glob.require_matches("layer", (one for all_of in spellings.values() for one in all_of), checkpoint.location)
    planner, port = _Planner(checkpoint), Port([], [], {}, [], [])
    order = {layer.name: position for position, layer in enumerate(checkpoint.architecture.layers)}
    for path in sorted(groups, key=lambda path: (order.get(path.rpartition("/")[2], len(order)), in_step_order(path))):
        named = next((named for glob, named in rules if any(map(glob, spellings[path]))), None)
        try:
            layer, module, weights = planner.layer(path, groups[path], named)
        except InexpressibleError as error:
            port.problems.append(f"{path or 'the model itself'}: {error}")
            continue
        port.layers.append(layer)
        for link in module.links:
            link_keys = tuple(weights[weight] for weight in link.weights)
            parameters = {f"{layer.name}.{name}".lstrip("."): shape for name, shape in link.parameters.items()}
            dtype = checkpoint.info[link_keys[0] if link_keys else next(iter(weights.values()))].type
            for name, shape in parameters.items():
                if name in port.info:
                    port.problems.append(f"{path}: another layer has the key {name!r} too")
                is_counter = not link_keys and name.endswith(BATCH_COUNTER)
                port.info[name] = TensorInfo((), "int64", 8) if is_counter else TensorInfo.of(shape, dtype)
            port.links.append(link._replace(weights=link_keys, parameters=parameters))
    port.warnings.extend(_flatten_warnings(checkpoint.architecture, port.layers, port.info))
    return port


def refuse_problems(port: Port, where: object) -> None:
    if port.problems:
        raise refusal(f"{where}: cannot port {plural(len(port.problems), 'layer')} to torch:", port.problems)
