"""The names, roles and layers of the tensors in a Keras file.

Keras 3 stores a weight by class and position, as `layers/dense_1/vars/0`. The layer's own name is in an attribute of
that `vars` group (since Keras 3.6) or in the configuration, and the weight's name follows from the layer's class.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfwire.checkpoints.layers import (
    ATTENTION_PARTS,
    RECURRENT,
    WEIGHT_NAMES,
    Architecture,
    Layer,
    class_by_default_name,
    squashed,
    weight_names,
)
from tfwire.checkpoints.roles import Role, is_optimizer_name
from tfwire.checkpoints.tensors import TensorInfo

_METRICS = re.compile(r"_?((compile_)?metrics|compiled?_loss|\w*_tracker)")


class KerasNames(NamedTuple):
    readable: dict[str, str]
    roles: dict[str, Role]
    architecture: Architecture


class _Place(NamedTuple):
    """What is known about one group that has a `vars` group."""

    layer: Layer
    lineage: tuple[Layer, ...]
    # The readable names of the groups from the model down to this one.
    path: tuple[str, ...]
    role: Role
    # The class that decides the names of its weights.
    holds_like: str | None


class _PositionalNames:
    def __init__(self, info: Mapping[str, TensorInfo], groups: Mapping[str, Mapping[str, str]], root: Layer) -> None:
        # Keras 2 on Windows joins the parts of a path with backslashes.
        def owner(vars_path: str) -> tuple[str, ...]:
            return tuple(re.split(r"[/\\]", vars_path)[:-1])

        self._names = {
            owner(path): group.get("name") for path, group in groups.items() if path.split("/")[-1] == "vars"
        }
        self.weights: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for key in info:
            group, _, leaf = key.rpartition("/")
            if group.split("/")[-1] == "vars":
                self.weights[owner(group)][leaf] = key
        self._info, self._children = info, dict[int, dict[Any, Layer]]()
        self.places: dict[tuple[str, ...], _Place] = {(): _Place(root, (root,), (), "model", root.keras_class)}
        for path in sorted(self._names.keys() - {()}, key=lambda path: (len(path), path)):
            depth = next(depth for depth in reversed(range(len(path))) if path[:depth] in self.places)
            self.places[path] = self._place(path, self.places[path[:depth]], path[depth:])

    def _configured(self, parent: Layer, steps: tuple[str, ...], name: str | None) -> Layer | None:
        """The configuration of a parent's child: by its name, by the attribute that holds it, or by class and count."""
        if (children := self._children.get(id(parent))) is None:
            children, counts = self._children.setdefault(id(parent), {}), Counter[str]()
            for child in parent.children():
                kind = squashed(child.keras_class or "")
                children[child.name] = children[kind, counts[kind]] = child
                counts[kind] += 1
        if parent.keras_class == "Bidirectional" and steps[0] in ("forward_layer", "backward_layer"):
            inner = Layer.parse(parent.settings.get(steps[0]) or parent.settings.get("layer"))
            direction = steps[0].removesuffix("layer")
            return inner and inner._replace(name=direction + inner.name.removeprefix(direction))
        if name or len(steps) == 1:
            return children.get(name) or Layer.parse(parent.settings.get(steps[0]))
        number = re.search(r"_(\d{1,9})$", steps[-1])
        return children.get((squashed(steps[-1]), int(number[1]) if number else 0))

    def _place(self, path: tuple[str, ...], parent: _Place, steps: tuple[str, ...]) -> _Place:
        """`steps` lead from the parent: an attribute and, if that is a list of layers, the layer's class."""
        name, attribute = self._names[path], steps[0].lstrip("_")
        shapes = [self._info[key].shape for _, key in sorted(self.weights.get(path, {}).items())]
        by_class = (class_by_default_name(steps[-1]) or steps[-1]) if len(steps) > 1 else None
        layer = self._configured(parent.layer, steps, name) or Layer(
            steps[-1], by_class or class_by_default_name(name or "")
        )
        layer, above = layer._replace(name=name or layer.name), parent.layer.keras_class
        role = parent.role
        if shapes[:1] == [()] and ("optimizer" in attribute or is_optimizer_name(name or by_class or attribute)):
            role = "optimizer"
        elif _METRICS.fullmatch(attribute):
            role = "bookkeeping"
        if attribute in ATTENTION_PARTS and shapes and len(shapes[0]) > 2:
            return _Place(layer, parent.lineage, (*parent.path, ATTENTION_PARTS[attribute]), role, "EinsumDense")
        is_stock_cell = not name or (layer.keras_class or "").endswith("Cell")
        if steps == ("cell",) and (above in RECURRENT or (above is None and is_stock_cell)):
            default = {"LSTM": "lstm_cell", "GRU": "gru_cell", "SimpleRNN": "simple_rnn_cell"}.get(above or "", "cell")
            return _Place(layer, parent.lineage, (*parent.path, name or default), role, "LSTMCell")
        return _Place(layer, (*parent.lineage, layer), (*parent.path, layer.name), role, layer.keras_class)

    def leaves(self, path: tuple[str, ...]) -> dict[str, str]:
        """The name of each weight of one layer, by its key. It stays a number where the class does not settle it."""
        place, weights = self.places[path], self.weights[path]
        names = weight_names(place.holds_like, place.layer.settings, len(weights))
        if not names or weights.keys() != set(map(str, range(len(names)))):
            return {key: leaf for leaf, key in weights.items()}
        if "Depthwise" in (place.holds_like or "") and not self._names.get(path):
            names[0] = "depthwise_kernel"  # Keras 2's name for it.
        return {key: names[int(leaf)] for leaf, key in weights.items()}


