"""The role of each tensor. `--drop-optimizer` deletes what is called optimizer state, so in doubt it is "model"."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from tfwire.checkpoints.object_graph import GRAPH_KEY, SLOT, VARIABLE_SUFFIX, ObjectGraph
from tfwire.checkpoints.tensors import TensorInfo

type Role = Literal["model", "optimizer", "bookkeeping"]

_OPTIMIZERS = (
    "Adam|AdamW|Adamax|AdamWeightDecay|AdamWeightDecayOptimizer|Nadam|LazyAdam|LAMB|Adadelta|Adafactor|Adagrad|"
    "AdagradDA|ProximalAdagrad|Ftrl|Momentum|LARSOptimizer|RMSProp|RMSprop|SGD"
)
_SETTINGS = "iter|iterations|learning_rate|lr|decay|momentum|rho|beta_1|beta_2|epsilon"
# A slot is named VARIABLE/Adam_1.
_SLOT_NAME = re.compile(rf"(.+)/(({_OPTIMIZERS})(_\d+)?|adam_[mv]|(?P<factored>adafactor_[mv][rc]?))")
# Keras puts the optimizer first: training/Adam/VARIABLE/m.
_KERAS_NAME = re.compile(rf"(?P<training>training(_\d+)?/)?({_OPTIMIZERS})(_\d+)?/((?P<variable>.+)/)?\w+")
# Where Keras's own files keep the optimizer, for exports of them.
_KERAS_FILE_NAME = re.compile(r"optimizer(/inner_optimizer)?/vars/\d+|optimizer_weights/.+")
_SCALAR_NAME = re.compile(rf"(.+/)?beta[12]_power(_\d+)?|({_OPTIMIZERS})(_\d+)?/({_SETTINGS})")
_AVERAGE = re.compile(r"(?i)(average|(^|[/_])(ema|swa|shadow))(_\d+)?$")
_BOOKKEEPING = re.compile(
    rf"{GRAPH_KEY}|metrics/\w+/vars/\d+|"
    r"(.+/)?(global_step|save_counter|keras_api/(metrics|states)/.+|OBJECT_CONFIG_JSON|seed_generator_state(_\d+)?)"
)
# These are bookkeeping only as integer scalars.
_COUNTER = re.compile(r"(.+/)?_?(step|train_step|train_counter)")
# The state of a Keras seed generator or a `tf.random.Generator`, by the path to it.
_RANDOM_STATE = re.compile(r"(.+/)?(\w*seed_generator/state|_state_var)")


def is_optimizer_name(name: str) -> bool:
    """Whether Keras gives this name to an optimizer, or to the group that holds one."""
    return bool(re.fullmatch(rf"(?i)({_OPTIMIZERS}|Lion|Muon)(\d+)?", name.replace("_", "")))


def is_moving_average(name: str) -> bool:
    return bool(_AVERAGE.search(name.removesuffix(VARIABLE_SUFFIX)))


def _slot_owners(stem: str) -> Iterator[str]:
    """The variables that a slot named STEM/Adam may belong to.

    For a partitioned variable, TensorFlow adds some ending of VARIABLE/part_0 to the stem, such as `art_0`.
    """
    yield stem
    if number := re.search(r"\d+$", stem):
        for cut in (match.start() for match in re.finditer("/", stem[:1000])):
            if f"{stem[:cut]}/part_{number[0]}".endswith(stem[cut + 1 :]):
                yield stem[:cut]


def _names_variable(path: str, info: Mapping[str, TensorInfo], shape: tuple[int, ...] | None) -> bool:
    """Whether the path, perhaps without some leading scopes, is a tensor of that shape."""
    parts = path.split("/")
    candidates = ("/".join(parts[start:]) for start in range(min(len(parts), 16)))
    return any(name in info and shape in (None, info[name].shape) for name in candidates)


def _is_state_by_name(name: str, info: Mapping[str, TensorInfo]) -> bool:
    shape = info[name].shape
    if SLOT in name or _KERAS_FILE_NAME.fullmatch(name) or (not shape and _SCALAR_NAME.fullmatch(name)):
        return True
    keras = _KERAS_NAME.fullmatch(name)
    if keras and (keras["training"] or _names_variable(keras["variable"] or "", info, shape)):
        return True
    match = _SLOT_NAME.fullmatch(name)
    owners = _slot_owners(match[1]) if match else ()
    return any(_names_variable(owner, info, None if match and match["factored"] else shape) for owner in owners)


def _is_optimizer(graph: ObjectGraph, node: int) -> bool:
    children = graph.children[node]
    if graph.nodes[node].slot_variables or (
        "_variables" in children and children.keys() & {"_iterations", "iterations"}
    ):
        return True
    # Keras 2's plain SGD has no slots, only a counter and its settings.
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
        path, own_name = (graph.keys[name] if graph else name).removesuffix(VARIABLE_SUFFIX), ""
        if graph and name in graph.owners:
            node, own_name = graph.owners[name]
            is_state = node in state and not is_moving_average(own_name)
        else:
            is_state = _is_state_by_name(name, info) and not is_moving_average(path)
        if is_state:
            return "optimizer"
        tensor = info[name]
        patterns = [_BOOKKEEPING]
        if "int" in tensor.dtype:
            patterns.append(_RANDOM_STATE if tensor.shape else _COUNTER)
        is_bookkeeping = any(pattern.fullmatch(one) for pattern in patterns for one in (path, own_name))
        return "bookkeeping" if tensor.dtype == "variant" or is_bookkeeping else "model"

    return {name: role(name) for name in info}
