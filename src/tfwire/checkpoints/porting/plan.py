"""Planning a port: the class of each layer, and from that the links between all weights and torch's parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.layers import CONVOLUTIONS, Layer
from tfwire.checkpoints.porting.classes import NamedClass, described, names_for, possible_classes, stated_layer
from tfwire.checkpoints.porting.flatten import flatten_warnings
from tfwire.checkpoints.porting.grouping import Groups, group_by_layer
from tfwire.checkpoints.porting.layouts import (
    BACKWARD,
    BATCH_COUNTER,
    Module,
    UnportableError,
    WrongClassError,
    lay_out,
)
from tfwire.checkpoints.porting.links import Link
from tfwire.checkpoints.roles import is_moving_average
from tfwire.checkpoints.search import in_step_order
from tfwire.checkpoints.tensors import Array, TensorInfo, Tensors
from tfwire.errors import TfwireError
from tfwire.names import NameFilter
from tfwire.units import and_more

_MOST_LISTED = 20
# The shapes of these layers tell all that their constructors need.
_WITHOUT_SETTINGS = ("Embedding", "MultiHeadAttention", "AttentionProjections", "Parameter")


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


def _path_by_lineage(lineage: Sequence[Layer]) -> str:
    """The names of the layers below the model. What a recurrent wrapper wraps is a part of it."""
    wrappers = [depth for depth, layer in enumerate(lineage) if layer.keras_class in ("RNN", "Bidirectional")]
    return "/".join(layer.name for layer in lineage[1 : wrappers[0] + 1 if wrappers else None])


def _layer_paths(checkpoint: Checkpoint, groups: Groups) -> dict[str, str]:
    """Each layer's path within the model, by its path in the readable names.

    The names of TensorFlow's variables can lack the nested models that they lie in, or start with the model itself.
    """
    lineages = checkpoint.architecture.lineages
    if checkpoint.saved_model and all(lineages.get(key) for weights in groups.values() for key in weights.values()):
        paths = {path: _path_by_lineage(lineages[next(iter(weights.values()))]) for path, weights in groups.items()}
        if len(set(paths.values())) == len(paths):
            return paths
    has_one_scope = len({path.partition("/")[0] for path in groups}) == 1 and any("/" in path for path in groups)
    return {path: path.partition("/")[2] if checkpoint.object_graph and has_one_scope else path for path in groups}


def _lay_out(
    checkpoint: Checkpoint, path: str, weights: dict[str, str], named: NamedClass | None
) -> tuple[TorchLayer, Module]:
    """One layer, with links between the checkpoint's keys and those of the state dict."""
    lineages, name = checkpoint.architecture.lineages, path.replace("/", ".")
    layer = stated_layer(lineages.get(next(iter(weights.values())), ()), named)
    shapes = {weight: checkpoint.info[key].shape for weight, key in weights.items()}
    follows_keras = checkpoint.format is Format.KERAS or checkpoint.object_graph is not None
    keras_class, *others = possible_classes(path, layer, shapes, follows_keras)
    keys = dict(zip(names_for(keras_class, layer, list(weights)), weights.values(), strict=True))
    shapes = dict(zip(keys, shapes.values(), strict=True))
    try:
        module = lay_out(keras_class, shapes, layer)
        # The second direction has settings of its own, which torch must be able to express too.
        if backward := lineages.get(keys.get(BACKWARD + "kernel", "")):
            lay_out(keras_class, shapes, stated_layer(backward, named))
    except WrongClassError:
        lacks_one = "Normalization" in keras_class and "0" in keys
        hint = f"; say which it lacks, as in --layer '{path}={keras_class}(scale=False)'" if lacks_one else ""
        raise UnportableError(f"its weights ({described(shapes)}) do not fit a {keras_class}{hint}") from None
    links = [
        link._replace(
            weights=tuple(keys[weight] for weight in link.weights),
            parameters={f"{name}.{parameter}" if name else parameter: s for parameter, s in link.parameters.items()},
        )
        for link in module.links
    ]
    notes = (*module.notes, *[f"it could also be a {other}" for other in others])
    has_settings = bool(layer.settings) or keras_class in _WITHOUT_SETTINGS
    return TorchLayer(name, keras_class, module.constructor, notes, has_settings), module._replace(links=links)


def _parameter_info(checkpoint: Checkpoint, module: Module) -> dict[str, TensorInfo]:
    """A parameter has the dtype of its weight, and one without a weight that of the layer's first."""
    first = next(key for link in module.links for key in link.weights)
    return {
        name: TensorInfo((), "int64", 8)
        if not link.weights and name.endswith(BATCH_COUNTER)
        else TensorInfo.of(shape, checkpoint.info[link.weights[0] if link.weights else first].type)
        for link in module.links
        for name, shape in link.parameters.items()
    }


def plan_port(checkpoint: Checkpoint, keys: Iterable[str], classes: Mapping[str, str] | None) -> Port:
    """Plan the port of some of the `portable_keys`. `classes` has the user's class for each glob of layer paths."""
    # All layers are grouped, so that their paths do not depend on which of them are wanted.
    groups = group_by_layer(
        {key: checkpoint.readable_names[key] for key in portable_keys(checkpoint)[0]}, checkpoint.info
    )
    paths, wanted, architecture = _layer_paths(checkpoint, groups), set(keys), checkpoint.architecture
    spellings = {full: (path, path.replace("/", "."), full) for full, path in paths.items()}
    rules = [(NameFilter(glob), NamedClass.parse(text)) for glob, text in (classes or {}).items()]
    for glob, _ in rules:
        glob.require_matches("layer", (one for all_of in spellings.values() for one in all_of), checkpoint.location)
    order = {layer.name: position for position, layer in enumerate(architecture.layers)}
    port, channels, widths = Port([], [], {}, [], []), [], {}
    for full, path in sorted(paths.items(), key=lambda p: (order.get(p[1].split("/")[-1], 0), in_step_order(p[1]))):
        if not (weights := {weight: key for weight, key in groups[full].items() if key in wanted}):
            continue
        named = next((named for glob, named in rules if any(map(glob, spellings[full]))), None)
        try:
            layer, module = _lay_out(checkpoint, path, weights, named)
            if taken := (info := _parameter_info(checkpoint, module)).keys() & port.info.keys():
                raise UnportableError(f"another layer has the key {min(taken)!r} too")
        except UnportableError as error:
            port.problems.append(f"{path or 'the model itself'}: {error}")
            continue
        port.layers.append(layer)
        port.links.extend(module.links)
        port.info.update(info)
        if layer.keras_class in CONVOLUTIONS:
            channels.append(module.width)
        elif layer.keras_class == "Dense":
            widths[layer.name] = module.width
    port.warnings.extend(flatten_warnings(architecture, channels, widths))
    return port