def _positional(info: Mapping[str, TensorInfo], groups: Mapping[str, Mapping[str, str]], root: Layer) -> KerasNames:
    found = _PositionalNames(info, groups, root)
    readable, lineages = {key: key for key in info}, {}
    roles: dict[str, Role] = dict.fromkeys(info, "model")
    for path in found.weights.keys() & found.places.keys():
        place = found.places[path]
        for key, leaf in found.leaves(path).items():
            roles[key], lineages[key] = place.role, place.lineage
            if place.role == "model":
                readable[key] = "/".join([*place.path, leaf])
    layers = [place.layer for place in found.places.values()]
    return KerasNames(readable, roles, Architecture.of(lineages, root, layers))


def _named_lineage(top: Layer, scopes: list[str]) -> list[Layer]:
    """The layers from one of the model's own down to the holder of a weight, whose name has these scopes."""
    lineage = [top]
    while (layer := lineage[-1]).keras_class not in (*WEIGHT_NAMES, *RECURRENT, "MultiHeadAttention", None):
        children = layer.children()
        if layer.keras_class in ("Bidirectional", "TimeDistributed", "RNN") and children:
            is_backward = any(scope.startswith("backward") for scope in scopes)
            lineage.append(children[-1 if is_backward else 0])
        elif named := [child for scope in scopes for child in children if child.name == scope]:
            lineage.append(named[0])
        elif scopes[-1:] == [layer.name]:
            break
        else:
            lineage.append(Layer(scopes[-1] if scopes else ""))
    return lineage


def _legacy(info: Mapping[str, TensorInfo], root: Layer) -> KerasNames:
    """A legacy file has a group for each layer of the model, and in it each weight under its variable's name."""
    children = {child.name: child for child in root.children()}
    readable, roles, lineages = {}, dict[str, Role](), {}
    for key in info:
        *scopes, leaf = re.sub(r":\d+$", "", key).removeprefix("model_weights/").split("/")
        roles[key] = "optimizer" if scopes[:1] == ["optimizer_weights"] else "model"
        if scopes[:1] == ["top_level_model_weights"]:
            scopes = scopes[1:]
        elif scopes and roles[key] == "model":
            # A layer's name may have slashes in it, as DenseNet's `conv1/conv` has.
            depth = next((n for n in range(len(scopes), 0, -1) if "/".join(scopes[:n]) in children), 1)
            top, rest = scopes[:depth], scopes[depth:]
            lineage = _named_lineage(children.get("/".join(top)) or Layer("/".join(top)), rest)
            lineages[key] = (root, *lineage)
            if lineage[-1].keras_class in WEIGHT_NAMES:
                scopes = [layer.name for layer in lineage]
            else:
                # The variable's name usually repeats the layer's, after that of the model.
                scopes = rest[rest.index(top[0]) :] if top[0] in rest else top + rest
        readable[key] = "/".join([*scopes, leaf])
    return KerasNames(readable, roles, Architecture.of(lineages, root, []))


def name_keras_tensors(
    info: Mapping[str, TensorInfo], groups: Mapping[str, Mapping[str, str]], config: Any, is_legacy: bool
) -> KerasNames:
    root = Layer.parse(config) or Layer("")
    names = _legacy(info, root) if is_legacy else _positional(info, groups, root)
    wanted = Counter(names.readable.values())
    names.readable.update({key: key for key, name in names.readable.items() if wanted[name] > 1 or name in info})
    return names
