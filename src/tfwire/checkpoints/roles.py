"""Which tensors are optimizer state. What this calls so gets dropped, so anything in doubt counts as model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from tfwire.checkpoints.object_graph import GRAPH_KEY, SLOT, VARIABLE_SUFFIX, ObjectGraph
from tfwire.checkpoints.source import TensorInfo

Role: TypeAlias = Literal["model", "optimizer", "bookkeeping"]

_OPTIMIZERS = (
    "Adam|AdamW|Adamax|AdamWeightDecay|AdamWeightDecayOptimizer|Nadam|LazyAdam|LAMB|Adadelta|Adafactor|Adagrad|"
    "AdagradDA|ProximalAdagrad|Ftrl|Momentum|LARSOptimizer|RMSProp|RMSprop|SGD"
)
_SETTINGS = "iter|iterations|learning_rate|lr|decay|momentum|rho|beta_1|beta_2|epsilon"
# VARIABLE/Adam_1, with a part's number between the two if the variable is partitioned.
_SLOT_NAME = re.compile(rf"(.+?)(/(t|part)_\d+)?/(({_OPTIMIZERS})(_\d+)?|adam_[mv]|(?P<factored>adafactor_[mv][rc]?))")
# Keras names them the other way round: training/Adam/VARIABLE/m.
_KERAS_NAME = re.compile(rf"(?P<training>training(_\d+)?/)?({_OPTIMIZERS})(_\d+)?/((?P<variable>.+)/)?\w+")
_SCALAR_NAME = re.compile(rf"(.+/)?beta[12]_power(_\d+)?|({_OPTIMIZERS})(_\d+)?/({_SETTINGS})")
_AVERAGE = re.compile(r"(?i)(average|(^|[/_])(ema|swa|shadow))(_\d+)?$")
_BOOKKEEPING = re.compile(rf"{GRAPH_KEY}|(.+/)?(global_step|save_counter|keras_api/metrics/.+|OBJECT_CONFIG_JSON)")


def _names_variable(path: str, info: Mapping[str, TensorInfo], shape: tuple[int, ...] | None) -> bool:
    """Whether the path, perhaps without some leading scopes, is a tensor of that shape."""
    parts = path.split("/")
    candidates = ("/".join(parts[start:]) for start in range(min(len(parts), 16)))
    return any(name in info and shape in (None, info[name].shape) for name in candidates)


def _is_state_by_name(name: str, info: Mapping[str, TensorInfo]) -> bool:
    shape = info[name].shape
    if SLOT in name or (not shape and _SCALAR_NAME.fullmatch(name)):
        return True
    keras = _KERAS_NAME.fullmatch(name)
    if keras and (keras["training"] or _names_variable(keras["variable"] or "", info, shape)):
        return True
    match = _SLOT_NAME.fullmatch(name)
    return bool(match and _names_variable(match[1], info, None if match["factored"] else shape))


def _is_optimizer(graph: ObjectGraph, node: int) -> bool:
    children = graph.children[node]
    if graph.nodes[node].slot_variables or ("_iterations" in children and "_variables" in children):
        return True
    # Plain SGD has no slots.
    return "iter" in children and len(children) > 1 and all(re.fullmatch(_SETTINGS, name) for name in children)


def _outside(graph: ObjectGraph, optimizers: set[int]) -> set[int]:
    """The nodes that the root reaches without passing through an optimizer."""
    reached, queue = {0}, [0] if graph.nodes else []
    for node in queue:
        if node not in optimizers:
            new = set(graph.children[node].values()) - reached
            reached |= new
            queue += new
    return reached


def _state_nodes(graph: ObjectGraph) -> set[int]:
    def listed(node: int, attribute: str) -> Iterator[int]:
        if attribute in graph.children[node]:
            yield from graph.children[graph.children[node][attribute]].values()

    optimizers = {node for node in range(len(graph.nodes)) if _is_optimizer(graph, node)}
    state: set[int] = set()
    weights = _outside(graph, optimizers)
    for node in optimizers:
        # Keras 3 has no slots, and its optimizer also holds the model's weights and their averages.
        state.update(graph.children[node].values(), listed(node, "_variables"))
        weights.update(listed(node, "_trainable_variables"), listed(node, "_model_variables_moving_average"))
        for slot in graph.nodes[node].slot_variables:
            weights.add(slot.original_variable_node_id)
            (weights if _AVERAGE.search(slot.slot_name) else state).add(slot.slot_variable_node_id)
    return state - weights


def assign_roles(info: Mapping[str, TensorInfo], graph: ObjectGraph | None) -> dict[str, Role]:
    state = _state_nodes(graph) if graph else set()

    def role(name: str) -> Role:
        path = name.removesuffix(VARIABLE_SUFFIX)
        if graph and name in graph.owners:
            node, own_name = graph.owners[name]
            is_state = node in state and not _AVERAGE.search(own_name)
        else:
            is_state = _is_state_by_name(name, info) and not _AVERAGE.search(path)
        if is_state:
            return "optimizer"
        return "bookkeeping" if info[name].dtype == "variant" or _BOOKKEEPING.fullmatch(path) else "model"

    return {name: role(name) for name in info}
